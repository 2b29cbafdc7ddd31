//! `cargo flightline`: Cargo's own commands, with sleds in every function and the runtime linked in.
//!
//! Cargo runs the compiler through this program, so that the user's flags and manifests stay as they are.

mod allocator;
mod arguments;
mod compiler;
mod executable;
mod project;
mod wrapper;

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};

use self::arguments::{Action, Request};
use crate::record;

/// `words` are the arguments of `cargo-flightline`.
pub(crate) fn run(words: Vec<OsString>) -> Result<ExitCode> {
    if let Some(build) = wrapper::Build::that_runs(&words) {
        return build.compile(&words);
    }
    let request = Request::parse(words);
    let mut cargo = project::cargo_with_sleds(&request)?;
    if request.action == Action::Build {
        return build(cargo, &request);
    }
    cargo.args(&request.words);
    // The report says it all, and a test may insist that the program which it runs prints nothing.
    if record::variable("FLIGHTLINE_QUIET").is_none() {
        cargo.env("FLIGHTLINE_QUIET", "1");
    }
    record::record(cargo, request.output, record::Runtime::Linked)
}

/// Builds, and prints the path of each executable, unless the user wants Cargo's own JSON.
fn build(mut cargo: Command, request: &Request) -> Result<ExitCode> {
    let formats = request.message_formats.join(",");
    let wants_json = formats.contains("json");
    let format = match formats.as_str() {
        _ if wants_json => &formats,
        "short" => "json-render-diagnostics,json-diagnostic-short",
        _ => "json-render-diagnostics",
    };
    cargo.arg(format!("--message-format={format}")).args(&request.words);
    let mut cargo = cargo.stdout(Stdio::piped()).spawn().context("cannot run Cargo")?;
    let mut out = io::stdout();
    for line in BufReader::new(cargo.stdout.take().context("Cargo has no output")?).split(b'\n') {
        let line = line?;
        match serde_json::from_slice::<serde_json::Value>(&line) {
            _ if wants_json => out.write_all(&[&line[..], b"\n"].concat())?,
            Ok(message) => message["executable"].as_str().map_or(Ok(()), |path| writeln!(out, "{path}"))?,
            // A procedural macro has printed it.
            Err(_) => io::stderr().write_all(&[&line[..], b"\n"].concat())?,
        }
    }
    Ok(record::exit_code(cargo.wait()?))
}
