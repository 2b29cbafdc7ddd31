//! The `flightline` command.

#![forbid(unsafe_code)]
// With a wildcard arm, a new kind of record would be ignored without anyone deciding so.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

#[cfg_attr(not(linux_features), path = "without_linux/cargo.rs")]
mod cargo;
#[cfg_attr(not(linux_features), path = "without_linux/control.rs")]
mod control;
mod convert;
mod files;
mod input;
#[cfg_attr(not(linux_features), path = "without_linux/link.rs")]
mod link;
mod output;
mod record;
mod recover;
mod reports;
mod summary;
mod table;
mod terminal;
mod units;
mod view;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::reports::{ReportArgs, account, callers, diff, dump, frames, hotspots, info, slowest, tree};

const EXAMPLES: &str = "\
Examples:
  cargo flightline run                       trace a whole Cargo project, with no edit
  flightline record -o app.xray -- ./app     run a program with recording on
  flightline control 4711 start              turn recording on in a running process
  flightline account app.xray --top 20       see where the time went
  flightline hotspots app.xray               see what ran inside the calls, from samples
  flightline frames app.xray                 see what made the slow frames slow
  flightline view app.xray                   open the timeline
  flightline account xray-log.* -m ./app     read a trace of clang's

Exit status: 0 done, 1 failed, 2 wrong usage, 3 a `diff` limit was passed.";

/// Answers questions from Flightline and LLVM XRay traces.
#[derive(Parser)]
#[command(name = "flightline", version, max_term_width = 110, after_help = EXAMPLES)]
enum Command {
    /// Run a program with recording on
    Record(record::Args),
    /// Start, stop, filter or snapshot the recording of a running process
    Control(control::Args),
    /// What is in this trace, and is it whole?
    #[command(after_help = info::EXAMPLES)]
    Info(ReportArgs),
    /// Where did the time go?
    Account(account::Args),
    /// Which functions ran on the CPU, traced or not?
    Hotspots(hotspots::Args),
    /// What does each function call, and was it inlined?
    Tree(tree::Args),
    /// Who calls a function, and from which line?
    Callers(callers::Args),
    /// A function's longest calls, with their arguments and stacks
    Slowest(slowest::Args),
    /// Frame times, and what made the slow frames slow
    Frames(frames::Args),
    /// What changed between two runs?
    Diff(diff::Args),
    /// Print every event, in order of time
    #[command(after_help = dump::EXAMPLES)]
    Dump(ReportArgs),
    /// Write the trace, or a window of it, for another tool
    Convert(convert::Args),
    /// Make a whole trace from a cut file or persisted rings
    Recover(recover::Args),
    /// Show the timeline in a browser
    View(view::Args),
    /// Print the arguments that link clang's XRay objects against this runtime
    #[command(after_help = link::EXAMPLES)]
    LinkArgs,
    /// The work of `cargo-flightline`
    #[command(hide = true)]
    Cargo { words: Vec<OsString> },
    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  flightline completions bash > ~/.local/share/bash-completion/completions/flightline"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => return record::run(args),
        Command::Control(args) => control::run(args)?,
        Command::Info(args) => info::run(args)?,
        Command::Account(args) => account::run(args)?,
        Command::Hotspots(args) => hotspots::run(args)?,
        Command::Tree(args) => tree::run(args)?,
        Command::Callers(args) => callers::run(args)?,
        Command::Slowest(args) => slowest::run(args)?,
        Command::Frames(args) => frames::run(args)?,
        Command::Diff(args) => return diff::run(args),
        Command::Dump(args) => dump::run(args)?,
        Command::Convert(args) => convert::run(args)?,
        Command::Recover(args) => recover::run(args)?,
        Command::View(args) => view::run(args)?,
        Command::LinkArgs => link::print_arguments()?,
        Command::Cargo { words } => return cargo::run(words),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "flightline", &mut script);
            io::Write::write_all(&mut io::stdout(), &script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the cause is that the reader of our output has gone, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    // Windows has this too for a pipe without a reader.
    const PIPE_NOT_CONNECTED: i32 = 233;
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|e| {
        e.kind() == io::ErrorKind::BrokenPipe || cfg!(windows) && e.raw_os_error() == Some(PIPE_NOT_CONNECTED)
    })
}

fn main() -> ExitCode {
    terminal::apply_no_color();
    run(Command::parse()).unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(if error.is::<input::UsageError>() { 2 } else { 1 })
    })
}
