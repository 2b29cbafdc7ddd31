//! What a frame or a call waited for, in JSON and in words.

use flightline_analysis::Trace;
use flightline_analysis::model::links::{How, MoreWaits, Wait, Waits};
use flightline_analysis::value::Values;
use serde::Serialize;

use super::detail_label;
use crate::input::thread_label;
use crate::terminal::note;
use crate::units;

pub(super) const QUEUED: &str = "ready, but not yet polled";

const SHOWN_WAITS: usize = 5;
const SHOWN_FUNCTIONS: usize = 2;

/// The fields that a frame or a call gains.
#[derive(Serialize)]
pub(super) struct WaitFields<'a> {
    pub(super) queued_ns: Option<u64>,
    waited_for: Vec<WaitedFor<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    more_waited_for: Vec<MoreWaitedFor<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    path_too_long: bool,
}

#[derive(Serialize)]
struct WaitedFor<'a> {
    name: &'a str,
    duration_ns: u64,
    pid: Option<u32>,
    tid: Option<u32>,
    args: &'a Values,
    how: How,
    start_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<Within<'a>>,
    #[serde(skip)]
    thread: String,
}

#[derive(Serialize)]
struct Within<'a> {
    name: &'a str,
    args: &'a Values,
}

#[derive(Serialize)]
struct MoreWaitedFor<'a> {
    name: &'a str,
    count: u64,
    duration_ns: u64,
}

/// Such as `(id = 7, path = "a")`.
pub(super) fn arguments_text(arguments: &Values) -> String {
    format!(
        "({})",
        Vec::from_iter(arguments.iter().map(|(name, value)| format!("{name} = {value}"))).join(", ")
    )
}

impl<'a> WaitFields<'a> {
    pub(super) fn new(trace: &'a Trace, waits: &'a Waits) -> Self {
        let name_of = |function| &*trace.function(function).name;
        let waited_for = |wait: &'a Wait| {
            let thread = wait.call.map(|call| trace.thread(call.thread));
            WaitedFor {
                name: wait.call.map_or("unknown", |call| name_of(call.function)),
                duration_ns: wait.duration_ns,
                pid: thread.map(|thread| thread.pid),
                tid: thread.map(|thread| thread.tid),
                args: &wait.arguments,
                how: wait.how,
                start_ns: wait.call.map(|call| call.start),
                within: wait
                    .within
                    .as_ref()
                    .map(|(function, args)| Within { name: name_of(*function), args }),
                thread: thread.map(thread_label).unwrap_or_default(),
            }
        };
        let more = |&MoreWaits { function, count, duration_ns }| MoreWaitedFor {
            name: name_of(function),
            count,
            duration_ns,
        };
        Self {
            queued_ns: waits.queued_ns,
            waited_for: waits.waited_for.iter().map(waited_for).collect(),
            more_waited_for: waits.more.iter().map(more).collect(),
            path_too_long: waits.is_too_long,
        }
    }

    /// The lines of a list, each with a function's name in the middle.
    pub(super) fn lines(&self) -> Vec<[String; 3]> {
        let lead = |ns| format!("{}{:>7}  ", detail_label("waited"), units::duration(ns));
        let one = |wait: &WaitedFor<'_>| {
            let arguments = if wait.args.is_empty() { String::new() } else { arguments_text(wait.args) };
            let within = wait.within.as_ref().map(|it| format!(" in {}{}", it.name, arguments_text(it.args)));
            let how = match wait.how {
                How::Own | How::Running => format!(", running on thread {}", wait.thread),
                How::HoldingThread => format!(", which held thread {}", wait.thread),
                How::Awaiting => ", which awaited a timer, I/O or untraced work".to_owned(),
                How::Queued | How::Unknown => ": the trace does not say".to_owned(),
            };
            [lead(wait.duration_ns), wait.name.to_owned(), arguments + &within.unwrap_or_default() + &how]
        };
        let more = |it: &MoreWaitedFor<'_>| {
            [
                lead(it.duration_ns),
                it.name.to_owned(),
                format!(", the sum of {}", units::counted(it.count, "shorter wait")),
            ]
        };
        let mut lines = Vec::from_iter(self.waited_for.iter().take(SHOWN_WAITS).map(one));
        lines.extend(self.more_waited_for.iter().take(SHOWN_FUNCTIONS).map(more));
        let too_long = "too much happened meanwhile to follow its waits".to_owned();
        lines.extend(self.path_too_long.then(|| [detail_label("waited"), String::new(), too_long]));
        lines
    }
}

/// For a report that shows tasks waiting, and cannot say for what.
pub(super) fn note_how_to_record(trace: &Trace) {
    if !trace.has_links() {
        note("to see who made a task wait, record with FLIGHTLINE_COUNTERS=wakes");
    }
}
