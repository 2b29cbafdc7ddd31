//! Building and running each tracer's program.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::cases::{Case, Tracer, name};
use super::figures::Figures;
use crate::workspace::target_directory;
use crate::{clang, oracles};

/// The folder that the programs were built into.
pub(super) struct Programs(PathBuf);

/// Where the benchmarks are built.
pub(super) fn builds(sh: &Shell) -> Result<PathBuf> {
    Ok(target_directory(sh)?.join("peers"))
}

impl Programs {
    pub(super) fn build(sh: &Shell, pairs: &[(Case, Tracer)]) -> Result<Self> {
        let target = builds(sh)?;
        let programs = Self(target.join("release"));
        let _in_peers = sh.push_dir("benches/peers");
        let mut options = BTreeSet::new();
        for &(case, tracer) in pairs.iter().filter(|pair| !pair.0.stands_apart()) {
            let program = tracer.program();
            options.insert(format!("--features={program}"));
            options.extend(match (case, tracer) {
                (_, Tracer::Xray) => vec!["--example=xray-harness".to_owned()],
                (Case::Cdylib, _) => vec!["--bin=host".to_owned(), format!("--example={program}-plugin")],
                _ => vec![format!("--bin={program}-bench")],
            });
        }
        if !options.is_empty() {
            cmd!(sh, "cargo build --quiet --locked --release --target-dir {target} {options...}").run()?;
        }
        let xray_cases = pairs.iter().filter(|pair| pair.1 == Tracer::Xray);
        for is_plugin in xray_cases.map(|pair| pair.0 == Case::Cdylib).collect::<BTreeSet<_>>() {
            programs.build_xray(sh, is_plugin)?;
        }
        Ok(programs)
    }

    /// Links the harness with the functions that XRay traces, into the host or into a plugin for it.
    fn build_xray(&self, sh: &Shell, is_plugin: bool) -> Result<()> {
        oracles::require(sh, &oracles::CLANG)?;
        let compiler = || clang::with_xray(sh).arg("-O3");
        let traced = ["xray/calls.cpp".into(), self.0.join("examples/libxray_harness.a")];
        let keep_harness = "-Wl,--undefined=run_benchmark";
        let host = compiler().args(["xray/host.cpp", "-Wl,--wrap=open"]);
        if is_plugin {
            let library = ["-fPIC", "-fxray-shared", "-shared", "-Wl,-Bsymbolic", keep_harness, "-o"];
            compiler().args(traced).args(library).arg(self.plugin(Tracer::Xray)).run()?;
            Ok(host.args(["-rdynamic", "-o"]).arg(self.host(Tracer::Xray)).run()?)
        } else {
            Ok(host.args(traced).args([keep_harness, "-o"]).arg(self.executable(Tracer::Xray)).run()?)
        }
    }

    pub(super) fn executable(&self, tracer: Tracer) -> PathBuf {
        self.0.join(format!("{}-bench", tracer.program()))
    }

    fn host(&self, tracer: Tracer) -> PathBuf {
        self.0.join(if tracer == Tracer::Xray { "xray-host" } else { "host" })
    }

    fn plugin(&self, tracer: Tracer) -> PathBuf {
        self.0.join(format!("examples/lib{}_plugin.so", tracer.program().replace('-', "_")))
    }

    pub(super) fn measure(&self, sh: &Shell, case: Case, tracer: Tracer) -> Result<Figures> {
        let command = self.command(sh, case, tracer, case != Case::Off)?;
        let figures = Figures::from_run(command, tempfile::tempdir()?.path())?;
        if case != Case::Off {
            // Or the time would be that of something else.
            let kept = figures.get("kept")?;
            ensure!((kept > 0.0) == case.records(), "{kept} calls were recorded");
        }
        Ok(figures)
    }

    pub(super) fn command<'a>(
        &self,
        sh: &'a Shell,
        case: Case,
        tracer: Tracer,
        is_on: bool,
    ) -> Result<Cmd<'a>> {
        let (calls, repeats) = match (case, tracer) {
            (Case::Sustained, _) => (15_000_000, 1),
            (Case::Off | Case::Filtered, _) => (200_000, 31),
            (_, Tracer::TracingChrome) => (20_000, 7),
            // Their records are large. So few fit in a stream's ring, and what is timed is recording, not dropping.
            (Case::Arguments | Case::Polls | Case::Frames | Case::Counters, _) => (80_000, 7),
            _ => (200_000, 7),
        };
        let (load, method) = match case {
            Case::Tree | Case::Marks | Case::Arguments | Case::Polls | Case::Frames | Case::Counters => {
                (name(&case), "compare".to_owned())
            }
            Case::Threads | Case::Sustained | Case::Tail | Case::Startup => (name(&Case::Leaf), name(&case)),
            _ => (name(&Case::Leaf), "compare".to_owned()),
        };
        let command = match case {
            Case::Cdylib => sh.cmd(self.host(tracer)).arg(self.plugin(tracer)),
            _ => sh.cmd(self.executable(tracer)),
        };
        let port = (tracer == Tracer::Tracy).then(free_port).transpose()?;
        Ok(command
            .args([load.as_str(), if is_on { "on" } else { "off" }, &method])
            .args([calls, repeats].map(|number: u32| number.to_string()))
            .env("FLIGHTLINE", if is_on { tracer.mode() } else { "off" })
            .envs((case == Case::Filtered).then_some(("FLIGHTLINE_FILTER", "*,-*::leaf")))
            .envs(port.map(|port| ("TRACY_PORT", port.to_string()))))
    }
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}
