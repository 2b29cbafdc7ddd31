//! Frame times, and what made the slow frames slow.
//!
//! A frame is the life of a frame guard, or the time between two marks of one name on one thread. One walk finds
//! the frames and keeps the slowest and a sample. A second measures what ran in those.

mod arguments;
mod awaits;
mod causes;
mod find;
mod open;
mod profile;
mod sample;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use self::arguments::FrameCall;
pub(crate) use self::causes::Usual;
pub use self::causes::{Cause, Elsewhere, Explanation};
use self::find::Finder;
pub(crate) use self::profile::Profiler;
pub(crate) use self::sample::Sample;
use super::Histogram;
use super::tasks::polling_threads;
use super::top::Top;
use crate::walk::{self, Event, Visitor};
use crate::{Error, Progress, Selection, ThreadId, Trace};

/// What frames are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Frame guards.
    Guards,
    /// Marks.
    Marks,
}

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// When it began, or 0 if that was before the trace.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How long it took.
    pub duration: u64,
    /// The thread that it ended on.
    pub thread: ThreadId,
    /// Its guard's id, if it had one.
    pub id: Option<u64>,
    /// Its guard is still held. Then `end` is where the trace or the window ends, and `thread` is where it began.
    pub is_open: bool,
}

/// The frames of one name.
#[derive(Clone, Debug)]
pub struct Frames {
    /// What they are made of.
    pub source: Source,
    /// Their durations, in nanoseconds.
    pub durations: Histogram,
    /// Stretches between two marks that are not counted, because marks may be missing in them.
    pub broken: u64,
    /// The median of each kernel counter over a frame.
    pub usual_counters: BTreeMap<&'static str, u64>,
    /// The slowest, slowest first.
    pub slowest: Vec<SlowFrame>,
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

/// The frames called `name`, with the `limit` slowest and as many open ones explained. Guards are used if there are any.
pub fn frames(
    trace: &Trace,
    selection: &Selection,
    name: &str,
    limit: usize,
    progress: Progress<'_>,
) -> Result<Frames, Error> {
    let (mut guards, mut marks) = (Survey::new(limit), Survey::new(limit));
    let mut finder = Finder::new(name, selection.window, |frame: Frame| {
        if frame.id.is_some() { guards.add(frame) } else { marks.add(frame) }
    });
    let framing = threads_with_frames(trace, selection);
    walk::threads(trace, &framing, progress, &mut finder)?;
    let (broken, may_be_open) = (finder.broken, finder.has_unpaired_edges());
    let has_marks_only = guards.durations.count() == 0 && marks.durations.count() + broken > 0;
    let mut open = Vec::new();
    if may_be_open && !has_marks_only {
        open = open::open_frames(trace, selection, name, progress)?;
    }
    let (source, survey, broken) = if guards.durations.count() > 0 || !open.is_empty() {
        (Source::Guards, guards, 0)
    } else {
        (Source::Marks, marks, broken)
    };

    let slow: Vec<Frame> = survey.slowest.into_sorted().map(|(_, Reverse(frame))| frame).collect();
    let least = slow.last().filter(|_| slow.len() == limit).map_or(0, |frame| frame.duration);
    open.retain(|frame| frame.duration >= least);
    open.sort_unstable_by_key(|&frame| (Reverse(frame.duration), frame));
    let open_durations = open.iter().map(|frame| frame.duration).collect();
    open.truncate(limit);
    let mut measured = [&slow[..], &open].concat();
    measured.extend(survey.sample.frames());
    let mut window = selection.window;
    window.until = measured.iter().map(|frame| frame.end).max().unwrap_or(0);
    let selection = Selection { window, threads: selection.threads.clone() };
    let profilers = walk::parallel(trace, &selection, progress, || Profiler::new(trace, name, &measured))?;
    let mut profiles = Profiler::finish(profilers);
    if !polling_threads(trace).all(|thread| selection.threads.binary_search(&thread).is_ok()) {
        // A poll on a thread that is left out would pass for awaiting.
        profiles.iter_mut().for_each(|profile| profile.awaited = None);
    }
    let usual = Usual::of(&profiles[slow.len() + open.len()..]);
    let open = open.into_iter().zip(profiles[slow.len()..].iter().map(|it| usual.explain(it))).collect();

    // A frame's index takes one more look at the frames, which spares keeping them all.
    let mut by_start = slow.clone();
    by_start.sort_unstable();
    let mut earlier = vec![0; slow.len() + 1];
    let mut finder = Finder::new(name, framing.window, |frame: Frame| {
        if frame.id.is_some() == (source == Source::Guards) {
            earlier[by_start.partition_point(|slow| *slow <= frame)] += 1;
        }
    });
    walk::threads(trace, &framing, progress, &mut finder)?;
    for at in 1..earlier.len() {
        earlier[at] += earlier[at - 1];
    }
    let slowest = slow.iter().zip(&profiles).map(|(&frame, profile)| SlowFrame {
        index: earlier[by_start.partition_point(|slow| *slow < frame)],
        frame,
        explanation: usual.explain(profile),
    });
    let slowest = slowest.collect();
    Ok(Frames {
        source,
        durations: survey.durations,
        broken,
        usual_counters: usual.counters,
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

struct Survey {
    durations: Histogram,
    slowest: Top<(u64, Reverse<Frame>)>,
    sample: Sample,
}

impl Survey {
    fn new(limit: usize) -> Self {
        Self { durations: Histogram::default(), slowest: Top::new(limit), sample: Sample::new() }
    }

    fn add(&mut self, frame: Frame) {
        self.durations.record(frame.duration);
        self.slowest.offer((frame.duration, Reverse(frame)));
        self.sample.offer(frame);
    }
}

/// The names of frame guards and of marks that come more than once, each with its count, the commonest first.
pub fn names(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
) -> Result<Vec<(Source, String, u64)>, Error> {
    #[derive(Default)]
    struct Names(BTreeMap<Source, BTreeMap<String, u64>>);

    impl Visitor for Names {
        fn event(&mut self, _: u64, event: &Event<'_>) {
            /// Marks can all differ, and this is only for a hint.
            const MAX_NAMES: usize = 1000;
            let (source, name, ended) = match *event {
                Event::FrameBegin { name, .. } => (Source::Guards, name, 0),
                Event::FrameEnd { name, .. } => (Source::Guards, name, 1),
                Event::Mark { text, .. } => (Source::Marks, text, 1),
                _ => return,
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
    let mut names: Vec<_> = all.filter(|&(source, _, count)| source == Source::Guards || count > 1).collect();
    names.sort_by_key(|&(source, _, count)| (source, Reverse(count)));
    Ok(names)
}
