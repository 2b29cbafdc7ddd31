//! The runs of one build: which recordings make a run, and each function's figures in them.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::noise::Sample;
use super::usual::{UsualShare, usual_shares};
use crate::report::account::{Grouping, Row, account};
use crate::trace::{Error, FileInfo, Selection, Trace, Window};
use crate::util::Progress;

/// The recordings of one side of a comparison, sorted into runs.
#[derive(Debug)]
pub struct Runs<'a> {
    trace: &'a Trace,
    /// Programs that ran equally often are one group. Its nth run is the nth recording of each of them.
    groups: Vec<Vec<Vec<Files<'a>>>>,
}

/// The parts or snapshots of one recording.
type Files<'a> = &'a [FileInfo];

fn start(files: Files<'_>) -> Option<u64> {
    files.iter().filter(|file| file.tally.events > 0).map(|file| file.start).min()
}

fn by_program(trace: &Trace) -> BTreeMap<&str, Vec<Files<'_>>> {
    let mut programs: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for files in trace.files().chunk_by(|a, b| a.recording == b.recording) {
        programs.entry(trace.program_of(files[0].recording)).or_default().push(files);
    }
    programs.values_mut().for_each(|recordings| recordings.sort_by_key(|files| start(files)));
    programs
}

impl<'a> Runs<'a> {
    /// All of `trace` is one run.
    pub fn single(trace: &'a Trace) -> Self {
        Self { trace, groups: vec![vec![by_program(trace).into_values().flatten().collect()]] }
    }

    /// The recordings of one program are repeated runs, and different programs add up.
    pub fn repeated(trace: &'a Trace) -> Self {
        let mut groups = BTreeMap::new();
        for recordings in by_program(trace).into_values() {
            let runs = groups.entry(recordings.len()).or_insert_with(|| vec![Vec::new(); recordings.len()]);
            runs.iter_mut().zip(recordings).for_each(|(run, files)| run.push(files));
        }
        Self { trace, groups: groups.into_values().collect() }
    }

    /// How often the program with the most runs ran.
    pub fn count(&self) -> usize {
        self.groups.last().map_or(0, Vec::len)
    }

    /// The first files of two runs of one program for which `are_odd` holds, among those that follow each other.
    fn find_pair(&self, are_odd: impl Fn(Files<'_>, Files<'_>) -> bool) -> Option<[&'a Path; 2]> {
        let neighbours = self.groups.iter().flat_map(|runs| runs.windows(2));
        let (a, b) = neighbours.flat_map(|pair| pair[0].iter().zip(&pair[1])).find(|(a, b)| are_odd(a, b))?;
        Some([&a[0].path, &b[0].path])
    }

    /// Two runs that were recorded at the same time, and so may be processes of one run.
    pub fn simultaneous(&self) -> Option<[&'a Path; 2]> {
        self.find_pair(|a, b| start(b).is_some_and(|start| a.iter().any(|file| file.last > start)))
    }

    /// Two runs whose executables differ.
    pub fn of_unlike_builds(&self) -> Option<[&'a Path; 2]> {
        let build = |files: Files<'_>| files[0].process.as_ref().map(|process| process.build_id.clone());
        self.find_pair(|a, b| build(a) != build(b))
    }

    /// Accounts for each run. The selection's window counts from the start of each.
    ///
    /// `is_repeated` says whether either side has several runs. Only then is the spread of the calls needed.
    pub fn account(
        &self,
        selection: &Selection,
        is_repeated: bool,
        progress: Progress<'_>,
    ) -> Result<Side<'a>, Error> {
        let trace = self.trace;
        let mut threads: FxHashMap<u32, Vec<_>> = FxHashMap::default();
        selection
            .threads
            .iter()
            .for_each(|&id| threads.entry(trace.thread(id).recording).or_default().push(id));
        let (mut done, walks) =
            (0, self.groups.iter().map(Vec::len).sum::<usize>() * (1 + usize::from(is_repeated)));
        let mut next_walk = || {
            done += 1;
            let before = done - 1;
            move |bytes: u64, total: u64| progress(before * total + bytes, walks as u64 * total)
        };
        let mut account_run = |recordings: &Vec<Files<'a>>| {
            let own = recordings.iter().flat_map(|files| threads.remove(&files[0].recording));
            let mut threads: Vec<_> = own.flatten().collect();
            threads.sort_unstable();
            let (Window { since, until }, origin) =
                (selection.window, recordings.iter().filter_map(|files| start(files)).min().unwrap_or(0));
            let since = if since == 0 { 0 } else { since.saturating_add(origin) };
            let selection =
                Selection { threads, window: Window { since, until: until.saturating_add(origin) } };
            let mut rows = account(trace, &selection, Grouping::Name, &next_walk())?;
            rows.sort_by_cached_key(|row| row.name);
            let usual = is_repeated.then(|| usual_shares(trace, &selection, &next_walk())).transpose()?;
            Ok(Run {
                path: &recordings[0][0].path,
                rows,
                usual: usual.unwrap_or_default(),
                asked: Cell::new(0),
            })
        };
        let groups = self.groups.iter().map(|runs| runs.iter().map(&mut account_run).collect());
        Ok(Side { trace, groups: groups.collect::<Result<_, Error>>()? })
    }
}

#[derive(Debug)]
struct Run<'a> {
    path: &'a Path,
    /// In the order of their names.
    rows: Vec<Row<'a>>,
    usual: FxHashMap<&'a str, UsualShare>,
    /// The row that was last asked for. Most questions come in the order of the names.
    asked: Cell<usize>,
}

