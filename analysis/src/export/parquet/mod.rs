//! Parquet tables, to which many machines can add their traces. `docs/fleet.md` is their specification.
//!
//! Each recording gets files of its own, whose name follows from the files that it was read from. So converting those again
//! replaces them. Files that overlap give some rows twice, and each row has a key by which a query keeps one.

mod details;
mod events;
mod schema;
mod table;
mod tasks;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use parquet::data_type::ByteArray;
use rustc_hash::FxHashMap;

use self::details::Entries;
use self::events::{EventTables, Place};
use self::schema::TableKind;
use self::table::Table;
use super::{Export, ExportError, ExportResult, Notice};
use crate::model::links::{LinkKind, each_arrow};
use crate::trace::{FileInfo, Recording, Selection, Tally, ThreadId, Trace};
use crate::util::Progress;
use crate::walk;

/// Where the tables go.
pub trait Dataset {
    /// A file that no reader sees yet.
    type File: Write + Send;

    /// Begins a file of `table`.
    fn create(&self, table: &str) -> io::Result<Self::File>;

    /// Makes a finished file a part of `table`, in the place of any that has this `name`.
    fn publish(&self, file: Self::File, table: &str, name: &str) -> io::Result<()>;
}

/// The texts that many rows share.
struct Names {
    functions: Vec<ByteArray>,
    /// The name and the module of each sampled function.
    symbols: Vec<[ByteArray; 2]>,
}

/// What is converted of one recording.
struct Conversion<'a, D> {
    trace: &'a Trace,
    selection: Selection,
    recording: &'a Recording,
    files: &'a [FileInfo],
    names: &'a Names,
    dataset: &'a D,
    recording_id: String,
    id: String,
}

pub(super) fn write<D: Dataset>(
    Export { trace, selection, progress }: Export<'_>,
    dataset: &D,
) -> ExportResult {
    let names = &Names {
        functions: trace.functions().iter().map(|function| function.name.as_str().into()).collect(),
        symbols: trace
            .sampled
            .all
            .iter()
            .map(|it| [it.name.as_str().into(), it.module.as_str().into()])
            .collect(),
    };
    let bytes_of =
        |threads: &[ThreadId]| threads.iter().map(|&thread| trace.thread(thread).bytes).sum::<u64>();
    let (total, mut done, mut typed_events) = (bytes_of(&selection.threads), 0, 0);
    for files in trace.files().chunk_by(|a, b| a.recording == b.recording) {
        let all_threads = trace.threads_of(files[0].recording);
        let threads: Vec<_> =
            all_threads.iter().map(|thread| thread.id).filter(|&id| selection.has_thread(id)).collect();
        if threads.is_empty() && !all_threads.is_empty() {
            continue;
        }
        let (recording, bytes) = (&trace.recordings[files[0].recording as usize], bytes_of(&threads));
        let selection = Selection { threads, window: selection.window };
        let (recording_id, id) = (recording_id(trace, &files[0]), conversion_id(trace, files, &selection));
        let conversion = Conversion { trace, selection, recording, files, names, dataset, recording_id, id };
        typed_events += conversion.write(&|walked, _| progress(done + walked, total))?;
        done += bytes;
    }
    Ok(Vec::from_iter((typed_events > 0).then_some(Notice::TypedEvents { events: typed_events })))
}

/// The same for all files of a recording, and for no other on any machine. It is safe in a file's name.
fn recording_id(trace: &Trace, file: &FileInfo) -> String {
    let Some(process) = &file.process else {
        let pid = trace.threads_of(file.recording).first().map_or(0, |thread| thread.pid);
        return format!("clang-{pid}-{:x}", trace.recordings[file.recording as usize].clock.first_ticks);
    };
    let boot: String = process.boot_id.chars().filter(char::is_ascii_hexdigit).take(12).collect();
    format!("{:x}-{}-{boot}", process.recording, process.pid)
}

/// It leaves out the paths, and all that depends on the trace's other recordings.
fn conversion_id(trace: &Trace, files: &[FileInfo], Selection { threads, window }: &Selection) -> String {
    let (mut hasher, clock) = (DefaultHasher::new(), trace.recordings[files[0].recording as usize].clock);
    for file in files {
        let part = file.process.as_ref().map(|process| process.part);
        (part, file.size, file.tally.events, file.last.saturating_sub(clock.time(0))).hash(&mut hasher);
    }
    let since = window.since.saturating_sub(clock.time(0));
    (clock.first_ticks, since, (window.until != u64::MAX).then(|| window.until.checked_sub(clock.time(0))))
        .hash(&mut hasher);
    threads.iter().for_each(|&thread| trace.thread(thread).xray_tid.hash(&mut hasher));
    format!("{:016x}", hasher.finish())
}

