//! What the end-to-end tests share: running a program, reading its trace, and asking the judges.

mod run;
mod trace;
pub mod xray;

pub use run::{Finished, Run, Running, cli, cli_json, cli_path};
pub use trace::{Item, Thread, Trace};
