//! The work of `cargo xtask stress`: kills at random moments, endings that race, and more threads than any test starts.
//!
//! `stress SEED KILLS SHORT_THREADS` runs all of it, and `stress SEED` the one kill with that seed.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use flightline_format::event::Ending;
use flightline_tests::{Finished, Item, Run, Thread, Trace, cli};

const COUNTING_THREADS: usize = 2;
const LIVE_THREADS: u64 = 1000;

/// How much the peak memory may grow over the last three quarters of the short-lived threads. Keeping as little
/// as a page of each would take 4 KiB a thread.
const FLAT_KIB: u64 = 24 << 10;

fn main() {
    let numbers: Vec<u64> = env::args().skip(1).map(|word| word.parse().expect("a number")).collect();
    match numbers[..] {
        [seed] => kill_and_check(Plan::new(seed)),
        [seed, kills, short] => {
            kill_often(seed, kills);
            race_endings(seed, kills);
            for mode in ["stream", "flight"] {
                live_threads(mode);
                short_threads(mode, short);
            }
        }
        _ => panic!("usage: stress SEED [KILLS SHORT_THREADS]"),
    }
}

fn scenario(words: &str, mode: &str) -> Run {
    Run::new(env::current_exe().unwrap().with_file_name("scenario")).args(words).mode(mode)
}

/// Each in a process of its own, because a [`Trace`] never gives its memory back.
fn kill_often(first_seed: u64, kills: u64) {
    let this = env::current_exe().unwrap();
    for seed in (0..kills).map(|index| first_seed.wrapping_add(index)) {
        let status = Command::new(&this).arg(seed.to_string()).status().unwrap();
        assert!(status.success(), "`{} {seed}` failed: {:?}", this.display(), Plan::new(seed));
    }
    println!("{kills} kills: each was recovered up to its last call");
}

/// Gives numbers below a bound, which follow from `seed`.
fn dice(seed: u64) -> impl FnMut(usize) -> usize {
    let mut state = DefaultHasher::new();
    move |bound| {
        seed.hash(&mut state);
        (state.finish() % bound as u64) as usize
    }
}

/// Has something else end the process just after a fatal signal, and compares the status with that of recording off.
fn race_endings(seed: u64, races: u64) {
    let mut below = dice(seed);
    for _ in 0..races {
        let signal = [libc::SIGSEGV, libc::SIGABRT, libc::SIGTERM, libc::SIGINT, libc::SIGILL][below(5)];
        let other = ["return", "exit", "stop", "hangup", "fault"][below(5)];
        let (mask, mode, longest) =
            (["open", "blocking"][below(2)], ["stream", "flight"][below(2)], 1 << below(14));
        let words = format!("race {signal} {other} {mask} {}", below(longest));
        let [off, on] = ["off", mode].map(|mode| scenario(&words, mode).finish().status);
        assert_eq!(on, off, "`scenario {words}` in {mode}");
    }
    let stops = 20 * races;
    for recording in ["off", "on"] {
        scenario(&format!("signal_during_stop {stops} {recording}"), "off").succeed();
    }
    println!(
        "{races} races to end, and {stops} signals during `stop`: each status was that of recording off"
    );
}

/// The settings and the moment of one kill.
#[derive(Clone, Copy, Debug)]
struct Plan {
    mode: &'static str,
    buffer: &'static str,
    on_full: &'static str,
    max_size: &'static str,
    /// Every call is held, and is then written (`1ns`) or left out (`60s`).
    min_duration: &'static str,
    /// The delay counts from when the threads are started, not from when the process is.
    awaits_threads: bool,
    delay: Duration,
}

