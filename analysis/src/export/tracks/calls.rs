//! Puts calls in order of entry, each with its end and all its fields, in bounded memory.
//!
//! Calls are gathered in batches. One that is still open when its batch is full cannot wait for its exit, so an
//! earlier pass, the [`Survey`], keeps just those, as [`LongCalls`].

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::Canvas;
use super::long_calls::{LongCalls, Place};
use crate::export::Notice;
use crate::export::fields::{Field, MAX_FIELDS, Scalar, field, incompleteness};
use crate::export::window::Windowed;
use crate::walk::{Call, Entry, Event, Visitor};
use crate::{FunctionId, Trace};

/// Small enough to stay in the cache.
const BATCH: u64 = 4096;

/// The formats' own keys, which a user's field may not hide.
const RESERVED_KEYS: [&str; 3] = ["file", "line", "incomplete"];

/// A call to be drawn.
pub(in crate::export) struct Slice {
    pub(in crate::export) function: FunctionId,
    pub(in crate::export) depth: u32,
    pub(in crate::export) start: u64,
    pub(in crate::export) end: u64,
    pub(in crate::export) fields: Vec<Field>,
}

impl Slice {
    #[inline]
    fn new(entry: &Entry) -> Self {
        Self {
            function: entry.function,
            depth: entry.depth,
            start: entry.time,
            end: entry.time,
            fields: Vec::new(),
        }
    }

    #[inline]
    fn close(&mut self, call: &Call) {
        self.end = call.end;
        if !call.is_whole() {
            self.fields.extend(incompleteness(call).map(|reason| field("incomplete", reason)));
        }
    }

    /// Takes the event if it describes a call.
    fn describe(&mut self, trace: &Trace, event: &Event<'_>) {
        match *event {
            Event::Caller(site) => {
                let site = trace.site(site);
                self.add("caller".into(), format!("{}:{}", site.file, site.line).into());
            }
            Event::Poll(poll) => self.add("task".into(), poll.task.into()),
            Event::Argument { name: key, value } | Event::Property { key, value } => {
                self.add(key.to_owned().into(), value.into());
            }
            _ => {}
        }
    }

    /// Viewers keep one value for each key, so a repeated key is numbered.
    fn add(&mut self, mut key: Cow<'static, str>, value: Scalar) {
        if self.fields.len() >= MAX_FIELDS {
            self.fields.resize(MAX_FIELDS + 1, field("more fields", "left out"));
            return;
        }
        if RESERVED_KEYS.contains(&&*key) || self.fields.iter().any(|(other, _)| *other == key) {
            key = format!("{key} #{}", self.fields.len() + 1).into();
        }
        self.fields.push((key, value));
    }
}

fn describes_a_call(event: &Event<'_>) -> bool {
    matches!(event, Event::Caller(_) | Event::Poll(_) | Event::Argument { .. } | Event::Property { .. })
}

/// The first pass.
pub(super) struct Survey<'a> {
    trace: &'a Trace,
    open: Vec<Slice>,
    /// Those of the outermost open calls, which have outlasted their batch.
    places: Vec<Place>,
    entered: u64,
    long: LongCalls,
    failure: Option<io::Error>,
    max_calls: Option<u64>,
    /// The greatest lengths so far, at most `max_calls` of them.
    longest: BinaryHeap<Reverse<u64>>,
    longest_left_out: u64,
}

impl<'a> Survey<'a> {
    pub(super) fn new(trace: &'a Trace, max_calls: Option<u64>) -> Self {
        // A limit that cannot be reached needs no heap.
        let max_calls = max_calls.filter(|&max| max < trace.tally().events);
        let (open, places, longest) = Default::default();
        let long = LongCalls::new();
        Self { trace, open, places, entered: 0, long, failure: None, max_calls, longest, longest_left_out: 0 }
    }

    fn rank(&mut self, length: u64, max_calls: u64) {
        if (self.longest.len() as u64) < max_calls {
            return self.longest.push(Reverse(length));
        }
        let shortest = self.longest.peek_mut().filter(|shortest| shortest.0 < length);
        let left_out = shortest.map_or(length, |mut shortest| std::mem::replace(&mut shortest.0, length));
        self.longest_left_out = self.longest_left_out.max(left_out);
    }

