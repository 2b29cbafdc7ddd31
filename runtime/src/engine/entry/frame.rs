//! The two ends of a frame.

use std::mem::MaybeUninit;

use flightline_format::{Event, Text};

use super::task;
use crate::engine::policy::trigger;
use crate::engine::recording::losses::Lost;
use crate::engine::{recording, thread};
use crate::value::NAME_LIMIT;

/// A copy of a frame's name, so that the guard borrows nothing.
struct Name {
    /// The first `length` are a string.
    bytes: [MaybeUninit<u8>; NAME_LIMIT],
    length: u8,
    is_cut: bool,
}

impl Name {
    #[inline(always)]
    fn new(name: Text<'_>) -> Self {
        let (mut bytes, text) = ([MaybeUninit::uninit(); NAME_LIMIT], name.as_str());
        bytes[..text.len()].iter_mut().zip(text.bytes()).for_each(|(place, byte)| _ = place.write(byte));
        Self { bytes, length: text.len() as u8, is_cut: name.is_cut() }
    }

    #[inline(always)]
    fn text(&self) -> Text<'_> {
        // SAFETY: `new` has copied a string of this length there.
        let text = unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts(
                self.bytes.as_ptr().cast(),
                self.length.into(),
            ))
        };
        Text::new(text).flagged(self.is_cut)
    }
}

/// A frame that has begun.
pub(crate) struct OpenFrame {
    name: Name,
    began: Beginning,
}

struct Beginning {
    id: u64,
    /// The recording and the counter, if it was recorded.
    at: Option<(u32, u64)>,
    thread: usize,
}

impl OpenFrame {
    #[inline]
    pub(crate) fn begin(name: &str) -> Option<Self> {
        let name = Text::limited(name, NAME_LIMIT);
        Some(Self { began: begin(name), name: Name::new(name) })
    }

    pub(crate) fn end(&self) {
        let (name, Beginning { id, at, thread }) = (self.name.text(), &self.began);
        #[cfg(has_itt)]
        crate::integrations::itt::frame_end(*id, name.as_str());
        let Some((_, began)) = at.filter(|&(recording, _)| recording == recording::number()) else { return };
        let event = |now: u64| Event::FrameEnd { id: *id, duration: now.saturating_sub(began), name };
        if try_record(event).is_none() {
            record_slowly(&event, Some((name, began)));
        }
        if *thread != thread::identity() {
            thread::note_others_work();
        }
    }
}

#[inline(never)]
fn begin(name: Text<'_>) -> Beginning {
    let id = task::new_id();
    #[cfg(has_itt)]
    crate::integrations::itt::frame_begin(id, name.as_str());
    let event = |_| Event::FrameBegin { id, name };
    let at = recording::is_enabled().then(|| try_record(event).or_else(|| record_slowly(&event, None)));
    Beginning { id, at: at.flatten(), thread: thread::identity() }
}

/// Records the event that `make` gives for the counter, and gives the recording with that.
#[inline(always)]
fn try_record<'a>(make: impl FnOnce(u64) -> Event<'a>) -> Option<(u32, u64)> {
    thread::with_hot_recorder(
        #[inline(always)]
        |recorder, limit| {
            let limit = if recorder.producer.host().marks_skip_slow_path { limit } else { 0 };
            // SAFETY: `with_hot_recorder` gives the producer's current limit, or 0.
            unsafe { recorder.producer.try_event(limit, make) }.map(|now| (recorder.recording(), now))
        },
    )
}

/// The same, with the counters and, for the frame that has `ended` with this name and beginning, the triggers.
#[inline(never)]
fn record_slowly<'a>(make: &dyn Fn(u64) -> Event<'a>, ended: Option<(Text<'_>, u64)>) -> Option<(u32, u64)> {
    thread::with_recorder(Lost::Event, |recorder| {
        let now = recorder.now();
        recorder.producer.event(&make(now), now);
        recorder.sample_counters(now);
        if let Some((name, began)) = ended {
            trigger::frame_ended(recorder, name.as_str(), now.saturating_sub(began));
        }
        (recorder.recording(), now)
    })
}
