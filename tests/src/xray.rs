//! LLVM's own reader as the oracle. A version that is missing is a failure.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use crate::Trace;

const VERSIONS: [&str; 2] = ["llvm-xray-14", "llvm-xray-22"];

/// What `llvm_xray` prints for `words` and `trace`. It must succeed without a word on stderr.
#[track_caller]
pub fn ask(llvm_xray: &str, words: &str, trace: &Path) -> String {
    let mut command = Command::new(llvm_xray);
    command.args(words.split_whitespace()).arg(trace);
    if !words.starts_with("fdr-dump") {
        command.arg(format!("--instr_map={}.map", trace.display()));
    }
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {llvm_xray}: {error}; run `cargo xtask test`"));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && complaint.is_empty(),
        "{llvm_xray} {words} {trace:?}: {}: {complaint}",
        output.status
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The calls of each function, by name, as `llvm_xray` counts them.
#[track_caller]
pub fn counts(llvm_xray: &str, trace: &Path) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for row in ask(llvm_xray, "account --format=csv", trace).lines().skip(1) {
        // funcid,count,min,median,90%ile,99%ile,max,sum,"debug","function"
        let name = row.split_once("\",\"").unwrap().1.strip_suffix('"').unwrap();
        *counts.entry(name.to_owned()).or_default() += row.split(',').nth(1).unwrap().parse::<u64>().unwrap();
    }
    counts
}

/// Checks that every subcommand of each version accepts `trace`, and finds the same calls under the same names.
#[track_caller]
pub fn assert_accepted(trace: &Trace) {
    let mut expected = BTreeMap::new();
    for (name, _, _) in trace.calls() {
        *expected
            .entry(name.replace('"', "'").replace('\\', "/").replace(';', ",").replace(char::is_control, " "))
            .or_default() += 1;
    }
    for llvm_xray in VERSIONS {
        assert_eq!(counts(llvm_xray, &trace.path), expected, "{llvm_xray}");
        for words in
            ["stack", "graph", "convert --output-format=trace_event --output=/dev/null", "fdr-dump --verify"]
        {
            ask(llvm_xray, words, &trace.path);
        }
    }
}
