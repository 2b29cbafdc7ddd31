//! The bytes of one trace file: locking it, and writing whole blocks to it.

use std::time::Duration;

use flightline_format::{Header, Record};
use flightline_ring::Output;

use super::context::Context;
use super::path::TracePath;
use crate::engine::platform::file::{self, Access, File, Status};
use crate::engine::platform::memory::Pages;
use crate::engine::platform::{self, OsError, OsResult, clock, sync};
use crate::engine::recording;
use crate::engine::recording::mailbox::{MAILBOX, STALL_TIMEOUT};
use crate::engine::recording::outcome::Failure;
use crate::engine::recording::settings::Replace;

/// How long threads that wait for room are held up by a pipe whose reader takes nothing.
const WAITING_THREADS_TIMEOUT: Duration = Duration::from_secs(30);

/// The bytes of a file. The first error ends all writing.
pub(super) struct OutputFile {
    /// `None` for a pipe that has no reader yet, and once it is closed.
    file: Option<File>,
    pub(super) path: TracePath,
    pub(super) block_size: usize,
    is_clock_invariant: bool,
    /// The bytes that were written, all of them whole blocks.
    size: u64,
    /// The same, with those of a block that is under way.
    written: u64,
    error: Option<OsError>,
}

fn was_written_by_this_process(path: &TracePath, status: Status) -> bool {
    const PID_AT: usize = Header::SIZE + 3 * Record::METADATA_SIZE;
    let mut room = [0; PID_AT + Record::METADATA_SIZE];
    let start = file::read_start(&path.full, &mut room);
    let pid = start.get(PID_AT..).and_then(|record| Record::decode(record, Header::FDR_VERSION).ok());
    // The pid alone will not do: in a container, every process may have the same.
    Header::decode(start).is_ok_and(|header| header.is_flightline())
        && pid.is_some_and(|(record, _)| record == Record::Pid { pid: platform::process::id() })
        && platform::process::started_ns().is_some_and(|started| status.modified_ns() + 10_000_000 >= started)
}

/// Opens `path` and empties it. `WOULD_BLOCK` means that it belongs to another recording.
fn lock_and_empty(path: &TracePath, replace: Replace) -> OsResult<Option<File>> {
    let file = match File::open(&path.full, Access::WriteOrCreate) {
        Err(OsError::NO_READER) if Status::of(&path.full).is_ok_and(|status| status.is_pipe()) => {
            return Ok(None);
        }
        file => file?,
    };
    if file.status.is_regular() || file.status.is_pipe() {
        let is_kept = || match replace {
            Replace::AsAsked => false,
            Replace::OthersOnly => was_written_by_this_process(path, file.status),
            Replace::Nothing => true,
        };
        if !file.descriptor.try_lock() || (file.status.size() != 0 && is_kept()) {
            return Err(OsError::WOULD_BLOCK);
        }
    }
    if file.status.is_regular() {
        file.descriptor.truncate(0)?;
    }
    Ok(Some(file))
}

impl OutputFile {
    pub(super) fn open(
        context: &Context,
        path: TracePath,
        replace: Replace,
        block_size: usize,
    ) -> Result<Self, Failure> {
        let file = lock_and_empty(&path, replace).map_err(|error| Failure::Output(path.shown(), error))?;
        MAILBOX.open_trace.with(|open| *open = Some(path.shown()));
        let is_clock_invariant = context.time.is_invariant;
        Ok(Self { file, path, block_size, is_clock_invariant, size: 0, written: 0, error: None })
    }

    /// Opens the first of the paths that `next_path` gives that no other recording has.
    pub(super) fn open_first_free(
        context: &Context,
        mut next_path: impl FnMut() -> TracePath,
        replace: Replace,
        block_size: usize,
    ) -> Result<Self, Failure> {
        let mut open = || Self::open(context, next_path(), replace, block_size);
        let is_taken =
            |result: &Result<_, _>| matches!(result, Err(Failure::Output(_, OsError::WOULD_BLOCK)));
        (0..100_000).map(|_| open()).find(|result| !is_taken(result)).unwrap_or_else(open)
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        self.error.map_or(Ok(()), |error| Err(Failure::Output(self.path.shown(), error)))
    }

