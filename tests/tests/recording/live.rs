//! `flightline view --follow` and `--pid` on a real program, in the browsers. The flows are in `cli/web/test/live.test.js`.

use std::path::Path;
use std::process::Command;

use flightline_tests::cli_path;

use crate::SCENARIO;

fn run_flows(browser: &str) {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new("node")
        .args(["--test", "--test-reporter=spec", "test/live.test.js"])
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/web"))
        .env("FLIGHTLINE_TEST_BROWSER", browser)
        .env("FLIGHTLINE_TEST_BINARY", cli_path())
        .env("FLIGHTLINE_TEST_PROGRAM", SCENARIO)
        .env("FLIGHTLINE_TEST_TRACES", folder.path())
        .output()
        .expect("node should be installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

#[test]
#[ignore = "needs node and chromium: run `cargo xtask test`"]
fn the_live_page_works_in_chromium() {
    run_flows("chromium");
}

#[test]
#[ignore = "needs node and firefox-esr: run `cargo xtask test`"]
fn the_live_page_works_in_firefox() {
    run_flows("firefox");
}
