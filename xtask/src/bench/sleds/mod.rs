//! Programs that `cargo flightline` has built, against their ordinary builds and beside clang's runtime.

mod builds;
mod ripgrep;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::builds::Builds;
use super::figures::Spread;
use super::turns::in_turns;
use crate::cli::{call_counts, dropped_calls};
use crate::traced_crates::{CRATES, RIPGREP, download};
use crate::workspace::build_release_cli;

/// The function that the program calls for each input, for each of [`CRATES`].
const OUTER_FUNCTIONS: [&str; 2] = ["sleds::parse_json", "sleds::parse_pattern"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    Ordinary,
    /// glibc's allocator takes locks once a process has a second thread, as any that has a writer does.
    IdleThread,
    Off,
    Default,
    Flight,
    Unsampled,
    NoBudget,
    FlightNoBudget,
    ClangOff,
    Clang,
}

use Setting::*;

/// Those of a group take turns with the ordinary build. A run that fills the caches would slow the cheap ones down.
const GROUPS: [&[Setting]; 3] = [&[Off, ClangOff, IdleThread], &[Default, Flight, Unsampled], EVERY_CALL];
const EVERY_CALL: &[Setting] = &[NoBudget, FlightNoBudget, Clang];

impl Setting {
    fn label(self) -> &'static str {
        match self {
            Ordinary => "the ordinary build",
            IdleThread => "ordinary, with an idle thread",
            Off => "off",
            Default => "the default: stream, 2% budget",
            Flight => "flight, 2% budget",
            Unsampled => "the default without samples",
            NoBudget => "stream, no budget",
            FlightNoBudget => "flight, no budget",
            ClangOff => "clang's runtime, off",
            Clang => "clang's runtime, FDR",
        }
    }

    fn trace(self, scratch: &Path) -> PathBuf {
        scratch.join(format!("{}.xray", self as u8))
    }

    fn command(self, builds: &Builds, scratch: &Path) -> Command {
        let (program, mode) = match self {
            Ordinary | IdleThread => (&builds.ordinary, "off"),
            Off => (&builds.ours, "off"),
            Default | Unsampled | NoBudget => (&builds.ours, "stream"),
            Flight | FlightNoBudget => (&builds.ours, "flight"),
            ClangOff | Clang => (&builds.clangs, "off"),
        };
        let mut command = Command::new(program);
        command.current_dir(scratch).env("FLIGHTLINE_OUTPUT", self.trace(scratch));
        command.envs([("FLIGHTLINE", mode), ("FLIGHTLINE_QUIET", "1"), ("FLIGHTLINE_WRITER_CPU", "1")]);
        command.env("FLIGHTLINE_BUDGET", if matches!(self, NoBudget | FlightNoBudget) { "none" } else { "" });
        command.env("FLIGHTLINE_SAMPLE", if self == Unsampled { "off" } else { "" });
        command.envs((self == Clang).then_some(("XRAY_BENCH", "1")));
        command
    }
}

pub(super) struct Built {
    libraries: Builds,
    ripgrep: Builds,
    /// What ripgrep searches.
    sources: Vec<PathBuf>,
    /// The `flightline` command.
    reader: PathBuf,
}

pub(super) fn build(sh: &Shell) -> Result<Built> {
    let reader = build_release_cli(sh)?;
    let sources = CRATES.into_iter().chain([RIPGREP]).map(|(name, version)| download(sh, name, version));
    Ok(Built {
        libraries: Builds::of_libraries(sh, &reader)?,
        ripgrep: Builds::of_ripgrep(sh, &reader)?,
        sources: sources.collect::<Result<_>>()?,
        reader,
    })
}

/// Where the runs of one comparison leave their traces.
fn scratch() -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    // `benches/peers/xray/control.h` says why.
    std::fs::write(folder.path().join("tsc_freq_khz"), "2000000\n")?;
    Ok(folder)
}

