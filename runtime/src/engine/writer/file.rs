//! One trace file: claiming it, writing whole blocks to it, and telling it the names that it needs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::event::{Ending, Origin};
use flightline_format::{Event, Header, Record};
use flightline_ring::{Output, TraceBuilder};

use super::path::TracePath;
use super::run::{Run, setting_event};
use super::{budget, map};
use crate::config::values;
use crate::engine::catalog::{Catalog, FUNCTIONS, SITES};
use crate::engine::clock::Ticker;
use crate::engine::mailbox::{Failure, MAILBOX, PATIENCE, Report, Written};
use crate::engine::session;
use crate::engine::sys::file::{self, File, Status};
use crate::engine::sys::memory::Pages;
use crate::engine::sys::text::say;
use crate::engine::sys::{self, Errno, SysResult};

/// How long threads that wait for room are held up by a pipe whose reader takes nothing.
const PATIENCE_OF_WAITING_THREADS: Duration = Duration::from_secs(30);

/// What may already be at a path that is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Replace {
    /// The program named the path: anything but a live trace.
    AsAsked,
    /// Nor a trace of this very process, from another copy of the runtime or from before an `exec`.
    OthersOnly,
}

/// The bytes of a file. The first error ends all writing.
pub(super) struct Destination {
    /// `None` for a pipe that has no reader yet, and once it is closed.
    file: Option<File>,
    path: TracePath,
    ticker: Ticker,
    block_size: usize,
    /// The bytes that were written, all of them whole blocks.
    size: u64,
    error: Option<Errno>,
}

fn was_written_by_this_process(path: &TracePath, status: Status) -> bool {
    const PID_AT: usize = Header::SIZE + 3 * Record::METADATA_SIZE;
    let mut room = [0; PID_AT + Record::METADATA_SIZE];
    let start = file::read_start(&path.full, &mut room);
    let pid = start.get(PID_AT..).and_then(|record| Record::decode(record, Header::FDR_VERSION).ok());
    Header::decode(start).is_ok_and(|header| header.is_flightline())
        && pid.is_some_and(|(record, _)| record == Record::Pid { pid: sys::process::id() })
        // In a container, every run has the same pid.
        && session::SETTINGS.read().and_then(|settings| settings.process_started_ns).is_some_and(|started| status.modified_ns() + 10_000_000 >= started)
}

/// Opens `path` and empties it. `EWOULDBLOCK` means that it belongs to another recording.
fn claim(path: &TracePath, replace: Replace) -> SysResult<Option<File>> {
    let file = match File::open(&path.full, libc::O_WRONLY | libc::O_CREAT) {
        Err(Errno(libc::ENXIO)) if Status::of(&path.full).is_ok_and(|status| status.is_pipe()) => {
            return Ok(None);
        }
        file => file?,
    };
    if file.status.is_regular() || file.status.is_pipe() {
        let is_ours = || {
            replace == Replace::OthersOnly
                && file.status.size() != 0
                && was_written_by_this_process(path, file.status)
        };
        if !file.descriptor.try_lock() || is_ours() {
            return Err(Errno(libc::EWOULDBLOCK));
        }
    }
    if file.status.is_regular() {
        file.descriptor.truncate(0)?;
    }
    Ok(Some(file))
}

impl Destination {
    pub(super) fn open(
        run: &Run,
        path: TracePath,
        replace: Replace,
        block_size: usize,
    ) -> Result<Self, Failure> {
        let file = claim(&path, replace).map_err(|error| Failure::Output(path.shown(), error))?;
        let destination = Self { file, path, ticker: run.settings.ticker, block_size, size: 0, error: None };
        destination.announce();
        Ok(destination)
    }

    /// Opens the first of the paths that `path_for` gives, from `attempt` on, that no other recording has.
    pub(super) fn open_first_free(
        run: &Run,
        attempt: &mut u32,
        path_for: impl Fn(u32) -> TracePath,
        replace: Replace,
        block_size: usize,
    ) -> Result<Self, Failure> {
        loop {
            match Self::open(run, path_for(*attempt), replace, block_size) {
                Err(Failure::Output(_, Errno(libc::EWOULDBLOCK))) if *attempt < 100_000 => *attempt += 1,
                result => return result,
            }
        }
    }

    fn announce(&self) {
        *MAILBOX.open_trace.lock() =
            Some((self.file.as_ref().map(|file| file.descriptor), self.path.shown()));
    }

    pub(super) fn path(&self) -> &TracePath {
        &self.path
    }

