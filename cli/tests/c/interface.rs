//! A program that was written for clang's runtime, with that runtime as the oracle.

use serde_json::json;

use crate::project::{Counts, Project, RECORD, Run, SLEDS, counts};

const NO_BUDGET: &str = "FLIGHTLINE_BUDGET=none";
const EVERY_CALL: &str = "func_duration_threshold_us=0:grace_period_ms=0";

/// `ours` and `theirs`: the same object with each runtime.
fn with_both_runtimes(flags: &str) -> Project {
    let project = Project::new();
    project.build(&format!("clang++-22 {SLEDS} {flags} -c interface.cpp"));
    project.build("clang++-22 -fxray-instrument interface.o -o theirs");
    project.build("clang++-22 -fxray-instrument interface.o -o ours $(flightline link-args)");
    project
}

/// The runs of `ours` and `theirs`, which must print the same.
#[track_caller]
fn run_both(project: &Project, variables: &str, arguments: &str) -> [Run; 2] {
    let [ours, theirs] = ["ours", "theirs"]
        .map(|program| project.run(&format!("{NO_BUDGET} {variables}"), &format!("{program} {arguments}")));
    assert_eq!(ours.stdout, theirs.stdout, "{variables} {arguments}: {}", ours.stderr);
    [ours, theirs]
}

/// The counts in each of our files whose names begin so, which `llvm-xray` must confirm.
#[track_caller]
fn our_logs(run: &Run, start: &str) -> Vec<Counts> {
    let files = run.files();
    assert!(files.iter().all(|file| file.starts_with(start)), "{files:?}");
    let counted = files.iter().map(|file| (run.counts(file), run.llvm_xray_counts(file)));
    let mut logs: Vec<Counts> =
        counted.inspect(|(ours, llvm)| assert_eq!(ours, llvm)).map(|(ours, _)| ours).collect();
    logs.sort();
    logs
}

fn their_logs(run: &Run) -> Vec<Counts> {
    let mut logs: Vec<Counts> =
        run.files().iter().map(|file| run.counts(&format!("{file} -m ../theirs"))).collect();
    logs.sort();
    logs
}

