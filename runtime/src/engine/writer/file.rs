//! One trace file: telling it the names and the settings that it needs, and finishing it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::{Ending, OFF_CPU_SETTING, Origin};
use flightline_format::{Event, Text};
use flightline_ring::TraceBuilder;

use super::destination::Destination;
use super::recording::Recording;
use super::{disk, map, muting};
use crate::engine::catalog::{Catalog, FUNCTIONS, SITES};
use crate::engine::mailbox::{Failure, Report, Written};
use crate::engine::sys::memory::Pages;
use crate::engine::sys::stderr::say;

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
    /// The bytes of the definitions that it has.
    told_bytes: u64,
    filter_serial: u64,
    mutings: u64,
    has_off_cpu: bool,
    map: map::Schedule,
}

impl TraceFile {
    pub(super) fn begin(
        recording: &Recording,
        destination: Destination,
        origin: Origin,
        part: u32,
    ) -> Result<Self, Failure> {
        static SERIALS: AtomicU32 = AtomicU32::new(1);
        let buffer = Pages::zeroed(destination.block_size()).map_err(Failure::Resources)?;
        let mut blocks = TraceBuilder::new(buffer, destination, recording.pid, recording.first.ticks);
        recording.describe(origin, part, |event| blocks.process_event(event));
        Ok(Self {
            blocks,
            // Relaxed: the counter only shares out numbers.
            serial: SERIALS.fetch_add(1, Relaxed),
            functions: Told::default(),
            sites: Told::default(),
            told_bytes: 0,
            filter_serial: 0,
            mutings: 0,
            has_off_cpu: false,
            map: map::Schedule::default(),
        })
    }

    /// The bytes that the file and its map would have if it were finished now, or a few more.
    pub(super) fn final_size(&self) -> u64 {
        const CLOSING_EVENTS: u64 = 512;
        let untold = disk::in_blocks(disk::definition_bytes().saturating_sub(self.told_bytes));
        self.blocks.output.size()
            + self.blocks.buffered() as u64
            + untold
            + CLOSING_EVENTS
            + FUNCTIONS.map_bytes()
    }

    /// Adds the names that are new. A record's names are complete before it is, so call this after copying records.
    pub(super) fn tell_names(&mut self) {
        self.told_bytes = disk::definition_bytes();
        Self::tell(&FUNCTIONS, &mut self.functions, self.serial, &mut self.blocks);
        Self::tell(&SITES, &mut self.sites, self.serial, &mut self.blocks);
    }

    fn tell(catalog: &'static Catalog, told: &mut Told, serial: u32, blocks: &mut TraceBuilder<Destination>) {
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
    pub(super) fn tell_settings(&mut self, recording: &Recording) {
        self.filter_serial =
            recording.describe_filter(self.filter_serial, |event| self.blocks.process_event(event));
        self.mutings = muting::describe(recording, self.mutings, |event| self.blocks.process_event(event));
    }

    /// Notes that context switches are recorded, so that a trace without any is not taken for one without the log.
    pub(super) fn tell_off_cpu(&mut self) {
        if !std::mem::replace(&mut self.has_off_cpu, true) {
            let (name, value) = (Text::new(OFF_CPU_SETTING.0), Text::new(OFF_CPU_SETTING.1));
            self.put(&Event::Setting { at: self.blocks.file_ticks(0), name, value });
        }
    }

    pub(super) fn put(&mut self, event: &Event<'_>) {
        self.blocks.process_event(event);
    }

    /// Improves the header and the clock samples of a file that may never be finished.
    pub(super) fn tell_time(&mut self, recording: &Recording) {
        self.put(&recording.clock_event());
        self.blocks.output.refresh_header();
    }

    /// Brings the map up to date: at once if it is `awaited`, else only as often as is cheap.
    pub(super) fn update_map(&mut self, awaited: bool) {
        self.map.update(self.blocks.output.path(), self.functions.revision, awaited);
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        self.blocks.output.check()
    }

    /// Closes the file where it stands, after a failure.
    pub(super) fn abandon(&mut self) {
        if self.blocks.output.size() != 0 {
            self.update_map(true);
        }
        self.blocks.output.close();
    }

    pub(super) fn finish(&mut self, recording: &Recording, ending: Ending, signal: u8) -> Report {
        self.tell_names();
        self.tell_settings(recording);
        self.put(&recording.clock_event());
        let spare_id = FUNCTIONS.len() + 1;
        let stands_in = self.blocks.finish(ending, signal, recording.now(), spare_id);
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
