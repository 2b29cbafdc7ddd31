//! Intervals: times in which a thread did not run, or its records are missing.
//!
//! Reports and exports do not match on the kind. They ask the methods here, so a new kind is described once.

use flightline_format::Event as FileEvent;
use flightline_format::event::{GapCause, OffCpuState};

use crate::trace::Tally;

/// A time of one thread, apart from its calls. `from` is never after `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the type describes its fields")]
pub struct Interval {
    pub kind: IntervalKind,
    pub from: u64,
    pub to: u64,
}

/// What happened in an [`Interval`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum IntervalKind {
    /// The recorder dropped whole `calls` and other `events`.
    Gap { cause: GapCause, calls: u64, events: u64 },
    /// Records are missing, through damage. It has no length, and all calls were closed.
    Damage,
    /// The trace cannot speak for the thread, and all calls were closed. It lies before the thread's records, after
    /// them, or `between` those of two files.
    Uncovered { between: bool },
    /// The thread waited for room in its ring.
    Stall,
    /// The thread did not run.
    OffCpu(OffCpuState),
}

/// What the outputs call a kind of interval.
#[derive(Clone, Copy, Debug)]
pub struct IntervalNames {
    /// The `kind` in `dump`.
    pub record: &'static str,
    /// The cause or state, if the kind has several.
    pub cause: Option<&'static str>,
    /// The track in Perfetto.
    pub(crate) track: &'static str,
    /// The category in Perfetto and Chrome.
    pub(crate) category: &'static str,
}

impl IntervalKind {
    /// What the outputs call it.
    pub fn names(self) -> IntervalNames {
        let (record, cause, track, category) = match self {
            Self::Gap { cause, .. } => ("gap", Some(cause.name()), "gaps", "gap"),
            Self::Damage => ("damage", None, "gaps", "gap"),
            Self::Uncovered { .. } => ("gap", Some("not-covered"), "gaps", "not-covered"),
            Self::Stall => ("stall", None, "stalls", "stall"),
            Self::OffCpu(state) => ("off_cpu", Some(state.name()), "off CPU", "off-cpu"),
        };
        IntervalNames { record, cause, track, category }
    }

    /// The most exact word for it.
    pub(crate) fn reason(self) -> &'static str {
        self.names().cause.unwrap_or(self.names().record)
    }

    /// Whether records are missing in it.
    pub(crate) fn is_loss(self) -> bool {
        match self {
            Self::Gap { .. } | Self::Damage | Self::Uncovered { .. } => true,
            Self::Stall | Self::OffCpu(_) => false,
        }
    }

    /// Whether the thread's records break off at it, with every call closed, and go on after it.
    pub fn is_break(self) -> bool {
        match self {
            Self::Damage => true,
            Self::Uncovered { between } => between,
            Self::Gap { .. } | Self::Stall | Self::OffCpu(_) => false,
        }
    }

    /// Whether the trace cannot speak for the thread in it. Nothing was lost there that the files should have held.
    pub fn is_uncovered(self) -> bool {
        match self {
            Self::Uncovered { .. } => true,
            Self::Gap { .. } | Self::Damage | Self::Stall | Self::OffCpu(_) => false,
        }
    }

    /// How many calls and other events are missing, if it is a loss that was counted.
    pub fn dropped(self) -> Option<(u64, u64)> {
        match self {
            Self::Gap { calls, events, .. } => Some((calls, events)),
            Self::Damage | Self::Uncovered { .. } | Self::Stall | Self::OffCpu(_) => None,
        }
    }

    /// Whether a mark, or the end of a frame, may be missing in it.
    pub(crate) fn may_hide_events(self) -> bool {
        self.is_loss() && self.dropped().is_none_or(|(_, events)| events > 0)
    }

    /// The thread's state, if the interval counts as time off the CPU.
    pub(crate) fn off_cpu(self) -> Option<OffCpuState> {
        match self {
            Self::OffCpu(state) => Some(state),
            Self::Uncovered { .. } => Some(OffCpuState::Unknown),
            Self::Gap { .. } | Self::Damage | Self::Stall => None,
        }
    }

    /// The event that writes it to a file, between the ticks `from` and `to`. A file says what it covers instead
    /// of what it does not.
    pub(crate) fn file_event(self, from: u64, to: u64) -> Option<FileEvent<'static>> {
        Some(match self {
            Self::Uncovered { .. } => return None,
            Self::Gap { cause, calls, events } => FileEvent::Gap { cause, calls, events, from, to },
            // Nobody knows how much the damage took.
            Self::Damage => FileEvent::Gap { cause: GapCause::Other, calls: 0, events: 0, from, to },
            Self::Stall => FileEvent::Stall { from, to },
            Self::OffCpu(state) => FileEvent::OffCpu { state, from, to },
        })
    }
}

impl Interval {
    /// What it adds to the totals that `info` shows.
    pub(crate) fn tally(self) -> Tally {
        match self.kind {
            IntervalKind::Gap { calls, events, .. } => {
                Tally { dropped_calls: calls, dropped_events: events, ..Tally::default() }
            }
            IntervalKind::Stall => Tally { stalls: 1, stalled: self.to - self.from, ..Tally::default() },
            IntervalKind::Damage | IntervalKind::Uncovered { .. } | IntervalKind::OffCpu(_) => {
                Tally::default()
            }
        }
    }
}

/// Takes one thread's gaps out of its calls' self time. Time that two gaps share is taken once.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct GapTime {
    subtracted_until: u64,
}

impl GapTime {
    /// `calls` are the open calls, outermost first, each as its start and its time so far in callees and gaps. A
    /// gap can begin before a call that is open, and that part of it falls to the caller.
    pub(crate) fn subtract<'a>(
        &mut self,
        from: u64,
        mut to: u64,
        calls: impl DoubleEndedIterator<Item = (u64, &'a mut u64)>,
    ) {
        let from = from.max(self.subtracted_until);
        self.subtracted_until = self.subtracted_until.max(to);
        for (start, not_self) in calls.rev() {
            if to <= from {
                break;
            }
            *not_self = not_self.saturating_add(to.saturating_sub(from.max(start)));
            to = to.min(start);
        }
    }
}
