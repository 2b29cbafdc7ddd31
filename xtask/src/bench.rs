//! What tracing costs, beside other tracers. The programs are in `benches/peers`.

mod cases;
mod figures;
pub(crate) mod inside;
mod programs;
mod sleds;
mod turns;
mod wakes;
mod whole_program;

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use self::cases::{Case, MOST_PROCESSES, Tracer, name};
use self::figures::{Figures, NOTHING_TO_RECORD, Spread, most_dropped};
use self::programs::Programs;
use crate::chosen_or_all;

/// Measures Flightline beside other tracers, in turns.
///
/// A cost is the time added to a call, as a multiple of the floor: what two bare reads of the CPU's counter add to
/// the same call in the same process. Each is a median over processes, with their least and greatest. What a
/// tracer dropped is what its own output lacks, in the worst process.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure [default: everything]
    cases: Vec<Case>,

    /// Whom to measure [default: everyone]
    #[arg(long, short, value_delimiter = ',')]
    tracers: Vec<Tracer>,

    /// How often every tracer takes its turn at every case
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Only build, so that a later run starts on a quiet machine
    #[arg(long)]
    build_only: bool,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let (cases, tracers) = (chosen_or_all(args.cases), chosen_or_all(args.tracers));
    let pairs = cases.iter().flat_map(|&case| tracers.iter().map(move |&tracer| (case, tracer)));
    let pairs: Vec<_> = pairs.filter(|&(case, tracer)| case.applies_to(tracer)).collect();
    ensure!(!pairs.is_empty(), "none of these cases applies to these tracers");
    let tracers_of = |wanted: Case| pairs.iter().filter(move |pair| pair.0 == wanted).map(|pair| pair.1);

    let programs = Programs::build(sh, &pairs)?;
    let whole_program =
        tracers_of(Case::WholeProgram).next().map(|_| whole_program::build(sh)).transpose()?;
    let sleds = tracers_of(Case::Sleds).next().map(|_| sleds::build(sh)).transpose()?;
    let inside = pairs.iter().any(|pair| matches!(pair.0, Case::Samples | Case::Allocations));
    let inside = inside.then(|| inside::build(sh)).transpose()?;
    let wakes = tracers_of(Case::Wakes).next().map(|_| wakes::build(sh)).transpose()?;
    if args.build_only {
        return Ok(());
    }

    let mut results = BTreeMap::<_, Vec<Figures>>::new();
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        let passes = (0..MOST_PROCESSES)
            .flat_map(|pass| pairs.iter().filter(move |&&(case, tracer)| pass < case.processes(tracer)));
        for &(case, tracer) in passes {
            let figures = match case {
                Case::Startup => time_startup(sh, &programs, tracer),
                _ => programs.measure(sh, case, tracer),
            };
            let figures = figures.with_context(|| format!("{} of {}", name(&case), name(&tracer)))?;
            results.entry((case, tracer)).or_default().push(figures);
        }
    }

    print_costs(&results)?;
    print_tails(&results)?;
    for tracer in tracers_of(Case::Startup) {
        let added = Spread::of(&results[&(Case::Startup, tracer)], "added_us")?;
        println!("\nStart-up in {} mode adds {added:.0} µs.", name(&tracer));
    }
    if tracers_of(Case::Size).next().is_some() {
        print_sizes(sh, &programs)?;
    }
    if let Some(built) = whole_program {
        built.measure(sh, &tracers_of(Case::WholeProgram).collect::<Vec<_>>(), args.rounds)?;
    }
    if let Some(built) = inside {
        tracers_of(Case::Samples).try_for_each(|_| built.measure_samples(sh, args.rounds))?;
        tracers_of(Case::Allocations).try_for_each(|_| built.measure_allocations(sh, args.rounds))?;
    }
    wakes.map_or(Ok(()), |built| built.measure(sh, args.rounds))?;
    sleds.map_or(Ok(()), |built| built.measure(sh, args.rounds))
}

type Results = BTreeMap<(Case, Tracer), Vec<Figures>>;

fn print_costs(results: &Results) -> Result<()> {
    let rows: Vec<_> =
        results.iter().filter(|(key, _)| !matches!(key.0, Case::Tail | Case::Startup)).collect();
    if !rows.is_empty() {
        println!(
            "\n{:10} {:15} {:26} {:>9} {:>9}  dropped",
            "case", "tracer", "times the floor", "added ns", "floor ns"
        );
    }
    for ((case, tracer), runs) in rows {
        let digits = if case.records() { 2 } else { 3 };
        let ratio = format!("{:.digits$}", Spread::of(runs, "ratio")?);
        let (added, floor) = (Spread::of(runs, "added_ns")?.median, Spread::of(runs, "floor_ns")?.median);
        let dropped =
            if case.records() { most_dropped(runs, *tracer)? } else { NOTHING_TO_RECORD.to_owned() };
        println!("{:10} {:15} {ratio:26} {added:9.1} {floor:9.1}  {dropped}", name(case), name(tracer));
    }
    Ok(())
}

fn print_tails(results: &Results) -> Result<()> {
    const COLUMNS: [&str; 5] = ["first", "p50", "p99.9", "p99.99", "worst"];
    let print = |label: &str, runs: &[Figures], prefix: &str, dropped: &str| -> Result<()> {
        print!("{label:16}");
        for column in COLUMNS {
            print!(" {:30}", format!("{:.0}", Spread::of(runs, &format!("{prefix}{column}"))?));
        }
        println!(" {dropped}");
        Ok(())
    };
    for (index, ((_, tracer), runs)) in results.iter().filter(|(key, _)| key.0 == Case::Tail).enumerate() {
        if index == 0 {
            println!("\none call, in ns {} dropped", COLUMNS.map(|column| format!(" {column:30}")).concat());
            print("untraced", runs, "plain_", "")?;
        }
        print(&name(tracer), runs, "", &most_dropped(runs, *tracer)?)?;
    }
    Ok(())
}

/// The median time from spawning a program to the return of its first traced call, less the same with recording off.
fn time_startup(sh: &Shell, programs: &Programs, tracer: Tracer) -> Result<Figures> {
    const PROCESSES: usize = 21;
    let time = |is_on: bool| -> Result<f64> {
        let (command, scratch) = (programs.command(sh, Case::Startup, tracer, is_on)?, tempfile::tempdir()?);
        let spawned = SystemTime::now().duration_since(UNIX_EPOCH)?;
        Ok(Figures::from_run(command, scratch.path())?.get("ready_ns")? - spawned.as_nanos() as f64)
    };
    let added: Result<Vec<f64>> = (0..PROCESSES).map(|_| Ok((time(true)? - time(false)?) / 1000.0)).collect();
    Ok(Figures::single("added_us", Spread::new(added?).median))
}

fn print_sizes(sh: &Shell, programs: &Programs) -> Result<()> {
    let program = programs.executable(Tracer::Flight);
    let symbols = cmd!(sh, "nm --demangle --print-size --radix=d {program}").quiet().read()?;
    let size = |owner: &str, function: &str| -> Result<i64> {
        let is_wanted = |line: &&str| line.contains(owner) && line.ends_with(function);
        let line =
            symbols.lines().find(is_wanted).with_context(|| format!("no symbol for {owner}{function}"))?;
        Ok(line.split(' ').nth(1).context("a symbol has a size")?.parse()?)
    };
    println!();
    for (function, kind) in [("::leaf", "a leaf"), ("::node7", "a function that calls others")] {
        let added = size("flightline_bench::", function)? - size("baseline::plain::", function)?;
        println!("#[traced] adds {added} bytes of machine code to {kind}.");
    }
    Ok(())
}
