//! Whether a side's traces can bear a verdict. Whatever a trace lacks would pass for an improvement.

use std::path::PathBuf;

use flightline_format::event::{Ending, Origin};
use rustc_hash::FxHashSet;

use super::runs::Side;
use crate::trace::{FileInfo, Problem, Thread, Trace};

/// `SIGHUP`, `SIGINT` and `SIGTERM`, by which a server is asked to end.
const ORDERLY_SIGNALS: [u8; 3] = [1, 2, 15];

/// Why no limit can be checked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Unfit {
    #[error("it holds no whole calls")]
    NoWholeCalls,
    #[error("the run {0} holds no whole calls, unlike the others")]
    EmptyRun(PathBuf),
    #[error("{0} could not be read")]
    LeftOut(PathBuf),
    #[error("{0} is cut short or damaged")]
    Cut(PathBuf),
    #[error("{0} lost events while it was recorded (FLIGHTLINE_ON_FULL=wait keeps those of a full ring)")]
    Lossy(PathBuf),
    #[error("{0} was recovered from a killed program or a cut file")]
    Recovered(PathBuf),
    #[error("{0} is cut short by signal {1}, which ended its program")]
    Crashed(PathBuf, u8),
    #[error("the snapshot {0} may hold only a part of its run: record a stream, with FLIGHTLINE=1")]
    Excerpt(PathBuf),
    #[error("parts of the recording of process {0} are missing")]
    MissingParts(u32),
}

pub(super) fn check(side: &Side<'_>) -> Result<(), Unfit> {
    let trace = side.trace;
    trace.files().iter().try_for_each(check_file)?;
    if let Some(warning) = trace.warnings().iter().find(|it| matches!(it.problem, Problem::LeftOut(_))) {
        Err(Unfit::LeftOut(warning.path.clone()))
    } else if let Some(missing) = trace.missing_parts().first() {
        Err(Unfit::MissingParts(missing.process.pid))
    } else if let Some(snapshot) = excerpt(trace) {
        Err(Unfit::Excerpt(snapshot.path.clone()))
    } else if !side.has_whole_calls() {
        Err(Unfit::NoWholeCalls)
    } else {
        side.empty_run().map_or(Ok(()), |path| Err(Unfit::EmptyRun(path.to_owned())))
    }
}

/// The last snapshot of a recording whose snapshots lack its start or its middle, or end where a trigger fired.
fn excerpt(trace: &Trace) -> Option<&FileInfo> {
    let is_whole = |thread: &Thread| thread.spans.iter().all(|span| span.from == 0);
    let with_holes: FxHashSet<u32> =
        trace.threads().iter().filter(|thread| !is_whole(thread)).map(|thread| thread.recording).collect();
    let mut last_files = trace.files().chunk_by(|a, b| a.recording == b.recording).filter_map(<[_]>::last);
    last_files.find(|file| {
        file.process.as_ref().is_some_and(|process| process.origin == Origin::Snapshot)
            && (with_holes.contains(&file.recording)
                || trace.recordings[file.recording as usize]
                    .has_all_threads
                    .first()
                    .is_none_or(|it| it.since > 0)
                || file.end.is_some_and(|end| end.ending == Ending::Trigger))
    })
}

fn check_file(file: &FileInfo) -> Result<(), Unfit> {
    let path = file.path.clone();
    match file.end.map(|end| (end.ending, end.signal)) {
        _ if !file.is_intact() => Err(Unfit::Cut(path)),
        Some((Ending::Recovery, _)) => Err(Unfit::Recovered(path)),
        _ if !file.losses.is_empty() => Err(Unfit::Lossy(path)),
        Some((Ending::FatalSignal, signal)) if !ORDERLY_SIGNALS.contains(&signal) => {
            Err(Unfit::Crashed(path, signal))
        }
        _ => Ok(()),
    }
}
