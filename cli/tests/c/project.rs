//! Building the programs of `programs/`, running them, and reading their traces.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde_json::Value;
use tempfile::TempDir;

const FLIGHTLINE: &str = env!("CARGO_BIN_EXE_flightline");

/// Sleds in every function.
pub(crate) const SLEDS: &str = "-O2 -g -fxray-instrument -fxray-instruction-threshold=1";

/// Records every call to `t.xray`.
pub(crate) const RECORD: &str = "FLIGHTLINE=1 FLIGHTLINE_OUTPUT=t.xray FLIGHTLINE_BUDGET=none";

/// A scratch folder with a copy of the programs.
pub(crate) struct Project(TempDir);

/// A run of a program, in an empty folder beside it.
pub(crate) struct Run {
    script: String,
    folder: TempDir,
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) type Counts = BTreeMap<String, u64>;

pub(crate) fn counts<const N: usize>(pairs: [(&str, u64); N]) -> Counts {
    pairs.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

/// Runs `script` in a shell that has the command on its path, and none of the variables that start a recording.
fn shell(folder: &Path, script: &str) -> (ExitStatus, String, String) {
    let path = std::env::var("PATH").unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear();
    shell.env("PATH", format!("{}:{path}", Path::new(FLIGHTLINE).parent().unwrap().display()));
    let output = shell.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
    (output.status, stdout, stderr)
}

#[track_caller]
fn output_of(folder: &Path, script: &str) -> String {
    let (status, stdout, stderr) = shell(folder, script);
    assert!(status.success(), "{script}: {status}: {stderr}");
    stdout
}

impl Project {
    pub(crate) fn new() -> Self {
        let (folder, package) = (tempfile::tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")));
        for file in package.join("tests/c/programs").read_dir().unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        // For the builds without `link-args`. `#include <flightline.h>` does not find it here.
        fs::copy(package.join("../standalone/include/flightline.h"), folder.path().join("flightline.h"))
            .unwrap();
        Self(folder)
    }

    /// Runs a command that must succeed without a warning.
    #[track_caller]
    pub(crate) fn build(&self, script: &str) {
        let (status, _, stderr) = shell(self.0.path(), script);
        assert!(status.success() && stderr.is_empty(), "{script}: {status}: {stderr}");
    }

    /// Runs `../COMMAND` with these variables.
    pub(crate) fn run_to_any_end(&self, variables: &str, command: &str) -> Run {
        let folder = tempfile::tempdir_in(self.0.path()).unwrap();
        let script = format!("ulimit -c 0; exec env {variables} ../{command}");
        let (status, stdout, stderr) = shell(folder.path(), &script);
        Run { script, folder, status, stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn run(&self, variables: &str, command: &str) -> Run {
        let run = self.run_to_any_end(variables, command);
        assert!(run.status.success(), "{}: {}: {}", run.script, run.status, run.stderr);
        run
    }
}

impl Run {
    /// The names of the files that it wrote, but for maps, in order.
    pub(crate) fn files(&self) -> Vec<String> {
        let paths =
            self.folder.path().read_dir().unwrap().map(|file| PathBuf::from(file.unwrap().file_name()));
        let traces = paths.filter(|path| path.extension().is_none_or(|extension| extension != "map"));
        let mut names: Vec<String> = traces.map(|path| path.display().to_string()).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub(crate) fn only_file(&self) -> String {
        let mut files = self.files();
        assert_eq!(files.len(), 1, "{}: {files:?}: {}", self.script, self.stderr);
        files.remove(0)
    }

    /// What `flightline ARGUMENTS` reports.
    #[track_caller]
    pub(crate) fn report(&self, arguments: &str) -> Value {
        serde_json::from_str(&output_of(self.folder.path(), &format!("flightline {arguments} --format json")))
            .unwrap()
    }

    /// The events of its only trace, of which nothing may be lost. Samples come by chance, and are left out.
    #[track_caller]
    pub(crate) fn events(&self) -> Vec<Value> {
        let trace = self.only_file();
        let info = self.report(&format!("info {trace}"));
        let is_whole = info["complete"] == true && info["dropped_calls"] == 0 && info["dropped_events"] == 0;
        assert!(is_whole, "{}: {info}", self.script);
        let lines = output_of(self.folder.path(), &format!("flightline dump {trace} --format json"));
        let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["kind"] != "sample" && event["kind"] != "unsampled").collect()
    }

    /// Its calls and marks, as in `main{work{"mark"} other{}}`, with ` | ` before each further thread. An exit whose
    /// time is not known is `?}`.
    #[track_caller]
    pub(crate) fn outline(&self) -> String {
        let mut threads: Vec<(Value, String)> = Vec::new();
        for event in self.events() {
            if threads.iter().all(|(tid, _)| *tid != event["tid"]) {
                threads.push((event["tid"].clone(), String::new()));
            }
            let (_, outline) = threads.iter_mut().find(|(tid, _)| *tid == event["tid"]).unwrap();
            let name = event["name"].as_str().unwrap();
            let space = if outline.is_empty() || outline.ends_with('{') { "" } else { " " };
            match event["kind"].as_str().unwrap() {
                "enter" => *outline += &format!("{space}{name}{{"),
                "exit" => *outline += if event["abandoned"] == true { "?}" } else { "}" },
                "mark" => *outline += &format!("{space}\"{name}\""),
                _ => {}
            }
        }
        let outlines = threads.into_iter().map(|(_, outline)| outline).filter(|outline| !outline.is_empty());
        outlines.collect::<Vec<_>>().join(" | ")
    }

    /// The whole calls of each function, as `flightline account ARGUMENTS` counts them.
    #[track_caller]
    pub(crate) fn counts(&self, arguments: &str) -> Counts {
        let mut counts = Counts::new();
        for row in self.report(&format!("account {arguments}"))["functions"].as_array().unwrap() {
            *counts.entry(row["name"].as_str().unwrap().to_owned()).or_default() +=
                row["count"].as_u64().unwrap();
        }
        counts
    }

    /// The same for one of our traces, as `llvm-xray` counts them.
    #[track_caller]
    pub(crate) fn llvm_xray_counts(&self, trace: &str) -> Counts {
        let script = format!("llvm-xray-22 account {trace} --instr_map={trace}.map --format=csv");
        // funcid,count,min,median,90%ile,99%ile,max,sum,"debug","function"
        let row = |row: &str| {
            let name = row.split_once("\",\"").unwrap().1.trim_end_matches('"');
            (name.to_owned(), row.split(',').nth(1).unwrap().parse().unwrap())
        };
        output_of(self.folder.path(), &script).lines().skip(1).map(row).collect()
    }
}
