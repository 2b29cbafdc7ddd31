//! What tracing costs, beside other tracers. The programs are in `benches/peers`.

mod figures;
mod programs;
mod whole_program;

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use self::figures::{Figures, Spread};
use self::programs::{Programs, Tracer};

/// Measures Flightline beside other tracers, in turns.
///
/// A cost is the time added to a call, as a multiple of the floor: what two bare reads of the CPU's counter add to
/// the same call in the same process. Each is a median over the rounds, with their least and greatest.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to measure [default: everything]
    cases: Vec<Case>,

    /// Whom to measure [default: everyone]
    #[arg(long, short, value_delimiter = ',')]
    tracers: Vec<Tracer>,

    /// How many processes each figure comes from
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,

    /// Only build, so that a later run starts on a quiet machine
    #[arg(long)]
    build_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    /// A function that does one multiplication, called in a loop
    Leaf,
    /// The same, flat out for 15 million calls, in stream mode
    Sustained,
    /// The same with recording off
    Off,
    /// The same with the function filtered out
    Filtered,
    /// The same on two threads at once
    Threads,
    /// The same inside a library loaded with dlopen
    Cdylib,
    /// A tree of 512 functions, 16 deep
    Tree,
    /// An instant named "frame"
    Marks,
    /// A call with an integer and a string
    Arguments,
    /// A poll of a future that is polled ten times
    Polls,
    /// The first, typical and slowest calls of a new thread
    Tail,
    /// The time that recording adds before a program's first call returns
    Startup,
    /// The machine code added to a function
    Size,
    /// serde_json and regex-syntax with every function traced
    WholeProgram,
}

impl Case {
    fn applies_to(self, tracer: Tracer) -> bool {
        use Tracer::{Fastrace, Flight, Layer, Stream, TracingChrome, Xray};
        match self {
            Self::Sustained => tracer == Stream,
            Self::Filtered | Self::Size => tracer == Flight,
            Self::Startup | Self::WholeProgram => matches!(tracer, Flight | Stream),
            Self::Off => !matches!(tracer, Stream | Layer),
            Self::Cdylib => !matches!(tracer, Xray | Layer),
            Self::Polls => matches!(tracer, Flight | Stream | Fastrace | Layer | TracingChrome),
            Self::Leaf | Self::Threads | Self::Tree | Self::Marks | Self::Arguments | Self::Tail => true,
        }
    }
}

fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().to_owned()
}

fn chosen_or_all<T: ValueEnum>(chosen: Vec<T>) -> Vec<T> {
    if chosen.is_empty() { T::value_variants().to_vec() } else { chosen }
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
    if args.build_only {
        return Ok(());
    }

    let mut results = BTreeMap::<_, Vec<Figures>>::new();
    for round in 1..=args.rounds {
        eprintln!("round {round} of {}", args.rounds);
        for &(case, tracer) in pairs.iter().filter(|pair| !matches!(pair.0, Case::Size | Case::WholeProgram))
        {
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
    match whole_program {
        Some(built) => built.measure(sh, &tracers_of(Case::WholeProgram).collect::<Vec<_>>(), args.rounds),
        None => Ok(()),
    }
}

type Results = BTreeMap<(Case, Tracer), Vec<Figures>>;

fn print_costs(results: &Results) -> Result<()> {
    let rows: Vec<_> =
        results.iter().filter(|(key, _)| !matches!(key.0, Case::Tail | Case::Startup)).collect();
    if !rows.is_empty() {
        println!(
            "\n{:10} {:15} {:24} {:>9} {:>9} {:>10}",
            "case", "tracer", "times the floor", "added ns", "floor ns", "dropped"
        );
    }
    for ((case, tracer), rounds) in rows {
        let digits = if matches!(case, Case::Off | Case::Filtered) { 3 } else { 2 };
        let ratio = format!("{:.digits$}", Spread::of(rounds, "ratio")?);
        let (added, floor) = (Spread::of(rounds, "added_ns")?.median, Spread::of(rounds, "floor_ns")?.median);
        let dropped = figures::most_dropped(rounds);
        println!("{:10} {:15} {ratio:24} {added:9.1} {floor:9.1} {dropped:>10}", name(case), name(tracer));
    }
    Ok(())
}

fn print_tails(results: &Results) -> Result<()> {
    const COLUMNS: [&str; 5] = ["first", "p50", "p99.9", "p99.99", "worst"];
    let print = |label: &str, rounds: &[Figures], prefix: &str| -> Result<()> {
        print!("{label:26}");
        for column in COLUMNS {
            print!(" {:10.0}", Spread::of(rounds, &format!("{prefix}{column}"))?.median);
        }
        println!();
        Ok(())
    };
    for (index, ((_, tracer), rounds)) in results.iter().filter(|(key, _)| key.0 == Case::Tail).enumerate() {
        if index == 0 {
            println!("\n{:26}{}", "one call, in ns", COLUMNS.map(|column| format!(" {column:>10}")).concat());
            if *tracer != Tracer::Xray {
                print("untraced", rounds, "plain_")?;
            }
        }
        print(&name(tracer), rounds, "")?;
    }
    Ok(())
}

/// The median time from spawning a program to the return of its first traced call, less the same with recording off.
fn time_startup(sh: &Shell, programs: &Programs, tracer: Tracer) -> Result<Figures> {
    const PROCESSES: usize = 21;
    let time = |is_on: bool| -> Result<f64> {
        let (command, scratch) = (programs.command(sh, Case::Startup, tracer, is_on), tempfile::tempdir()?);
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
