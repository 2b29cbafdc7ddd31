//! What a traced thread does when the hot path declines, and for frames, which never take it.

use flightline_format::{Event, Text};
use flightline_ring::{Keep, Token};

use super::catalog::FUNCTIONS;
use super::hot::Call;
use super::probe::{ID_SHIFT, MIRRORED, OFF, TIMED, Traced, UNRECORDED, UNRESOLVED};
use super::ringless::{self, Lost, Shortage};
use super::sys::KeepErrno;
use super::sys::text::Buffer;
use super::{Details, Outcome, current, task, thread, trigger};
use crate::value::{NAME_LIMIT, TEXT_LIMIT};

/// Begins a call of `function`.
pub(super) fn enter(function: &'static dyn Traced, details: &Details<'_>) -> Call {
    let word = match function.resolve() {
        OFF => return Call::none(),
        UNRESOLVED => return enter_nameless(),
        word => word,
    };
    #[cfg(feature = "itt")]
    if let Some(entry) = function.entry().filter(|_| word & MIRRORED != 0) {
        crate::neighbours::itt::task_begin(entry.name());
    }
    let token = if word & UNRECORDED == 0 { record_entry(word, details) } else { 0 };
    Call::new(token | Token::from(word & MIRRORED))
}

fn record_entry(word: u32, details: &Details<'_>) -> Token {
    let keep = if details.poll.is_some() { Keep::Always } else { Keep::IfLong };
    let recorded = thread::record(Lost::Call, |recorder| {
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
pub(super) fn enter_nameless() -> Call {
    let _errno = KeepErrno::new();
    FUNCTIONS.shortage().into_iter().for_each(Shortage::note);
    ringless::count(Lost::Call);
    Call::none()
}

pub(super) fn exit(token: Token) {
    let recorded = token & !Token::from(MIRRORED);
    if recorded != 0 {
        thread::record(Lost::Nothing, |recorder| {
            if let Some(exit) = recorder.producer.exit(recorded, recorder.now()) {
                trigger::call_ended(recorder, exit);
            }
        });
    }
    #[cfg(feature = "itt")]
    if recorded != token {
        crate::neighbours::itt::task_end();
    }
}

#[inline(never)]
pub(super) fn end_task(function: &'static dyn Traced, task: u64, outcome: Outcome) {
    let word = function.resolve();
    if word >> ID_SHIFT == 0 || word & UNRECORDED != 0 {
        return;
    }
    thread::record(Lost::Event, |recorder| {
        let (now, (polled, token)) = (recorder.now(), recorder.first_poll_of);
        // A task that is over within its first poll is a call like any other, which a minimum duration may leave out.
        if polled != task || !recorder.producer.leave_out_if_short(token, now) {
            recorder.producer.event(&Event::TaskEnd { task, function: word >> ID_SHIFT, outcome }, now);
        }
    });
}

#[inline(never)]
pub(super) fn mark(text: &str) {
    if current::is_enabled() {
        thread::record(Lost::Event, |recorder| {
            let now = recorder.now();
            recorder.producer.mark(Text::limited(text, TEXT_LIMIT), now);
            if !recorder.producer.host().marks_are_plain {
                recorder.sample_counters(now);
                trigger::marked(recorder, text, now);
            }
        });
    }
}

/// Records an event that has a time of its own.
#[inline(never)]
pub(super) fn event(event: &Event<'_>) {
    thread::record(Lost::Event, |recorder| recorder.producer.event(event, recorder.now()));
}

/// Records an event that describes the innermost call.
#[inline(never)]
pub(super) fn detail(event: &Event<'_>) {
    thread::record(Lost::Event, |recorder| recorder.producer.detail(event));
}

/// A frame that has begun. It has its own copy of the name, so that the guard borrows nothing.
pub(crate) struct OpenFrame {
    id: u64,
    name: Buffer<{ NAME_LIMIT + 1 }>,
    /// The recording and the counter at the beginning, if that was recorded.
    began: Option<(u32, u64)>,
}

impl OpenFrame {
    fn name(&self) -> Text<'_> {
        Text::new(self.name.as_str()).flagged(self.name.overflowed())
    }

    pub(crate) fn begin(name: &str) -> Option<Self> {
        let mut frame = Self { id: task::new_id(), name: Buffer::new(), began: None };
        frame.name.push(name.as_bytes());
        #[cfg(feature = "itt")]
        crate::neighbours::itt::frame_begin(frame.id, frame.name.as_str());
        if current::is_enabled() {
            frame.began = thread::record(Lost::Event, |recorder| {
                let now = recorder.now();
                recorder.producer.event(&Event::FrameBegin { id: frame.id, name: frame.name() }, now);
                recorder.sample_counters(now);
                (recorder.recording(), now)
            });
        }
        Some(frame)
    }

    pub(crate) fn end(&self) {
        #[cfg(feature = "itt")]
        crate::neighbours::itt::frame_end(self.id, self.name.as_str());
        let Some((_, began)) = self.began.filter(|&(recording, _)| recording == current::recording()) else {
            return;
        };
        thread::record(Lost::Event, |recorder| {
            let now = recorder.now();
            let duration = now.saturating_sub(began);
            recorder.producer.event(&Event::FrameEnd { id: self.id, duration, name: self.name() }, now);
            recorder.sample_counters(now);
            trigger::frame_ended(recorder, self.name.as_str(), duration);
        });
    }
}
