//! Our messages, on a console or in whatever has been put in its place.

use std::{fmt, ptr};

use windows_sys::Win32::Storage::FileSystem::WriteFile;
use windows_sys::Win32::System::Console::{GetConsoleMode, GetStdHandle, STD_ERROR_HANDLE, WriteConsoleW};

use super::text::{self, Buffer};

/// A handle's number is not a thing that programs count on, as they do on descriptor 2.
pub(crate) fn remember_identity() {}

/// Prints one line on stderr, if the program has that.
#[inline(never)]
pub(crate) fn say(message: fmt::Arguments<'_>) {
    let mut line = Buffer::<2048>::formatted(format_args!("flightline: {message}"));
    let (line, mut mode, mut written) = (line.end_line(), 0, 0);
    // SAFETY: each pointer and length is a slice's or an integer's. A handle that is not valid makes a call fail.
    unsafe {
        let stderr = GetStdHandle(STD_ERROR_HANDLE);
        if GetConsoleMode(stderr, &mut mode) == 0 {
            WriteFile(stderr, line.as_ptr(), line.len() as u32, &mut written, ptr::null_mut());
        } else {
            // It would take bytes for text in its code page.
            let mut room = [0; 2048];
            let line = text::to_utf16(line.utf8_chunks().next().map_or("", |it| it.valid()), &mut room);
            WriteConsoleW(stderr, line.as_ptr(), line.len() as u32, &mut written, ptr::null());
        }
    }
}
