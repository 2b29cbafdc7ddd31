//! Groups: summaries of neighbouring items in a lane, and the one rule by which they are joined.

use serde::{Deserialize, Serialize};

use super::segment_items::SPILLED;
use crate::trace::Window;

/// Names a call, a task, a mark, a frame or an interval. It is the same each time the same files are opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct ItemId {
    pub(super) segment: u32,
    /// How many items end before it in its segment.
    pub(super) ordinal: u32,
}

impl ItemId {
    /// As one number an id must stay below 2^53, where JavaScript's stop being exact.
    pub(super) const ORDINAL_BITS: u32 = 28;
    /// Stand for the segments of the items that are in none. No trace has this many segments.
    pub(super) const TASKS: u32 = (1 << 25) - 2;
    pub(super) const OPEN_FRAMES: u32 = (1 << 25) - 3;
}

impl From<ItemId> for u64 {
    fn from(id: ItemId) -> Self {
        Self::from(id.segment) << ItemId::ORDINAL_BITS | Self::from(id.ordinal)
    }
}

impl From<u64> for ItemId {
    fn from(number: u64) -> Self {
        let segment = u32::try_from(number >> Self::ORDINAL_BITS).unwrap_or(u32::MAX);
        Self { segment, ordinal: number as u32 & ((1 << Self::ORDINAL_BITS) - 1) }
    }
}

/// What every group knows. Times are nanoseconds from the trace's start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) count: u32,
    /// How many of the lane's items come before this group in its segment.
    pub(super) first: u32,
}

impl Extent {
    pub(super) fn length(&self) -> u64 {
        self.end - self.start
    }

    pub(super) fn touches(&self, window: Window) -> bool {
        window.touches(self.start, self.end)
    }

    /// A leaf's own items, among all that its lane has in its segment.
    pub(super) fn items<'a, G>(&self, lane: &'a [G]) -> &'a [G] {
        lane.get(self.first as usize..).and_then(|rest| rest.get(..self.count as usize)).unwrap_or_default()
    }

    fn absorb(&mut self, next: &Self) {
        self.start = self.start.min(next.start);
        self.end = self.end.max(next.end);
        self.count = self.count.saturating_add(next.count);
    }
}

pub(super) trait Group: Copy + Send + Sync {
    /// Whether the last group before a window still applies in it, as a counter keeps its value.
    const LASTS: bool = false;
    fn extent(&self) -> &Extent;
    /// The segment that holds its items, if they are all of one.
    fn segment(&self) -> u32;
    fn absorb(&mut self, next: &Self);
    /// Its id, if it is one mark whose text is only in the file.
    fn spilled(&self) -> Option<ItemId> {
        None
    }
}

/// A group of calls, marks, frames or intervals. All but `extent` and `busy` describe the first of its longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ItemGroup {
    pub(super) extent: Extent,
    /// The sum of the items' durations.
    pub(super) busy: u64,
    pub(super) longest: u64,
    pub(super) id: ItemId,
    /// A function, a text or a kind of interval, by the lane.
    pub(super) label: u32,
    pub(super) flags: u8,
}

pub(super) type Rank = (bool, u64, std::cmp::Reverse<ItemId>);

impl ItemGroup {
    pub(super) const CLIPPED: u8 = 1;
    pub(super) const OPEN: u8 = 2;
    pub(super) const ABANDONED: u8 = 4;
    pub(super) const POLL: u8 = 8;
    /// The recorder kept only the beginning of this mark's text.
    pub(super) const CUT: u8 = 16;
    /// It is no item, but a time in which a search has matches that it did not read.
    pub(super) const UNREAD: u8 = 32;

    #[inline(always)]
    pub(super) fn flags_of(clipped: bool, open: bool, abandoned: bool) -> u8 {
        (u8::from(clipped) * Self::CLIPPED)
            | (u8::from(open) * Self::OPEN)
            | (u8::from(abandoned) * Self::ABANDONED)
    }

    /// Whether `longest` is a true duration.
    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        self.flags & (Self::CLIPPED | Self::OPEN | Self::ABANDONED) == 0
    }

    /// As [`Self::rank`], for frames: a clipped one has its true duration.
    pub(super) fn length_rank(&self) -> Rank {
        (true, self.longest, std::cmp::Reverse(self.id))
    }

    /// Orders items by slowness: whole ones above all others, and the first of equals on top.
    #[inline]
    pub(super) fn rank(&self) -> Rank {
        (self.is_whole(), self.longest, std::cmp::Reverse(self.id))
    }
}

impl Group for ItemGroup {
    fn spilled(&self) -> Option<ItemId> {
        (self.label == SPILLED && self.extent.count == 1).then_some(self.id)
    }

    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn segment(&self) -> u32 {
        self.id.segment
    }

    #[inline]
    fn absorb(&mut self, next: &Self) {
        self.extent.absorb(&next.extent);
        self.busy = self.busy.saturating_add(next.busy);
        if next.longest > self.longest {
            *self = Self { extent: self.extent, busy: self.busy, ..*next };
        }
    }
}

/// A group of a counter's samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SampleGroup {
    pub(super) extent: Extent,
    pub(super) min: f64,
    pub(super) max: f64,
    pub(super) last: f64,
    pub(super) segment: u32,
}

impl Group for SampleGroup {
    const LASTS: bool = true;

    fn extent(&self) -> &Extent {
        &self.extent
    }

    fn segment(&self) -> u32 {
        self.segment
    }

    fn absorb(&mut self, next: &Self) {
        self.extent.absorb(&next.extent);
        self.min = self.min.min(next.min);
        self.max = self.max.max(next.max);
        self.last = next.last;
    }
}

/// Joins the groups that cannot be told apart in columns `width` wide, and gives each result to `emit`.
///
/// `groups` are in the order of their ends. Two are joined if they end in one column and are both shorter than
/// it, so an item as long as a column stands alone. Only frames can overlap, any number deep; they are joined
/// as well if they end in one column, which bounds the result by the columns. Columns count from the trace's
/// start, so that panning does not regroup what is on screen.
pub(super) fn join<G: Group>(groups: &[G], width: u64, mut emit: impl FnMut(G)) {
    let mut groups = groups.iter().peekable();
    while let Some(&first) = groups.next() {
        let mut joined = first;
        let short = first.extent().length() < width;
        let column_end = (first.extent().end / width * width).saturating_add(width);
        while let Some(next) = groups.next_if(|next| {
            let (next, so_far) = (next.extent(), joined.extent());
            next.end < column_end && ((short && next.length() < width) || next.start < so_far.end)
        }) {
            joined.absorb(next);
        }
        emit(joined);
    }
}