impl Plan {
    fn new(seed: u64) -> Self {
        let mut below = dice(seed);
        // As many kills come within the first millisecond as after it.
        let longest = 32 << below(12);
        let (awaits_threads, delay) = (below(3) != 0, Duration::from_micros(below(longest) as u64));
        let mut pick = |choices: &[&'static str]| choices[below(choices.len())];
        Self {
            mode: pick(&["stream", "stream", "flight"]),
            buffer: pick(&["8k", "64k", "1M"]),
            on_full: pick(&["wait", "drop"]),
            max_size: pick(&["", "256k"]),
            min_duration: pick(&["", "", "", "1ns", "1ns", "60s"]),
            awaits_threads,
            delay,
        }
    }
}

fn kill_and_check(plan: Plan) {
    let running = scenario(&format!("sequence {COUNTING_THREADS}"), plan.mode)
        .set("PERSIST", "rings")
        .set("BUFFER", plan.buffer)
        .set("ON_FULL", plan.on_full)
        .set("MAX_SIZE", plan.max_size)
        .set("MIN_DURATION", plan.min_duration)
        .spawn();
    if plan.awaits_threads {
        running.wait_for("ready");
    }
    std::thread::sleep(plan.delay);
    running.signal(libc::SIGKILL);
    let killed = running.finish();
    assert_eq!((killed.signal(), killed.stderr.as_str()), (Some(libc::SIGKILL), ""));

    let progress = fs::read(killed.path("progress")).unwrap_or_default();
    let count_at = |at: usize| Some(u64::from_le_bytes(*progress.get(at..)?.first_chunk()?));
    let counts: [u64; COUNTING_THREADS] = std::array::from_fn(|index| count_at(64 * index).unwrap_or(0));
    let recovery = cli("recover -o", &[&killed.path("whole.xray"), &killed.path("rings")]);
    let said = String::from_utf8_lossy(&recovery.stderr);
    if !recovery.status.success() {
        let began_nothing = recovery.status.code() == Some(1) && !killed.path("progress").exists();
        return assert!(began_nothing, "{said}");
    }
    assert!(!said.contains("warning"), "{said}");
    let mut traces = earlier_parts(&killed);
    traces.push(killed.read("whole.xray"));
    assert_eq!(traces[traces.len() - 1].ending(), Some((Ending::Recovery, 0)));
    for (index, count) in counts.into_iter().enumerate().filter(|&(_, count)| count != 0) {
        check_thread(plan, &traces, &format!("counter-{index}"), count);
    }
}

/// The parts that are left from before the one which the recovery carries on, oldest first.
fn earlier_parts(killed: &Finished) -> Vec<Trace> {
    let recording = fs::read_dir(killed.path("rings")).unwrap().next().unwrap().unwrap().path();
    let Ok(current) = fs::read_link(recording.join("stream")) else { return Vec::new() };
    let names = killed.trace_names().into_iter().filter(|name| name.starts_with("t."));
    let parts: Vec<_> =
        names.take_while(|name| !current.ends_with(name)).map(|name| killed.read(&name)).collect();
    assert!(parts.iter().all(|part| part.ending() == Some((Ending::Rotation, 0))));
    parts
}

/// Checks that `traces` hold what thread `name` did up to the kill, by which it had finished `count` rounds.
fn check_thread(plan: Plan, traces: &[Trace], name: &str, count: u64) {
    let in_traces = traces.iter().flat_map(|trace| trace.threads.values().map(move |thread| (trace, thread)));
    let parts: Vec<(&Trace, &Thread)> = in_traces.filter(|(_, thread)| thread.name == name).collect();
    let &(trace, last) = parts.last().unwrap_or_else(|| panic!("{name} is missing"));
    assert_eq!(trace.short_name(last.open[0]), "count_for_ever");
    let items = || parts.iter().flat_map(|(_, thread)| &thread.items).map(|&(_, item)| item);
    let numbers: Vec<u64> =
        items().filter_map(|item| if let Item::CallArgument(it) = item { Some(it) } else { None }).collect();
    if plan.min_duration == "60s" {
        return assert_eq!(numbers, [0; 0]);
    }
    assert!(numbers.is_sorted_by(|a, b| a < b), "{name} has a call twice");
    assert!(numbers.last().is_none_or(|&last| last <= count), "{name} has a call that it never made");
    if plan.mode == "flight" || plan.on_full == "wait" {
        let (first, last) = (numbers[0], numbers[numbers.len() - 1]);
        assert!(last + 1 >= count, "{name} ends at {last} of {count}");
        assert_eq!(last + 1 - first, numbers.len() as u64, "{name} has a hole");
        assert_eq!(trace.dropped_calls(), 0);
    }
    if plan.mode == "stream" && plan.max_size.is_empty() {
        // Round `n` is a numbered call, the store of the count, and `n % 7` more calls.
        let leaves = |rounds: u64| (0..rounds).map(|round| round % 7).sum::<u64>();
        let made = 1 + count + leaves(count - 1)..=2 + count + leaves(count);
        let weight = |item| match item {
            Item::Enter(_) => 1,
            Item::Event(flightline_format::Event::Gap { calls, .. }) => calls,
            _ => 0,
        };
        let accounted = items().map(weight).sum();
        assert!(made.contains(&accounted), "{name} accounts for {accounted} calls of {made:?}");
    }
}

/// Reads each snapshot that the program took along the way, and gives the trace that it wrote at its end.
fn final_trace(finished: &Finished, mode: &str) -> Trace {
    let snapshots: Vec<_> = finished.trace_names().into_iter().filter(|name| name.starts_with('s')).collect();
    assert_eq!(snapshots.is_empty(), mode == "stream");
    for name in snapshots {
        assert_eq!(finished.read(&name).ending(), Some((Ending::Request, 0)));
    }
    let trace = finished.read(if mode == "stream" { "t.xray" } else { "t.1.xray" });
    assert_eq!(trace.ending(), Some((Ending::Exit, 0)));
    trace
}

fn live_threads(mode: &str) {
    let trace = final_trace(&scenario(&format!("live_threads {LIVE_THREADS}"), mode).succeed(), mode);
    let threads = trace.threads.len() as u64;
    assert!(threads >= if mode == "stream" { LIVE_THREADS } else { 256 }, "{threads} threads");
    assert_eq!((trace.entries("leaf"), trace.dropped_calls()), (20 * threads, 0));
    println!("{LIVE_THREADS} live threads, {mode}: {threads} are in the last trace, each whole");
}

fn short_threads(mode: &str, count: u64) {
    let finished = scenario(&format!("short_threads {count}"), mode).set("ON_FULL", "wait").succeed();
    let trace = final_trace(&finished, mode);
    let numbers = trace.call_arguments();
    let kept: HashSet<u64> = numbers.iter().copied().collect();
    let oldest = if mode == "stream" { 0 } else { count.saturating_sub(200) };
    assert!(kept.len() == numbers.len() && (oldest..count).all(|number| kept.contains(&number)));
    let (early, late) = (finished.number("early_kib"), finished.number("late_kib"));
    println!(
        "{count} short-lived threads, {mode}: peak memory {early} KiB after a quarter, {late} KiB at the end"
    );
    assert!(late <= early + FLAT_KIB, "memory grows");
}
