//! Times the reports and exports beside llvm-xray, on a trace that clang's own runtime writes.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::clang;
use crate::cli::call_counts;
use crate::oracles::{self, Tool};
use crate::workspace::build_release_cli;

const CALLS: u64 = 10_000_000;
const FUNCTIONS: u64 = 50_000;
const LARGE_FACTOR: u64 = 10;
const GNU_TIME: Tool = Tool::new("time", "test -x /usr/bin/time");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure. llvm-xray needs 4 GiB of memory, and minutes for `chrome`; `scale` needs 2 GB in TMPDIR
    #[arg(value_enum, default_values = ["account", "tree", "dump", "perfetto", "chrome", "scale", "parquet", "functions"])]
    cases: Vec<Case>,

    /// How often the two tools take turns; the best time of each counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Case {
    Account,
    Tree,
    Dump,
    Perfetto,
    Chrome,
    /// All of those on ten times the events, without llvm-xray
    Scale,
    /// The Parquet export, on both sizes
    Parquet,
    /// Those five on 50,000 functions, and on ten times as many
    Functions,
}

/// Each case with our arguments and llvm-xray's. The output is discarded, so that no disk is measured.
const COMMANDS: [(Case, &str, &str); 5] = [
    (Case::Account, "account", "account"),
    (Case::Tree, "tree", "stack"),
    (Case::Dump, "dump", "account"),
    (Case::Perfetto, "convert -f perfetto -o /dev/null", "account"),
    (Case::Chrome, "convert -f chrome -o /dev/null", "convert -f trace_event -symbolize -o /dev/null"),
];

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    peak_mib: f64,
}

impl Cost {
    const NONE: Self = Self { seconds: f64::INFINITY, peak_mib: 0.0 };

    /// Keeps the better time and the worse memory.
    fn add_run(&mut self, sh: &Shell, program: &Path, arguments: &str, trace: &Path) -> Result<()> {
        let (arguments, started) = (arguments.split(' '), Instant::now());
        // Clang's traces have no names, and no extension of ours.
        let map = if trace.extension() == Some("xray".as_ref()) { &[][..] } else { &["-m", "tree"] };
        let command = cmd!(sh, "/usr/bin/time -f %M -o peak {program} {arguments...} {trace} {map...}");
        command.quiet().ignore_stdout().ignore_stderr().run()?;
        self.seconds = self.seconds.min(started.elapsed().as_secs_f64());
        self.peak_mib = self.peak_mib.max(sh.read_file("peak")?.trim().parse::<f64>()? / 1024.0);
        Ok(())
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:7.2} s {:5.0} MiB", self.seconds, self.peak_mib)
    }
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    oracles::require(sh, oracles::XRAY.iter().chain(&oracles::CLANG).chain([&GNU_TIME]))?;
    let ours = build_release_cli(sh)?;
    if args.cases.contains(&Case::Functions) {
        time_many_functions(sh, &ours, args.rounds)?;
    }
    let (source, scratch) = (sh.current_dir().join("benches/xray/tree.cpp"), tempfile::tempdir()?);
    let _inside = sh.push_dir(scratch.path());
    clang::with_xray(sh).args(["-O2", "-g", "-o", "tree"]).arg(source).run()?;
    let trace = record(sh, &ours, CALLS)?;

    for (_, our_arguments, their_arguments) in COMMANDS.iter().filter(|(case, ..)| args.cases.contains(case))
    {
        let (mut our_cost, mut their_cost) = (Cost::NONE, Cost::NONE);
        for _ in 0..args.rounds {
            our_cost.add_run(sh, &ours, our_arguments, &trace)?;
            their_cost.add_run(sh, Path::new("llvm-xray-22"), their_arguments, &trace)?;
        }
        let ratio = their_cost.seconds / our_cost.seconds;
        println!("{our_arguments:<32} {our_cost}   llvm-xray {their_cost}   {ratio:.1} times faster");
    }
    if !args.cases.iter().any(|case| matches!(case, Case::Scale | Case::Parquet)) {
        return Ok(());
    }
    let large = record(sh, &ours, CALLS * LARGE_FACTOR)?;
    if args.cases.contains(&Case::Parquet) {
        time_parquet(sh, &ours, (&trace, CALLS), args.rounds)?;
        time_parquet(sh, &ours, (&large, CALLS * LARGE_FACTOR), args.rounds)?;
    }
    if args.cases.contains(&Case::Scale) {
        time_growth(sh, &ours, [&trace, &large], "events", args.rounds)?;
    }
    Ok(())
}

