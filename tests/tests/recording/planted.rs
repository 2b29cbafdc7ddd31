//! Under random triggers, rings and merges, no report gives a figure that the program's own clock contradicts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use flightline_tests::{cli, cli_json};
use serde_json::Value;

use crate::scenario;

/// For each request, the least and the most nanoseconds that it can have taken.
struct Truth(BTreeMap<u64, (u64, u64)>);

impl Truth {
    /// Checks one listed call or frame. It is whole, or has a lower bound.
    fn check(&self, id: Option<u64>, line: &Value, case: &str) {
        let (least, most) = id.map_or((0, self.0.values().map(|it| it.1).max().unwrap()), |id| self.0[&id]);
        // The counter's rate is still rough in a recording's first milliseconds.
        let slack = 20_000 + most / 100;
        let time = line["duration_ns"].as_u64().or(line["at_least_ns"].as_u64()).unwrap();
        let is_long_enough = line["duration_ns"].is_null() || time + slack >= least;
        assert!(is_long_enough && time <= most + slack, "{case}: {least} to {most} ns, but {line}");
        let own = line["causes"].as_array().into_iter().flatten().filter(|cause| cause["meanwhile"] != true);
        let own: u64 =
            own.map(|it| it["self_ns"].as_u64().unwrap() + it["awaiting_ns"].as_u64().unwrap()).sum();
        assert!(own <= time + slack, "{case}: its own causes take {own} ns of {line}");
    }

    /// Checks all reports of `files`, and gives the whole calls and the number of lower bounds.
    fn check_reports(&self, files: &[&Path], has_tasks: bool, case: &str) -> (BTreeSet<u64>, usize) {
        let (mut whole, mut bounds) = (BTreeSet::new(), 0);
        let lines = |report: &Value, list: &str| report[list].as_array().unwrap().clone();
        for function in ["work", "serve"].into_iter().take(1 + usize::from(has_tasks)) {
            let report = cli_json(&format!("slowest --top 10000 --of planted::{function}"), files);
            for line in lines(&report, "calls").iter().chain(&lines(&report, "uncounted")) {
                let id = line["args"]["id"].as_u64();
                self.check(id, line, case);
                assert!(line["duration_ns"].is_null() || whole.insert(id.unwrap()), "{case}: twice {line}");
            }
            bounds += lines(&report, "uncounted").len();
        }
        let (report, mut ends) = (cli_json("frames --name request --top 10000", files), BTreeSet::new());
        for line in lines(&report, "slowest").iter().chain(&lines(&report, "open")) {
            self.check(
                line["calls"][0]["args"]["id"].as_u64().filter(|_| line["clipped"] != true),
                line,
                case,
            );
            let place = ["tid", "start_ns", "duration_ns"].map(|field| line[field].as_u64());
            assert!(ends.insert(place), "{case}: twice {line}");
        }
        (whole, bounds + lines(&report, "open").len())
    }
}

#[test]
fn no_figure_contradicts_the_programs_own_clock() {
    let (mut bounds, mut repeats) = (0, 0);
    for (seed, buffer) in ["8k", "32k", "256k", "128k", "8k"].into_iter().enumerate() {
        let has_tasks = seed % 2 == 1;
        let run = scenario(&format!("planted {seed} {}", u8::from(has_tasks))).mode("flight");
        let run = run.set("MIN_DURATION", if seed == 4 { "100us" } else { "0" });
        let finished = run.set("BUFFER", buffer).set("TRIGGER", "request>7ms").succeed();
        let numbers = |line: &str| line.split(' ').map(|it| it.parse().unwrap()).collect::<Vec<u64>>();
        let truth = Truth(finished.stdout.lines().map(numbers).map(|it| (it[0], (it[1], it[2]))).collect());
        let paths: Vec<_> = finished.trace_names().iter().map(|name| finished.path(name)).collect();
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let mut check = |files: &[&Path]| {
            let (whole, found) = truth.check_reports(files, has_tasks, &format!("seed {seed}, {files:?}"));
            bounds += found;
            whole
        };
        let (alone, merged) =
            (paths.iter().flat_map(|path| check(&[path])).collect::<Vec<_>>(), check(&paths));
        // A task may span files, and a thread that one lacks keeps it from being counted.
        assert!(has_tasks || alone.iter().all(|id| merged.contains(id)), "seed {seed}");
        repeats += alone.len() - alone.iter().collect::<BTreeSet<_>>().len();
        check(&paths.iter().copied().skip(seed % 2).step_by(2).collect::<Vec<_>>());
        let converted = finished.path("all.converted");
        assert!(cli("convert -f xray -o", &[&[&*converted], &paths[..]].concat()).status.success());
        assert_eq!(check(&[&converted]), merged, "seed {seed}");
    }
    assert!(bounds > 20 && repeats > 20, "{bounds} lower bounds, and {repeats} calls in two snapshots");
}
