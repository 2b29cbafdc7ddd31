//! Puts calls in order of entry, each with its end and all its fields, in bounded memory.
//!
//! Calls are gathered in batches. One that is still open when its batch is full cannot wait for its exit, so the
//! [`Lookahead`] keeps just those, as [`LongCalls`].

use std::io;

use super::TrackFormat;
use super::long_calls::{LongCalls, Place};
use crate::export::Notice;
use crate::export::fields::{Field, detail_field, field, incomplete_field};
use crate::model::counting::Uncounted;
use crate::model::window::MAX_DETAILS;
use crate::trace::{FunctionId, Trace, Window};
use crate::util::top::Top;
use crate::walk::{Call, Detail, Entry, Event, Visitor};

/// Small enough to stay in the cache.
const BATCH: u64 = 4096;

/// The levels of calls that are drawn. At 512 slices, of which an instant is one, Perfetto forgets a thread's stack.
pub(in crate::export) const MAX_DEPTH: u32 = 510;

/// The key that marks a call whose callees are too deep.
const DEEPER_CALLS: &str = "deeper calls";

/// The formats' own keys, which a user's field may not hide.
const RESERVED_KEYS: [&str; 4] = ["file", "line", "incomplete", DEEPER_CALLS];

/// A call to be drawn.
pub(in crate::export) struct CallSlice {
    pub(in crate::export) function: FunctionId,
    pub(in crate::export) depth: u32,
    pub(in crate::export) start: u64,
    pub(in crate::export) end: u64,
    pub(in crate::export) fields: Vec<Field>,
}

impl CallSlice {
    #[inline]
    fn new(entry: &Entry) -> Self {
        let &Entry { function, depth, time, .. } = entry;
        Self { function, depth, start: time, end: time, fields: Vec::new() }
    }

    #[inline]
    fn close(&mut self, call: &Call) {
        self.end = call.end;
        if !call.is_whole() {
            self.fields.extend(incomplete_field(Uncounted::of(call, Window::ALL)));
        }
    }

    #[cold]
    fn leave_out_callees(&mut self) {
        if self.fields.iter().all(|(key, _)| key != DEEPER_CALLS) {
            self.fields.push(field(DEEPER_CALLS, "left out"));
        }
    }

    /// Viewers keep one value for each key, so a repeated key is numbered.
    fn add(&mut self, (mut key, value): Field) {
        if self.fields.len() >= MAX_DETAILS {
            self.fields.resize(MAX_DETAILS + 1, field("more fields", "left out"));
            return;
        }
        if RESERVED_KEYS.contains(&&*key) || self.fields.iter().any(|(other, _)| *other == key) {
            key = format!("{key} #{}", self.fields.len() + 1).into();
        }
        self.fields.push((key, value));
    }
}

/// Finds the ends of long calls, and how long a call must be to be among the `max_calls` longest.
pub(super) struct Lookahead<'a> {
    trace: &'a Trace,
    open: Vec<CallSlice>,
    /// Those of the outermost open calls, which have outlasted their batch.
    places: Vec<Place>,
    entered: u64,
    long: LongCalls,
    failure: Option<io::Error>,
    max_calls: Option<u64>,
    /// The greatest lengths so far, at most `max_calls` of them.
    longest: Top<u64>,
    longest_left_out: u64,
    too_deep: u64,
}

impl<'a> Lookahead<'a> {
    pub(super) fn new(trace: &'a Trace, max_calls: Option<u64>) -> Self {
        // A limit that cannot be reached needs no heap.
        let max_calls = max_calls.filter(|&max| max < trace.tally().events);
        let (open, places) = Default::default();
        let (long, longest) = (LongCalls::new(), Top::new(max_calls.unwrap_or(0) as usize));
        let (entered, longest_left_out, too_deep) = (0, 0, 0);
        Self {
            trace,
            open,
            places,
            entered,
            long,
            failure: None,
            max_calls,
            longest,
            longest_left_out,
            too_deep,
        }
    }

