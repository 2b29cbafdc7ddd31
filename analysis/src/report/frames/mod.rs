//! Frame times, and what made the slow frames slow.
//!
//! One walk finds the frames and keeps the slowest and a sample. A second measures what ran in those.

mod find;
mod group;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use self::find::{FrameFinder, open_frames};
pub use self::group::SlowGroup;
use crate::model::frames::{Baseline, Explanation, Frame, FrameStats, Profiler};
use crate::model::links::{Subject, explain_all};
use crate::model::tasks::polling_threads;
use crate::trace::{Error, Selection, Trace, Window};
use crate::util::Progress;
use crate::util::histogram::Histogram;
use crate::util::top::Top;
use crate::walk::{self, Allocated, Event, Visitor};

/// What frames are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameSource {
    /// Frame guards.
    Guards,
    /// Marks.
    Marks,
}

impl FrameSource {
    fn has(self, frame: &Frame) -> bool {
        frame.id.is_some() == (self == Self::Guards)
    }
}

/// Which frames to explain.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// So many of the slowest one by one, and as many open ones.
    pub top: usize,
    /// The slowest together, as a share of all from 0 to 1.
    pub share: Option<f64>,
}

impl Wanted {
    /// So many one by one, and no group.
    pub fn top(top: usize) -> Self {
        Self { top, share: None }
    }
}

/// The frames of one name.
#[derive(Clone, Debug)]
pub struct Frames {
    /// What they are made of.
    pub source: FrameSource,
    /// Their durations, in nanoseconds.
    pub durations: Histogram,
    /// Times between two marks that are not counted, because marks may be missing in them.
    pub broken: u64,
    /// They are made of the marks of several threads of one process.
    pub has_marks_of_several_threads: bool,
    /// Frames that are not counted, because they began before the time that is covered.
    pub clipped: u64,
    /// The median of each kernel counter over a frame.
    pub usual_counters: BTreeMap<&'static str, u64>,
    /// The medians of what is allocated for a frame.
    pub usual_allocated: Option<Allocated>,
    /// The slowest, slowest first. Clipped ones are among them, since their durations are exact.
    pub slowest: Vec<SlowFrame>,
    /// The slowest share, if that was asked for.
    pub group: Option<SlowGroup>,
    /// The durations so far of all open frames that are already as long as the slowest, longest first.
    pub open_durations: Vec<u64>,
    /// The longest of those. In a snapshot, the frame that held up the others has often not ended.
    pub open: Vec<(Frame, Explanation)>,
}

/// One of the slowest frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SlowFrame {
    /// How many of the selected frames began before it.
    pub index: u64,
    /// The frame.
    pub frame: Frame,
    /// What was unusual in it.
    pub explanation: Explanation,
}

