use flightline_format::Event;
use flightline_format::event::PerfCounter;
use flightline_tests::{Run, Trace, cli, cli_json};

use crate::{SCENARIO, scenario};

#[test]
#[cfg(target_arch = "x86_64")]
fn a_backward_step_of_the_counter_gives_no_negative_or_huge_duration() {
    for step in [2500, 1u64 << 33] {
        let trace = scenario(&format!("backward_step {step}")).stream().set("CLOCK", "tsc").succeed().trace();
        let calls = &trace.calls()[1..];
        // The program's counter moves by 1,000 at each reading.
        assert!(calls.len() == 7 && calls.iter().all(|(_, from, to)| to - from < 100_000), "{calls:?}");
        assert!(calls[5].2 > calls[5].1, "time stands still after the step: {calls:?}");
    }
}

/// A figure of a function in an `account` report.
fn figure(report: &serde_json::Value, function: &str, field: &str) -> f64 {
    let rows = report["functions"].as_array().unwrap();
    let row =
        rows.iter().find(|row| row["name"].as_str().unwrap().ends_with(&format!("::{function}"))).unwrap();
    row[field].as_f64().unwrap()
}

/// The part of a function's time that it spent in `state`.
fn share(report: &serde_json::Value, function: &str, state: &str) -> f64 {
    figure(report, function, state) / figure(report, function, "total_ns")
}

/// On a busy machine the function may be preempted too, for any time.
#[track_caller]
fn assert_slept(report: &serde_json::Value, function: &str, planted_ms: f64) {
    let blocked_ms = figure(report, function, "blocked_ns") / 1e6;
    assert!(blocked_ms > 0.9 * planted_ms && share(report, function, "running_ns") < 0.1, "{report}");
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn time_off_the_cpu_is_told_apart() {
    // Under a minimum duration, a call's entry is written only after the intervals inside it are known.
    for (mode, min_duration) in [("stream", ""), ("stream", "1ms"), ("flight", "")] {
        let run = scenario("sleeps_and_spins").mode(mode).set("MIN_DURATION", min_duration);
        let finished = run.set("COUNTERS", "off-cpu").succeed();
        let report = cli_json("account", &[&finished.trace().path]);
        let shares =
            |name| ["running_ns", "preempted_ns", "blocked_ns"].map(|state| share(&report, name, state));
        // Other tests may take the CPU from the spinner, but nothing makes it block.
        let ([spinning, _, stuck], [_, contended, _]) = (shares("spinner"), shares("rival"));
        assert!(stuck < 0.1 && spinning > 0.0 && contended > 0.3, "{report}");
        assert_slept(&report, "sleeper", 150.0);
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn time_off_the_cpu_is_unknown_for_a_thread_that_was_refused() {
    for mode in ["stream", "flight"] {
        let finished = scenario("sleeps_unwatched").mode(mode).set("COUNTERS", "off-cpu").succeed();
        assert_eq!(finished.stderr.matches("off-cpu is not recorded").count(), 1, "{}", finished.stderr);
        let report = cli_json("account", &[&finished.trace().path]);
        assert!(share(&report, "watched", "blocked_ns") > 0.5, "{report}");
        assert!(share(&report, "unwatched", "running_ns") < 0.001, "{report}");
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn time_off_the_cpu_keeps_to_the_disk_budget() {
    let finished = scenario("naps 6000").stream().set("COUNTERS", "off-cpu").set("MAX_SIZE", "64k").succeed();
    let size = finished.size_of_files();
    assert!(size <= 64 << 10 && finished.trace_names().len() > 1, "{size} bytes in {:?}", finished.files());
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_recovered_sleep_is_not_taken_for_running() {
    let finished =
        scenario("naps 0 die").stream().set("COUNTERS", "off-cpu").set("PERSIST", "rings").finish();
    let whole = finished.path("whole.xray");
    assert!(cli("recover -o", &[&whole, &finished.path("rings")]).status.success());
    let report = cli_json("account", &[&whole]);
    assert!(share(&report, "last_nap", "running_ns") < 0.5, "{report}");
}

fn totals(trace: &Trace, wanted: PerfCounter) -> Vec<u64> {
    let total = |event| match event {
        Event::PerfSample { counter, total } if counter == wanted => Some(total),
        _ => None,
    };
    trace.events().filter_map(total).collect()
}

#[test]
fn counters_are_read_at_marks_and_frames_or_refused_once() {
    let counters = "page-faults, Context-Switches,instructions,cycles,cache-misses";
    let finished = scenario("touches_pages").stream().set("COUNTERS", counters).succeed();
    let trace = finished.trace();
    let [faults, switches] =
        [PerfCounter::PageFaults, PerfCounter::ContextSwitches].map(|it| totals(&trace, it));
    assert!(faults.len() == 6 && faults[1] - faults[0] < 250 && faults[3] - faults[2] >= 500, "{faults:?}");
    assert!(switches[5] > switches[4]);
    for counter in [PerfCounter::Instructions, PerfCounter::Cycles, PerfCounter::CacheMisses] {
        let (samples, refusals) = (
            totals(&trace, counter),
            finished.stderr.matches(&format!(" {} is not recorded: ", counter.name())).count(),
        );
        assert!(
            matches!((samples.len(), refusals), (6, 0) | (0, 1)) && samples.is_sorted(),
            "{}",
            finished.stderr
        );
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn hardware_counters_are_read_if_the_kernel_grants_them() {
    let run = scenario("touches_pages").stream().set("COUNTERS", "instructions,cycles,cache-misses");
    let finished = run.preload("software_counters").succeed();
    for counter in [PerfCounter::Instructions, PerfCounter::Cycles, PerfCounter::CacheMisses] {
        let faults = totals(&finished.trace(), counter);
        assert_eq!(faults.len(), 6, "{}", finished.stderr);
        assert!(faults[1] - faults[0] < 250 && (500..750).contains(&(faults[3] - faults[2])), "{faults:?}");
    }
}

#[test]
#[ignore = "needs perf_event_open and two cores: run `cargo xtask test`"]
fn a_counter_that_has_missed_some_of_its_threads_time_ends_there() {
    let run = Run::under("taskset -c 0", SCENARIO).args("touches_pages").stream().set("COUNTERS", "cycles");
    let finished = run.preload("software_counters").env("COUNTING_CORE", "1").succeed();
    assert!(totals(&finished.trace(), PerfCounter::Cycles).len() < 2);
    assert_eq!(finished.stderr.matches("hybrid CPU").count(), 1, "{}", finished.stderr);
}

#[test]
#[ignore = "needs perf_event_open and root: run `cargo xtask test`"]
fn time_off_the_cpu_is_right_in_a_time_namespace() {
    let run = Run::under("unshare --time --monotonic 1000 --fork", SCENARIO).args("sleeps_and_spins");
    let finished = run.stream().set("COUNTERS", "off-cpu").succeed();
    let report = cli_json("account", &[&finished.trace().path]);
    assert_slept(&report, "sleeper", 150.0);
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs root: run `cargo xtask test`"]
fn a_clock_source_that_is_only_named_after_the_tsc_does_not_vouch_for_it() {
    use flightline_format::event::ClockSource;
    let list = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
    let script =
        format!("echo hyperv_clocksource_tsc_page acpi_pm > list && mount --bind list {list} && exec \"$@\"");
    let mut run = Run::native("unshare").args("--mount sh -c");
    run.command.args([&script, "sh", SCENARIO]);
    let trace = run.args("calls 1").stream().succeed().trace();
    assert!(
        trace.events().any(|event| matches!(event, Event::Process { clock: ClockSource::Monotonic, .. }))
    );
}
