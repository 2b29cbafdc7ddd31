//! What recording wakes costs a task and a server, and what following them costs a reader.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::figures::{Figures, Spread};
use super::turns::in_turns;
use crate::cli::{dropped_calls, report};
use crate::workspace::{build_release_cli, target_directory};

const SETTINGS: [&str; 2] = ["", "wakes"];
const MODES: [&str; 2] = ["flight", "stream"];

pub(super) struct Built {
    /// `benches/examples/waits.rs`.
    program: PathBuf,
    /// The `flightline` command.
    reader: PathBuf,
}

pub(super) fn build(sh: &Shell) -> Result<Built> {
    cmd!(sh, "cargo build --quiet --release --package flightline-benches --example waits").run()?;
    Ok(Built {
        program: target_directory(sh)?.join("release/examples/waits"),
        reader: build_release_cli(sh)?,
    })
}

impl Built {
    pub(super) fn measure(&self, sh: &Shell, rounds: u32) -> Result<()> {
        println!(
            "\n{:7} {:28} {:9} {:28} ns a request",
            "wakes", "a wait, times the floor", "added ns", "a server's throughput"
        );
        for mode in MODES {
            let waits = (0..3 * rounds).map(|_| self.added_to_a_wait(mode)).collect::<Result<Vec<_>>>()?;
            let requests =
                (0..5 * rounds).map(|_| self.times_of_a_request(sh, mode)).collect::<Result<Vec<_>>>()?;
            let spread = |pairs: &[[f64; 2]], of: fn([f64; 2]) -> f64| {
                Spread::new(pairs.iter().copied().map(of).collect())
            };
            let (ratio, added) =
                (spread(&waits, |[a, b]| a / b).to_string(), spread(&waits, |[a, _]| a).median);
            let (kept, usual) =
                (format!("{:.3}", spread(&requests, |[a, b]| a / b)), spread(&requests, |[a, _]| a).median);
            println!("{mode:7} {ratio:28} {added:<9.1} {kept:28} {usual:.0}");
        }
        println!("\n{:>10} {:26} seconds and MiB at the peak", "tasks", "report");
        [1_000_000, 10_000_000].into_iter().try_for_each(|tasks| self.measure_readers(sh, tasks))
    }

    fn command(&self, work: &str, mode: &str, counters: &str, folder: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.args(work.split(' ')).env("FLIGHTLINE_OUTPUT", folder.join("t.xray"));
        command.envs([("FLIGHTLINE", mode), ("FLIGHTLINE_COUNTERS", counters)]);
        command.envs([("FLIGHTLINE_QUIET", "1"), ("FLIGHTLINE_WRITER_CPU", "1")]);
        command
    }

    /// With the floor.
    fn added_to_a_wait(&self, mode: &str) -> Result<[f64; 2]> {
        let run = |counters| {
            let scratch = tempfile::tempdir()?;
            let output = self.command("wakes", mode, counters, scratch.path()).output()?;
            ensure!(output.status.success(), "the program failed: {}", output.status);
            Figures::parse(&String::from_utf8(output.stdout)?)
        };
        let [without, with] = [run(SETTINGS[0])?, run(SETTINGS[1])?];
        Ok([with.get("wait_ns")? - without.get("wait_ns")?, with.get("floor_ns")?])
    }

    /// Without the setting, and with it.
    fn times_of_a_request(&self, sh: &Shell, mode: &str) -> Result<[f64; 2]> {
        let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
        let runs = in_turns([0, 1].map(|at| self.command("server", mode, SETTINGS[at], folders[at].path())))?;
        let found = report(sh, &self.reader, "frames --name request --top 1", folders[1].path())?;
        ensure!(found["slowest"][0]["queued_ns"].is_u64(), "no wakes were recorded: {found}");
        Ok([runs[0].get("request_ns")?, runs[1].get("request_ns")?])
    }

    fn measure_readers(&self, sh: &Shell, tasks: u64) -> Result<()> {
        let (scratch, reader) = (tempfile::tempdir()?, &self.reader);
        let mut command = self.command(&format!("tasks {tasks}"), "stream", "wakes", scratch.path());
        ensure!(command.env("FLIGHTLINE_ON_FULL", "wait").status()?.success(), "the program failed");
        let trace = scratch.path().join("t.xray");
        ensure!(dropped_calls(sh, reader, &trace)? == 0, "calls were dropped");
        for words in [
            "account",
            "frames --name request",
            "slowest --of get_order",
            "tree --linked",
            "convert -f perfetto -o /dev/null",
        ] {
            let (arguments, figures) = (words.split(' '), scratch.path().join("figures"));
            let timed = cmd!(sh, "/usr/bin/time -f '%e %M' -o {figures} {reader} {arguments...} {trace}");
            timed.quiet().ignore_stdout().ignore_stderr().run()?;
            let figures: Vec<f64> =
                sh.read_file(figures)?.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
            println!("{tasks:10} {words:26.26} {:5.1} {:5.0}", figures[0], figures[1] / 1024.0);
        }
        Ok(())
    }
}
