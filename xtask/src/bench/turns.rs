//! Comparing processes that take short turns on one core, so that changes in the machine's speed fall on all alike.
//!
//! A stream's writer may thus catch up while another process has its turn.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::figures::Figures;

/// The first turn is long, so that the budget has to settle while the program works, and is charged for it.
const FIRST_TURN_MS: u32 = 50;
const TURN_MS: u32 = 5;
const TURNS: usize = 90;

/// The figures of each of `commands`, which are programs of `benches/peers/whole_program`.
pub(super) fn in_turns(commands: impl IntoIterator<Item = Command>) -> Result<Vec<Figures>> {
    let mut runs = commands.into_iter().map(Run::start).collect::<Result<Vec<_>>>()?;
    for _ in 0..TURNS {
        runs.iter_mut().try_for_each(|run| run.work(TURN_MS))?;
    }
    runs.into_iter().map(Run::finish).collect()
}

/// A program that works when it is told to, and ends when its input does.
struct Run {
    child: Child,
    turns: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Run {
    /// Lets it have its first turn.
    fn start(mut command: Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (turns, answers) = child.stdin.take().zip(child.stdout.take()).context("both are piped")?;
        let mut run = Self { child, turns, answers: BufReader::new(answers) };
        run.work(FIRST_TURN_MS)?;
        Ok(run)
    }

    fn work(&mut self, milliseconds: u32) -> Result<()> {
        self.turns.write_all(format!("{milliseconds}\n").as_bytes())?;
        ensure!(self.answers.read_line(&mut String::new())? > 0, "the program has ended");
        Ok(())
    }

    fn finish(mut self) -> Result<Figures> {
        drop(self.turns);
        let (printed, status) = (std::io::read_to_string(self.answers)?, self.child.wait()?);
        ensure!(status.success(), "the program failed: {status}");
        Figures::parse(&printed)
    }
}
