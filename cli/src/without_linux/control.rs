//! Only on Linux does a process take control.

use std::ffi::OsString;

#[derive(clap::Args)]
#[command(after_help = "It needs Linux.")]
pub(crate) struct Args {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    _words: Vec<OsString>,
}

pub(crate) fn run(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`control` needs Linux: here, the program can call flightline::start, stop and snapshot")
}
