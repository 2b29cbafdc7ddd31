//! How soon `flightline view` is ready, in how much memory, and how fast it answers, on a very large trace.

mod synthetic;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xshell::{Shell, cmd};

use self::synthetic::Random;
use crate::cli::Viewer;
use crate::workspace::{build_release_cli, target_directory};

/// What the page asks for on a screen 1,920 pixels wide and 1,080 high.
const COLUMNS: u64 = 2050;
const ROWS: usize = 48;
const MIB: f64 = (1 << 20) as f64;

/// Times the viewer on a synthetic trace, which takes 8 bytes of disk an event while it runs.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Millions of events
    #[arg(long, default_value_t = 200)]
    millions: u64,
    /// The threads that share them
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    threads: u32,
    /// How many random viewports to ask for
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    viewports: u32,
    /// Also tour the page in Chromium, and give the tab's largest heap
    #[arg(long)]
    tab: bool,
    /// Measure this trace. If there is no such file, the synthetic trace is written there and kept
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let flightline = build_release_cli(sh)?;
    let scratch = tempfile::tempdir_in(target_directory(sh)?)?;
    let trace = args.trace.unwrap_or_else(|| scratch.path().join("large.xray"));
    if !trace.exists() {
        synthetic::write(&trace, args.millions * 1_000_000, args.threads)?;
    }

    let started = Instant::now();
    let viewer = Viewer::start(&flightline, &trace, scratch.path())?;
    let ready = started.elapsed();
    let summary: Value = serde_json::from_str(&viewer.get("api/trace")?)?;
    let gigabytes = trace.metadata()?.len() as f64 / 1e9;
    let threads = summary["threads"].as_array().map_or(0, Vec::len);
    println!("trace:     {} events, {threads} threads, {gigabytes:.2} GB", summary["events"]);
    println!("ready:     {:.2} s", ready.as_secs_f64());

    let (mut random, mut times, mut largest) = (Random::new(1), Vec::new(), 0);
    for _ in 0..args.viewports {
        let viewport =
            random_viewport(&summary, &mut random).context("the summary lacks a field")?.to_string();
        let started = Instant::now();
        largest = largest.max(viewer.post("api/viewport", &viewport)?.len());
        times.push(started.elapsed());
    }
    times.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|rank| times[(times.len() * rank).div_ceil(100) - 1]);
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    println!("viewports: p50 {:.1} ms, p99 {:.1} ms, max {:.1} ms", ms(p50), ms(p99), ms(max));
    println!("reply:     at most {:.1} MiB", largest as f64 / MIB);
    println!("memory:    at most {:.0} MiB resident", peak_resident(viewer.pid())? / MIB);
    if args.tab {
        crate::oracles::install_browser(sh)?;
        let url = viewer.url();
        let heap: f64 = cmd!(sh, "node cli/web/test/memory.js {url}").read()?.parse()?;
        println!("tab:       at most {:.1} MiB of heap", heap / MIB);
    }
    drop(viewer);
    let started = Instant::now();
    let again = Viewer::start(&flightline, &trace, scratch.path())?;
    let (ready, memory) = (started.elapsed().as_secs_f64(), peak_resident(again.pid())? / MIB);
    let index = sh.read_dir(scratch.path().join("flightline"))?.pop().context("no index was kept")?;
    println!(
        "again:     ready in {ready:.2} s and {memory:.0} MiB, from {:.0} MiB of cache",
        index.metadata()?.len() as f64 / MIB
    );
    drop(again);
    // The first opening also waited for the kernel to write the new file out.
    sh.remove_path(index)?;
    let started = Instant::now();
    let _anew = Viewer::start(&flightline, &trace, scratch.path())?;
    println!("no index:  ready in {:.2} s, from the kernel's page cache", started.elapsed().as_secs_f64());
    Ok(())
}

/// A screenful of rows from a random thread on. Each power of ten, from 100 ns to the whole, is as likely.
fn random_viewport(summary: &Value, random: &mut Random) -> Option<Value> {
    let (duration, threads) = (summary["duration"].as_u64()?, summary["threads"].as_array()?);
    let length = (100.0 * (duration as f64 / 100.0).powf(random.below(1001) as f64 / 1000.0)) as u64;
    let from = random.below(duration.saturating_sub(length) + 1);
    let first = random.below(threads.len() as u64) as usize;
    let series = [("frames", "frames"), ("counter", "counters")]
        .into_iter()
        .filter(|(_, list)| summary[list].get(0).is_some());
    let mut lanes: Vec<_> = series.map(|(kind, _)| json!({"kind": kind, "series": 0})).collect();
    for thread in (first..threads.len()).chain(0..first).take(ROWS) {
        lanes.push(json!({"kind": "marks", "thread": thread}));
        let depths = 0..threads[thread]["depth"].as_u64()?;
        lanes.extend(depths.map(|depth| json!({"kind": "calls", "thread": thread, "depth": depth})));
    }
    lanes.truncate(ROWS);
    Some(json!({"from": from, "to": from + length, "columns": COLUMNS, "lanes": lanes}))
}

/// In bytes. The heap is part of it.
fn peak_resident(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}
