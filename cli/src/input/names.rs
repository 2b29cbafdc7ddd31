//! `-m`: where the names of a trace that holds none come from.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flightline_analysis::Trace;
use flightline_analysis::symbols::Program;

use super::file_names::clang_program;
use crate::terminal::{note, warn};

/// The programs that these arguments of `-m` give, each with its libraries.
pub(crate) fn open_programs(arguments: &[PathBuf]) -> Result<Vec<Program>> {
    Ok(Program::open_all(arguments.iter().map(|argument| split_number(argument)))?)
}

/// Takes `3=libfoo.so` apart, unless a file has that whole name.
pub(super) fn split_number(argument: &Path) -> (Option<u8>, PathBuf) {
    let numbered = argument.to_str().filter(|_| !argument.exists()).and_then(|text| {
        let (number, path) = text.split_once('=')?;
        Some((Some(number.parse().ok()?), path.into()))
    });
    numbered.unwrap_or_else(|| (None, argument.to_owned()))
}

/// Names what `trace` leaves unnamed, and says why if some of it stays so.
pub(super) fn name_functions(trace: &mut Trace, program: Option<&Program>) {
    if trace.functions().iter().all(|function| function.named) {
        return;
    }
    let clangs = trace.files().iter().filter(|file| !file.header.is_flightline());
    let programs: BTreeSet<&str> =
        clangs.filter_map(|file| clang_program(file.path.file_name()?.to_str()?)).collect();
    if let [first, second, ..] = Vec::from_iter(programs)[..] {
        warn(format_args!(
            "by their names these traces are of different programs, such as {first} and {second}, so one id stands \
             for several functions and gets no name: read one program's traces at a time"
        ));
    } else if let Some(program) = program {
        let remarks = program.name_functions(trace);
        remarks.notes.into_iter().for_each(note);
        remarks.warnings.into_iter().for_each(warn);
    } else if console::user_attended_stderr() && !trace.is_flightline() {
        note("clang's traces hold no function names: pass the program with -m");
    }
}