impl<D: Dataset> Conversion<'_, D> {
    fn table(&self, kind: TableKind) -> io::Result<Table<D::File>> {
        let process = self.files[0].process.as_ref();
        let known = process.map_or([""; 3], |it| [&it.host, &it.program, &it.build_id]);
        let constants = [&*self.recording_id, &self.id].into_iter().chain(known);
        let constants = constants.map(|text| (!text.is_empty()).then(|| text.into())).collect();
        let fields = format!("{} {}", schema::OF_FILE, kind.fields());
        Table::new(self.dataset.create(kind.name())?, &fields, constants, kind.group_rows())
    }

    /// `time` as Unix time, if the recording knows that.
    #[inline]
    fn unix_ns(&self, time: u64) -> Option<u64> {
        let start = self.recording.wall_clock_start?;
        Some(start.saturating_add(time).saturating_sub(self.recording.clock.time(0)))
    }

    fn pid(&self) -> u64 {
        let of_thread = || Some(self.trace.threads_of(self.files[0].recording).first()?.pid);
        self.files[0].process.as_ref().map(|process| process.pid).or_else(of_thread).unwrap_or(0).into()
    }

    /// Writes a file of each table, and gives the number of typed events that are in none.
    fn write(&self, progress: Progress<'_>) -> Result<u64, ExportError> {
        let mut events = EventTables::new(self)?;
        walk::threads(self.trace, &self.selection, progress, &mut events)?;
        let (uncounted_calls, typed_events) = (events.uncounted_calls, events.typed_events);
        let mut finished = events.finish()?;
        let (tasks, uncounted_tasks) = tasks::write(self)?;
        finished.extend([
            (TableKind::Tasks, tasks),
            (TableKind::Links, self.write_links()?),
            (TableKind::Threads, self.write_threads()?),
            // Last, so that its row says that the other files are there.
            (TableKind::Recordings, self.write_recording([uncounted_calls, uncounted_tasks])?),
        ]);
        let name = format!("{}.{}.parquet", self.recording_id, self.id);
        finished.into_iter().try_for_each(|(kind, file)| self.dataset.publish(file, kind.name(), &name))?;
        Ok(typed_events)
    }

    fn write_links(&self) -> Result<D::File, ExportError> {
        let (mut table, mut places) =
            (self.table(TableKind::Links)?, FxHashMap::<ThreadId, Place>::default());
        if self.recording.has_wakes || Tally::of_recording(self.files).flow_events > 0 {
            each_arrow(self.trace, &self.selection, |arrow| {
                let place =
                    places.entry(arrow.to.0).or_insert_with(|| Place::on(self.trace.thread(arrow.to.0)));
                let kind = match arrow.kind {
                    LinkKind::Wake => "wake",
                    LinkKind::Flow => "flow",
                };
                let (from_tid, from_ns) =
                    (u64::from(self.trace.thread(arrow.from.0).tid), self.unix_ns(arrow.from.1));
                table.row(|row| {
                    place.advance(arrow.tick).fill(row).number(self.unix_ns(arrow.to.1));
                    row.text(kind).number(arrow.id).number(from_tid).number(from_ns);
                });
            })?;
        }
        Ok(table.finish()?)
    }

    fn write_threads(&self) -> io::Result<D::File> {
        let mut table = self.table(TableKind::Threads)?;
        for thread in self.selection.threads.iter().map(|&thread| self.trace.thread(thread)) {
            table.row(|row| {
                row.number(u64::from(thread.pid)).number(u64::from(thread.tid)).text(&*thread.name);
                row.number(self.unix_ns(thread.start)).number(thread.end - thread.start);
            });
        }
        table.finish()
    }

    fn write_recording(&self, [uncounted_calls, uncounted_tasks]: [u64; 2]) -> io::Result<D::File> {
        let (mut table, mut settings) = (self.table(TableKind::Recordings)?, Entries::default());
        for setting in self.files.iter().flat_map(|file| &file.settings) {
            settings.set(&setting.name, setting.value.clone());
        }
        let start = self.recording.clock.time(0);
        let (start, end) =
            self.selection.window.cut(start, self.recording.end.max(start)).unwrap_or((start, start));
        let dropped_calls =
            self.files[0].header.is_flightline().then(|| Tally::of_recording(self.files).dropped_calls);
        let paths: Vec<ByteArray> =
            self.files.iter().map(|file| (*file.path.to_string_lossy()).into()).collect();
        table.row(|row| {
            row.number(self.pid()).number(self.unix_ns(start)).number(end - start);
            row.flag(self.files.iter().all(FileInfo::is_complete)).number(dropped_calls);
            row.number(uncounted_calls).number(uncounted_tasks).map(settings.settle());
            row.list(&Vec::from_iter(&paths), |&path| path);
        });
        table.finish()
    }
}
