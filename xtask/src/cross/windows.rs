//! The tests for Windows. The programs and the command run under Wine; the tests and their oracles run on Linux.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::wine::Wine;
use super::{LeftOut, NEEDS_LINUX, run_all_but};
use crate::oracles;
use crate::toolchain::Toolchain;

const PROGRAMS: [&str; 5] = ["counted", "early", "scenario", "waiting", "flightline"];

const PROCESS_IDS: &str = "Wine's process ids are not those that the test sees; `without_linux` has the like";
const UNIX_FILES: &str = "it needs the modes, links, devices or pipes of Unix";
const UNIX_CALLS: &str = "its program makes calls that only Unix has";
const SIGNALS: &str = "it needs signals; `without_linux` has crashes and Ctrl-C";
const SHELL: &str = "it runs programs of Linux; `without_linux` has `record`";

const RECORDING: LeftOut = &[
    ("a_child_process_that_inherits", PROCESS_IDS),
    ("a_directory_or_a_pattern_names", PROCESS_IDS),
    ("an_unrelated_process_does_not", PROCESS_IDS),
    ("reports_need_only_the_trace", PROCESS_IDS),
    ("the_default_file_is_named", PROCESS_IDS),
    ("xray_options_start_a_recording", PROCESS_IDS),
    ("a_dataset_is_private", UNIX_FILES),
    ("a_full_device", UNIX_FILES),
    ("a_pipe_", UNIX_FILES),
    ("a_file_that_fills_up", UNIX_CALLS),
    ("a_set_id_program", UNIX_CALLS),
    ("a_library_in_a_namespace", UNIX_CALLS),
    ("errno_is_as", UNIX_CALLS),
    ("fork", UNIX_CALLS),
    ("machine::", UNIX_CALLS),
    ("memory::", UNIX_CALLS),
    ("the_user_id_can_be_set", UNIX_CALLS),
    ("without_the_programs_allocator", UNIX_CALLS),
    ("a_handler_", SIGNALS),
    ("a_signal", SIGNALS),
    ("endings::an_event_before_main", "at a stack overflow Wine 8 ends the thread, and runs no handler"),
    ("endings::stack_overflow", "likewise"),
    ("a_crash_inside_the_allocator", "an abort runs no handler on Windows"),
    ("a_graceful_shutdown", SIGNALS),
    ("handlers::", SIGNALS),
    ("handlers_that_were_there_first", SIGNALS),
    ("jump", SIGNALS),
    ("panic_abort_and_fault", SIGNALS),
    ("process_1_ends", SIGNALS),
    ("races::", SIGNALS),
    ("signals", SIGNALS),
    ("snapshots_stay_within_the_disk_budget", SIGNALS),
    ("the_writer_takes_no_signal", SIGNALS),
    ("calls_in_destructors", "the main thread's come after the exit; `without_linux` has the others"),
    ("record::", SHELL),
];
const COMMAND: LeftOut = &[
    ("a_file_on_standard_input", "Wine cannot identify a file that Linux has opened; `without_linux` has it"),
    ("a_terminal_gets", "Wine's console wraps and redraws the text"),
    ("the_browser_is_not_given_the_secret", "its browser is a shell script"),
    (
        "with_1024_descriptors",
        "Windows has no such limit, so the command does not look for the one under Wine",
    ),
    ("the_page_works_in_firefox", "the server is the same as for Chromium"),
];
const EXPORTS: LeftOut = &[
    ("a_missing_temporary_folder", "Wine sets TMP itself"),
    ("a_full_disk", UNIX_FILES),
    ("an_existing_output_is_opened_in_place", UNIX_FILES),
    ("new_files_are_private", UNIX_FILES),
];

