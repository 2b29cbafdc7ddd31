use std::fs;
use std::os::unix::fs::PermissionsExt;

use flightline_format::Event;
use flightline_tests::Run;

use crate::{SCENARIO, scenario};

#[test]
fn a_bad_setting_gets_one_message_and_the_program_runs() {
    for (variable, value, accepted) in [
        ("FLIGHTLINE", "maybe", "stream"),
        ("FLIGHTLINE_BUFFER", "4 MiBs", "512k"),
        ("FLIGHTLINE_BUFFER", "0", "1KiB"),
        ("FLIGHTLINE_BUFFER", "99999TiB", "4GiB"),
        ("FLIGHTLINE_ON_FULL", "block", "drop or wait"),
        ("FLIGHTLINE_FILTER", "a,-", "globs"),
        ("FLIGHTLINE_MIN_DURATION", "5", "5us"),
        ("FLIGHTLINE_MAX_DEPTH", "0", "from 1"),
        ("FLIGHTLINE_BUDGET", "0.02", "2%"),
        ("FLIGHTLINE_TRIGGER", "frame>20", "frame>20ms"),
        ("FLIGHTLINE_SIGNAL", "KILL", "USR2"),
        ("FLIGHTLINE_SIGNAL", "11", "USR2"),
        ("FLIGHTLINE_MAX_SIZE", "1k", "64KiB"),
        ("FLIGHTLINE_COUNTERS", "off-cpu,joules", "page-faults"),
        ("FLIGHTLINE_CLOCK", "sun", "monotonic"),
        ("FLIGHTLINE_WRITER_CPU", "1000", "core"),
        ("FLIGHTLINE_WRITER_CPU", "-1", "core"),
        ("FLIGHTLINE_QUIET", "very", "yes"),
    ] {
        let finished = scenario("calls 3").stream().env(variable, value).succeed();
        assert_eq!(
            (finished.files(), finished.stdout.as_str(), finished.stderr.lines().count()),
            (vec![], "done\n", 1)
        );
        let said = &finished.stderr;
        assert!(said.contains(&format!("{variable}=\"{value}\"")) && said.contains(accepted), "{said}");
    }
}

#[test]
fn xray_options_start_a_recording() {
    let options = "patch_premain=true:xray_mode=xray-fdr,xray_logfile_base='my log.' verbosity=1";
    let finished = scenario("calls 3").env("XRAY_OPTIONS", options).succeed();
    assert_eq!(finished.read(&format!("my log.scenario.{}", finished.pid)).entries("leaf"), 3);
}

#[test]
fn the_writer_is_pinned() {
    let allowed = |status: String| {
        status.lines().find_map(|line| Some(line.strip_prefix("Cpus_allowed_list:\t")?.to_owned()))
    };
    let own = allowed(fs::read_to_string("/proc/self/status").unwrap()).unwrap();
    let cpu = own.rsplit([',', '-']).next().unwrap();
    let running = scenario("inspect").stream().set("WRITER_CPU", cpu).spawn();
    running.wait_for("ready");
    let tasks = fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap();
    let lists: Vec<_> = tasks
        .filter_map(|task| allowed(fs::read_to_string(task.unwrap().path().join("status")).unwrap()))
        .collect();
    assert_eq!((lists[0].as_str(), lists.last().unwrap().as_str()), (own.as_str(), cpu));
}

#[test]
#[ignore = "needs root, or a second group to be in: run `cargo xtask test`"]
fn a_set_id_program_ignores_the_environment() {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = scratch.path().join("privileged");
    // In another process, so that no thread of this one can fork with the file open for writing.
    assert!(std::process::Command::new("cp").arg(SCENARIO).arg(&copy).status().unwrap().success());
    let groups =
        String::from_utf8(std::process::Command::new("id").arg("-G").output().unwrap().stdout).unwrap();
    let other = groups.split_whitespace().nth(1).map_or(65534, |group| group.parse().unwrap());
    std::os::unix::fs::chown(&copy, None, Some(other)).unwrap();
    for (mode, recorded) in [(0o755, 1), (0o2755, 0)] {
        fs::set_permissions(&copy, fs::Permissions::from_mode(mode)).unwrap();
        let finished = Run::new(&copy).args("inspect").stream().succeed();
        assert_eq!((finished.number("enabled"), finished.trace_names().len() as u64), (recorded, recorded));
    }
}

#[test]
fn a_mistyped_variable_is_named() {
    let run = scenario("calls 1").stream().set("QUIET", "1");
    let finished = run.set("OUT", "a").set("TRIGGERS", "b").set("OF_ANOTHER_TOOL", "c").succeed();
    let expected = [("OUT", "OUTPUT"), ("TRIGGERS", "TRIGGER")].map(|(typed, meant)| {
        format!(
            "flightline: FLIGHTLINE_{typed} is not a setting, and is ignored: is it FLIGHTLINE_{meant}?\n"
        )
    });
    let mut said: Vec<_> = finished.stderr.split_inclusive('\n').collect();
    said.sort_unstable();
    assert_eq!(said, expected);
}

#[test]
fn values_from_an_env_file_mean_what_they_would_without_quotes_or_a_carriage_return() {
    for (before, after) in [("\"", "\""), ("'", "'"), ("", "\r"), ("\"", "\"\r")] {
        let mut run = scenario("calls 5");
        let variables = [("", "flight"), ("_OUTPUT", "t.xray"), ("_BUFFER", "64k"), ("_FILTER", "*::leaf")];
        for (name, value) in
            variables.into_iter().chain([("_PERSIST", "rings"), ("_BUDGET", ""), ("_QUIET", "1")])
        {
            run = run.env(&format!("FLIGHTLINE{name}"), format!("{before}{value}{after}"));
        }
        let finished = run.succeed();
        assert_eq!(finished.files(), ["rings", "t.1.xray", "t.1.xray.map"], "{}", finished.stderr);
        assert_eq!((finished.trace().entries("leaf"), finished.stderr.as_str()), (5, ""));
    }
}

#[test]
fn nothing_is_sampled_unless_asked_for() {
    for value in ["", "off", " OFF "] {
        let finished = scenario("calls 100000").stream().set("SAMPLE", value).set("QUIET", "1").succeed();
        assert!(!finished.trace().events().any(|event| matches!(event, Event::Sample { .. })));
        assert_eq!(finished.stderr, "");
    }
}
