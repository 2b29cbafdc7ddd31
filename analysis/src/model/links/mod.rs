//! Wakes and flows: what links one piece of work to another, and so what a slow frame or call waited for.
//!
//! | File | Job |
//! |---|---|
//! | `scopes` | Which flow a thread is following |
//! | `log`, `history` | The polls, long calls and links of some stretches of time, and questions about them |
//! | `cause` | What was behind one wake |
//! | `joins` | Where a thread blocked for work that it had handed over |
//! | `path` | The critical path, from a subject's end back to its start |
//! | `waits` | That path as a report gives it |
//! | `origins` | The stack that linked work came from, for trees |
//! | `arrows` | Both ends of every link, for exports |

mod arrows;
mod cause;
mod history;
mod joins;
mod log;
mod origins;
mod path;
mod scopes;
mod waits;

pub(crate) use self::arrows::{Arrow, each_arrow};
pub(crate) use self::history::{End, History, Hop};
pub(crate) use self::log::LinkLog;
pub(crate) use self::origins::OriginTracker;
pub use self::origins::Origins;
pub use self::path::How;
pub(crate) use self::path::critical_path;
pub(crate) use self::waits::explain_all;
pub use self::waits::{MoreWaits, Wait, Waits};
use crate::model::frames::Frame;
use crate::trace::{FunctionId, ThreadId, Window};

/// A frame or a call whose waits are to be explained.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) thread: ThreadId,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Its outermost tasks, in order. Without any it is all of the thread's time.
    pub(crate) tasks: Vec<u64>,
}

impl Subject {
    pub(crate) fn of_frame(frame: &Frame, tasks: &[u64]) -> Self {
        Self { thread: frame.thread, start: frame.start, end: frame.end, tasks: tasks.to_vec() }
    }

    pub(crate) fn duration(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    /// The time to read for it. What it waits for may have been woken before it began.
    pub(crate) fn window(&self) -> Window {
        Window { since: self.start.saturating_sub(self.duration()), until: self.end.saturating_add(1) }
    }

    /// A call inside another is named only if it lasts this long. Otherwise its time is its caller's.
    pub(crate) fn long_ns(&self) -> u64 {
        self.duration() / 20
    }
}

/// One call, or one poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallPlace {
    /// Its function.
    pub function: FunctionId,
    /// Its thread.
    pub thread: ThreadId,
    pub(crate) depth: u32,
    /// When it began.
    pub start: u64,
    /// The task that it is a poll of.
    pub(crate) task: Option<u64>,
}

/// What kind of link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LinkKind {
    Wake,
    Flow,
}
