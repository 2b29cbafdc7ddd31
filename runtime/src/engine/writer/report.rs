//! The lines that a recording prints on stderr.

use std::fmt;

use flightline_format::event::GapCause;
use flightline_ring::Totals;

use super::flight::Reason;
use super::recording::Recording;
use crate::engine::catalog::FUNCTIONS;
use crate::engine::mailbox::{Report, Written};
use crate::engine::ringless::Shortage;
use crate::engine::sys::stderr::say;
use crate::engine::sys::text::{Buffer, Shown};
use crate::engine::{current, filter, trigger};

/// A number and the noun that it counts.
struct Counted(u64, &'static str);

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

type Line = Buffer<1024>;

/// Adds each kind of loss, with its remedy.
fn push_losses(line: &mut Line, recording: &Recording, totals: &Totals) {
    for &cause in GapCause::ALL {
        let (calls, events) = (totals.dropped_calls[cause as usize], totals.dropped_events[cause as usize]);
        if calls == 0 && events == 0 {
            continue;
        }
        line.push_formatted(format_args!("; dropped {}", Counted(calls, "call")));
        if events != 0 {
            line.push_formatted(format_args!(" and {}", Counted(events, "other event")));
        }
        match cause {
            GapCause::RingFull if recording.settings.most_growth != usize::MAX => line.push(b" because a ring was full (under `ulimit -v` rings stay small unless FLIGHTLINE_BUFFER is set)"),
            GapCause::RingFull => line.push(b" because a ring was full (raise FLIGHTLINE_BUFFER, set FLIGHTLINE_ON_FULL=wait or narrow FLIGHTLINE_FILTER)"),
            GapCause::TooDeep => line.push_formatted(format_args!(
                " more than {} deep (set FLIGHTLINE_MAX_DEPTH to leave them out)",
                recording.settings.geometry.max_depth
            )),
            GapCause::Reentered => line.push(b" in signal handlers that interrupted a record (leave the handlers untraced)"),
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
        line.push_formatted(format_args!("{}{words}", std::mem::replace(&mut joint, ", or ")));
    }
    if joint == " " {
        line.push(b" in signal handlers or allocators that ran before their thread had a ring");
    }
}

/// The closing line, and the warnings that only the end of a recording can give.
pub(super) fn closing(recording: &Recording, Written { path, totals }: &Written) {
    filter::report_unmatched();
    trigger::report_unmatched(&recording.settings);
    if recording.settings.quiet {
        return;
    }
    let mut line = Line::new();
    push_losses(&mut line, recording, totals);
    if totals.stalls != 0 {
        line.push_formatted(format_args!(
            "; threads waited {} (raise FLIGHTLINE_BUFFER)",
            Counted(totals.stalls, "time")
        ));
    }
    let muted = FUNCTIONS.entries().filter(|entry| entry.was_ever_muted()).count() as u64;
    if muted != 0 {
        line.push_formatted(format_args!("; FLIGHTLINE_BUDGET muted {}", Counted(muted, "function")));
    }
    if trigger::suppressed() != 0 {
        line.push_formatted(format_args!(
            "; {} came too soon after another for a snapshot",
            Counted(trigger::suppressed(), "trigger")
        ));
    }
    say(format_args!(
        "wrote {} to {}{}",
        Counted(totals.events, "event"),
        Shown(path.bytes()),
        line.as_str()
    ));
}

/// The line for a snapshot that the program did not ask for itself.
pub(super) fn snapshot(recording: &Recording, report: &Report, reason: Reason<'_>) {
    let Written { path, totals } = match report {
        Ok(_) if recording.settings.quiet => return,
        Ok(written) => written,
        Err(failure) => return say(format_args!("{failure}; that snapshot is lost, and recording goes on")),
    };
    let mut line = match reason.fired {
        Some(fired) => {
            let duration = current::rate().duration(fired.duration);
            Line::formatted(format_args!("{} took {duration:.1?}", Shown(fired.name.as_str().as_bytes())))
        }
        None => Line::formatted(format_args!("signal {}", reason.signal)),
    };
    line.push_formatted(format_args!(": snapshot of {}", Counted(totals.events, "event")));
    say(format_args!("{} in {}", line.as_str(), Shown(path.bytes())));
}
