//! The answer for one caller and callee.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use super::program::{Location, Program};

/// Whether a caller's calls of a callee were inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Inlined {
    /// All of them were.
    Yes,
    /// All are real calls.
    No,
    /// Some were, and some are real calls.
    Partly,
    /// The binary does not tell.
    #[default]
    Unknown,
}

impl fmt::Display for Inlined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Yes => "yes",
            Self::No => "no",
            Self::Partly => "partly",
            Self::Unknown => "unknown",
        })
    }
}

/// A line on which the callee is called.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct CallSite {
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// Whether the call there was inlined.
    pub inlined: bool,
}

/// What the binary says of the calls from one function to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The answer.
    pub inlined: Inlined,
    /// The calls whose lines are known, sorted.
    pub call_sites: Vec<CallSite>,
    /// How the answer came about, where the call sites do not show it.
    pub note: Option<String>,
}

impl Edge {
    pub(super) fn unknown(note: &str) -> Self {
        Self { inlined: Inlined::Unknown, call_sites: Vec::new(), note: Some(note.to_owned()) }
    }

    /// The call sites and the note on one line: `inlined at main.rs:12, 14; called at main.rs:20`.
    pub fn detail(&self) -> String {
        const SHOWN: usize = 4;
        let mut parts = Vec::new();
        for (inlined, verb) in [(true, "inlined"), (false, "called")] {
            let sites: Vec<_> = self.call_sites.iter().filter(|site| site.inlined == inlined).collect();
            let mut places = Vec::new();
            for (index, site) in sites.iter().enumerate().take(SHOWN) {
                let name = Path::new(&site.file).file_name().unwrap_or_default().display();
                let same_file = index > 0 && sites[index - 1].file == site.file;
                places.push(if same_file { site.line.to_string() } else { format!("{name}:{}", site.line) });
            }
            places.extend((sites.len() > SHOWN).then(|| format!("and {} more", sites.len() - SHOWN)));
            parts.extend((!sites.is_empty()).then(|| format!("{verb} at {}", places.join(", "))));
        }
        parts.extend(self.note.clone());
        parts.join("; ")
    }
}

/// A call that two builds decided differently.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    /// The calling function.
    pub caller: String,
    /// The function called.
    pub callee: String,
    /// The answer in the first build.
    pub before: Inlined,
    /// The answer in the second.
    pub after: Inlined,
}

/// The inlined and the real calls found for an edge, with their lines where those are known.
#[derive(Default)]
pub(super) struct Calls {
    pub(super) inlined: Vec<Option<Location>>,
    pub(super) real: Vec<Option<Location>>,
}

impl Calls {
    /// The answer, if these are all the calls.
    pub(super) fn answer(&self) -> Inlined {
        match (self.inlined.is_empty(), self.real.is_empty()) {
            (false, true) => Inlined::Yes,
            (true, false) => Inlined::No,
            (false, false) => Inlined::Partly,
            (true, true) => Inlined::Unknown,
        }
    }

    pub(super) fn edge(&self, program: &Program, inlined: Inlined, note: Option<String>) -> Edge {
        let mut call_sites = Vec::new();
        for (locations, inlined) in [(&self.inlined, true), (&self.real, false)] {
            call_sites.extend(locations.iter().flatten().map(|at| CallSite {
                file: program.file(at.file).display().to_string(),
                line: at.line,
                inlined,
            }));
        }
        call_sites.sort_unstable();
        call_sites.dedup();
        Edge { inlined, call_sites, note }
    }
}
