//! The runtime's guarantees in a program with sleds, which `cargo flightline` builds with and without optimisation.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod beside_guards;
mod lifetime;
mod policy;
mod racing;
mod stacks;

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use flightline_tests::{Run, Trace, cli_path};

/// The two programs. They differ in the last crate only, so that the others are built once.
fn builds() -> &'static [PathBuf; 2] {
    static BUILDS: OnceLock<[PathBuf; 2]> = OnceLock::new();
    BUILDS.get_or_init(|| {
        // Cargo leaves both at one path, and a test of another process may be building the other.
        let turn = std::fs::File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join("scenes.lock")).unwrap();
        // SAFETY: no arguments are pointers.
        assert_eq!(unsafe { libc::flock(turn.as_raw_fd(), libc::LOCK_EX) }, 0);
        ["0", "3"].map(|level| {
            let mut cargo = Command::new(cli_path().with_file_name("cargo-flightline"));
            cargo.args([
                "flightline",
                "build",
                "--locked",
                "--profile=dev",
                "--package=flightline-sled-tests",
                "--config",
            ]);
            cargo.arg(format!("profile.dev.package.flightline-sled-tests.opt-level={level}"));
            let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
            assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
            let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scenes-{level}"));
            // A test of another process may be running the last one.
            let new = tempfile::NamedTempFile::new_in(copy.parent().unwrap()).unwrap().into_temp_path();
            std::fs::copy(String::from_utf8(built.stdout).unwrap().trim_end(), &new).unwrap();
            new.persist(&copy).unwrap();
            copy
        })
    })
}

/// A scene of each build, with nothing set.
fn unset(words: &str) -> [Run; 2] {
    builds().each_ref().map(|program| Run::new(program).args(words))
}

/// The same, streaming the functions of the scenes' modules, but for closures.
fn scenes(words: &str) -> [Run; 2] {
    unset(words).map(|run| run.stream().set("FILTER", "scenes::*::*,-*{closure*,-*::unrecorded,-*::install"))
}

/// The main thread's outline, of a trace that has lost nothing.
#[track_caller]
fn outline(trace: &Trace) -> String {
    assert_eq!(trace.dropped_calls(), 0);
    trace.outline("main")
}
