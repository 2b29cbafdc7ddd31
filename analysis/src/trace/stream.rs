//! An input from its first byte on: opened, unpacked if need be, and known to be a trace.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flightline_format::{DecodeError, Header};

use super::signature::{self, Compression, ELF_MAGIC, Packing};
use crate::trace::Error;

/// The path that stands for standard input, in arguments and in messages.
pub const STANDARD_INPUT: &str = "<stdin>";

/// A trace of which only the header has been read.
pub(super) struct Stream<'a> {
    pub(super) header: Header,
    pub(super) compression: Option<Compression>,
    /// All of its bytes, the header's too.
    pub(super) bytes: Box<dyn Read + 'a>,
}

impl<'a> Stream<'a> {
    /// Reads no more than it takes to tell what `input` is, so that something endless is refused at once.
    pub(super) fn new(path: &Path, input: impl Read + 'a) -> Result<Self, Error> {
        let unreadable = |source| Error::Io { path: path.to_owned(), source };
        let mut input: Box<dyn Read> = Box::new(input);
        let mut start = read_header_bytes(&mut input).map_err(unreadable)?;
        let compression = Compression::of(&start);
        if let Some(compression) = compression {
            let broken = |source| Error::Unpack { path: path.to_owned(), compression, source };
            input = compression.decoder(io::Cursor::new(start).chain(input)).map_err(broken)?;
            start = read_header_bytes(&mut input).map_err(broken)?;
        }
        match Header::decode(&start) {
            Ok(header) => {
                Ok(Self { header, compression, bytes: Box::new(io::Cursor::new(start).chain(input)) })
            }
            Err(error) => {
                // It is refused in any case, and more bytes only make the reason better.
                _ = input.take((signature::LENGTH - start.len()) as u64).read_to_end(&mut start);
                Err(refusal(path.to_owned(), &start, compression, error))
            }
        }
    }
}

/// The header of the trace in the file at `path`, or why it is none.
pub fn peek_header(path: &Path) -> Result<Header, Error> {
    let file = File::open(path).map_err(|source| Error::Io { path: path.to_owned(), source })?;
    Ok(Stream::new(path, file)?.header)
}

fn read_header_bytes(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::with_capacity(Header::SIZE);
    input.take(Header::SIZE as u64).read_to_end(&mut start)?;
    Ok(start)
}

/// Says what a file with this start is, since it has no valid header. `outer` has been taken off it.
pub(super) fn refusal(path: PathBuf, start: &[u8], outer: Option<Compression>, error: DecodeError) -> Error {
    if let Some(packing) = Packing::of(start) {
        return Error::Packed { path, packing, outer };
    }
    let is_text = || start.iter().take(Header::SIZE).all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    let reason = match start {
        [] => return Error::Empty { path },
        _ if signature::is_name_map(start) => return Error::NameMap { path },
        _ if start.starts_with(ELF_MAGIC) => return Error::Binary { path },
        _ if start.starts_with(b"---") => "it is YAML; a YAML map goes after -m".to_owned(),
        _ if is_text() => "it is text, and a trace is binary".to_owned(),
        _ if error == DecodeError::Incomplete => {
            format!("it ends at byte {}, inside the {}-byte header", start.len(), Header::SIZE)
        }
        _ => error.to_string(),
    };
    Error::NotATrace { path, reason }
}
