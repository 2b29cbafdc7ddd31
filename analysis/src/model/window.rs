//! Cuts a walk to a window, so that a visitor sees a trace that begins and ends there.

use flightline_format::{Text, Value};

use crate::trace::clock::NS_PER_SECOND;
use crate::trace::{Thread, Trace, Window};
use crate::walk::{Call, CallEnd, Data, Detail, Entry, Event, GapTime, Interval, Poll, Visitor};

/// A visitor gets at least this many details of a call that began before the window, and one more if there are more.
pub(crate) const MAX_DETAILS: usize = 256;

/// Passes on to `inner` what lies in the window.
///
/// A call that began before the window enters at its start as clipped, with its details. One that outlasts it exits
/// at its end as open. The lengths of such calls are those in the window. Intervals are cut too.
pub(crate) struct WindowCutter<'a, V> {
    inner: &'a mut V,
    window: Window,
    frequency: u64,
    phase: Phase,
    /// The open calls that began before the window's end, each with its time in the window in callees and gaps.
    open: Vec<(Entry, u64)>,
    gaps: GapTime,
    /// The details of the open calls, outermost first, while the window has not begun.
    early: Vec<SavedDetail>,
    /// The exits in the window that have no entry. They are not passed on.
    pub(crate) orphan_exits: u64,
    /// The calls in the gaps that touch the window.
    pub(crate) dropped_calls: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Before,
    Inside,
    After,
    /// The window is all of time, so calls pass as they are.
    Uncut,
}

impl<'a, V: Visitor> WindowCutter<'a, V> {
    pub(crate) fn new(trace: &Trace, window: Window, inner: &'a mut V) -> Self {
        let (open, gaps, early, orphan_exits, dropped_calls) = Default::default();
        let (frequency, phase) = (trace.frequency, Phase::Before);
        Self { inner, window, frequency, phase, open, gaps, early, orphan_exits, dropped_calls }
    }

    /// Moves to `time`, and returns whether that is in the window.
    #[inline(always)]
    fn reach(&mut self, time: u64) -> bool {
        if self.phase != Phase::Inside || time > self.window.until {
            self.update_phase(time);
        }
        self.phase == Phase::Inside
    }

    fn update_phase(&mut self, time: u64) {
        let Window { since, until } = self.window;
        if self.phase == Phase::Before && time >= since {
            self.phase = Phase::Inside;
            let mut early = self.early.drain(..).peekable();
            for (entry, _) in &mut self.open {
                (entry.time, entry.clipped) = (since, true);
                self.inner.enter(entry);
                while let Some(saved) = early.next_if(|saved| saved.depth == entry.depth) {
                    self.inner
                        .event(since, &Event::Detail(with_texts(saved.detail, &saved.name, &saved.text)));
                }
            }
        }
        if time > until {
            self.phase = Phase::After;
        }
    }

    /// Takes an entry, and returns what lies in the window of it.
    #[inline(always)]
    fn cut_entry(&mut self, mut entry: Entry) -> Option<Entry> {
        let (is_inside, since) = (self.reach(entry.time), self.window.since);
        // A gap, or an old mark with a time of its own, may have opened the window ahead of the calls.
        if is_inside && entry.time < since {
            (entry.time, entry.clipped) = (since, true);
        }
        if self.phase != Phase::After {
            self.open.push((entry, 0));
        }
        is_inside.then_some(entry)
    }

    /// Takes an exit, and returns what lies in the window of the call.
    #[inline(always)]
    fn cut_call(&mut self, mut call: Call) -> Option<Call> {
        self.reach(call.end);
        let (entry, not_self) = self.open.pop_if(|(entry, _)| entry.depth == call.depth)?;
        if self.phase == Phase::Before {
            while self.early.pop_if(|saved| saved.depth == call.depth).is_some() {}
            return None;
        }
        let (start, end) = (entry.time, call.end.min(self.window.until).max(entry.time));
        if let Some((_, in_caller)) = self.open.last_mut() {
            *in_caller = in_caller.saturating_add(end - start);
        }
        if (start, end) != (call.start, call.end) {
            call.ending = if call.end > end { CallEnd::Open } else { call.ending };
            (call.start, call.end, call.clipped) = (start, end, entry.clipped);
            (call.duration, call.self_time) = (end - start, (end - start).saturating_sub(not_self));
            (call.ticks, call.self_ticks) = (self.ticks_in(call.duration), self.ticks_in(call.self_time));
        }
        Some(call)
    }

