//! Finding the traces that the programs of a run have written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flightline_analysis::system::os_string;
use flightline_format::{Header, glob_matches, path};
use flightline_ring::persisted::CLAIM_PREFIX;

use crate::files;

/// `output` with each `%e` and `%p` replaced.
pub(super) fn expand(output: &Path, program: &str, pid: &str) -> PathBuf {
    let mut expanded = Vec::new();
    path::expand(output.as_os_str().as_encoded_bytes(), program.as_bytes(), pid.as_bytes(), &mut expanded);
    os_string(&expanded).into()
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_trace_since(path: &Path, began: SystemTime) -> bool {
    let mut header = [0; Header::SIZE];
    path.metadata().is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|time| time >= began))
        && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && Header::decode(&header).is_ok_and(|header| header.is_flightline())
}

/// `path`, and each output of which it could be a numbered part or snapshot.
fn possible_outputs(path: &Path) -> impl Iterator<Item = PathBuf> {
    let pieces: Vec<_> =
        path.file_name().unwrap_or_default().as_encoded_bytes().split(|&byte| byte == b'.').collect();
    let numbers = (1..pieces.len()).rev().take(2).filter(|&at| pieces[at].iter().all(u8::is_ascii_digit));
    let without = |at: usize| [&pieces[..at], &pieces[at + 1..]].concat().join(&b'.');
    let outputs: Vec<_> = numbers.map(|at| path.with_file_name(os_string(&without(at)))).collect();
    std::iter::once(path.to_owned()).chain(outputs)
}

/// The output that a program has claimed. On Windows a claim is no link, but a file with the path in it.
fn read_claim(claim: &Path) -> std::io::Result<PathBuf> {
    if cfg!(windows) { fs::read_to_string(claim).map(PathBuf::from) } else { fs::read_link(claim) }
}

/// What a run has left.
#[derive(Default)]
pub(super) struct Traces {
    pub(super) files: BTreeSet<PathBuf>,
    /// The outputs of recordings that have written no file.
    pub(super) missing: Vec<PathBuf>,
}

/// The traces of the run that `began` then, with `output`, and whose programs have left their claims in `run`.
pub(super) fn find(run: &Path, output: &Path, began: SystemTime) -> Traces {
    let is_claim = |link: &PathBuf| {
        link.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(CLAIM_PREFIX.as_bytes()))
    };
    let claimed = entries(run).filter(is_claim).filter_map(|link| read_claim(&link).ok());
    let mut has_files: BTreeMap<PathBuf, bool> = claimed.map(|output| (output, false)).collect();
    if has_files.is_empty() {
        return Traces { files: named_like(output, began).collect(), missing: Vec::new() };
    }
    let directories: BTreeSet<_> =
        has_files.keys().filter_map(|output| Some(output.parent()?.to_owned())).collect();
    let mut traces = Traces::default();
    for path in directories.iter().flat_map(|directory| entries(directory)) {
        let claim = possible_outputs(&path).find(|output| has_files.contains_key(output));
        if let Some(output) = claim.filter(|_| is_trace_since(&path, began)) {
            has_files.insert(output, true);
            traces.files.insert(path);
        }
    }
    // What went into a pipe or a device cannot be seen from here.
    let is_ordinary =
        |output: &Path| files::allows_siblings(output) && (output.is_file() || !output.exists());
    traces.missing = has_files
        .into_iter()
        .filter(|(output, found)| !found && is_ordinary(output))
        .map(|it| it.0)
        .collect();
    traces
}

/// For programs with an earlier runtime, which claim nothing.
fn named_like(output: &Path, began: SystemTime) -> impl Iterator<Item = PathBuf> {
    let pattern = expand(output, "*", "*");
    let glob = format!("{}*", pattern.file_stem().unwrap_or_default().to_string_lossy());
    entries(pattern.parent().unwrap_or(&pattern)).filter(move |path| {
        path.file_name().is_some_and(|name| glob_matches(&glob, &name.to_string_lossy()))
            && is_trace_since(path, began)
    })
}
