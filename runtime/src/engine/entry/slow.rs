//! What a traced thread does when the hot path declines.

use flightline_format::event::TaskOutcome;
use flightline_format::{Event, Text};
use flightline_ring::{Keep, Token};

use super::hot::Call;
use crate::details::Details;
use crate::engine::platform::KeepErrno;
use crate::engine::policy::trigger;
use crate::engine::policy::word::{self, ID_SHIFT, OFF, ONLY_TO_ITT, TIMED, TO_ITT};
use crate::engine::recording;
use crate::engine::recording::losses::{self, Lost, Shortage};
use crate::engine::registry::catalog::FUNCTIONS;
use crate::engine::registry::{TracedFunction, UNRESOLVED};
use crate::engine::thread;
use crate::value::TEXT_LIMIT;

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