    pub(super) fn finish(self) -> io::Result<(CallQueue<'a>, Vec<Notice>)> {
        let drawable = self.entered - self.too_deep;
        let notice = self.max_calls.filter(|&kept| kept < drawable).map(|kept| Notice::ShortCallsLeftOut {
            kept,
            left_out: drawable - kept,
            longest: self.longest_left_out,
        });
        let longest: Vec<u64> = self.longest.into_sorted().collect();
        let (shortest, ties) = match (notice, longest.last()) {
            (None, _) => (0, u64::MAX),
            (Some(_), None) => (u64::MAX, 0),
            (Some(_), Some(&shortest)) => {
                (shortest, longest.iter().filter(|&&it| it == shortest).count() as u64)
            }
        };
        let too_deep = (self.too_deep > 0).then_some(Notice::DeepCallsLeftOut { calls: self.too_deep });
        let Self { trace, long, failure, .. } = self;
        let (batch, open) = Default::default();
        let calls = CallQueue { trace, batch, open, entered: 0, long, failure: None, shortest, ties };
        failure.map_or(Ok((calls, too_deep.into_iter().chain(notice).collect())), Err)
    }
}

impl Visitor for Lookahead<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.entered.is_multiple_of(BATCH) {
            self.places.resize_with(self.open.len(), || self.long.reserve());
        }
        if entry.depth == MAX_DEPTH {
            self.open.last_mut().into_iter().for_each(CallSlice::leave_out_callees);
        }
        self.open.push(CallSlice::new(entry));
        self.entered += 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(mut slice) = self.open.pop() else { return };
        if slice.depth >= MAX_DEPTH {
            self.too_deep += 1;
        } else if self.max_calls.is_some() {
            let left_out = self.longest.offer(call.end - call.start);
            self.longest_left_out = self.longest_left_out.max(left_out.unwrap_or(0));
        }
        if self.places.len() > self.open.len()
            && let Some(place) = self.places.pop().filter(|_| self.failure.is_none())
        {
            slice.close(call);
            self.failure = self.long.put(place, slice.end, &slice.fields).err();
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        match *event {
            Event::Detail(detail) => {
                self.open.last_mut().into_iter().for_each(|slice| slice.add(detail_field(self.trace, detail)))
            }
            Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => {}
        }
    }

    fn is_done(&self) -> bool {
        self.failure.is_some()
    }
}

/// The calls of the second walk that are not yet written.
pub(super) struct CallQueue<'a> {
    trace: &'a Trace,
    batch: Vec<CallSlice>,
    /// The number of each open call.
    open: Vec<u64>,
    entered: u64,
    long: LongCalls,
    /// Why `long` could not be read.
    pub(super) failure: Option<io::Error>,
    /// Longer calls are written, and the first `ties` of just this length. A caller precedes its callees, so a call
    /// that is written has its caller too.
    shortest: u64,
    ties: u64,
}

impl CallQueue<'_> {
    #[inline(always)]
    pub(super) fn enter(&mut self, entry: &Entry, format: &mut impl TrackFormat) {
        if self.entered.is_multiple_of(BATCH) {
            self.draw(format);
        }
        if entry.depth == MAX_DEPTH {
            let caller = self.open.last().copied().and_then(|number| self.undrawn(number));
            caller.into_iter().for_each(CallSlice::leave_out_callees);
        }
        self.open.push(self.entered);
        self.batch.push(CallSlice::new(entry));
        self.entered += 1;
    }

    #[inline(always)]
    pub(super) fn exit(&mut self, call: &Call) {
        if let Some(slice) = self.open.pop().and_then(|number| self.undrawn(number)) {
            slice.close(call);
        }
    }

    /// Gives the detail to the innermost open call, and returns whether there is one.
    pub(super) fn describe(&mut self, detail: Detail<'_>) -> bool {
        let (trace, Some(&number)) = (self.trace, self.open.last()) else { return false };
        if let Some(slice) = self.undrawn(number) {
            slice.add(detail_field(trace, detail));
        }
        true
    }

    #[inline(always)]
    fn undrawn(&mut self, number: u64) -> Option<&mut CallSlice> {
        let index = number.checked_sub(self.entered - self.batch.len() as u64)?;
        self.batch.get_mut(index as usize)
    }

    pub(super) fn draw(&mut self, format: &mut impl TrackFormat) {
        let first = self.entered - self.batch.len() as u64;
        for &number in &self.open[self.open.partition_point(|&number| number < first)..] {
            let slice = &mut self.batch[(number - first) as usize];
            match self.long.take() {
                Ok((end, fields)) => (slice.end, slice.fields) = (end.max(slice.start), fields),
                Err(error) => self.failure = Some(error),
            }
        }
        for slice in self.batch.drain(..).filter(|slice| slice.depth < MAX_DEPTH) {
            let length = slice.end - slice.start;
            if length == self.shortest && self.ties > 0 {
                self.ties -= 1;
            } else if length <= self.shortest {
                continue;
            }
            format.call(&slice);
        }
    }
}