/// The frames called `name`, with those that are wanted explained. Guards are used if there are any.
pub fn frames(
    trace: &Trace,
    selection: &Selection,
    name: &str,
    Wanted { top: limit, share }: Wanted,
    progress: Progress<'_>,
) -> Result<Frames, Error> {
    let new = || (FrameStats::default(), Top::new(limit));
    let (mut guards, mut marks, mut clipped) = (new(), new(), 0);
    let mut marking = Vec::new();
    let mut finder = FrameFinder::new(name, selection.window, |frame: Frame| {
        if frame.id.is_none() && marking.last() != Some(&frame.thread) {
            marking.push(frame.thread);
        }
        let (stats, slowest) = if frame.id.is_some() { &mut guards } else { &mut marks };
        stats.add(frame);
        clipped += u64::from(frame.is_clipped);
        slowest.offer((frame.duration, Reverse(frame)));
    });
    finder.unpaired_hash = Some(0);
    let framing = threads_with_frames(trace, selection);
    walk::threads(trace, &framing, progress, &mut finder)?;
    let (broken, may_be_open) = (finder.broken, finder.unpaired_hash != Some(0));
    let has_guards = guards.0.durations.count() + clipped > 0;
    let has_marks_only = !has_guards && marks.0.durations.count() + broken > 0;
    let mut open = Vec::new();
    if may_be_open && !has_marks_only {
        open = open_frames(trace, selection, name, progress)?;
    }
    let (source, (stats, slowest), broken) = if has_guards || !open.is_empty() {
        (FrameSource::Guards, guards, 0)
    } else {
        (FrameSource::Marks, marks, broken)
    };

    let slow: Vec<Frame> = slowest.into_sorted().map(|(_, Reverse(frame))| frame).collect();
    let least = slow.last().filter(|_| slow.len() == limit).map_or(0, |frame| frame.duration);
    open.retain(|frame| frame.duration >= least);
    open.sort_unstable_by_key(|&frame| (Reverse(frame.duration), frame));
    let open_durations = open.iter().map(|frame| frame.duration).collect();
    open.truncate(limit);
    let group_size = |share: f64| (share * stats.durations.count() as f64).ceil() as usize;
    let group =
        share.map(|share| SlowGroup::find(trace, &framing, (name, source), group_size(share), progress));
    let (mut group, members) = group.transpose()?.unzip();
    let members = members.unwrap_or_default();
    let measured = [&slow[..], &open, &members, &stats.sample()].concat();
    let until = measured.iter().map(|frame| frame.end).max().unwrap_or(0);
    let selection =
        Selection { window: Window { until, ..selection.window }, threads: selection.threads.clone() };
    let profilers = walk::parallel(trace, &selection, progress, || Profiler::new(trace, name, &measured))?;
    let mut profiles = Profiler::finish(profilers);
    if !polling_threads(trace).all(|thread| selection.has_thread(thread)) {
        profiles.iter_mut().for_each(|profile| profile.forget_tasks());
    }
    let (explained, sample) = profiles.split_at(slow.len() + open.len() + members.len());
    let baseline = Baseline::of(sample);
    let mut explanations: Vec<_> = explained.iter().map(|profile| baseline.explain(profile)).collect();
    let subjects = slow
        .iter()
        .chain(&open)
        .zip(explained)
        .map(|(frame, profile)| Subject::of_frame(frame, &profile.tasks));
    for (explanation, waits) in
        explanations.iter_mut().zip(explain_all(trace, &Vec::from_iter(subjects), progress)?)
    {
        explanation.waits = waits;
    }
    let of_members = explanations.split_off(slow.len() + open.len());
    group.iter_mut().for_each(|group| group.explain(trace, &of_members));
    let open = open.into_iter().zip(explanations.split_off(slow.len())).collect();

    // A frame's index takes one more look at the frames, which spares keeping them all.
    let mut by_start = slow.clone();
    by_start.sort_unstable();
    let mut earlier = vec![0; slow.len() + 1];
    let mut finder = FrameFinder::new(name, framing.window, |frame: Frame| {
        if source.has(&frame) {
            earlier[by_start.partition_point(|slow| *slow <= frame)] += 1;
        }
    });
    walk::threads(trace, &framing, progress, &mut finder)?;
    for at in 1..earlier.len() {
        earlier[at] += earlier[at - 1];
    }
    let slowest = slow.iter().zip(explanations).map(|(&frame, explanation)| SlowFrame {
        index: earlier[by_start.partition_point(|slow| *slow < frame)],
        frame,
        explanation,
    });
    let slowest = slowest.collect();
    let processes =
        BTreeSet::from_iter(marking.iter().map(|&id| (trace.thread(id).recording, trace.thread(id).pid)));
    Ok(Frames {
        source,
        durations: stats.durations,
        broken,
        has_marks_of_several_threads: source == FrameSource::Marks && processes.len() < marking.len(),
        clipped,
        group,
        usual_counters: baseline.counters,
        usual_allocated: baseline.allocated,
        slowest,
        open_durations,
        open,
    })
}

fn threads_with_frames(trace: &Trace, selection: &Selection) -> Selection {
    let mut selection = selection.clone();
    selection.threads.retain(|&id| trace.thread(id).tally.marks + trace.thread(id).tally.frames > 0);
    selection
}

/// The names of frame guards and of marks that come more than once, each with its count, the commonest first.
pub fn names(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
) -> Result<Vec<(FrameSource, String, u64)>, Error> {
    #[derive(Default)]
    struct Names(BTreeMap<FrameSource, BTreeMap<String, u64>>);

    impl Visitor for Names {
        fn event(&mut self, _: u64, event: &Event<'_>) {
            /// Marks can all differ, and this is only for a hint.
            const MAX_NAMES: usize = 1000;
            let (source, name, ended) = match *event {
                Event::FrameBegin { name, .. } => (FrameSource::Guards, name, 0),
                Event::FrameEnd { name, .. } => (FrameSource::Guards, name, 1),
                Event::Mark { text, .. } => (FrameSource::Marks, text, 1),
                Event::Data(_)
                | Event::Detail(_)
                | Event::TaskEnd { .. }
                | Event::Interval(_)
                | Event::OrphanExit { .. } => return,
            };
            let names = self.0.entry(source).or_default();
            if let Some(count) = names.get_mut(name) {
                *count += ended;
            } else if names.len() < MAX_NAMES {
                names.insert(name.to_owned(), ended);
            }
        }
    }

    let mut found = Names::default();
    walk::threads(trace, &threads_with_frames(trace, selection), progress, &mut found)?;
    let all =
        found.0.into_iter().flat_map(|(source, names)| names.into_iter().map(move |(n, c)| (source, n, c)));
    let mut names: Vec<_> =
        all.filter(|&(source, _, count)| source == FrameSource::Guards || count > 1).collect();
    names.sort_by_key(|&(source, _, count)| (source, Reverse(count)));
    Ok(names)
}
