//! What is known of a trace's files and threads once it is open.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flightline_format::Header;
use flightline_format::event::{CALL_COST_SETTING, ClockSource, Ending, GapCause, Origin, UnsampledCause};

use super::contents::Tally;
use super::coverage::Span;
use super::layout::Block;
use crate::trace::FunctionId;

/// A thread's index in [`crate::Trace::threads`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct ThreadId(pub u32);

impl ThreadId {
    /// The id as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A thread, through all the parts that hold it.
#[derive(Clone, Debug, Default)]
pub struct Thread {
    /// Its index.
    pub id: ThreadId,
    /// The number of its recording, which is one of clang's files or any number of ours. Task ids and frame ids are
    /// unique in a recording.
    pub recording: u32,
    /// Its process, or 0 if the file does not say.
    pub pid: u32,
    /// The kernel's id for it, which a later thread may have too.
    pub tid: u32,
    /// Its id in the file, as `llvm-xray` shows it.
    pub(crate) xray_tid: u32,
    /// Its last name, or nothing.
    pub name: String,
    /// The time of its first event.
    pub start: u64,
    /// The time of its last event.
    pub end: u64,
    /// Its totals.
    pub tally: Tally,
    /// The size of its records.
    pub(crate) bytes: u64,
    pub(crate) blocks: Vec<Block>,
    /// The times for which the trace has all that it recorded, in order.
    pub(crate) spans: Vec<Span>,
    /// Its snapshot says that it has ended a task, or a frame that another thread began.
    pub(super) ends_others_work: bool,
}

impl Thread {
    /// Whether it may poll or end tasks, or end the frames of other threads, in a time that is not covered.
    pub(crate) fn shares_work(&self) -> bool {
        self.ends_others_work || self.tally.task_events > 0
    }
}

/// One file of a trace.
#[derive(Clone, Debug)]
pub struct FileInfo {
    /// Where it is.
    pub path: PathBuf,
    /// Its size, unpacked.
    pub size: u64,
    /// Its header.
    pub header: Header,
    /// As [`Thread::recording`].
    pub recording: u32,
    /// What a Flightline file says of its process.
    pub process: Option<Process>,
    /// The time of its first event.
    pub start: u64,
    /// The time of its last event.
    pub last: u64,
    /// Its end record.
    pub end: Option<End>,
    /// Some of it is cut off or unreadable.
    pub damaged: bool,
    /// Its totals, with the losses of threads that it does not hold.
    pub tally: Tally,
    /// Its losses include those of the file before: it is a snapshot, which has all since the start, or a copy.
    pub(super) repeats_losses: bool,
    /// Its gaps, summed by cause.
    pub losses: Vec<Loss>,
    /// The settings that left calls out, or that bear on the times.
    pub settings: Vec<Setting>,
    /// What set off this snapshot.
    pub triggers: Vec<Trigger>,
    /// What the budget did.
    pub mutings: Vec<Muting>,
    /// Its samples.
    pub sampling: Sampling,
}

/// How many samples there are, and how many are missing.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Sampling {
    /// Those that are there.
    pub samples: u64,
    /// For each reason that some are not, about how many, or 0 if nobody knows.
    pub missing: BTreeMap<UnsampledCause, u64>,
}

impl Sampling {
    pub(crate) fn add_missing(&mut self, cause: UnsampledCause, samples: u64) {
        let sum = self.missing.entry(cause).or_default();
        *sum = sum.saturating_add(samples);
    }

    /// Adds those of `other`.
    pub fn add(&mut self, other: &Self) {
        self.samples += other.samples;
        other.missing.iter().for_each(|(&cause, &samples)| self.add_missing(cause, samples));
    }

    /// The missing samples that were counted.
    pub fn lost(&self) -> u64 {
        self.missing.values().fold(0, |sum, &samples| sum.saturating_add(samples))
    }
}

impl FileInfo {
    /// Its settings but for the cost of a call, which is a measurement, and only one basis of the estimate of overhead.
    pub fn chosen_settings(&self) -> impl Iterator<Item = &Setting> {
        self.settings.iter().filter(|setting| setting.name != CALL_COST_SETTING)
    }

    /// Whether the file is undamaged and, if Flightline wrote it, has its end record.
    pub(crate) fn is_intact(&self) -> bool {
        !self.damaged && (self.end.is_some() || !self.header.is_flightline())
    }

    /// Whether the file is intact, and has no gap of unknown size.
    pub fn is_complete(&self) -> bool {
        self.is_intact() && !self.losses.iter().any(|loss| loss.unknown_amount)
    }

    /// Whether `recover` or `convert` wrote it from a source that may have been cut. Only a stream that `recover`
    /// finished from its rings is sure to have a gap for whatever it lacks.
    pub fn is_mended(&self) -> bool {
        self.end.is_some_and(|end| end.ending == Ending::Recovery)
            && self.process.as_ref().is_none_or(|process| process.origin != Origin::Stream)
    }
}

/// The process that wrote a file. The ids are hexadecimal. They and the host are empty if they are not known.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event in docs/format.md")]
pub struct Process {
    pub pid: u32,
    pub origin: Origin,
    pub clock: ClockSource,
    pub recording: u64,
    pub part: u32,
    pub program: String,
    pub build_id: String,
    pub boot_id: String,
    pub host: String,
}

/// How a file ended, with the totals that its writer counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event in docs/format.md")]
pub struct End {
    pub ending: Ending,
    pub signal: u8,
    pub at: u64,
    pub events: u64,
    pub dropped_calls: u64,
}

/// All the gaps of one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Loss {
    /// Why.
    pub cause: GapCause,
    /// The calls in them.
    pub calls: u64,
    /// The other events in them.
    pub events: u64,
    /// More is missing than the counts say, and nobody knows how much.
    pub unknown_amount: bool,
}

impl Loss {
    /// Adds this to the entry for its cause in `losses`.
    pub(crate) fn add_to(self, losses: &mut Vec<Self>) {
        self.merge_into(losses, u64::saturating_add);
    }

    pub(super) fn merge_into(self, losses: &mut Vec<Self>, add: fn(u64, u64) -> u64) {
        let Some(sum) = losses.iter_mut().find(|sum| sum.cause == self.cause) else {
            return losses.push(self);
        };
        (sum.calls, sum.events) = (add(sum.calls, self.calls), add(sum.events, self.events));
        sum.unknown_amount |= self.unknown_amount;
    }
}

/// Consecutive parts of a rotated stream that are not among a trace's files.
#[derive(Clone, Copy, Debug)]
pub struct MissingParts<'a> {
    /// The process that wrote the stream.
    pub process: &'a Process,
    /// The number of the first missing part.
    pub first: u32,
    /// The number of the last, unless they come after all the given parts.
    pub last: Option<u32>,
}

/// A setting that left calls out from time `at` on.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event in docs/format.md")]
pub struct Setting {
    pub at: u64,
    pub name: String,
    pub value: String,
}

/// `rule` fired at time `at`, because `name` took `duration` on thread `tid`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event in docs/format.md")]
pub struct Trigger {
    pub at: u64,
    pub duration: u64,
    pub tid: u32,
    pub rule: String,
    pub name: String,
}

/// At time `at`, the budget muted `function` or unmuted it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the fields are those of the event in docs/format.md")]
pub struct Muting {
    pub function: FunctionId,
    pub muted: bool,
    pub at: u64,
}

/// One moment on three clocks. A wall clock of 0 is not known.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct ClockSample {
    pub(super) ticks: u64,
    pub(super) monotonic_ns: u64,
    pub(super) wall_ns: u64,
}