impl<'a> Run<'a> {
    fn row(&self, name: &str) -> Option<&Row<'a>> {
        let is_at = |&index: &usize| self.rows.get(index).is_some_and(|row| row.name == name);
        let nearby = [self.asked.get(), self.asked.get() + 1].into_iter().find(is_at);
        self.asked.set(nearby.or_else(|| self.rows.binary_search_by_key(&name, |row| row.name).ok())?);
        Some(&self.rows[self.asked.get()])
    }

    fn has_whole_calls(&self) -> bool {
        self.rows.iter().any(|row| row.count > 0)
    }
}

/// The accounts of one build's runs.
#[derive(Debug)]
pub struct Side<'a> {
    pub(super) trace: &'a Trace,
    /// As in [`Runs`], those with the most runs last.
    groups: Vec<Vec<Run<'a>>>,
}

impl<'a> Side<'a> {
    pub(super) fn runs(&self) -> usize {
        self.groups.last().map_or(0, Vec::len)
    }

    pub(super) fn names(&self) -> BTreeSet<&'a str> {
        self.groups.iter().flatten().flat_map(|run| &run.rows).map(|row| row.name).collect()
    }

    pub(super) fn has_whole_calls(&self) -> bool {
        self.groups.iter().flatten().any(Run::has_whole_calls)
    }

    /// A run without a whole call, of programs whose other runs have some.
    pub(super) fn empty_run(&self) -> Option<&'a Path> {
        let with_calls = self.groups.iter().filter(|runs| runs.iter().any(Run::has_whole_calls));
        with_calls.flatten().find(|run| !run.has_whole_calls()).map(|run| run.path)
    }

    fn groups_with(&self, name: &str) -> impl DoubleEndedIterator<Item = &Vec<Run<'a>>> {
        self.groups.iter().filter(move |runs| runs.iter().any(|run| run.row(name).is_some()))
    }

    /// A function's `figure` in each run. Programs that ran less often than others go round again.
    ///
    /// If it `is_sum`, programs add up, and a run without the figure has 0. Otherwise the highest of the programs
    /// counts, and such a run is left out.
    pub(super) fn series(
        &self,
        name: &str,
        is_sum: bool,
        figure: impl Fn(&Row<'_>, Option<&UsualShare>) -> Option<f64>,
    ) -> Vec<f64> {
        let groups: Vec<_> = self.groups_with(name).collect();
        let in_run = |index: usize| {
            let runs = groups.iter().map(|runs| &runs[index % runs.len()]);
            let figures = runs.filter_map(|run| figure(run.row(name)?, run.usual.get(name)));
            if is_sum {
                Some(figures.fold(0.0, |sum, figure| sum + figure))
            } else {
                figures.reduce(f64::max)
            }
        };
        (0..groups.last().map_or(self.runs(), |runs| runs.len())).filter_map(in_run).collect()
    }

    /// The typical value of a figure that adds up.
    pub(super) fn typical(&self, name: &str, figure: impl Fn(&Row<'_>) -> Option<u64>) -> f64 {
        Sample::trimmed(&self.series(name, true, |row, _| figure(row).map(|it| it as f64))).mean
    }

    /// A function's row in the run where its `figure` is the median.
    pub(super) fn median_row(&self, name: &str, figure: impl Fn(&Row<'_>) -> Option<u64>) -> Option<Row<'a>> {
        let median = |runs: &Vec<Run<'a>>| {
            let mut rows: Vec<_> = runs.iter().filter_map(|run| run.row(name)).collect();
            rows.sort_by_key(|row| figure(row));
            rows[(rows.len() - 1) / 2].clone()
        };
        self.groups_with(name).map(median).reduce(add_rows)
    }
}

/// Joins the rows of programs that ran unequally often. The percentiles are the higher of the two.
fn add_rows<'a>(mut row: Row<'a>, other: Row<'a>) -> Row<'a> {
    let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
    let raise = |highest: &mut u64, other: u64| *highest = other.max(*highest);
    row.min_ns = [&row, &other].iter().filter(|it| it.count > 0).map(|it| it.min_ns).min().unwrap_or(0);
    add(&mut row.count, other.count);
    add(&mut row.sum_ns, other.sum_ns);
    add(&mut row.total_ns, other.total_ns);
    add(&mut row.self_ns, other.self_ns);
    raise(&mut row.p50_ns, other.p50_ns);
    raise(&mut row.p90_ns, other.p90_ns);
    raise(&mut row.p99_ns, other.p99_ns);
    raise(&mut row.max_ns, other.max_ns);
    row.uncounted.add(other.uncounted);
    row.allocated.iter_mut().zip(other.allocated).for_each(|(sum, more)| sum.add(more));
    if let (Some(split), Some(more)) = (&mut row.split, other.split) {
        add(&mut split.running_ns, more.running_ns);
        add(&mut split.preempted_ns, more.preempted_ns);
        add(&mut split.blocked_ns, more.blocked_ns);
        add(&mut split.unknown_ns, more.unknown_ns);
    }
    if let (Some(tasks), Some(more)) = (&mut row.tasks, other.tasks) {
        add(&mut tasks.polls, more.polls);
        add(&mut tasks.cancelled, more.cancelled);
        add(&mut tasks.panicked, more.panicked);
        add(&mut tasks.busy_ns, more.busy_ns);
        add(&mut tasks.wall_ns, more.wall_ns);
        raise(&mut tasks.wall_p50_ns, more.wall_p50_ns);
        raise(&mut tasks.wall_p99_ns, more.wall_p99_ns);
        raise(&mut tasks.wall_max_ns, more.wall_max_ns);
    }
    Row { tasks: row.tasks.or(other.tasks), ..row }
}