    /// Rounded down, so that the ticks of a slow clock do not add up to more than the window.
    fn ticks_in(&self, ns: u64) -> u64 {
        let ticks = u128::from(ns) * u128::from(self.frequency) / u128::from(NS_PER_SECOND);
        ticks.try_into().unwrap_or(u64::MAX)
    }

    fn cut_interval(&mut self, time: u64, Interval { kind, from, to }: Interval) {
        let Some((from, to)) = self.window.cut(from, to) else { return };
        let time = time.clamp(self.window.since, self.window.until);
        self.reach(time);
        if let Some((calls, _)) = kind.dropped() {
            self.dropped_calls = self.dropped_calls.saturating_add(calls);
            let open = self.open.iter_mut().map(|(entry, not_self)| (entry.time, not_self));
            self.gaps.subtract(from, to, open);
        }
        self.inner.event(time, &Event::Interval(Interval { kind, from, to }));
    }

    fn save(&mut self, detail: Detail<'_>) {
        let Some(&(Entry { depth, .. }, _)) = self.open.last() else { return };
        let (name, text) = match detail {
            Detail::Caller(_) | Detail::Poll(_) => ("", ""),
            Detail::Argument { name, value } | Detail::Property { name, value } => {
                (name, if let Value::Text(text) = value { text.as_str() } else { "" })
            }
        };
        if self.early.iter().rev().nth(MAX_DETAILS).is_none_or(|saved| saved.depth != depth) {
            let detail = with_texts(detail, "", "");
            self.early.push(SavedDetail { depth, detail, name: name.to_owned(), text: text.to_owned() });
        }
    }
}

/// A detail of the call at `depth`, with its texts taken out so that it borrows nothing.
struct SavedDetail {
    depth: u32,
    detail: Detail<'static>,
    name: String,
    text: String,
}

/// A detail from before the window, with its name and the text of its value replaced.
fn with_texts<'a>(detail: Detail<'_>, name: &'a str, text: &'a str) -> Detail<'a> {
    let with_text = |value| match value {
        Value::Text(old) => Value::Text(Text::new(text).flagged(old.is_cut())),
        Value::Unsigned(number) => Value::Unsigned(number),
        Value::Signed(number) => Value::Signed(number),
        Value::WideUnsigned(number) => Value::WideUnsigned(number),
        Value::WideSigned(number) => Value::WideSigned(number),
        Value::Float(number) => Value::Float(number),
        Value::Bool(truth) => Value::Bool(truth),
        Value::Char(character) => Value::Char(character),
    };
    match detail {
        Detail::Caller(site) => Detail::Caller(site),
        // The task began before the window.
        Detail::Poll(poll) => Detail::Poll(Poll { first: false, ..poll }),
        Detail::Argument { value, .. } => Detail::Argument { name, value: with_text(value) },
        Detail::Property { value, .. } => Detail::Property { name, value: with_text(value) },
    }
}

impl<V: Visitor> Visitor for WindowCutter<'_, V> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.phase = if self.window == Window::ALL { Phase::Uncut } else { Phase::Before };
        self.gaps = GapTime::default();
        self.inner.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.phase == Phase::Uncut {
            self.inner.enter(entry);
        } else if let Some(entry) = self.cut_entry(*entry) {
            self.inner.enter(&entry);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        if self.phase == Phase::Uncut {
            self.inner.exit(call);
        } else if let Some(call) = self.cut_call(*call) {
            self.inner.exit(&call);
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let is_inside = self.phase == Phase::Uncut || self.window.contains(time) && self.reach(time);
        match *event {
            Event::Interval(interval) => self.cut_interval(time, interval),
            Event::Data(Data::Unsampled { cause, samples, from, to }) => {
                if let Some((from, to)) = self.window.cut(from, to) {
                    let time = time.clamp(self.window.since, self.window.until);
                    self.inner.event(time, &Event::Data(Data::Unsampled { cause, samples, from, to }));
                }
            }
            Event::Detail(detail) if self.phase == Phase::Before => self.save(detail),
            Event::OrphanExit { .. } => self.orphan_exits += u64::from(is_inside),
            _ if !is_inside => {}
            Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::Detail(_)
            | Event::TaskEnd { .. } => self.inner.event(time, event),
        }
        self.inner.uncut_event(time, event);
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.inner.end_thread(thread);
    }

    fn is_done(&self) -> bool {
        self.inner.is_done()
    }
}