    pub(super) fn finish(self) -> io::Result<(Calls<'a>, Option<Notice>)> {
        let notice = self.max_calls.filter(|&kept| kept < self.entered).map(|kept| {
            Notice::ShortCallsLeftOut { kept, left_out: self.entered - kept, longest: self.longest_left_out }
        });
        let (shortest, ties) = match (notice, self.longest.peek()) {
            (None, _) => (0, u64::MAX),
            (Some(_), None) => (u64::MAX, 0),
            (Some(_), Some(shortest)) => {
                (shortest.0, self.longest.iter().filter(|it| *it == shortest).count() as u64)
            }
        };
        let Self { trace, long, failure, .. } = self;
        let (batch, open) = Default::default();
        failure.map_or(
            Ok((Calls { trace, batch, open, entered: 0, long, failure: None, shortest, ties }, notice)),
            Err,
        )
    }
}

impl Visitor for Survey<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.entered.is_multiple_of(BATCH) {
            self.places.resize_with(self.open.len(), || self.long.reserve());
        }
        self.open.push(Slice::new(entry));
        self.entered += 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(mut slice) = self.open.pop() else { return };
        if let Some(max_calls) = self.max_calls {
            self.rank(call.end - call.start, max_calls);
        }
        if self.places.len() > self.open.len()
            && let Some(place) = self.places.pop().filter(|_| self.failure.is_none())
        {
            slice.close(call);
            self.failure = self.long.put(place, slice.end, &slice.fields).err();
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        if let Some(slice) = self.open.last_mut() {
            slice.describe(self.trace, event);
        }
    }

    fn is_done(&self) -> bool {
        self.failure.is_some()
    }
}

impl Windowed for Survey<'_> {}

/// The second pass.
pub(super) struct Calls<'a> {
    trace: &'a Trace,
    batch: Vec<Slice>,
    /// The number of each open call.
    open: Vec<u64>,
    entered: u64,
    long: LongCalls,
    /// Why `long` could not be read.
    pub(super) failure: Option<io::Error>,
    /// Longer calls are drawn, and the first `ties` of just this length. Callers go first, so none is missing.
    shortest: u64,
    ties: u64,
}

impl Calls<'_> {
    #[inline(always)]
    pub(super) fn enter(&mut self, entry: &Entry, canvas: &mut impl Canvas) {
        if self.entered.is_multiple_of(BATCH) {
            self.draw(canvas);
        }
        self.open.push(self.entered);
        self.batch.push(Slice::new(entry));
        self.entered += 1;
    }

    #[inline(always)]
    pub(super) fn exit(&mut self, call: &Call) {
        if let Some(slice) = self.open.pop().and_then(|number| self.undrawn(number)) {
            slice.close(call);
        }
    }

    /// Tells whether the event describes an open call.
    pub(super) fn describe(&mut self, event: &Event<'_>) -> bool {
        let (trace, Some(&number)) = (self.trace, self.open.last()) else { return false };
        if let Some(slice) = self.undrawn(number) {
            slice.describe(trace, event);
        }
        describes_a_call(event)
    }

    #[inline(always)]
    fn undrawn(&mut self, number: u64) -> Option<&mut Slice> {
        let index = number.checked_sub(self.entered - self.batch.len() as u64)?;
        self.batch.get_mut(index as usize)
    }

    pub(super) fn draw(&mut self, canvas: &mut impl Canvas) {
        let first = self.entered - self.batch.len() as u64;
        for &number in &self.open[self.open.partition_point(|&number| number < first)..] {
            let slice = &mut self.batch[(number - first) as usize];
            match self.long.take() {
                Ok((end, fields)) => (slice.end, slice.fields) = (end.max(slice.start), fields),
                Err(error) => self.failure = Some(error),
            }
        }
        for slice in self.batch.drain(..) {
            let length = slice.end - slice.start;
            if length == self.shortest && self.ties > 0 {
                self.ties -= 1;
            } else if length <= self.shortest {
                continue;
            }
            canvas.call(&slice);
        }
    }
}
