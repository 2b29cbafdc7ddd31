//! The functions behind `include/flightline.h`. None allocates.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use flightline::Frame;

use crate::text::with_text;

/// The header's `flightline_frame`.
#[repr(C)]
struct FrameSlot {
    /// Not zero while `frame` holds one. The header clears it before a frame begins.
    is_open: u64,
    frame: MaybeUninit<Frame>,
}

// Programs that were compiled with the header have made this much room.
const _: () = assert!(size_of::<FrameSlot>() <= size_of::<[u64; 32]>() && align_of::<FrameSlot>() == 8);

#[unsafe(no_mangle)]
extern "C" fn flightline_runtime_is_enabled() -> c_int {
    flightline::is_enabled().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flightline_runtime_mark(text: *const c_char) {
    if flightline::is_enabled() {
        // SAFETY: the header asks for a C string or null.
        unsafe { with_text(text, flightline::mark) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flightline_runtime_counter(name: *const c_char, value: i64) {
    if flightline::is_enabled() {
        // SAFETY: the header asks for a C string or null.
        unsafe { with_text(name, move |name| flightline::counter(name, value)) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flightline_runtime_counter_double(name: *const c_char, value: f64) {
    if flightline::is_enabled() {
        // SAFETY: the header asks for a C string or null.
        unsafe { with_text(name, move |name| flightline::counter(name, value)) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flightline_runtime_frame_begin(slot: &mut FrameSlot, name: *const c_char) {
    if flightline::is_enabled() {
        let begin = |name: &str| {
            slot.frame.write(flightline::frame(name));
            slot.is_open = 1;
        };
        // SAFETY: the header asks for a C string or null.
        unsafe { with_text(name, begin) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flightline_runtime_frame_end(slot: &mut FrameSlot) {
    if std::mem::take(&mut slot.is_open) != 0 {
        // SAFETY: only `flightline_runtime_frame_begin` sets the flag, after it has written the frame.
        unsafe { slot.frame.assume_init_drop() };
    }
}
