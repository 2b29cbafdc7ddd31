//! What the end-to-end tests share: running a program, reading its trace, and asking the oracles.

// For Windows only the programs are built. The tests run them under Wine.
#![cfg(unix)]

mod confine;
mod run;
pub mod sql;
mod stalls;
mod trace;
pub mod xray;

pub use confine::{Refusal, forbid_now};
pub use run::{Finished, Run, Running, cli, cli_json, cli_path, runner};
pub use stalls::{despite_stalls, unspoilt};
pub use trace::{Item, Thread, Trace};
