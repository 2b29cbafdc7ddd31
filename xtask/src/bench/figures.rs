//! The numbers that a benchmark program prints, and their spread over several runs.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cases::Tracer;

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
        Self::parse(&String::from_utf8(output.stdout)?)
    }

    pub(super) fn parse(printed: &str) -> Result<Self> {
        let parse = |pair: &str| {
            let (name, value) = pair.split_once('=').with_context(|| format!("`{pair}` is not a figure"))?;
            Ok((name.to_owned(), value.parse()?))
        };
        printed.split_whitespace().map(parse).collect::<Result<_>>().map(Self)
    }

    pub(super) fn get(&self, name: &str) -> Result<f64> {
        self.0.get(name).copied().with_context(|| format!("the program did not print `{name}`"))
    }
}

/// What stands in the place of [`most_dropped`] when recording is off.
pub(super) const NOTHING_TO_RECORD: &str = "nothing to record";

/// The most that any run dropped. A ring's output does not show it, so there it is the tracer's own count.
pub(super) fn most_dropped(runs: &[Figures], tracer: Tracer) -> Result<String> {
    let most = match tracer {
        Tracer::Xray => "cannot tell".to_owned(),
        _ => Spread::of(runs, "dropped")?.greatest.to_string(),
    };
    Ok(if tracer.overwrites() { most + "; overwrites the oldest" } else { most })
}

/// The median, least and greatest of some values.
pub(super) struct Spread {
    pub(super) median: f64,
    least: f64,
    greatest: f64,
}

impl Spread {
    pub(super) fn new(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, least: values[0], greatest: values[last] }
    }

    pub(super) fn of(runs: &[Figures], name: &str) -> Result<Self> {
        runs.iter().map(|figures| figures.get(name)).collect::<Result<_>>().map(Self::new)
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(2);
        write!(f, "{:.digits$} ({:.digits$} to {:.digits$})", self.median, self.least, self.greatest)
    }
}
