//! What names a lane, and the texts that lanes and marks are known by.

use std::sync::{Arc, PoisonError, RwLock};

use flightline_format::event::{OffCpuState, PerfCounter};
use rustc_hash::FxHashMap;

use crate::trace::ThreadId;
use crate::walk::IntervalKind;

/// One row of items, in the order of their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(super) enum LaneKey {
    Calls {
        thread: ThreadId,
        depth: u32,
    },
    /// Tasks that do not overlap, each from its first poll to its end.
    Tasks {
        process: u32,
        row: u32,
    },
    Marks(ThreadId),
    Intervals(ThreadId, IntervalLane),
    /// The name is one of [`Names::series`].
    GuardedFrames {
        process: u32,
        name: u32,
    },
    /// The times between a thread's marks of one text, which is one of [`Names::marks`].
    MarkedFrames {
        process: u32,
        name: u32,
    },
    Counter {
        process: u32,
        name: u32,
    },
    PerfCounter(ThreadId, PerfCounter),
}

impl LaneKey {
    /// Whether the labels of its items are functions.
    pub(super) fn holds_functions(self) -> bool {
        matches!(self, Self::Calls { .. } | Self::Tasks { .. })
    }

    /// For a lane of frames, that of the same frames in `process`.
    pub(super) fn in_process(mut self, other: u32) -> Self {
        if let Self::GuardedFrames { process, .. } | Self::MarkedFrames { process, .. } = &mut self {
            *process = other;
        }
        self
    }

    /// One key for the lanes that the frames of one name have in all processes.
    pub(super) fn series(self) -> Self {
        self.in_process(0)
    }
}

/// The lane of one kind of interval. Several share a row of the page, where they are painted in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(super) enum IntervalLane {
    Unknown,
    Blocked,
    Preempted,
    Stall,
    Gap,
    Damage,
    Uncovered,
}

impl IntervalLane {
    pub(super) fn of(kind: IntervalKind) -> Self {
        match kind {
            IntervalKind::OffCpu(OffCpuState::Unknown | OffCpuState::Other) => Self::Unknown,
            IntervalKind::OffCpu(OffCpuState::Blocked) => Self::Blocked,
            IntervalKind::OffCpu(OffCpuState::Preempted) => Self::Preempted,
            IntervalKind::Stall => Self::Stall,
            IntervalKind::Gap { .. } => Self::Gap,
            IntervalKind::Damage => Self::Damage,
            IntervalKind::Uncovered { .. } => Self::Uncovered,
        }
    }

    /// Whether it is hatched over the thread's calls. The others are in the bar under them.
    pub(super) fn is_hatched(self) -> bool {
        match self {
            Self::Stall | Self::Gap | Self::Damage | Self::Uncovered => true,
            Self::Unknown | Self::Blocked | Self::Preempted => false,
        }
    }

    /// Its name on the page, and the cause that the page gives if the record names none.
    pub(super) fn texts(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Unknown => ("not known to run", None),
            Self::Blocked => ("blocked", None),
            Self::Preempted => ("preempted", None),
            Self::Stall => {
                ("stall", Some("the thread waited for room in its ring (raise FLIGHTLINE_BUFFER)"))
            }
            Self::Gap => ("gap", None),
            Self::Damage => ("damage", Some("records are lost here, to damage")),
            Self::Uncovered => (
                "not covered",
                Some(
                    "the trace does not say what the thread did here (a larger FLIGHTLINE_BUFFER reaches further back)",
                ),
            ),
        }
    }
}

/// The first `most` characters of `text`, and an ellipsis if it has more.
pub(super) fn shortened(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A program can make up any number of texts, so both tables have a limit.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Names {
    pub(super) marks: Texts,
    /// Of counters and of frame guards.
    pub(super) series: Texts,
}

impl Names {
    pub(super) const MAX_SERIES: usize = 1024;
    /// The id of the text `frame` among the marks.
    pub(super) const FRAME: u32 = 0;

    pub(super) fn new(most_marks: usize) -> Self {
        let marks = Texts { table: RwLock::default(), most: most_marks };
        marks.id("frame");
        Self { marks, series: Texts { table: RwLock::default(), most: Self::MAX_SERIES } }
    }
}

/// Numbers texts until it is full. A text gets the same answer every time.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Texts {
    table: RwLock<Table>,
    most: usize,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Table {
    ids: FxHashMap<Arc<str>, u32>,
    texts: Vec<Arc<str>>,
    bytes: usize,
}

impl Texts {
    const MAX_BYTES: usize = 8 << 20;

    pub(super) fn id(&self, text: &str) -> Option<u32> {
        {
            let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
            let id = table.ids.get(text).copied();
            if id.is_some() || self.is_full_at(&table) {
                return id;
            }
        }
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        if !table.ids.contains_key(text) && !self.is_full_at(&table) {
            let (id, text) = (table.texts.len() as u32, Arc::<str>::from(text));
            table.bytes += text.len();
            table.ids.insert(Arc::clone(&text), id);
            table.texts.push(text);
        }
        table.ids.get(text).copied()
    }

    fn is_full_at(&self, table: &Table) -> bool {
        table.texts.len() >= self.most || table.bytes >= Self::MAX_BYTES
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full_at(&self.table.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (u32, Arc<str>)> {
        (0..).map_while(|id| Some((id, self.get(id)?)))
    }

    pub(super) fn get(&self, id: u32) -> Option<Arc<str>> {
        self.table.read().unwrap_or_else(PoisonError::into_inner).texts.get(id as usize).cloned()
    }
}
