//! The `flightline` command.

mod convert;
mod input;
mod record;
mod recover;
mod terminal;
mod units;
mod view;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Answers questions from Flightline and LLVM XRay traces.
#[derive(Parser)]
#[command(name = "flightline", version, max_term_width = 110)]
enum Command {
    /// Run a program with recording on
    Record(record::Args),
    /// Write the trace, or a window of it, for another tool
    Convert(convert::Args),
    /// Make a whole trace from a cut file or persisted rings
    Recover(recover::Args),
    /// Show the timeline in a browser
    View(view::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Record(args) => record::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Recover(args) => recover::run(args),
        Command::View(args) => view::run(args),
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "flightline", &mut script);
            io::Write::write_all(&mut io::stdout(), &script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Whether the cause is that the reader of our output has gone, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|e| e.kind() == io::ErrorKind::BrokenPipe)
}

fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        terminal::error(format_args!("{error:#}"));
        ExitCode::from(if error.is::<input::UsageError>() { 2 } else { 1 })
    })
}
