//! The numbers that a benchmark program prints, and their spread over several runs.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The `name=number` pairs of one run.
pub(super) struct Figures(HashMap<String, f64>);

impl Figures {
    pub(super) fn single(name: &str, value: f64) -> Self {
        Self([(name.to_owned(), value)].into())
    }

    /// Runs `command` in `directory`, where it leaves its trace.
    pub(super) fn from_run(command: xshell::Cmd<'_>, directory: &Path) -> Result<Self> {
        let output = Command::from(command).current_dir(directory).output()?;
        ensure!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
        let parse = |pair: &str| {
            let (name, value) = pair.split_once('=').with_context(|| format!("`{pair}` is not a figure"))?;
            Ok((name.to_owned(), value.parse()?))
        };
        String::from_utf8(output.stdout)?.split_whitespace().map(parse).collect::<Result<_>>().map(Self)
    }

    pub(super) fn get(&self, name: &str) -> Result<f64> {
        self.0.get(name).copied().with_context(|| format!("the program did not print `{name}`"))
    }
}

/// The most events that any round dropped, or a dash for a tracer that has no way to drop one.
pub(super) fn most_dropped(rounds: &[Figures]) -> String {
    Spread::of(rounds, "dropped").map_or_else(|_| "-".to_owned(), |dropped| dropped.greatest.to_string())
}

pub(super) struct Spread {
    pub(super) median: f64,
    least: f64,
    greatest: f64,
}

impl Spread {
    pub(super) fn new(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        Self { median: values[values.len() / 2], least: values[0], greatest: values[values.len() - 1] }
    }

    pub(super) fn of(rounds: &[Figures], name: &str) -> Result<Self> {
        rounds.iter().map(|figures| figures.get(name)).collect::<Result<_>>().map(Self::new)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(f, "{:.digits$} ({:.digits$} to {:.digits$})", self.median, self.least, self.greatest)
    }
}
