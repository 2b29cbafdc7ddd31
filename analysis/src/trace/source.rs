//! The bytes of one file, read in bounded pieces at any offset.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use flightline_format::{DecodeError, Header};

use crate::{Error, Problem};

/// How much is read at a time: enough to hide the system call, and little enough to stay in the L2 cache.
pub(crate) const PIECE: usize = 64 << 10;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug)]
enum Bytes {
    File(File),
    Memory(Vec<u8>),
}

/// An open trace file whose header is valid. Its size is fixed at opening, even if the file goes on growing.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) header: Header,
    pub(crate) size: u64,
    /// What ended unpacking early.
    pub(crate) problem: Option<Problem>,
    bytes: Bytes,
}

impl Source {
    /// Opens `path`. A gzipped file or a pipe is first copied to an unnamed temporary file.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let unreadable = |source| Error::Io { path: path.to_owned(), source };
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(Error::Directory { path: path.to_owned() });
        }
        let mut start = Vec::new();
        (&file).take(Header::SIZE as u64).read_to_end(&mut start).map_err(unreadable)?;
        if start.starts_with(&GZIP_MAGIC) {
            return Self::spool(path, MultiGzDecoder::new(start.chain(file)), true);
        } else if !metadata.is_file() {
            return Self::spool(path, start.chain(file), false);
        }
        let header = read_header(path, &start)?;
        let size = metadata.len().max(Header::SIZE as u64);
        Ok(Self { path: path.to_owned(), header, size, problem: None, bytes: Bytes::File(file) })
    }

    pub(crate) fn in_memory(path: PathBuf, bytes: Vec<u8>) -> Result<Self, Error> {
        let header = read_header(&path, &bytes)?;
        Ok(Self { path, header, size: bytes.len() as u64, problem: None, bytes: Bytes::Memory(bytes) })
    }

    fn spool(path: &Path, mut input: impl Read, gzipped: bool) -> Result<Self, Error> {
        let unreadable = |source| Error::Io { path: path.to_owned(), source };
        let unwritable = |source| Error::Spool { path: path.to_owned(), source };
        // The header comes first, so that something endless that is no trace is refused at once.
        let mut start = Vec::new();
        input.by_ref().take(Header::SIZE as u64).read_to_end(&mut start).map_err(unreadable)?;
        let header = read_header(path, &start)?;
        let mut file = tempfile::tempfile().map_err(unwritable)?;
        file.write_all(&start).map_err(unwritable)?;
        let (mut size, mut piece) = (start.len() as u64, vec![0; PIECE]);
        let problem = loop {
            match input.read(&mut piece) {
                Ok(0) => break None,
                Ok(count) => {
                    file.write_all(&piece[..count]).map_err(unwritable)?;
                    size += count as u64;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if gzipped => break Some(Problem::Gzip(error.to_string())),
                Err(error) => return Err(unreadable(error)),
            }
        };
        Ok(Self { path: path.to_owned(), header, size, problem, bytes: Bytes::File(file) })
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        match &self.bytes {
            Bytes::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                Ok(())
            }
            Bytes::File(file) => file.read_exact_at(buffer, offset).map_err(|source| match source.kind() {
                io::ErrorKind::UnexpectedEof => self.changed(offset),
                _ => Error::Io { path: self.path.clone(), source },
            }),
        }
    }

    pub(crate) fn changed(&self, offset: u64) -> Error {
        Error::Changed { path: self.path.clone(), offset }
    }
}

fn read_header(path: &Path, start: &[u8]) -> Result<Header, Error> {
    let path = path.to_owned();
    let is_text = || start.iter().take(Header::SIZE).all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    let reason = match Header::decode(start) {
        Ok(header) => return Ok(header),
        Err(_) if start.is_empty() => return Err(Error::Empty { path }),
        Err(_) if start.starts_with(b"\x7fELF") => return Err(Error::Binary { path }),
        Err(_) if start.starts_with(b"---") => "it is YAML; a YAML map goes after -m".to_owned(),
        Err(_) if is_text() => "it is text, and a trace is binary".to_owned(),
        Err(DecodeError::Incomplete) => {
            format!("it ends at byte {}, inside the {}-byte header", start.len(), Header::SIZE)
        }
        Err(error) => error.to_string(),
    };
    Err(Error::NotATrace { path, reason })
}

/// The piece of a file that was read last.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: u64,
    end: u64,
}

impl Buffer {
    /// Forgets the piece, before the buffer is used for another file.
    pub(crate) fn clear(&mut self) {
        self.end = self.start;
    }

    /// Bytes from `offset` on: none past `limit`, and at least `needed` of them if there are that many. If that
    /// takes a read, it is one of about `wanted` bytes.
    #[inline]
    pub(crate) fn get(
        &mut self,
        source: &Source,
        offset: u64,
        limit: u64,
        needed: usize,
        wanted: usize,
    ) -> Result<&[u8], Error> {
        if offset < self.start || self.end < limit.min(offset + needed as u64) {
            let size = (limit - offset).min(needed.max(wanted) as u64) as usize;
            if self.bytes.len() < size {
                self.bytes.resize(size, 0);
            }
            self.clear();
            source.read_at(&mut self.bytes[..size], offset)?;
            (self.start, self.end) = (offset, offset + size as u64);
        }
        Ok(&self.bytes[(offset - self.start) as usize..(self.end.min(limit) - self.start) as usize])
    }
}
