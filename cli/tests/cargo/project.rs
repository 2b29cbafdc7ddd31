//! A Cargo project in a temporary folder, which has no dependency on the registry.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const APP: &str = r#"
#[inline(never)]
fn outer(rounds: u64) -> u64 {
    (0..rounds).map(|round| std::hint::black_box(engine::step(round) + engine::twin(round))).sum()
}

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    println!("{} {words:?} optimised={}", outer(std::hint::black_box(5)), !cfg!(debug_assertions));
    match words.first().map(String::as_str) {
        Some("panic") => panic!("as asked"),
        Some("fail") => std::process::exit(7),
        _ => {}
    }
}
"#;

const ENGINE: &str = r#"
/// ```
/// assert_eq!(engine::step(1), 3);
/// ```
#[inline(never)]
pub fn step(number: u64) -> u64 {
    std::hint::black_box(number) * 3
}

#[inline(never)]
pub fn twin(number: u64) -> u64 {
    std::hint::black_box(number) * 3
}

#[test]
fn steps() {
    assert_eq!(step(2), 6);
}
"#;

pub(crate) struct Project(tempfile::TempDir);

pub(crate) struct Output {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    /// A workspace in which the program `app` uses the library `engine`.
    pub(crate) fn new() -> Self {
        let project = Self(tempfile::Builder::new().prefix("a \"project\" é").tempdir().unwrap());
        project.write("Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"app\", \"engine\"]\n");
        project.package("app", "[dependencies]\nengine.path = \"../engine\"\n");
        project.write("app/src/main.rs", APP);
        project.package("engine", "");
        project.write("engine/src/lib.rs", ENGINE);
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub(crate) fn append(&self, name: &str, text: &str) {
        self.write(name, &(fs::read_to_string(self.path(name)).unwrap() + text));
    }

    pub(crate) fn package(&self, name: &str, more: &str) {
        self.write(
            &format!("{name}/Cargo.toml"),
            &format!("[package]\nname = {name:?}\nedition = \"2024\"\n{more}"),
        );
    }

    pub(crate) fn script(&self, name: &str, body: &str) {
        self.write(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Runs a line of the shell, with our commands installed and with none of the outer Cargo's settings.
    pub(crate) fn attempt(&self, line: &str) -> Output {
        let installed = Path::new(env!("CARGO_BIN_EXE_cargo-flightline")).parent().unwrap();
        let mut path = vec![installed.to_owned()];
        path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
        let mut shell = Command::new("sh");
        for (name, _) in env::vars_os().filter(|(name, _)| name != "CARGO_HOME") {
            if ["CARGO_", "RUSTFLAGS", "FLIGHTLINE"].iter().any(|it| name.to_string_lossy().starts_with(it)) {
                shell.env_remove(name);
            }
        }
        shell.env("PATH", env::join_paths(path).unwrap()).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        let output = shell.args(["-c", line]).current_dir(self.0.path()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> Output {
        let output = self.attempt(line);
        assert_eq!(output.code, Some(0), "{line}\n{}{}", output.stdout, output.stderr);
        output
    }

    /// The calls of each function, by name.
    #[track_caller]
    pub(crate) fn counts(&self, traces: &str) -> BTreeMap<String, u64> {
        let account = self.run(&format!("flightline account --format json {traces}")).stdout;
        let account: serde_json::Value = serde_json::from_str(&account).unwrap();
        let row = |row: &serde_json::Value| {
            (row["name"].as_str().unwrap().to_owned(), row["count"].as_u64().unwrap())
        };
        account["functions"].as_array().unwrap().iter().map(row).collect()
    }

    /// Checks that `traces` hold one run of `app`.
    #[track_caller]
    pub(crate) fn assert_traced(&self, traces: &str) {
        let counts = self.counts(traces);
        let found = ["app::outer", "engine::step", "engine::twin"].map(|name| counts.get(name).copied());
        assert_eq!(found, [1, 5, 5].map(Some), "{counts:?}");
    }
}