/// The `large` trace has [`LARGE_FACTOR`] times as many `things`.
fn time_growth(
    sh: &Shell,
    flightline: &Path,
    [small, large]: [&Path; 2],
    things: &str,
    rounds: u32,
) -> Result<()> {
    for (_, arguments, _) in COMMANDS {
        let (mut small_cost, mut large_cost) = (Cost::NONE, Cost::NONE);
        for _ in 0..rounds {
            small_cost.add_run(sh, flightline, arguments, small)?;
            large_cost.add_run(sh, flightline, arguments, large)?;
        }
        let ratio = large_cost.seconds / small_cost.seconds;
        println!(
            "{arguments:<32} {small_cost}   {LARGE_FACTOR} times the {things} {large_cost}   {ratio:.1} times as long"
        );
    }
    Ok(())
}

fn time_many_functions(sh: &Shell, flightline: &Path, rounds: u32) -> Result<()> {
    cmd!(sh, "cargo build --quiet --release --package flightline-benches --bin functions").run()?;
    let (program, scratch) = (flightline.with_file_name("functions"), tempfile::tempdir()?);
    let _inside = sh.push_dir(scratch.path());
    let traces = ["few.xray", "many.xray"];
    for (trace, count) in traces.into_iter().zip([FUNCTIONS, FUNCTIONS * LARGE_FACTOR]) {
        let settings =
            [("FLIGHTLINE", "stream"), ("FLIGHTLINE_ON_FULL", "wait"), ("FLIGHTLINE_OUTPUT", trace)];
        sh.cmd(&program).arg(count.to_string()).envs(settings).run()?;
    }
    time_growth(sh, flightline, traces.map(Path::new), "functions", rounds)
}

fn time_parquet(sh: &Shell, flightline: &Path, (trace, calls): (&Path, u64), rounds: u32) -> Result<()> {
    let mut cost = Cost::NONE;
    (0..rounds).try_for_each(|_| cost.add_run(sh, flightline, "convert -f parquet -o tables", trace))?;
    let bytes = sh.read_dir("tables/calls")?.pop().context("there is no table of calls")?.metadata()?.len();
    let (rate, each) = (calls as f64 / cost.seconds / 1e6, bytes as f64 / calls as f64);
    println!("{:<32} {cost}   {rate:.1} million calls a second, {each:.1} bytes each", "convert -f parquet");
    Ok(sh.remove_path("tables")?)
}

/// Records about `calls` calls, and checks that `account` finds each of them.
fn record(sh: &Shell, flightline: &Path, calls: u64) -> Result<PathBuf> {
    // One buffer, because llvm-xray scrambles a thread that has more than 16.
    let options = format!("func_duration_threshold_us=0 buffer_size={} buffer_max=2", calls * 17);
    let (directory, wanted) = (sh.create_dir(calls.to_string())?, calls.to_string());
    let command =
        cmd!(sh, "./tree {wanted} {options}").env("XRAY_OPTIONS", format!("xray_logfile_base={wanted}/"));
    let made: u64 = command.ignore_stderr().read()?.parse()?;
    let trace = sh.read_dir(directory)?.pop().context("XRay wrote no trace")?;
    let counts = call_counts(sh, flightline, &trace)?;
    let counted: u64 = counts.values().sum();
    ensure!(counted == made, "the program made {made} calls, but the account has {counted}");
    println!("{} events of {} functions, {} MB", 2 * made, counts.len(), trace.metadata()?.len() / 1_000_000);
    Ok(trace)
}