    pub(super) fn is_regular(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.status.is_regular())
    }

    pub(super) fn is_pipe(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.status.is_pipe())
    }

    fn header(&self) -> [u8; Header::SIZE] {
        let is_invariant = self.is_clock_invariant;
        Header::flightline(recording::rate().0, is_invariant, is_invariant, self.block_size as u64).encode()
    }

    /// Opens the file again if the program has closed it, unless somebody else has taken it or written to it since.
    /// The reader of a pipe has seen its end.
    fn reopen_if_closed(&mut self) -> OsResult<()> {
        let Some(file) = self.file.as_mut().filter(|file| !file.status.is_pipe()) else { return Ok(()) };
        let is_changed = |file: &File| !file.descriptor.try_lock() || file.status.size() != self.written;
        if file.reopen_if_closed(&self.path.full, Access::Write)?
            && file.status.is_regular()
            && is_changed(file)
        {
            self.file = None;
            return Err(OsError::DESCRIPTOR_LOST);
        }
        Ok(())
    }

    /// Puts the best rate so far into the header, where that can be done.
    pub(super) fn refresh_header(&self) {
        if let Some(file) = self.file.as_ref().filter(|_| self.is_regular() && self.size != 0) {
            let _ = file.descriptor.write_at(&self.header(), 0);
        }
    }

    /// Writes some of `bytes`, waiting for a pipe for as long as nobody suffers from it.
    fn write_some(&mut self, bytes: &[u8]) -> OsResult<usize> {
        let began = clock::monotonic_ns();
        loop {
            if self.file.is_none() {
                self.file = lock_and_empty(&self.path, Replace::AsAsked)?;
            }
            if platform::file::shares_descriptors() {
                self.reopen_if_closed()?;
            }
            let write = |file: &File| {
                if file.status.is_regular() {
                    file.descriptor.write_at(bytes, self.written)
                } else {
                    file.descriptor.write(bytes)
                }
            };
            let (timeout, error) = match self.file.as_ref().map(|file| (file, write(file))) {
                // It was closed just now.
                Some((file, Err(OsError::DESCRIPTOR_LOST)))
                    if !file.status.is_pipe() && clock::since(began) < STALL_TIMEOUT =>
                {
                    continue;
                }
                Some((file, Err(OsError::WOULD_BLOCK | OsError::INTERRUPTED))) => {
                    file.descriptor.wait_until_writable(20);
                    (WAITING_THREADS_TIMEOUT, OsError::TIMED_OUT)
                }
                Some((_, Ok(0))) => return Err(OsError::NO_SPACE),
                Some((_, result)) => return result,
                None => {
                    sync::sleep(Duration::from_millis(5));
                    (STALL_TIMEOUT, OsError::NO_READER)
                }
            };
            if MAILBOX.has_given_up() || (MAILBOX.is_room_wanted() && clock::since(began) > timeout) {
                return Err(error);
            }
        }
    }

    /// Writes `bytes`, and gives how many of them were written if not all.
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), usize> {
        let mut written = 0;
        while written < bytes.len() && self.error.is_none() {
            match self.write_some(&bytes[written..]) {
                Ok(count) => (written, self.written) = (written + count, self.written + count as u64),
                Err(error) => self.error = Some(error),
            }
            if MAILBOX.has_given_up() {
                self.error.get_or_insert(OsError::TIMED_OUT);
            }
            MAILBOX.note_progress();
        }
        if written == bytes.len() { Ok(()) } else { Err(written) }
    }

    pub(super) fn close(&mut self) {
        self.refresh_header();
        MAILBOX.open_trace.with(Option::take);
        self.file.take().inspect(|file| file.descriptor.unlock());
    }
}

/// The length of the whole blocks at the start of `blocks`.
fn whole_blocks(blocks: &[u8]) -> usize {
    let mut end = 0;
    while let Ok((Record::BufferExtents { size }, head)) = Record::decode(&blocks[end..], Header::FDR_VERSION)
        && end + head + size as usize <= blocks.len()
    {
        end += head + size as usize;
    }
    end
}

impl Output for OutputFile {
    type Buffer = Pages<u8>;

    fn write_blocks(&mut self, blocks: &[u8]) {
        if self.error.is_some() {
            return;
        }
        if self.size == 0 && self.write_all(&self.header()).is_ok() {
            self.size = Header::SIZE as u64;
        }
        match self.write_all(blocks) {
            Ok(()) => self.size += blocks.len() as u64,
            Err(written) => {
                // Half a block would make llvm-xray refuse all that came before it.
                self.size += whole_blocks(&blocks[..written]) as u64;
                if let Some(file) = self.file.as_ref().filter(|_| self.is_regular()) {
                    let _ = file.descriptor.truncate(self.size);
                }
            }
        }
    }
}