impl Built {
    pub(super) fn measure(&self, sh: &Shell, rounds: u32) -> Result<()> {
        println!("\n{:13} {:32} {:27} dropped", "with sleds", "", "times the ordinary build");
        let libraries = CRATES.into_iter().zip(OUTER_FUNCTIONS);
        for ((library, outer), group) in
            libraries.flat_map(|((name, _), outer)| GROUPS.map(|it| ((name, outer), it)))
        {
            self.print_rows(sh, library, group, rounds, |scratch| {
                self.parse(sh, library, outer, group, scratch)
            })?;
        }
        for group in GROUPS {
            let group: Vec<_> = group.iter().copied().filter(|&setting| setting != IdleThread).collect();
            self.print_rows(sh, "ripgrep", &group, rounds, |scratch| {
                let commands = [Ordinary].iter().chain(&group).map(|it| it.command(&self.ripgrep, scratch));
                let times = ripgrep::search(commands.collect(), &self.sources, scratch)?;
                Ok(times[1..].iter().map(|time| time / times[0]).collect())
            })?;
        }
        println!("{:46} times the floor", "");
        self.print_rows(sh, "a leaf", EVERY_CALL, rounds, |scratch| self.call_leaves(scratch))?;
        println!("{:46} milliseconds added", "");
        let short_runs = [Off, Default, Flight, Unsampled, Clang];
        self.print_rows(sh, "start and end", &short_runs, 5 * rounds, |scratch| {
            let file = self.sources[0].join("Cargo.toml");
            let time = |setting: Setting| ripgrep::short_run(setting.command(&self.ripgrep, scratch), &file);
            short_runs.into_iter().map(|setting| Ok(time(setting)? - time(Ordinary)?)).collect()
        })
    }

    /// Each `round` gives a figure for each of `settings`.
    fn print_rows(
        &self,
        sh: &Shell,
        program: &str,
        settings: &[Setting],
        rounds: u32,
        round: impl Fn(&Path) -> Result<Vec<f64>>,
    ) -> Result<()> {
        let mut rows = vec![(Vec::new(), None); settings.len()];
        for _ in 0..rounds {
            let scratch = scratch()?;
            for ((figure, setting), (figures, most_dropped)) in
                round(scratch.path())?.into_iter().zip(settings).zip(&mut rows)
            {
                figures.push(figure);
                if matches!(setting, Default | NoBudget) {
                    *most_dropped = Some(dropped_calls(sh, &self.reader, &setting.trace(scratch.path()))?)
                        .max(*most_dropped);
                }
            }
        }
        for (setting, (figures, dropped)) in settings.iter().zip(rows) {
            let (spread, dropped) =
                (format!("{:.3}", Spread::new(figures)), dropped.map(|it| it.to_string()));
            println!("{program:13} {:32} {spread:27} {}", setting.label(), dropped.unwrap_or_default());
        }
        Ok(())
    }

    fn work(&self, work: &str, setting: Setting, scratch: &Path) -> Command {
        let mut command = setting.command(&self.libraries, scratch);
        command.args([work, if setting == IdleThread { "2" } else { "1" }]);
        command
    }

    fn parse(
        &self,
        sh: &Shell,
        library: &str,
        outer: &str,
        group: &[Setting],
        scratch: &Path,
    ) -> Result<Vec<f64>> {
        let runs = in_turns([Ordinary].iter().chain(group).map(|&it| self.work(library, it, scratch)))?;
        if let Some(position) = group.iter().position(|&setting| setting == Default) {
            let counts = call_counts(sh, &self.reader, &Default.trace(scratch))?;
            let (made, found) =
                (runs[1 + position].get("outer_calls")?, counts.get(outer).copied().unwrap_or(0));
            ensure!(
                made == found as f64,
                "{made} calls of {outer} were made under the budget, and the trace has {found}"
            );
        }
        runs[1..].iter().map(|run| Ok(run.get("pass_ns")? / runs[0].get("pass_ns")?)).collect()
    }

    fn call_leaves(&self, scratch: &Path) -> Result<Vec<f64>> {
        let references = ["leaf", "floor"].map(|work| self.work(work, Ordinary, scratch));
        let runs = in_turns(
            references.into_iter().chain(EVERY_CALL.iter().map(|&it| self.work("leaf", it, scratch))),
        )?;
        let added = |number: usize| anyhow::Ok(runs[number].get("pass_ns")? - runs[0].get("pass_ns")?);
        (2..runs.len()).map(|number| Ok(added(number)? / added(1)?)).collect()
    }
}
