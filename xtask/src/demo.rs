//! A first trace, and what can be read from it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::target_directory;

/// Records a small game loop that stutters, and prints where its time went and why its slow frames were slow.
pub(crate) fn run(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --release -p flightline --example demo -p flightline-cli --bin flightline")
        .run()?;
    let target = target_directory(sh)?;
    let (flightline, trace) = (target.join("release/flightline"), target.join("demo.xray"));

    sh.cmd(target.join("release/examples/demo"))
        .envs([("FLIGHTLINE", "1"), ("FLIGHTLINE_COUNTERS", "off-cpu,page-faults")])
        .env("FLIGHTLINE_OUTPUT", &trace)
        .run()?;
    for report in ["account", "frames"] {
        println!();
        cmd!(sh, "{flightline} {report} {trace}").run()?;
    }
    println!("\nTo see it on a timeline:\n\n    {} view {}", flightline.display(), trace.display());
    Ok(())
}
