//! Real libraries with every function traced: what that costs when off, when on, and under a budget.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::cases::Tracer;
use super::figures::{Figures, NOTHING_TO_RECORD, Spread, most_dropped};
use super::programs::builds;
use super::turns::in_turns;
use crate::cli::call_counts;
use crate::traced_crates::{CRATES, traced_copy};
use crate::workspace::build_release_cli;

/// The function that the program calls for each input, for each of [`CRATES`].
const OUTER_FUNCTIONS: [&str; 2] = ["serde_json::de::from_str", "regex_syntax::parser::parse"];

const BUDGET: &str = "2%";

const TRACE: &str = "trace.xray";

pub(super) struct Built {
    program: PathBuf,
    /// The `flightline` command.
    reader: PathBuf,
}

pub(super) fn build(sh: &Shell) -> Result<Built> {
    let (root, target) = (sh.current_dir(), builds(sh)?);
    let (source, runtime) = (root.join("benches/peers/whole_program/main.rs"), root.join("runtime"));
    let mut manifest = format!(
        "[workspace]\n[package]\nname = \"whole-program\"\nedition = \"2024\"\n\
         [[bin]]\nname = \"whole-program\"\npath = {source:?}\n\
         [features]\nstand-ins = []\n\
         [dependencies]\ncore_affinity = \"0.8\"\nflightline.path = {runtime:?}\n"
    );
    for (name, version) in CRATES {
        // Outside the package, or Cargo would make it a member and build its tests' dependencies.
        let copy = traced_copy(sh, name, version, &target.join("traced-crates"))?;
        manifest +=
            &format!("{name} = \"={version}\"\ntraced-{name} = {{ package = {name:?}, path = {copy:?} }}\n");
    }
    let manifest_path = target.join("whole-program/Cargo.toml");
    sh.write_file(&manifest_path, manifest)?;
    cmd!(sh, "cargo build --quiet --release --manifest-path {manifest_path} --target-dir {target}").run()?;
    Ok(Built { program: target.join("release/whole-program"), reader: build_release_cli(sh)? })
}

/// Which copy of a library runs, and how it is recorded.
#[derive(Clone, Copy)]
enum Setting {
    Untraced,
    Off,
    /// glibc's allocator takes locks once a process has a second thread, as any that has a writer does.
    OffWithIdleThread,
    On {
        tracer: Tracer,
        budget: Option<&'static str>,
    },
}

impl Setting {
    fn label(self) -> String {
        match self {
            Self::Untraced => "untraced".to_owned(),
            Self::Off => "off".to_owned(),
            Self::OffWithIdleThread => "off with an idle thread".to_owned(),
            Self::On { tracer, budget } => {
                format!("{} with {} budget", tracer.mode(), budget.unwrap_or("no"))
            }
        }
    }
}

impl Built {
    pub(super) fn measure(&self, sh: &Shell, tracers: &[Tracer], rounds: u32) -> Result<()> {
        let on = |&tracer| [None, Some(BUDGET)].map(|budget| (Setting::On { tracer, budget }, Setting::Off));
        let off = [(Setting::Off, Setting::Untraced), (Setting::OffWithIdleThread, Setting::Off)];
        let comparisons: Vec<_> = off.into_iter().chain(tracers.iter().flat_map(on)).collect();
        println!("\n{:13} {:38} {:27} dropped", "library", "comparison", "ratio of times");
        for ((library, _), outer) in CRATES.into_iter().zip(OUTER_FUNCTIONS) {
            for &(setting, reference) in &comparisons {
                let rounds = (0..rounds).map(|_| self.compare(sh, library, outer, setting, reference));
                let (ratios, runs): (Vec<_>, Vec<_>) = rounds.collect::<Result<_>>()?;
                let label = format!("{} against {}", setting.label(), reference.label());
                let dropped = match setting {
                    Setting::On { tracer, .. } => most_dropped(&runs, tracer)?,
                    _ => NOTHING_TO_RECORD.to_owned(),
                };
                println!("{library:13} {label:38} {:27} {dropped}", format!("{:.3}", Spread::new(ratios)));
            }
        }
        Ok(())
    }

    /// The ratio of the two runs' times, and the figures of the first.
    fn compare(
        &self,
        sh: &Shell,
        library: &str,
        outer: &str,
        setting: Setting,
        reference: Setting,
    ) -> Result<(f64, Figures)> {
        let scratch = tempfile::tempdir()?;
        let mut both = in_turns([reference, setting].map(|it| self.command(library, it, scratch.path())))?;
        let (figures, reference) = (both.remove(1), &both[0]);
        // A flight recorder keeps only the recent past, so only a stream can hold every outer call.
        if let Setting::On { tracer: Tracer::Stream, budget: Some(_) } = setting {
            let counts = call_counts(sh, &self.reader, &scratch.path().join(TRACE))?;
            let (made, found) = (figures.get("outer_calls")?, counts.get(outer).copied().unwrap_or(0));
            ensure!(
                made == found as f64,
                "{made} calls of {outer} were made under the budget, and the trace has {found}"
            );
        }
        Ok((figures.get("pass_ns")? / reference.get("pass_ns")?, figures))
    }

    fn command(&self, library: &str, setting: Setting, scratch: &Path) -> Command {
        let (copy, mode, budget) = match setting {
            Setting::Untraced => ("untraced", "off", None),
            Setting::Off | Setting::OffWithIdleThread => ("traced", "off", None),
            Setting::On { tracer, budget } => ("traced", tracer.mode(), budget),
        };
        let mut command = Command::new(&self.program);
        command
            .args([library, copy, if matches!(setting, Setting::OffWithIdleThread) { "2" } else { "1" }])
            .envs([
                ("FLIGHTLINE", mode),
                ("FLIGHTLINE_BUDGET", budget.unwrap_or("")),
                ("FLIGHTLINE_QUIET", "1"),
            ])
            .env("FLIGHTLINE_OUTPUT", scratch.join(TRACE));
        command
    }
}