    pub(super) fn is_regular(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.status.is_regular())
    }

    pub(super) fn is_pipe(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.status.is_pipe())
    }

    fn header(&self) -> [u8; Header::SIZE] {
        self.ticker.header(session::rate(), self.block_size).encode()
    }

    /// Puts the best rate so far into the header, where that can be done.
    fn refresh_header(&self) {
        if let Some(file) = self.file.as_ref().filter(|_| self.is_regular() && self.size != 0) {
            let _ = file.descriptor.write_at(&self.header(), 0);
        }
    }

    /// Writes some of `bytes`, waiting for a pipe for as long as nobody suffers from it.
    fn write_some(&mut self, bytes: &[u8]) -> SysResult<usize> {
        let began = sys::monotonic_ns();
        loop {
            if self.file.is_none() {
                self.file = claim(&self.path, Replace::AsAsked)?;
                self.announce();
            }
            let (patience, error) = match self.file.as_ref().map(|file| (file, file.descriptor.write(bytes)))
            {
                Some((file, Err(Errno(libc::EAGAIN | libc::EINTR)))) => {
                    file.descriptor.wait_until_writable(20);
                    (PATIENCE_OF_WAITING_THREADS, libc::ETIMEDOUT)
                }
                Some((_, Ok(0))) => return Err(Errno(libc::ENOSPC)),
                Some((_, result)) => return result,
                None => {
                    sys::thread::sleep(Duration::from_millis(5));
                    (PATIENCE, libc::ENXIO)
                }
            };
            if MAILBOX.has_given_up() || (MAILBOX.is_room_wanted() && sys::since(began) > patience) {
                return Err(Errno(error));
            }
        }
    }

    /// Writes `bytes`, and gives how many of them were written if not all.
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), usize> {
        let mut written = 0;
        while written < bytes.len() && self.error.is_none() {
            match self.write_some(&bytes[written..]) {
                Ok(count) => written += count,
                Err(error) => self.error = Some(error),
            }
            MAILBOX.note_progress();
        }
        if written == bytes.len() { Ok(()) } else { Err(written) }
    }

    fn close(&mut self) {
        self.refresh_header();
        MAILBOX.open_trace.lock().take();
        self.file = None;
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

impl Output for Destination {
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

/// What a file has been told of one catalog.
#[derive(Clone, Copy, Default)]
struct Told {
    revision: u64,
    /// It knows all ids up to this one.
    complete_to: u32,
}

/// A trace that is being written.
pub(super) struct TraceFile {
    pub(super) blocks: TraceBuilder<Destination>,
    /// Tells it from every other file of the process. Never 0.
    pub(super) serial: u32,
    functions: Told,
    sites: Told,
    filter_serial: u64,
    mutings: u64,
    has_off_cpu: bool,
    map: map::Schedule,
}

impl TraceFile {
    pub(super) fn begin(
        run: &Run,
        destination: Destination,
        origin: Origin,
        part: u32,
    ) -> Result<Self, Failure> {
        static SERIALS: AtomicU32 = AtomicU32::new(1);
        let buffer = Pages::zeroed(destination.block_size).map_err(Failure::Resources)?;
        let mut blocks = TraceBuilder::new(buffer, destination, run.pid, run.first.ticks);
        run.describe(origin, part, |event| blocks.process_event(event));
        Ok(Self {
            blocks,
            // Relaxed: the counter only shares out numbers.
            serial: SERIALS.fetch_add(1, Relaxed),
            functions: Told::default(),
            sites: Told::default(),
            filter_serial: 0,
            mutings: 0,
            has_off_cpu: false,
            map: map::Schedule::default(),
        })
    }

    /// The bytes that the file will have once it is flushed.
    pub(super) fn size(&self) -> u64 {
        self.blocks.output.size + self.blocks.buffered() as u64
    }

    /// Adds the names that are new. A record's names are complete before it is, so call this after copying records.
    pub(super) fn tell_names(&mut self) {
        Self::tell(&FUNCTIONS, &mut self.functions, self.serial, &mut self.blocks);
        Self::tell(&SITES, &mut self.sites, self.serial, &mut self.blocks);
    }

    fn tell(catalog: &Catalog, told: &mut Told, serial: u32, blocks: &mut TraceBuilder<Destination>) {
        if std::mem::replace(&mut told.revision, catalog.revision()) == told.revision {
            return;
        }
        for id in told.complete_to + 1..=catalog.len() {
            let Some(entry) = catalog.get(id) else { continue };
            if entry.told.swap(serial, Relaxed) != serial {
                blocks.process_event(&catalog.definition(entry));
            }
            told.complete_to += u32::from(id == told.complete_to + 1);
        }
    }

    /// Adds any change to the filter or to what the budget mutes.
    pub(super) fn tell_settings(&mut self, run: &Run) {
        self.filter_serial =
            run.describe_filter(self.filter_serial, |event| self.blocks.process_event(event));
        self.mutings = budget::describe_mutings(run, self.mutings, |event| self.blocks.process_event(event));
    }

    /// Notes that context switches are recorded, so that a trace without any is not taken for one without the log.
    pub(super) fn tell_off_cpu(&mut self) {
        if !std::mem::replace(&mut self.has_off_cpu, true) {
            self.blocks.process_event(&setting_event(values::COUNTERS, self.blocks.file_ticks(0), "off-cpu"));
        }
    }

    pub(super) fn put(&mut self, event: &Event<'_>) {
        self.blocks.process_event(event);
    }

    /// Improves the header and the clock samples of a file that may never be finished.
    pub(super) fn tell_time(&mut self, run: &Run) {
        self.put(&run.clock_event());
        self.blocks.output.refresh_header();
    }

    /// Brings the map up to date: at once if it is `awaited`, else only as often as is cheap.
    pub(super) fn update_map(&mut self, awaited: bool) {
        self.map.update(self.blocks.output.path(), self.functions.revision, awaited);
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        let Destination { path, error, .. } = &self.blocks.output;
        error.map_or(Ok(()), |error| Err(Failure::Output(path.shown(), error)))
    }

    /// Closes the file where it stands, after a failure.
    pub(super) fn abandon(&mut self) {
        if self.blocks.output.size != 0 {
            self.update_map(true);
        }
        self.blocks.output.close();
    }

    pub(super) fn finish(&mut self, run: &Run, ending: Ending, signal: u8) -> Report {
        self.tell_names();
        self.tell_settings(run);
        self.put(&run.clock_event());
        let spare_id = FUNCTIONS.len() + 1;
        let stands_in = self.blocks.finish(ending, signal, run.now(), spare_id);
        // Before the close, so that whoever reads a pipe to its end finds the map.
        let mapped = map::write(self.blocks.output.path(), stands_in.then_some(spare_id));
        self.blocks.output.close();
        self.check()?;
        if let Err(failure) = mapped {
            say(format_args!("{failure}; the trace is whole, but llvm-xray will show no names"));
        }
        Ok(Written { path: self.blocks.output.path().shown(), totals: self.blocks.totals })
    }
}
