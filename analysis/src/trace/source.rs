//! The bytes of one file, read in bounded pieces at any offset.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use flightline_format::Header;

use super::stream::{STANDARD_INPUT, Stream, refusal};
use crate::trace::{Error, Problem};
use crate::util::system::{self, FileId, read_exact_at};

/// How much is read at a time: enough to hide the system call, and little enough to stay in the L2 cache.
pub(crate) const PIECE: usize = 64 << 10;

#[derive(Clone, Debug)]
enum Bytes {
    Open(Arc<File>),
    /// A file that is opened for each read, to spare a descriptor.
    Closed(FileIdentity),
    /// Pieces that follow each other, each with the offset of its end.
    Memory(Arc<[(u64, Arc<[u8]>)]>),
}

/// Tells a file from one that has taken its path, and perhaps its inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct FileIdentity {
    id: Option<FileId>,
    created: Option<SystemTime>,
}

impl FileIdentity {
    fn of(file: &File) -> Self {
        Self { id: FileId::of(file), created: file.metadata().and_then(|metadata| metadata.created()).ok() }
    }
}

/// Opens any number of inputs with a bounded number of descriptors.
pub(super) struct Opener {
    /// How many more files may stay open, and so readable when a recorder deletes its old parts.
    descriptors_left: u64,
    /// One unnamed file holds all that was compressed or came through a pipe.
    spool: Option<Arc<File>>,
}

impl Opener {
    pub(super) fn new() -> Self {
        // A quarter leaves room for a second trace, for outputs and for a server's connections.
        Self { descriptors_left: system::most_open_files() / 4, spool: None }
    }

    pub(super) fn open(&mut self, path: &Path) -> Result<Source, Error> {
        if path == Path::new(STANDARD_INPUT) {
            return self.copy(path, Stream::new(path, io::stdin().lock())?);
        }

        let unreadable = |source| Error::Io { path: path.to_owned(), source };
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        let header = match Stream::new(path, &file)? {
            Stream { header, compression: None, .. } if metadata.is_file() => header,
            stream => return self.copy(path, stream),
        };
        let bytes = if self.descriptors_left > 0 {
            self.descriptors_left -= 1;
            Bytes::Open(Arc::new(file))
        } else {
            Bytes::Closed(FileIdentity::of(&file))
        };
        let size = metadata.len().max(Header::SIZE as u64);
        Ok(Source { path: path.to_owned(), header, size, problem: None, bytes, start: 0 })
    }

    /// Appends `stream` to the spool.
    fn copy(&mut self, path: &Path, mut stream: Stream<'_>) -> Result<Source, Error> {
        let unwritable = |source| Error::Spool { path: path.to_owned(), source };
        let spool = match &self.spool {
            Some(spool) => spool,
            None => self.spool.insert(Arc::new(tempfile::tempfile().map_err(unwritable)?)),
        };
        let mut end: &File = spool;
        let start = end.seek(io::SeekFrom::End(0)).map_err(unwritable)?;
        let (mut size, mut piece) = (0, vec![0; PIECE]);
        let problem = loop {
            match (stream.bytes.read(&mut piece), stream.compression) {
                (Ok(0), _) => break None,
                (Ok(count), _) => {
                    end.write_all(&piece[..count]).map_err(unwritable)?;
                    size += count as u64;
                }
                (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
                (Err(error), Some(compression)) => {
                    break Some(Problem::Unpack(compression, error.to_string()));
                }
                (Err(source), None) => return Err(Error::Io { path: path.to_owned(), source }),
            }
        };
        let bytes = Bytes::Open(Arc::clone(spool));
        Ok(Source { path: path.to_owned(), header: stream.header, size, problem, bytes, start })
    }
}

/// A trace file whose header is valid. Its size is fixed at opening, even if the file goes on growing.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) header: Header,
    pub(crate) size: u64,
    /// What ended unpacking early.
    pub(crate) problem: Option<Problem>,
    bytes: Bytes,
    /// Where in `bytes` it begins.
    start: u64,
}

impl Source {
    pub(crate) fn in_memory(path: PathBuf, bytes: Vec<u8>) -> Result<Self, Error> {
        let header = Header::decode(&bytes).map_err(|error| refusal(path.clone(), &bytes, None, error))?;
        Ok(Self::of_pieces(path, header, [bytes.into()]))
    }

    /// The `pieces` begin with the bytes of a header, for which `header` stands.
    pub(super) fn of_pieces(
        path: PathBuf,
        header: Header,
        pieces: impl IntoIterator<Item = Arc<[u8]>>,
    ) -> Self {
        let mut size = 0;
        let place = |piece: Arc<[u8]>| {
            size += piece.len() as u64;
            (size, piece)
        };
        let bytes = Bytes::Memory(pieces.into_iter().map(place).collect());
        Self { path, header, size, problem: None, bytes, start: 0 }
    }

    /// Ends this source at `offset`, and gives the trace that begins there with `header`.
    pub(super) fn split_off(&mut self, offset: u64, header: Header) -> Self {
        let size = std::mem::replace(&mut self.size, offset) - offset;
        let (path, problem, bytes) = (self.path.clone(), self.problem.take(), self.bytes.clone());
        Self { path, header, size, problem, bytes, start: self.start + offset }
    }

    pub(super) fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        let position = self.start + offset;
        #[expect(clippy::wildcard_enum_match_arm, reason = "the kinds of I/O error are open-ended")]
        let unreadable = |source: io::Error| match source.kind() {
            io::ErrorKind::UnexpectedEof => self.changed(offset),
            io::ErrorKind::NotFound => Error::Gone { path: self.path.clone() },
            _ => Error::Io { path: self.path.clone(), source },
        };
        match &self.bytes {
            Bytes::Memory(pieces) => {
                let (mut position, mut empty) = (position, buffer);
                for (end, piece) in &pieces[pieces.partition_point(|&(end, _)| end <= position)..] {
                    let rest = &piece[piece.len() - (end - position) as usize..];
                    if empty.write(rest).map_err(unreadable)? < rest.len() {
                        break;
                    }
                    position = *end;
                }
                Ok(())
            }
            Bytes::Open(file) => read_exact_at(file, buffer, position).map_err(unreadable),
            Bytes::Closed(identity) => {
                let file = File::open(&self.path).map_err(unreadable)?;
                if FileIdentity::of(&file) != *identity {
                    return Err(Error::Gone { path: self.path.clone() });
                }
                read_exact_at(&file, buffer, position).map_err(unreadable)
            }
        }
    }

    pub(crate) fn changed(&self, offset: u64) -> Error {
        Error::Changed { path: self.path.clone(), offset }
    }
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::TraceBuilder;

    #[test]
    fn a_file_that_was_closed_is_read_only_while_it_is_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let [path, other] = ["t.xray", "other.xray"].map(|name| folder.path().join(name));
        let bytes = TraceBuilder::new().script("f>0 f<5").bytes();
        fs::write(&path, &bytes).unwrap();
        fs::write(&other, &bytes).unwrap();
        let mut opener = Opener { descriptors_left: 1, spool: None };
        let [open, closed] = [(); 2].map(|()| opener.open(&path).unwrap());
        let read = |source: &Source| {
            let mut buffer = [0; 40];
            source.read_at(&mut buffer, 8).map(|()| assert_eq!(buffer, bytes[8..48]))
        };
        read(&closed).unwrap();
        fs::rename(&other, &path).unwrap();
        assert!(matches!(read(&closed), Err(Error::Gone { .. })));
        fs::remove_file(&path).unwrap();
        assert!(matches!(read(&closed), Err(Error::Gone { .. })));
        read(&open).unwrap();
    }
}
