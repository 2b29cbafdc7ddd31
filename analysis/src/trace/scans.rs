//! The first pass over each file, whose results can be kept for the next time that the same files are opened.

use flightline_format::Mode;
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::source::Source;
use super::{Error, Tally, scan_basic, scan_parts};

/// Is told how many of a file's bytes are done, from any thread.
pub(super) type ScanProgress<'a> = &'a (dyn Fn(u64) + Sync);

/// What the first pass has found in each file so far, in order.
#[derive(Debug, Default)]
pub struct Scans {
    pub(crate) bytes: Vec<u8>,
    /// How many of those bytes are of the files that this opening has come to.
    used: usize,
    /// None had to be made anew.
    pub(crate) are_all_reused: bool,
}

pub(super) fn scan(source: &Source, progress: ScanProgress<'_>) -> Result<Contents, Error> {
    match source.header.mode {
        Mode::Basic => scan_basic::scan(source, progress),
        Mode::Fdr => scan_parts::scan(source, progress),
    }
}

impl Scans {
    /// `bytes` are those of an earlier opening of the same files.
    pub(crate) fn reusing(bytes: Vec<u8>) -> Self {
        Self { bytes, used: 0, are_all_reused: true }
    }

    /// The contents of the next file.
    pub(super) fn next(&mut self, source: &Source, progress: ScanProgress<'_>) -> Result<Contents, Error> {
        // The file may have grown since it was found to be the same.
        if let Ok(((size, contents), rest)) = postcard::take_from_bytes::<(u64, _)>(&self.bytes[self.used..])
            && size == source.size
        {
            self.used = self.bytes.len() - rest.len();
            return Ok(contents);
        }
        let contents = scan(source, progress)?;
        self.bytes.truncate(self.used);
        postcard::to_io(&(source.size, &contents), &mut self.bytes).expect("a vector takes all");
        (self.used, self.are_all_reused) = (self.bytes.len(), false);
        Ok(contents)
    }
}

/// With the fields that its JSON lacks.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Tally")]
pub(super) struct WholeTally {
    events: u64,
    marks: u64,
    frames: u64,
    task_events: u64,
    wakes: u64,
    flow_events: u64,
    off_cpu_events: u64,
    dropped_calls: u64,
    dropped_events: u64,
    stalls: u64,
    stalled: u64,
}

/// Once a file is scanned, its problems are only shown, so their words will do.
pub(super) mod problems {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::trace::Problem;

    type Placed<T> = (Option<u64>, T);

    pub(crate) fn serialize<S: Serializer>(problems: &[Placed<Problem>], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(problems.iter().map(|(offset, problem)| (offset, problem.to_string())))
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(input: D) -> Result<Vec<Placed<Problem>>, D::Error> {
        let problems = Vec::<Placed<String>>::deserialize(input)?.into_iter();
        Ok(problems.map(|(offset, words)| (offset, Problem::Worded(words))).collect())
    }
}
