//! Text that is built on the stack.

use std::ffi::CStr;
use std::fmt::{self, Write};

use flightline_format::{Sink, Text};

use super::{OsError, OsResult};

/// Fewer than `N` bytes, always followed by a zero. What does not fit is left off, and remembered.
#[derive(Clone)]
pub(crate) struct Buffer<const N: usize> {
    bytes: [u8; N],
    len: usize,
    overflowed: bool,
}

/// Room for any path that the kernel takes.
pub(crate) type PathBuffer = Buffer<4096>;

impl<const N: usize> Buffer<N> {
    pub(crate) const fn new() -> Self {
        Self { bytes: [0; N], len: 0, overflowed: false }
    }

    pub(crate) fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut buffer = Self::new();
        buffer.push(bytes.as_ref());
        buffer
    }

    #[cfg(windows)]
    pub(super) fn of_utf16(text: &[u16]) -> Self {
        let mut buffer = Self::new();
        for letter in char::decode_utf16(text.iter().copied()) {
            buffer.push(letter.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).as_bytes());
        }
        buffer
    }

    pub(crate) fn formatted(text: fmt::Arguments<'_>) -> Self {
        let mut buffer = Self::new();
        buffer.write_fmt(text);
        buffer
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let taken = bytes.len().min(N - 1 - self.len);
        self.bytes[self.len..][..taken].copy_from_slice(&bytes[..taken]);
        self.len += taken;
        self.overflowed |= taken < bytes.len();
    }

    /// What `write!` calls. Unlike the trait's method it has no result to check: a buffer never refuses.
    pub(crate) fn write_fmt(&mut self, text: fmt::Arguments<'_>) {
        let _ = fmt::write(self, text);
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The text, up to anything that is not UTF-8.
    pub(crate) fn as_str(&self) -> &str {
        self.bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    /// The same, flagged as cut if anything did not fit.
    pub(crate) fn as_text(&self) -> Text<'_> {
        Text::new(self.as_str()).flagged(self.overflowed)
    }

    /// The text with a line feed after it, for which there is always room.
    pub(super) fn end_line(&mut self) -> &[u8] {
        self.bytes[self.len] = b'\n';
        &self.bytes[..=self.len]
    }

    pub(crate) fn overflowed(&self) -> bool {
        self.overflowed
    }

    /// The text as a path. One that was cut would name another file, so it is an error.
    pub(super) fn as_path(&self) -> OsResult<&CStr> {
        if self.overflowed {
            return Err(OsError::NAME_TOO_LONG);
        }
        CStr::from_bytes_with_nul(&self.bytes[..=self.len]).map_err(|_| OsError::INVALID_NAME)
    }
}

/// A thread's name as a ring keeps it: at most 15 bytes, cut at a character.
#[cfg(not(target_os = "linux"))]
pub(super) fn thread_name(text: &[u8]) -> [u8; 16] {
    Buffer::<16>::of(Buffer::<16>::of(text).as_str()).bytes
}

/// `text` in UTF-16 at the start of `room`, as far as it fits.
#[cfg(windows)]
pub(super) fn to_utf16<'a>(text: &str, room: &'a mut [u16]) -> &'a [u16] {
    let length = room.iter_mut().zip(text.encode_utf16()).map(|(place, unit)| *place = unit).count();
    &room[..length]
}

impl<const N: usize> Sink for Buffer<N> {
    fn put(&mut self, bytes: &[u8]) {
        self.push(bytes);
    }
}

impl<const N: usize> Write for Buffer<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Shows a user's bytes so that they stay text in a terminal.
pub(crate) struct Escaped<'a>(pub(crate) &'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                if letter.is_control() {
                    write!(f, "{}", letter.escape_default())
                } else {
                    f.write_char(letter)
                }?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}
