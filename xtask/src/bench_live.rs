//! How soon a busy program answers `flightline control`, and how soon its calls are on a live page.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::oracles;
use crate::workspace::{build_release_cli, target_directory};

const ROUNDS: usize = 50;
/// Each leaves the process as the next needs it.
const ACTIONS: [&str; 7] = ["start", "status", "filter *", "stop", "start --mode flight", "snapshot", "stop"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// For how long each live page is watched
    #[arg(long, default_value_t = 20)]
    seconds: u32,
}

pub(crate) fn run(sh: &Shell, Args { seconds }: Args) -> Result<()> {
    let (flightline, target) = (build_release_cli(sh)?, target_directory(sh)?);
    cmd!(sh, "cargo build --quiet --release --package flightline-tests --bin scenario").run()?;
    let program = target.join("release/scenario");
    time_control(sh, &flightline, &program, tempfile::tempdir_in(&target)?.path())?;
    oracles::install_browser(sh)?;
    for (load, pause_us) in [("a million calls a second", "1000"), ("flat out", "0")] {
        for mode in ["stream", "flight"] {
            let (folder, seconds) = (tempfile::tempdir_in(&target)?, seconds.to_string());
            let figures = cmd!(sh, "node cli/web/test/delay.js {mode} {pause_us} {seconds}")
                .env("FLIGHTLINE_TEST_BINARY", &flightline)
                .env("FLIGHTLINE_TEST_PROGRAM", &program)
                .env("FLIGHTLINE_TEST_TRACES", folder.path())
                .read()?;
            println!("{mode}, {load}: {figures}");
        }
    }
    Ok(())
}

/// The program has a thread for each core that records flat out. The times include starting the command.
fn time_control(sh: &Shell, flightline: &Path, program: &Path, folder: &Path) -> Result<()> {
    let mut command = Command::new(program);
    command.arg("serves").current_dir(folder);
    command.envs([("FLIGHTLINE_CONTROL", "1"), ("FLIGHTLINE_QUIET", "1"), ("FLIGHTLINE_MAX_SIZE", "2G")]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("both are piped")?;
    let (pid, mut lines) = (child.id().to_string(), BufReader::new(output).lines());
    lines.next();
    for _ in 0..std::thread::available_parallelism()?.get() {
        writeln!(input, "clock 0")?;
        lines.next();
    }
    let mut times = ACTIONS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (action, times) in ACTIONS.iter().zip(&mut times) {
            let (words, began) = (action.split(' '), Instant::now());
            cmd!(sh, "{flightline} control {pid} {words...}").quiet().ignore_stdout().run()?;
            times.push(began.elapsed());
        }
        sh.read_dir(folder)?.iter().try_for_each(|path| sh.remove_path(path))?;
    }
    drop(input);
    child.wait()?;
    for (action, mut times) in ACTIONS.into_iter().zip(times) {
        times.sort_unstable();
        println!("control {action:<20} p50 {:.1?}, max {:.1?}", times[ROUNDS / 2], times[ROUNDS - 1]);
    }
    Ok(())
}
