//! C strings as text, without allocating.

use std::ffi::c_char;

use flightline::__private::sleds::with_escaped;

/// More than the runtime keeps of any text, so that it sees what it must flag as cut.
const LONGEST: usize = 2048;

/// The bytes before the first zero, but no more than `limit`. Null gives none.
///
/// # Safety
///
/// Unless `string` is null, it must be readable as far as that for `'a`.
pub(crate) unsafe fn bytes_of<'a>(string: *const c_char, limit: usize) -> &'a [u8] {
    if string.is_null() {
        return &[];
    }
    // SAFETY: `strnlen` reads no further than the caller allows.
    let len = unsafe { libc::strnlen(string, limit) };
    // SAFETY: those bytes have just been read.
    unsafe { std::slice::from_raw_parts(string.cast(), len) }
}

/// Gives `take` the text of `string`, with escapes for what is not UTF-8.
///
/// # Safety
///
/// `string` must be null or end in a zero.
// Apart, so that its callers need no stack frame while recording is off.
#[inline(never)]
pub(crate) unsafe fn with_text(string: *const c_char, take: impl FnOnce(&str)) {
    // SAFETY: the caller vouches for the zero.
    let bytes = unsafe { bytes_of(string, LONGEST) };
    match str::from_utf8(bytes) {
        Ok(text) => take(text),
        Err(_) => with_escaped(bytes, take),
    }
}
