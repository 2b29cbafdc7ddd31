//! Every released variable, with each kind of value that it takes.

use std::time::Duration;

use flightline::{Clock, Config, Mode, OnFull};

/// Variables, and the settings that they ask for.
fn cases() -> Vec<(&'static str, Config)> {
    let (new, micros) = (Config::new, Duration::from_micros);
    let counters = "off-cpu,page-faults,context-switches,instructions,cycles,cache-misses";
    vec![
        ("FLIGHTLINE=off|0|false|no", new().mode(Mode::Off)),
        ("FLIGHTLINE=stream|1|on|true|yes| STREAM |", new()),
        ("FLIGHTLINE=flight", new().mode(Mode::Flight)),
        ("FLIGHTLINE_OUTPUT=%e.%p.%%.xray", new().output("%e.%p.%%.xray")),
        ("FLIGHTLINE_BUFFER=4MiB|4m|4096k|4194304", new().buffer(4 << 20)),
        ("FLIGHTLINE_ON_FULL=drop", new().on_full(OnFull::Drop)),
        ("FLIGHTLINE_ON_FULL=wait", new().on_full(OnFull::Wait)),
        ("FLIGHTLINE_FILTER=app::*,-app::math::*", new().filter("app::*,-app::math::*")),
        ("FLIGHTLINE_MIN_DURATION=5000000ns|5000us|5ms|0.005s", new().min_duration(micros(5000))),
        ("FLIGHTLINE_MIN_DURATION=0", new()),
        ("FLIGHTLINE_MAX_DEPTH=12", new().max_depth(12)),
        ("FLIGHTLINE_BUDGET=2%", new().budget(2.0)),
        ("FLIGHTLINE_BUDGET=none|off", new().no_budget()),
        ("FLIGHTLINE_TRIGGER=frame>20ms,app::handle>5ms", new().trigger("frame>20ms,app::handle>5ms")),
        ("FLIGHTLINE_SIGNAL=USR1", new().signal("USR1")),
        ("FLIGHTLINE_SIGNAL=10", new().signal("10")),
        ("FLIGHTLINE_SIGNAL=none", new().signal("none")),
        ("FLIGHTLINE_PERSIST=rings", new().persist("rings")),
        ("FLIGHTLINE_MAX_SIZE=2GiB", new().max_size(2 << 30)),
        (
            "FLIGHTLINE_COUNTERS=off-cpu,page-faults,context-switches,instructions,cycles,cache-misses",
            new().counters(counters),
        ),
        ("FLIGHTLINE_COUNTERS=allocations", new().counters("allocations")),
        ("FLIGHTLINE_COUNTERS=wakes", new().counters("wakes")),
        ("FLIGHTLINE_SAMPLE=off", new().sample("off")),
        ("FLIGHTLINE_SAMPLE=1kHz", new().sample("1kHz")),
        ("FLIGHTLINE_CLOCK=auto", new().clock(Clock::Auto)),
        ("FLIGHTLINE_CLOCK=tsc", new().clock(Clock::Tsc)),
        ("FLIGHTLINE_CLOCK=monotonic", new().clock(Clock::Monotonic)),
        ("FLIGHTLINE_WRITER_CPU=0", new().writer_cpu(0)),
        ("FLIGHTLINE_QUIET=0", new().quiet(false)),
        ("FLIGHTLINE_QUIET=1", new().quiet(true)),
        ("FLIGHTLINE_CONTROL=0", new().control(false)),
        ("FLIGHTLINE_CONTROL=1", new().control(true)),
        ("FLIGHTLINE_ITT=marks|calls", new()),
        ("XRAY_OPTIONS=patch_premain=true xray_mode=xray-fdr", new().output("xray-log.%e.%p")),
        ("XRAY_OPTIONS=xray_mode=xray-basic:xray_logfile_base=t.", new().output("t.%e.%p")),
        ("XRAY_FDR_OPTIONS=func_duration_threshold_us=5", new().min_duration(micros(5))),
        ("XRAY_FDR_OPTIONS=buffer_size=16384,buffer_max=4", new().buffer(1 << 16)),
    ]
}

/// Each `NAME=value` of the cases, whose values have `|` between them.
fn assignments() -> impl Iterator<Item = (String, Config)> {
    cases().into_iter().flat_map(|(case, config)| {
        let (name, values) = case.split_once('=').expect("a case names its variable");
        values.split('|').map(move |value| (format!("{name}={value}"), config.clone()))
    })
}

pub(crate) fn list() {
    assignments().for_each(|(assignment, _)| println!("{assignment}"));
}

/// Panics unless the environment, which holds `assignment`, asks for its settings.
pub(crate) fn check(assignment: &str) {
    let (_, expected) = assignments().find(|(known, _)| known == assignment).expect("it was listed");
    assert_eq!(Config::from_env().expect("the value is valid"), expected, "{assignment}");
}
