use flightline_format::Event;
use flightline_format::event::Ending;
use flightline_tests::{Run, Trace};

use crate::{assert_runs_up_to, scenario};

fn flight(words: &str) -> Run {
    scenario(words).mode("flight").set("BUFFER", "64k")
}

fn open_calls(trace: &Trace, thread: &str) -> Vec<&'static str> {
    trace.thread(thread).open.iter().map(|&id| trace.short_name(id)).collect()
}

#[test]
fn a_signal_takes_a_snapshot_with_whole_stacks_and_recording_goes_on() {
    for (setting, signal) in [("", libc::SIGUSR2), (" sigHUP ", libc::SIGHUP)] {
        let running = flight("hung").set("SIGNAL", setting).spawn();
        running.wait_for("ready");
        assert_eq!(std::fs::read_dir(running.path("")).unwrap().count(), 0);
        running.signal(signal);
        running.wait_until(|| running.path("t.1.xray.map").exists());
        let finished = running.succeed();
        assert_eq!(finished.trace_names(), ["t.1.xray", "t.2.xray"]);

        let trace = finished.read("t.1.xray");
        assert_eq!(trace.ending(), Some((Ending::SnapshotSignal, signal)));
        assert_eq!(
            (open_calls(&trace, "main"), open_calls(&trace, "stuck")),
            (vec!["hung"], vec!["serve", "wait_for_ever"])
        );
        assert!(
            trace.outline("main").starts_with("clipped:") && trace.outline("stuck").starts_with("clipped:")
        );
        assert_eq!(trace.outline("ended"), "numbered{}");
        let numbers: Vec<_> = trace.call_arguments().into_iter().filter(|&number| number != 7).collect();
        assert_runs_up_to(&numbers, 50_000);
        assert!((700..1200).contains(&numbers.len()), "{}", numbers.len());
        assert_eq!(open_calls(&finished.read("t.2.xray"), "main"), [""; 0]);
    }
}

#[test]
fn with_no_snapshot_signal_it_keeps_its_meaning() {
    let running = flight("hung").set("SIGNAL", "none").spawn();
    running.wait_for("ready");
    running.signal(libc::SIGUSR2);
    assert_eq!(running.wait().signal(), Some(libc::SIGUSR2));
}

#[test]
fn a_stack_deeper_than_the_window_is_whole() {
    let trace = flight("recursion 4000 snapshot").succeed().read("deep.xray");
    assert_eq!(open_calls(&trace, "deep"), ["descend"; 4000]);
}

#[test]
fn a_trigger_keeps_the_slow_moment_from_being_lapped() {
    for (rule, name) in
        [("*::handle>250ms", "handle"), ("nothing>1s, frame > 250ms", "frame"), ("tick>250ms", "tick")]
    {
        let finished = flight("slow_then_lap").set("TRIGGER", rule).succeed();
        assert_eq!(finished.trace_names(), ["t.1.xray", "t.2.xray"]);
        let trace = finished.read("t.1.xray");
        assert_eq!(trace.ending(), Some((Ending::Trigger, 0)));
        assert_runs_up_to(&trace.call_arguments(), 21);
        assert_eq!((trace.entries("leaf"), open_calls(&trace, "main")), (63, vec!["slow_then_lap"]));
        assert!(trace.durations("handle")[20] >= 300_000_000);
        let is_the_reason = |event| matches!(event, Event::Trigger { duration, name: of, .. } if of.as_str().ends_with(name) && trace.ns(duration) >= 300_000_000);
        assert!(trace.events().any(is_the_reason));
        assert_eq!(finished.read("t.2.xray").call_arguments().len(), 0);
        assert_eq!(
            finished.stderr.contains(r#""nothing>1s" matched"#),
            name == "frame",
            "{}",
            finished.stderr
        );
    }
}

#[test]
fn triggers_are_rate_limited_and_the_rest_are_counted() {
    let finished = flight("slow_often").set("TRIGGER", "frame>1ms").succeed();
    let triggered = finished.trace_names().len() - 1;
    assert!((1..5).contains(&triggered));
    assert!(
        finished.stderr.contains(&format!("{} triggers came too soon", 20 - triggered)),
        "{}",
        finished.stderr
    );
}

#[test]
fn only_the_latest_ended_threads_are_kept() {
    let finished = flight("short_threads 3000").succeed();
    let mut numbers = finished.read("t.1.xray").call_arguments();
    numbers.sort_unstable();
    assert!(
        numbers.ends_with(&(2800..3000).collect::<Vec<_>>()) && numbers.len() < 2900,
        "{}",
        numbers.len()
    );
}

#[test]
fn snapshots_stay_within_the_disk_budget() {
    let running = scenario("hung").mode("flight").set("MAX_SIZE", "256k").spawn();
    running.wait_for("ready");
    for number in 1..=3 {
        running.signal(libc::SIGUSR2);
        running.wait_until(|| running.path(&format!("t.{number}.xray.map")).exists());
    }
    let finished = running.succeed();
    let size = finished.size_of_files();
    assert!((64 << 10..=256 << 10).contains(&size), "{size}");
    assert_eq!(open_calls(&finished.read("t.4.xray"), "stuck"), ["serve", "wait_for_ever"]);
}
