//! Building and running each tracer's program.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Cmd, Shell, cmd};

use super::figures::Figures;
use super::{Case, name};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Tracer {
    /// Flightline in flight mode
    Flight,
    /// Flightline in stream mode
    Stream,
    Puffin,
    Tracy,
    Measureme,
    /// clang's XRay in flight data recorder mode; needs clang-22 and its runtime
    Xray,
    Fastrace,
    /// The `tracing` crate with Flightline's layer, in stream mode
    Layer,
    TracingChrome,
}

impl Tracer {
    /// The name of its feature in `benches/peers`, and the stem of its programs' names.
    fn program(self) -> String {
        match self {
            Self::Flight | Self::Stream => "flightline".to_owned(),
            _ => name(&self),
        }
    }

    /// The value of `FLIGHTLINE` that turns it on.
    pub(super) fn mode(self) -> &'static str {
        match self {
            Self::Flight => "flight",
            Self::Stream | Self::Layer => "stream",
            _ => "off",
        }
    }
}

/// The folder that the programs were built into.
pub(super) struct Programs(PathBuf);

impl Programs {
    pub(super) fn build(sh: &Shell, pairs: &[(Case, Tracer)]) -> Result<Self> {
        let target = sh.current_dir().join("target/peers");
        let programs = Self(sh.create_dir(target.join("release"))?);
        let (mut features, mut targets) = (BTreeSet::new(), BTreeSet::new());
        for &(case, tracer) in
            pairs.iter().filter(|pair| pair.0 != Case::WholeProgram && pair.1 != Tracer::Xray)
        {
            let program = tracer.program();
            match case {
                Case::Cdylib => {
                    targets.extend(["--bin=host".to_owned(), format!("--example={program}-plugin")])
                }
                _ => targets.extend([format!("--bin={program}-bench")]),
            }
            features.insert(format!("--features={program}"));
        }
        if !targets.is_empty() {
            let _in_peers = sh.push_dir("benches/peers");
            cmd!(sh, "cargo build --quiet --release --target-dir {target} {features...} {targets...}")
                .run()?;
        }

        if pairs.iter().any(|pair| pair.1 == Tracer::Xray) {
            // With this threshold, only the functions that ask for it are instrumented.
            let xray = ["-fxray-instrument", "-fxray-ignore-loops", "-fxray-instruction-threshold=1000000"];
            let output = programs.executable(Tracer::Xray);
            cmd!(
                sh,
                "clang++-22 -std=c++20 -O3 {xray...} -Wl,--wrap=open benches/peers/xray/bench.cpp -o {output}"
            )
            .run()
            .context("XRay needs clang-22 and libclang-rt-22-dev; --tracers can leave it out")?;
        }
        Ok(programs)
    }

    pub(super) fn executable(&self, tracer: Tracer) -> PathBuf {
        self.0.join(format!("{}-bench", tracer.program()))
    }

    pub(super) fn measure(&self, sh: &Shell, case: Case, tracer: Tracer) -> Result<Figures> {
        Figures::from_run(self.command(sh, case, tracer, case != Case::Off), tempfile::tempdir()?.path())
    }

    pub(super) fn command<'a>(&self, sh: &'a Shell, case: Case, tracer: Tracer, is_on: bool) -> Cmd<'a> {
        let (calls, repeats) = match (case, tracer) {
            (Case::Sustained, _) => (15_000_000, 1),
            (Case::Off | Case::Filtered, _) => (1_000_000, 7),
            (_, Tracer::TracingChrome) => (20_000, 7),
            _ => (200_000, 7),
        };
        let load = match case {
            Case::Sustained | Case::Off | Case::Filtered | Case::Cdylib => name(&Case::Leaf),
            _ => name(&case),
        };
        let command = match case {
            Case::Cdylib => {
                let plugin = format!("examples/lib{}_plugin.so", tracer.program().replace('-', "_"));
                sh.cmd(self.0.join("host")).arg(self.0.join(plugin))
            }
            _ => sh.cmd(self.executable(tracer)),
        };
        command
            .args([load.as_str(), if is_on { "on" } else { "off" }])
            .args([calls, repeats].map(|number: u32| number.to_string()))
            .env("FLIGHTLINE", if is_on { tracer.mode() } else { "off" })
            .envs((case == Case::Filtered).then_some(("FLIGHTLINE_FILTER", "*,-*::leaf")))
    }
}
