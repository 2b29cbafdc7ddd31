//! C strings as text, without allocating.

use std::ffi::c_char;

/// One character more than the runtime keeps of a mark and of a name, so that it sees what it must flag as cut.
pub(crate) const TEXT_ROOM: usize = 1024 + 4;
pub(crate) const NAME_ROOM: usize = 128 + 4;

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

/// Gives `take` up to `ROOM` bytes of `string`, with U+FFFD for what is not UTF-8.
///
/// # Safety
///
/// `string` must be null or end in a zero.
// Apart, so that its callers need no stack frame while recording is off.
#[inline(never)]
pub(crate) unsafe fn with_text<const ROOM: usize>(string: *const c_char, take: impl FnOnce(&str)) {
    // SAFETY: the caller vouches for the zero.
    let bytes = unsafe { bytes_of(string, ROOM) };
    match str::from_utf8(bytes) {
        Ok(text) => take(text),
        Err(_) => with_repaired::<ROOM>(bytes, take),
    }
}

/// Apart, so that valid text does not take its room on a signal handler's stack.
#[cold]
#[inline(never)]
fn with_repaired<const ROOM: usize>(bytes: &[u8], take: impl FnOnce(&str)) {
    let characters = bytes.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().chain((!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER))
    });
    let (mut room, mut len) = ([0; ROOM], 0);
    for character in characters {
        let Some(place) = room.get_mut(len..len + character.len_utf8()) else { break };
        len += character.encode_utf8(place).len();
    }
    take(str::from_utf8(&room[..len]).unwrap_or_default());
}
