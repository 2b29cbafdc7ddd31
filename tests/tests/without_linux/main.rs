//! What is different on Windows, and in the code for macOS. `cargo xtask cross` builds the programs and runs these.

mod posix;
mod windows;

use flightline_tests::{Run, cli, cli_json, cli_path};

const MODES: [&str; 2] = ["stream", "flight"];

fn scenario(words: &str) -> Run {
    Run::new(env!("CARGO_BIN_EXE_scenario")).args(words)
}

/// The program as the command of this system can start it.
fn own_scenario() -> String {
    std::env::var("FLIGHTLINE_TEST_EXECUTABLE").unwrap_or(env!("CARGO_BIN_EXE_scenario").to_owned())
}

#[test]
fn what_the_system_lacks_gets_one_message_and_the_rest_is_recorded() {
    let run = scenario("calls 3").stream().set("QUIET", "1").set("PERSIST", "rings").set("CONTROL", "1");
    let finished = run.set("SAMPLE", "on").set("COUNTERS", "off-cpu,wakes,cycles").succeed();
    let lacking =
        "FLIGHTLINE_PERSIST, FLIGHTLINE_SAMPLE, the counter off-cpu, the counter cycles, FLIGHTLINE_CONTROL";
    assert_eq!(
        finished.stderr,
        format!("flightline: this system does not have {lacking}; the rest is recorded\n")
    );
    assert_eq!(
        (finished.files(), finished.trace().entries("leaf")),
        (vec!["t.xray".into(), "t.xray.map".into()], 3)
    );

    let finished = scenario("calls 3").set("CONTROL", "1").succeed();
    assert_eq!(finished.stderr, "flightline: this system does not have FLIGHTLINE_CONTROL\n");
    assert_eq!(finished.files(), [""; 0]);
}

#[test]
fn the_commands_that_need_linux_say_so() {
    for words in
        ["control", "control 7 start --mode flight", "view --pid 7", "link-args", "cargo -- flightline run"]
    {
        let output = cli(words, &[]);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(1) && said.lines().count() == 1 && said.contains("needs Linux"),
            "{said}"
        );
    }
}

#[test]
fn record_gives_each_program_of_a_run_its_own_trace_and_passes_on_the_status() {
    for mode in MODES {
        let record = |words: &str| {
            Run::native(cli_path())
                .args("record -o t.xray --")
                .args(&own_scenario())
                .args(words)
                .env("FLIGHTLINE", mode)
        };
        let finished = record("children_in_turn 1 20 300").succeed();
        let mut leaves =
            Vec::from_iter(finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")));
        leaves.sort_unstable();
        assert_eq!(leaves, [0, 1, 20, 300], "{}", finished.stderr);
        let row = finished.stderr.lines().find(|line| line.contains("scenario::leaf")).unwrap();
        assert!(
            row.split_whitespace().any(|word| word == "321") && !finished.stderr.contains("does not have"),
            "{}",
            finished.stderr
        );
        assert_eq!(record("die panic").finish().status.code(), Some(101));
    }
}

#[test]
fn two_processes_share_one_time_axis() {
    let [first, second] = ["timed 300", "calls 1"].map(|words| scenario(words).stream().succeed());
    let info = cli_json("info", &[&first.path("t.xray"), &second.path("t.xray")]);
    assert!((300_000_000..60_000_000_000).contains(&info["duration_ns"].as_u64().unwrap()), "{info}");
}