pub(super) fn test(sh: &Shell, rust: &Toolchain) -> Result<()> {
    oracles::install(sh)?;
    let wine = Wine::start(sh, rust)?;
    let packages = ["flightline-cli", "flightline-tests", "flightline-test-plugin", "flightline-wait-tests"];
    wine.cargo("build")
        .args(packages.map(|name| format!("--package={name}")))
        .args(PROGRAMS.map(|name| format!("--bin={name}")))
        .arg("--lib")
        .run()?;
    // As a game is shipped.
    let optimised = [
        "--release",
        "--package=flightline-benches",
        "--bin=cost",
        "--package=flightline-tests",
        "--bin=scenario",
    ];
    wine.cargo("build").args(optimised).env("CARGO_PROFILE_RELEASE_PANIC", "abort").run()?;

    let program = |profile: &str, name: &str| wine.built(profile).join(name).with_extension("exe");
    let stand_ins = PROGRAMS.map(|name| wine.add_stand_in(name, &program("debug", name)));
    let folder = stand_ins.into_iter().collect::<Result<Vec<_>>>()?.remove(0);
    let duckdb = oracles::duckdb(sh)?;
    let run = |(tests, left_out): (&str, Vec<_>)| {
        // Once in some thousand starts, Linux puts Wine 8's heap at an address that Windows programs need.
        let cargo = cmd!(sh, "setarch --addr-no-randomize cargo test --locked --workspace --test={tests}")
            .envs(wine.variables())
            .env("FLIGHTLINE_TEST_PROGRAMS", &folder)
            .env("FLIGHTLINE_TEST_CLI", folder.join("flightline"))
            .env("FLIGHTLINE_TEST_EXECUTABLE", program("debug", "scenario"))
            .env("FLIGHTLINE_TEST_ABORTING", program("release", "scenario"))
            .env("FLIGHTLINE_TEST_WINDOWS", "1")
            .env("DUCKDB", &duckdb);
        run_all_but(cargo, &left_out, &format!("the tests `{tests}` for Windows, under Wine"))
    };
    let suites = [
        ("without_linux", vec![("posix::", "they are for macOS")]),
        ("recording", [NEEDS_LINUX, RECORDING].concat()),
        ("waits", vec![]),
        ("cli", COMMAND.to_vec()),
        ("exports", EXPORTS.to_vec()),
    ];
    let unit = || {
        let cargo = wine.cargo("test").args([
            "--lib",
            "--package=flightline",
            "--package=flightline-format",
            "--package=flightline-analysis",
        ]);
        run_all_but(
            cargo,
            &[("a_file_that_was_closed", "Wine 8 cannot rename a file over one that is open")],
            "the unit tests for Windows, under Wine",
        )
    };
    crate::all_succeed(suites.into_iter().map(run).chain(std::iter::once_with(unit)))?;
    measure(sh, &wine)
}

/// Prints the median of several processes.
fn measure(sh: &Shell, wine: &Wine<'_>) -> Result<()> {
    const PROCESSES: usize = 9;
    let (cost, scratch) = (wine.built("release").join("cost.exe"), tempfile::tempdir()?);
    let _in_scratch = sh.push_dir(scratch.path());
    for mode in ["flight", "stream"] {
        let run = |_| {
            cmd!(sh, "wine {cost}")
                .envs(wine.variables())
                .envs([("FLIGHTLINE", mode), ("FLIGHTLINE_OUTPUT", "t.xray"), ("FLIGHTLINE_QUIET", "1")])
                .read()
        };
        let outputs = (0..PROCESSES).map(run).collect::<Result<Vec<_>, _>>()?;
        for (index, case) in outputs[0].lines().filter_map(|line| line.split(' ').next()).enumerate() {
            let floors = |output: &String| output.lines().nth(index)?.split(' ').nth(1)?.parse::<f64>().ok();
            let mut all =
                outputs.iter().map(floors).collect::<Option<Vec<_>>>().context("a figure is missing")?;
            all.sort_by(f64::total_cmp);
            println!(
                "{mode}, {case}: {:.2} floors ({:.2} to {:.2})",
                all[PROCESSES / 2],
                all[0],
                all[PROCESSES - 1]
            );
        }
    }
    Ok(())
}
