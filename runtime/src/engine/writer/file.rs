//! One trace file: giving it the names and the settings that it needs, and finishing it.

use flightline_format::event::{ALLOCATIONS_SETTING, Ending, OFF_CPU_SETTING, Origin};
use flightline_ring::TraceBuilder;

use super::context::{Context, setting_event};
use super::kernel::KernelLog;
use super::output::OutputFile;
use super::{disk_budget, map};
use crate::engine::platform::memory::{PageVec, Pages};
use crate::engine::platform::stderr::say;
use crate::engine::platform::{clock, signal};
use crate::engine::policy::muting;
use crate::engine::recording::heap;
use crate::engine::recording::outcome::{Failure, SaveResult, SavedFile};
use crate::engine::registry::catalog::{Catalog, Definition, FUNCTIONS, SITES};

/// Which definitions of one catalog a file has.
pub(super) struct NamesInFile {
    catalog: &'static Catalog,
    revision: u64,
    /// It has all ids up to this one, but for those that other threads were still filling in.
    pub(super) last_id: u32,
    incomplete: PageVec<u32>,
}

impl NamesInFile {
    fn new(catalog: &'static Catalog) -> Result<Self, Failure> {
        Ok(Self { catalog, revision: 0, last_id: 0, incomplete: PageVec::new().map_err(Failure::Resources)? })
    }

    fn add_new(&mut self, blocks: &mut TraceBuilder<OutputFile>) {
        let catalog = self.catalog;
        if std::mem::replace(&mut self.revision, catalog.revision()) == self.revision {
            return;
        }
        let mut add = |id| {
            catalog.get(id).map(|definition| blocks.process_event(&catalog.event_for(definition))).is_some()
        };
        self.incomplete.retain(|&mut id| !add(id));
        let added =
            (self.last_id + 1..=catalog.len()).take_while(|&id| add(id) || self.incomplete.push(id).is_ok());
        self.last_id = added.last().unwrap_or(self.last_id);
    }

    pub(super) fn name_of(&self, id: u32) -> Option<&'static str> {
        self.catalog
            .get(id)
            .filter(|_| id <= self.last_id && !self.incomplete.contains(&id))
            .map(Definition::name)
    }
}

/// A trace that is being written.
pub(super) struct TraceFile {
    pub(super) blocks: TraceBuilder<OutputFile>,
    functions: NamesInFile,
    sites: NamesInFile,
    /// The bytes of the definitions that it has.
    definition_bytes: u64,
    filter_serial: u64,
    mutings: u64,
    has_off_cpu: bool,
    has_allocations: bool,
    has_call_cost: bool,
    /// The catalog's revision that the map was last written for, and the earliest time to write it again unasked.
    map_revision: Option<u64>,
    map_due_ns: u64,
}

impl TraceFile {
    pub(super) fn begin(
        context: &Context,
        output: OutputFile,
        origin: Origin,
        part: u32,
    ) -> Result<Self, Failure> {
        let buffer = Pages::zeroed(output.block_size).map_err(Failure::Resources)?;
        let mut blocks = TraceBuilder::new(buffer, output, context.pid, context.time.first.ticks);
        blocks.part = part;
        context.describe(origin, part, |event| blocks.process_event(event));
        Ok(Self {
            blocks,
            functions: NamesInFile::new(&FUNCTIONS)?,
            sites: NamesInFile::new(&SITES)?,
            definition_bytes: 0,
            filter_serial: 0,
            mutings: 0,
            has_off_cpu: false,
            has_allocations: false,
            has_call_cost: false,
            map_revision: None,
            map_due_ns: 0,
        })
    }

    /// The bytes that the file and its map would have if it were finished now, or a few more.
    pub(super) fn final_size(&self) -> u64 {
        const CLOSING_EVENTS: u64 = 512;
        let to_come =
            disk_budget::in_blocks(disk_budget::definition_bytes().saturating_sub(self.definition_bytes));
        self.blocks.output.size()
            + self.blocks.buffered() as u64
            + to_come
            + CLOSING_EVENTS
            + FUNCTIONS.map_bytes()
    }

    /// Adds the names that are new. A record's names are complete before it is, so call this after copying records.
    pub(super) fn add_new_names(&mut self) {
        self.definition_bytes = disk_budget::definition_bytes();
        self.functions.add_new(&mut self.blocks);
        self.sites.add_new(&mut self.blocks);
    }

    /// Adds a call's cost once, and that allocations are counted, and any change to the filter or to what the budget mutes.
    pub(super) fn add_new_settings(&mut self, context: &Context) {
        if !std::mem::replace(&mut self.has_call_cost, true) {
            context.describe_call_cost(|event| self.blocks.process_event(event));
        }
        if heap::is_counted() && !std::mem::replace(&mut self.has_allocations, true) {
            self.blocks.process_event(&setting_event(ALLOCATIONS_SETTING, self.blocks.file_ticks(0)));
        }
        self.filter_serial =
            context.describe_filters(self.filter_serial, |event| self.blocks.process_event(event));
        self.mutings =
            muting::describe(&context.time, self.mutings, |event| self.blocks.process_event(event));
    }

    /// Notes that context switches are recorded, so that a trace without any is not taken for one without the log.
    pub(super) fn note_off_cpu_recorded(&mut self, kernel_log: &KernelLog) {
        if kernel_log.has_off_cpu() && !std::mem::replace(&mut self.has_off_cpu, true) {
            self.blocks.process_event(&setting_event(OFF_CPU_SETTING, self.blocks.file_ticks(0)));
        }
    }

    /// Improves the header and the clock samples of a file that may never be finished.
    pub(super) fn add_clock_sample(&mut self, context: &Context) {
        self.blocks.process_event(&context.time.clock_event());
        self.blocks.output.refresh_header();
    }

    /// Keeps the map fresh in case the process is killed: at once if it is `awaited`, else only as often as is cheap.
    pub(super) fn update_map(&mut self, awaited: bool) {
        let (began, revision) = (clock::monotonic_ns(), Some(self.functions.revision));
        if self.map_revision != revision && (awaited || began >= self.map_due_ns) {
            // A failure is reported when the trace is finished.
            let _ = map::write(&self.blocks.output.path, &self.functions, None);
            let now = clock::monotonic_ns();
            // The whole map is rewritten, so a program that keeps adding functions could keep the writer at it.
            (self.map_revision, self.map_due_ns) = (revision, now + 10 * (now - began));
        }
    }

    /// Closes the file where it stands, after a failure.
    pub(super) fn abandon(&mut self) {
        if self.blocks.output.size() != 0 {
            self.update_map(true);
        }
        self.blocks.output.close();
    }

    pub(super) fn finish(&mut self, context: &Context, ending: Ending, signal: u8) -> SaveResult {
        self.add_new_names();
        self.add_new_settings(context);
        self.blocks.process_event(&context.time.clock_event());
        let spare_id = FUNCTIONS.len() + 1;
        let has_placeholder =
            self.blocks.finish(ending, signal::number_in_trace(signal), context.time.now(), spare_id);
        // Before the close, so that whoever reads a pipe to its end finds the map.
        let mapped =
            map::write(&self.blocks.output.path, &self.functions, has_placeholder.then_some(spare_id));
        self.blocks.output.close();
        self.blocks.output.check()?;
        if let Err(failure) = mapped {
            say(format_args!("{failure}; the trace is whole, but llvm-xray will show no names"));
        }
        Ok(SavedFile { path: self.blocks.output.path.shown(), totals: self.blocks.totals })
    }
}
