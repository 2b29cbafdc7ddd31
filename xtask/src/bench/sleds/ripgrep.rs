//! Timing ripgrep, which cannot be told to take turns. The kernel gives them to runs that share a core.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// Calls in Rust's source. It has no rare literal.
const PATTERN: &str = r"\b[a-z]+_\w+\(";
/// The sources are searched so often, for about half a second.
const REPEATS: usize = 40;

/// The time on the CPU, in nanoseconds, of the thread that searches `sources` in each of `commands`.
pub(super) fn search(commands: Vec<Command>, sources: &[PathBuf], scratch: &Path) -> Result<Vec<f64>> {
    let outputs: Vec<_> = (0..commands.len()).map(|number| scratch.join(format!("found-{number}"))).collect();
    let start = |(mut command, output): (Command, &PathBuf)| {
        command.args(["--no-config", "--no-ignore", "--threads=1", "--line-number", PATTERN]);
        command.args(sources.iter().cycle().take(REPEATS * sources.len()));
        let child = command.stdin(Stdio::null()).stdout(File::create(output)?).spawn()?;
        // Only its first thread: a writer has the other core, if it has started by now or was told to.
        let pinned = Command::new("taskset").args(["--pid", "1", &child.id().to_string()]).output()?;
        ensure!(pinned.status.success(), "taskset failed");
        Ok(child)
    };
    let children = commands.into_iter().zip(&outputs).map(start).collect::<Result<Vec<_>>>()?;
    let times = children.into_iter().map(time_on_cpu).collect::<Result<_>>()?;
    let expected = fs::read(&outputs[0])?;
    ensure!(outputs.iter().all(|it| fs::read(it).is_ok_and(|found| found == expected)), "the results differ");
    Ok(times)
}

/// Of its first thread, which the kernel tells until the process has been waited for.
fn time_on_cpu(mut child: Child) -> Result<f64> {
    let read = |name: &str| fs::read_to_string(format!("/proc/{}/{name}", child.id()));
    while !read("stat")?.contains(") Z ") {
        std::thread::sleep(Duration::from_millis(20));
    }
    let nanoseconds = read("schedstat")?.split(' ').next().context("schedstat is empty")?.parse()?;
    ensure!(child.wait()?.success(), "ripgrep failed");
    Ok(nanoseconds)
}

/// The milliseconds that a search of one small file takes, from the start of the process to its end.
pub(super) fn short_run(mut command: Command, file: &Path) -> Result<f64> {
    let began = Instant::now();
    let status = command.args(["--no-config", "name"]).arg(file).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "ripgrep failed: {status}");
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}
