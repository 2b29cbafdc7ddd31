//! Feature `itt`, against Intel's reference collector, which is loaded in the way that VTune loads its own.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::build::{ITT, Program, programs, stdout};
use crate::recording::Recording;

fn build_collector(library: &Path) {
    let source = ITT.source_of("ittapi_sys").join("c-library");
    let mut cc = Command::new("cc");
    cc.args([
        "-shared",
        "-fPIC",
        "-w",
        "-Iinclude",
        "-Isrc/ittnotify",
        "src/ittnotify_refcol/itt_refcol_impl.c",
    ]);
    stdout(cc.arg(programs().join("marker.c")).arg("-o").arg(library).current_dir(source));
}

/// Each marker, frame and task in the collector's log in `folder`, as the API's function and its last name.
fn collected(folder: &Path) -> Vec<String> {
    let log = fs::read_to_string(folder.read_dir().unwrap().next().expect("a log").unwrap().path()).unwrap();
    assert!(log.lines().all(|line| line.starts_with("[INFO]")), "{log}");
    let summarize = |line: &str| {
        let (function, arguments) = line.strip_prefix("[INFO] __itt_")?.split_once('(')?;
        (!function.ends_with("_create"))
            .then(|| format!("{function} {}", arguments.rsplit('=').next().unwrap()))
    };
    log.lines().filter_map(summarize).collect()
}

#[test]
fn marks_frames_and_calls_reach_the_collector_whether_or_not_we_record() {
    let program = Program::new("whole_api.rs").runtime(&ITT);
    assert_eq!(stdout(&mut program.build(&[])), "Ready(()) false\n", "with no collector");
    let collector = program.executable().with_file_name("collector.so");
    let command = |setting: &str, logs: &Path| {
        let mut command = Command::new(program.executable());
        command.env("INTEL_LIBITTNOTIFY64", &collector).env("INTEL_LIBITTNOTIFY_LOG_DIR", logs);
        command.env("FLIGHTLINE_ITT", setting).env_remove("FLIGHTLINE");
        command
    };
    assert_eq!(stdout(&mut command("calls", Path::new(""))), "Ready(()) false\n", "with a missing collector");

    build_collector(&collector);
    let everything = [
        "task_begin app::main",
        "frame_begin_v3 secret frame",
        "frame_begin_v3 secret overlapping frame",
        "task_begin secret name",
        "task_begin secret span",
        "task_end flightline",
        "task_end flightline",
        "frame_end_v3 secret frame",
        "frame_end_v3 secret overlapping frame",
        "marker secret mark\u{fffd}",
        "task_begin secret guest",
        "task_begin app::polled",
        "task_end flightline",
        "task_end flightline",
        "task_end flightline",
    ];
    for (setting, records) in [("", false), ("", true), ("calls", false), (" Calls ", true)] {
        let logs = tempfile::tempdir().unwrap();
        let mut command = command(setting, logs.path());
        if records {
            assert_eq!(Recording::of(command).calls.len(), 5);
        } else {
            stdout(&mut command);
        }
        let mut expected = everything.to_vec();
        expected.retain(|line| !setting.is_empty() || !line.starts_with("task"));
        assert_eq!(collected(logs.path()), expected, "FLIGHTLINE_ITT={setting}, recording: {records}");
    }
}