fn leaves<const N: usize>(calls: [u64; N]) -> [Counts; N] {
    calls.map(|calls| counts([("leaf", calls)]))
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn handlers_and_a_programs_own_mode_get_what_clangs_runtime_gives_them() {
    let project = with_both_runtimes("");
    for scenario in ["patching", "own_mode", "only_handler"] {
        let [ours, _] = run_both(&project, "", scenario);
        assert_eq!((ours.files().len(), &*ours.stderr), (0, ""), "{scenario}");
    }
    for variables in ["", RECORD] {
        let [ours, _] =
            run_both(&project, &format!("{variables} XRAY_OPTIONS=patch_premain=true"), "only_handler");
        assert!(ours.stdout.contains("function 1: 0"), "{}", ours.stdout);
        assert_eq!(ours.counts(&ours.only_file())["leaf"], 1);
    }
    run_both(&project, RECORD, "patching");
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn logs_go_through_clangs_states_and_keep_apart() {
    let project = with_both_runtimes("");
    let [fdr, basic] = ["fdr", "basic"].map(|mode| format!("cycles xray-{mode} {EVERY_CALL}"));
    for variables in ["", "XRAY_OPTIONS=patch_premain=true,xray_mode=xray-fdr", "XRAY_OPTIONS=xray_fdr_log=1"]
    {
        let [ours, theirs] = run_both(&project, variables, &fdr);
        assert_eq!(their_logs(&theirs), leaves([10, 20, 30]));
        assert_eq!(our_logs(&ours, "xray-log.ours."), leaves([10, 20, 30]), "{variables}");
    }
    let [ours, _] = run_both(&project, "FLIGHTLINE_OUTPUT=t.xray", &fdr);
    assert_eq!(ours.files(), ["t.1.xray", "t.r2.1.xray", "t.r3.1.xray"]);
    let [ours, _] = run_both(&project, "XRAY_OPTIONS=xray_logfile_base=my.", &basic);
    assert_eq!(our_logs(&ours, "my.ours."), leaves([60]));

    for cycles in [&fdr, &basic] {
        let [ours, _] = run_both(&project, RECORD, cycles);
        assert_eq!(our_logs(&ours, "t.xray"), leaves([60]), "{cycles}");
        let [ours, _] = run_both(&project, "FLIGHTLINE=off", cycles);
        assert_eq!(ours.files(), [""; 0]);
    }
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn a_log_follows_its_configuration() {
    let project = with_both_runtimes("");
    let all = counts([("leaf", 10), ("logged", 1), ("nap", 1)]);
    let [ours, theirs] = run_both(&project, "", &format!("one_log xray-fdr {EVERY_CALL} copy"));
    assert_eq!([ours.counts("copy"), ours.counts("xray-log.*")], [all.clone(), all.clone()]);
    assert_eq!(theirs.counts("copy -m ../theirs"), all);
    assert_eq!(ours.report("slowest copy --of logged")["calls"][0]["args"], json!({"arg0": 42}));

    let [ours, theirs] =
        run_both(&project, "", &format!("one_log xray-fdr {EVERY_CALL}:no_file_flush=true copy"));
    assert_eq!([ours.only_file(), theirs.only_file()], ["copy"; 2]);
    assert_eq!((ours.counts("copy"), &*ours.stderr), (all.clone(), ""));

    // The program's word wins over XRay's variable, and ours over both.
    let (long, naps) = ("func_duration_threshold_us=50000", counts([("nap", 1)]));
    for (variables, arguments, expected) in [
        ("", format!("xray-fdr {long}"), &naps),
        ("", format!("xray-basic {long}"), &naps),
        (&format!("XRAY_BASIC_OPTIONS={long}"), "xray-basic ''".to_owned(), &naps),
        (&format!("XRAY_FDR_OPTIONS={long}"), format!("xray-fdr {EVERY_CALL}"), &all),
        ("FLIGHTLINE_MIN_DURATION=0", format!("xray-fdr {long}"), &all),
    ] {
        let run = project.run(&format!("{NO_BUDGET} {variables}"), &format!("ours one_log {arguments}"));
        assert_eq!(&run.counts(&run.only_file()), expected, "{variables} {arguments}");
    }

    for (variables, arguments, cause) in [
        ("", "xray-fdr buffer_max=many", "buffer_max=many"),
        ("XRAY_OPTIONS=xray_logfile_base=missing/", "xray-basic ''", "missing/ours."),
    ] {
        let run = project.run(variables, &format!("ours one_log {arguments}"));
        assert!(run.stdout.contains("configuration) = 0") && run.stderr.contains(cause), "{}", run.stderr);
        assert_eq!(run.files(), [""; 0]);
    }
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn options_begin_a_basic_log_of_what_is_patched() {
    let project = with_both_runtimes(r#"-DDEFAULT_OPTIONS='"xray_logfile_base=default."'"#);
    for (options, leaves) in [
        ("xray_mode=xray-basic", 11),
        ("xray_naive_log=true", 11),
        ("patch_premain=true,xray_mode=xray-basic", 12),
    ] {
        let variables = format!("XRAY_OPTIONS={options} XRAY_BASIC_OPTIONS=func_duration_threshold_us=0");
        let [ours, theirs] = run_both(&project, &variables, "only_patch");
        assert!(theirs.only_file().starts_with("default.theirs."));
        assert_eq!(their_logs(&theirs)[0]["leaf"], leaves);
        assert_eq!(our_logs(&ours, "default.ours."), their_logs(&theirs), "{options}");
    }
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn every_function_of_the_two_headers_is_there() {
    let project = Project::new();
    project.build(
        r#"printf '#include <xray/xray_interface.h>\n#include <xray/xray_log_interface.h>\n' > all.cpp
        clang++-22 -E all.cpp | grep -o '__xray_[A-Za-z0-9_]*(' | tr -d '(' > functions
        test $(wc -l < functions) -ge 39
        sed 's/.*/auto *address_of& = \&&;/' functions >> all.cpp
        echo 'int main() {}' >> all.cpp
        clang++-22 all.cpp -o all $(flightline link-args)"#,
    );
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn a_log_is_kept_however_the_program_leaves_it() {
    let project = with_both_runtimes("");
    let logs =
        |arguments: &str| our_logs(&project.run(NO_BUDGET, &format!("ours {arguments}")), "xray-log.ours.");
    assert_eq!(project.run("", "theirs unflushed xray-fdr").files(), [""; 0]);
    for mode in ["xray-fdr", "xray-basic"] {
        assert_eq!(logs(&format!("unflushed {mode}")), leaves([10]), "{mode}");
        assert_eq!(logs(&format!("forking {mode}")), leaves([10, 20]), "{mode}");
        let crashed = project.run_to_any_end(NO_BUDGET, &format!("ours crashing {mode}"));
        assert_eq!(our_logs(&crashed, "xray-log.ours."), leaves([10]), "{mode}");
    }
    assert_eq!(logs("both_modes"), leaves([10, 20]));
    assert!(project.run("", "ours both_modes").stdout.ends_with("NOT_FOUND = 1\n"));
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn the_budget_and_the_filter_apply_to_a_log_but_not_to_a_handler() {
    let project = with_both_runtimes("");
    for (variables, arguments) in
        [("", "xray-basic"), ("", "xray-fdr"), ("XRAY_OPTIONS=xray_mode=xray-basic", "xray-basic")]
    {
        let run = project.run(variables, &format!("ours hot {arguments}"));
        let info = run.report(&format!("info {}", run.only_file()));
        assert_eq!(info["files"][0]["mutings"][0]["name"], "leaf", "{variables} {arguments}: {info}");
    }
    for (variables, leaves) in [(NO_BUDGET, Some(100_002)), ("FLIGHTLINE_FILTER=nap", None)] {
        let run = project.run(variables, "ours beside_handler xray-basic");
        assert_eq!(run.stdout, "sleds = 200000\n", "{variables}");
        assert_eq!(run.counts(&run.only_file()).get("leaf").copied(), leaves, "{variables}");
    }
    assert_eq!(project.run("", "ours beside_handler xray-basic").stdout, "sleds = 200000\n");
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn stderr_says_what_became_of_each_file() {
    let project = with_both_runtimes("");
    let run = project.run("XRAY_OPTIONS=patch_premain=true", "ours unflushed xray-fdr");
    assert!(run.stderr.contains("removed") && run.stderr.contains(&run.only_file()), "{}", run.stderr);
    assert_eq!(project.run("FLIGHTLINE_QUIET=1", "ours unflushed xray-fdr").stderr, "");

    let run = project.run("XRAY_OPTIONS=patch_premain=true,xray_mode=own", "ours only_handler");
    assert!(run.stderr.contains("xray_mode=own"), "{}", run.stderr);
    assert_eq!((run.files().len(), run.stdout.lines().count()), (0, 1));
}
