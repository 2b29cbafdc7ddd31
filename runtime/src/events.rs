//! Marks, frames, counters and properties.

use std::fmt;

use crate::engine;
use crate::value::{Number, Recordable};

/// Records an instant on this thread's timeline.
///
/// In the file it is an XRay custom event whose payload is the text. Text past 1,024 bytes is cut at a character
/// boundary and flagged. A mark at the end of each frame is all that `flightline frames` needs.
///
/// ```
/// flightline::mark("frame");
/// ```
#[inline]
pub fn mark(text: &str) {
    if engine::takes_marks() {
        engine::mark(text);
    }
}

/// Records a sample of the counter `name`. A name past 128 bytes is cut and flagged.
///
/// ```
/// flightline::counter("queue length", 17);
/// flightline::counter("load", 0.75);
/// ```
#[inline]
pub fn counter(name: &str, value: impl Number) {
    if engine::is_enabled()
        && let Some(value) = value.to_value()
    {
        engine::counter(name, value);
    }
}

/// Records a property of the innermost call that is being recorded on this thread.
///
/// A key past 128 bytes, or a string past 1,024, is cut and flagged. `None` records nothing.
///
/// ```
/// #[flightline::traced]
/// fn load(path: &str) {
///     flightline::annotate("path", path);
///     flightline::annotate("cached", false);
/// }
/// # load("map.bin");
/// ```
#[inline]
pub fn annotate(key: &str, value: impl Recordable) {
    if engine::is_enabled()
        && let Some(value) = value.to_value()
    {
        engine::annotate(key, value);
    }
}

/// Begins a frame, which ends when the guard is dropped.
///
/// The guard may move to another thread, and frames may overlap. A name past 128 bytes is cut and flagged.
///
/// ```
/// let frame = flightline::frame("render");
/// std::thread::spawn(move || drop(frame)).join().unwrap();
/// ```
#[inline]
pub fn frame(name: &str) -> Frame {
    Frame(if engine::takes_marks() { engine::OpenFrame::begin(name) } else { None })
}

/// The guard that [`frame`] gives. Dropping it ends the frame.
#[must_use = "the frame ends when this guard is dropped"]
pub struct Frame(Option<engine::OpenFrame>);

impl Drop for Frame {
    #[inline]
    fn drop(&mut self) {
        if let Some(frame) = &self.0 {
            frame.end();
        }
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").finish_non_exhaustive()
    }
}
