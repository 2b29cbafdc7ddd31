//! What a traced thread does when the hot path declines, and for frames, which never take it.

use flightline_format::event::TaskOutcome;
use flightline_format::{Event, Text};
use flightline_ring::{Keep, Token};

use super::hot::Call;
use super::task;
use crate::details::Details;
use crate::engine::platform::KeepErrno;
use crate::engine::platform::text::Buffer;
use crate::engine::policy::trigger;
use crate::engine::policy::word::{self, ID_SHIFT, OFF, ONLY_TO_ITT, TIMED, TO_ITT};
use crate::engine::recording;
use crate::engine::recording::losses::{self, Lost, Shortage};
use crate::engine::registry::catalog::FUNCTIONS;
use crate::engine::registry::{TracedFunction, UNRESOLVED};
use crate::engine::thread;
use crate::value::{NAME_LIMIT, TEXT_LIMIT};

/// Begins a call of `function`.
pub(crate) fn enter(function: &'static dyn TracedFunction, details: &Details<'_>) -> Call {
    let word = match word::resolve(function) {
        OFF => return Call::none(),
        UNRESOLVED => return enter_nameless(),
        word => word,
    };
    #[cfg(has_itt)]
    if let Some(entry) = function.definition().filter(|_| word & TO_ITT != 0) {
        crate::integrations::itt::task_begin(entry.name());
    }
    let token = if word & ONLY_TO_ITT == 0 { record_entry(word, details) } else { 0 };
    Call::new(token | Token::from(word & TO_ITT))
}

fn record_entry(word: u32, details: &Details<'_>) -> Token {
    let keep = if details.poll.is_some() { Keep::Always } else { Keep::IfLong };
    let recorded = thread::with_recorder(Lost::Call, |recorder| {
        let (now, producer) = (recorder.now(), &mut recorder.producer);
        let (record_word, is_timed) = (word >> ID_SHIFT << ID_SHIFT, word & TIMED != 0);
        let token = producer.enter(record_word, now, details.first_integer(), keep, is_timed);
        if token != 0 {
            details.describe(|event| producer.detail(event));
            if let Some(poll) = details.poll {
                recorder.first_poll_of = if poll.first { (poll.task, token) } else { (0, 0) };
            }
        }
        token
    });
    recorded.unwrap_or(0)
}

/// Counts a call of a function that could get no id.
pub(crate) fn enter_nameless() -> Call {
    let _errno = KeepErrno::new();
    FUNCTIONS.shortage().into_iter().for_each(Shortage::note);
    losses::count(Lost::Call);
    Call::none()
}

pub(crate) fn exit(token: Token) {
    let recorded = token & !Token::from(TO_ITT);
    if recorded != 0 {
        thread::with_recorder(Lost::Nothing, |recorder| {
            if let Some(exit) = recorder.producer.exit(recorded, recorder.now()) {
                trigger::call_ended(recorder, exit);
            }
        });
    }
    #[cfg(has_itt)]
    if recorded != token {
        crate::integrations::itt::task_end();
    }
}

#[inline(never)]
pub(crate) fn end_task(function: &'static dyn TracedFunction, task: u64, outcome: TaskOutcome) {
    let word = word::resolve(function);
    if word >> ID_SHIFT == 0 || word & ONLY_TO_ITT != 0 {
        return;
    }
    thread::with_recorder(Lost::Event, |recorder| {
        let (now, (polled, token)) = (recorder.now(), recorder.first_poll_of);
        // A task that is over within its first poll is a call like any other, which a minimum duration may leave out.
        if polled != task || !recorder.producer.leave_out_if_short(token, now) {
            recorder.producer.event(&Event::TaskEnd { task, function: word >> ID_SHIFT, outcome }, now);
        }
    });
}

#[inline(never)]
pub(crate) fn mark(text: &str) {
    if recording::is_enabled() {
        thread::with_recorder(Lost::Event, |recorder| {
            let now = recorder.now();
            recorder.producer.mark(Text::limited(text, TEXT_LIMIT), now);
            if !recorder.producer.host().marks_skip_slow_path {
                recorder.sample_counters(now);
                trigger::marked(recorder, text, now);
            }
        });
    }
}

/// Records an event that has a time of its own.
#[inline(never)]
pub(crate) fn event(event: &Event<'_>) {
    thread::with_recorder(Lost::Event, |recorder| recorder.producer.event(event, recorder.now()));
}

/// Records an event that describes the innermost call.
#[inline(never)]
pub(crate) fn detail(event: &Event<'_>) {
    thread::with_recorder(Lost::Event, |recorder| recorder.producer.detail(event));
}

/// A frame that has begun. It has its own copy of the name, so that the guard borrows nothing.
pub(crate) struct OpenFrame {
    id: u64,
    name: Buffer<{ NAME_LIMIT + 1 }>,
    /// The recording and the counter at the beginning, if that was recorded.
    began: Option<(u32, u64)>,
    began_on: usize,
}

impl OpenFrame {
    pub(crate) fn begin(name: &str) -> Option<Self> {
        let mut frame =
            Self { id: task::new_id(), name: Buffer::of(name), began: None, began_on: thread::identity() };
        #[cfg(has_itt)]
        crate::integrations::itt::frame_begin(frame.id, frame.name.as_str());
        if recording::is_enabled() {
            frame.began = thread::with_recorder(Lost::Event, |recorder| {
                let now = recorder.now();
                recorder.producer.event(&Event::FrameBegin { id: frame.id, name: frame.name.as_text() }, now);
                recorder.sample_counters(now);
                (recorder.recording(), now)
            });
        }
        Some(frame)
    }

    pub(crate) fn end(&self) {
        #[cfg(has_itt)]
        crate::integrations::itt::frame_end(self.id, self.name.as_str());
        let Some((_, began)) = self.began.filter(|&(recording, _)| recording == recording::number()) else {
            return;
        };
        thread::with_recorder(Lost::Event, |recorder| {
            let now = recorder.now();
            let duration = now.saturating_sub(began);
            recorder
                .producer
                .event(&Event::FrameEnd { id: self.id, duration, name: self.name.as_text() }, now);
            recorder.sample_counters(now);
            trigger::frame_ended(recorder, self.name.as_str(), duration);
        });
        if self.began_on != thread::identity() {
            thread::note_others_work();
        }
    }
}
