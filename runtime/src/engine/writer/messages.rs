//! The lines that a recording prints on stderr.

use std::fmt;

use flightline_format::event::GapCause;
use flightline_ring::Totals;

use super::context::Context;
use super::flight::Reason;
use crate::engine::platform::stderr::say;
use crate::engine::platform::text::{Buffer, Escaped};
use crate::engine::policy::{filter, muting, trigger};
use crate::engine::recording::losses::Shortage;
use crate::engine::recording::outcome::{SaveResult, SavedFile};
use crate::engine::recording::{self, heap};

/// A number and the noun that it counts.
struct Counted(u64, &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

type Line = Buffer<1024>;

/// Adds each kind of loss, with its remedy.
fn push_losses(line: &mut Line, context: &Context, totals: &Totals) {
    for &cause in GapCause::ALL {
        let (calls, events) = (totals.dropped_calls[cause as usize], totals.dropped_events[cause as usize]);
        if calls == 0 && events == 0 {
            continue;
        }
        write!(line, "; dropped {}", Counted(calls, "call"));
        if events != 0 {
            write!(line, " and {}", Counted(events, "other event"));
        }
        match cause {
            GapCause::RingFull if context.settings.most_growth != usize::MAX => line.push(b" because a ring was full (under `ulimit -v` rings stay small unless FLIGHTLINE_BUFFER is set)"),
            GapCause::RingFull => line.push(b" because a ring was full (raise FLIGHTLINE_BUFFER, set FLIGHTLINE_ON_FULL=wait or narrow FLIGHTLINE_FILTER)"),
            GapCause::TooDeep => write!(line, " more than {} deep (set FLIGHTLINE_MAX_DEPTH to leave them out)",
                context.settings.geometry.max_depth),
            GapCause::Reentered => line.push(b" in signal handlers that interrupted a record, or after a jump out of one (leave handlers untraced)"),
            GapCause::NoResources | GapCause::Unsaved | GapCause::Other => push_shortages(line),
        }
    }
}

fn push_shortages(line: &mut Line) {
    let shortages = [
        (Shortage::Memory, "because memory was refused (raise `ulimit -v`, or the limit on mappings)"),
        (Shortage::Ids, "of functions past the limit on their number or on their names' text"),
        (Shortage::Writer, "of new threads while the output was stalled (write to a faster one)"),
    ];
    let mut joint = " ";
    for (_, words) in shortages.into_iter().filter(|(shortage, _)| shortage.was_noted()) {
        write!(line, "{}{words}", std::mem::replace(&mut joint, ", or "));
    }
    if joint == " " {
        line.push(b" in signal handlers or allocators that ran before their thread had a ring");
    }
}

/// The closing line, and the warnings that only the end of a recording can give.
pub(super) fn closing(context: &Context, SavedFile { path, totals }: &SavedFile) {
    filter::report_unmatched();
    trigger::report_unmatched(&context.settings);
    if context.settings.counters.allocations && !heap::is_counted() {
        say(format_args!(
            "FLIGHTLINE_COUNTERS: no allocation was counted: make flightline::Allocator the #[global_allocator]"
        ));
    }
    if context.settings.quiet {
        return;
    }
    filter::report_missed_methods();
    let muted = muting::count();
    #[cfg(flightline_sleds)]
    let muted = muted.saturating_sub(crate::engine::policy::patching::report_those_that_return_guards());
    let mut line = Line::new();
    push_losses(&mut line, context, totals);
    if totals.stalls != 0 {
        write!(line, "; threads waited {} (raise FLIGHTLINE_BUFFER)", Counted(totals.stalls, "time"));
    }
    if muted != 0 {
        write!(line, "; FLIGHTLINE_BUDGET muted {}", Counted(muted, "function"));
    }
    if trigger::suppressed() != 0 {
        write!(
            line,
            "; {} came too soon after another for a snapshot",
            Counted(trigger::suppressed(), "trigger")
        );
    }
    say(format_args!(
        "wrote {} to {}{}",
        Counted(totals.events, "event"),
        Escaped(path.bytes()),
        line.as_str()
    ));
}

/// The line for a snapshot that the program did not ask for itself.
pub(super) fn snapshot(context: &Context, result: &SaveResult, reason: Reason<'_>) {
    let SavedFile { path, totals } = match result {
        Ok(_) if context.settings.quiet => return,
        Ok(written) => written,
        Err(failure) => return say(format_args!("{failure}; that snapshot is lost, and recording goes on")),
    };
    let mut line = match reason.fired {
        Some(fired) => {
            let duration = recording::rate().duration(fired.duration);
            Line::formatted(format_args!("{} took {duration:.1?}", Escaped(fired.name.as_str().as_bytes())))
        }
        None => Line::formatted(format_args!("signal {}", reason.signal)),
    };
    write!(line, ": snapshot of {}", Counted(totals.events, "event"));
    say(format_args!("{} in {}", line.as_str(), Escaped(path.bytes())));
}
