//! Frames and their causes.

use flightline_format::event::{OffCpuState, Origin, PerfCounter, TaskOutcome};
use flightline_format::{Event, Text};

use super::{QUIET, gap, off_cpu, open};
use crate::model::frames::{Cause, Explanation, Frame};
use crate::report::frames::{Frames, Wanted, frames};
use crate::testing::TraceBuilder;
use crate::trace::{Selection, Trace, Window};

fn find_frames(trace: &Trace, limit: usize) -> Frames {
    frames(trace, &Selection::all(trace), "frame", Wanted::top(limit), QUIET).unwrap()
}

fn causes<'a>(trace: &'a Trace, frames: &Frames) -> Vec<(&'a str, u64)> {
    let causes = frames.slowest[0].explanation.causes.iter();
    causes.map(|cause| (&*trace.function(cause.function).name, cause.excess_ns)).collect()
}

#[test]
fn a_slow_frame_is_blamed_on_what_grew_not_on_what_is_large_or_always_busy() {
    let (mut builder, mut now) = (TraceBuilder::new(), 0);
    let faults = |total| Event::PerfSample { counter: PerfCounter::PageFaults, total };
    builder.mark("frame", 0).event(faults(0));
    for index in 0..300 {
        let (load, extra_faults) = (if index == 170 { 310 } else { 10 }, if index < 170 { 0 } else { 40 });
        builder.call("render", now, now + 1000).enter("load", now + 1000);
        if index == 170 {
            builder.event(off_cpu(OffCpuState::Blocked, now + 1005, now + 1305));
        }
        now += 1000 + load;
        builder.exit("load", now).mark("frame", now).event(faults(2 * (index + 1) + extra_faults));
    }
    let trace = open(builder.block(2, 0).call("background", 0, now));
    let frames = find_frames(&trace, 3);
    assert_eq!((frames.durations.count(), frames.durations.max()), (300, 1310));
    assert_eq!(frames.slowest.iter().map(|slow| slow.index).collect::<Vec<_>>(), [170, 0, 1]);
    assert_eq!(causes(&trace, &frames), [("load", 300)]);
    let explanation = &frames.slowest[0].explanation;
    assert_eq!((explanation.counters["page-faults"], frames.usual_counters["page-faults"]), (42, 2));
    assert_eq!(explanation.split.map(|split| (split.running_ns, split.blocked_ns)), Some((1010, 300)));
}

#[test]
fn frames_of_guards_overlap_and_cross_threads() {
    let (mut builder, name) = (TraceBuilder::new(), Text::new("frame"));
    for id in 0..3 {
        builder.event_at(Event::FrameBegin { id, name }, id * 100);
    }
    builder.block(2, 0).event_at(Event::FrameEnd { id: 0, duration: 120, name }, 120);
    builder.event_at(Event::FrameEnd { id: 2, duration: 120, name }, 320).call("upload", 400, 900);
    let trace = open(builder.event(Event::FrameEnd { id: 1, duration: 800, name }));
    let frames = find_frames(&trace, 1);
    let slow = &frames.slowest[0];
    assert_eq!((frames.durations.count(), slow.index, slow.frame.start), (3, 1, 100));
    assert_eq!(causes(&trace, &frames), [("upload", 500)]);
}

#[test]
fn a_lone_frame_is_explained_by_all_that_ran_in_it() {
    let trace = open(TraceBuilder::new().mark("frame", 0).script("f>0 g>5 g<25 f<30").mark("frame", 30));
    assert_eq!(causes(&trace, &find_frames(&trace, 1)), [("g", 20), ("f", 10)]);
}

#[test]
fn lost_marks_do_not_make_a_long_frame() {
    let mut builder = TraceBuilder::new();
    builder.mark("frame", 0).mark("frame", 10).event(gap(0, 5, 15, 65)).mark("frame", 70);
    builder.enter("f", 70).event(gap(3, 0, 72, 80)).exit("f", 90).mark("frame", 90);
    let trace = open(&builder);
    let frames = find_frames(&trace, 1);
    assert_eq!((frames.durations.count(), frames.durations.max(), frames.broken), (2, 20, 1));
    assert_eq!(causes(&trace, &frames), [("f", 12)]);
}

#[test]
fn a_gap_that_began_before_an_open_call_is_not_its_callers_time() {
    let mut builder = TraceBuilder::new();
    builder.mark("frame", 0).script("main>0 f>100").event(gap(3, 0, 60, 150)).script("f<170 main<200");
    let trace = open(builder.mark("frame", 200));
    assert_eq!(causes(&trace, &find_frames(&trace, 1)), [("main", 90), ("f", 20)]);
}

/// Writes what a server does. `@2:40` goes to thread 2 at time 40, and `[7:40` and `]7:50` begin and end frame 7.
/// `f/3>40` enters the first poll of task 3, and `f/3+40` a later one; `f/3<50` leaves it pending, and `f/3!50`
/// ready. `f/3x50` drops it, and `?:50` tells of lost calls.
fn serve(script: &str) -> Trace {
    let (mut builder, name, mut begun) = (TraceBuilder::new(), Text::new("frame"), [0; 10]);
    for step in script.split_whitespace() {
        let (what, time) = step.split_at(step.rfind(|c: char| !c.is_ascii_digit()).unwrap());
        let (how, time) = (&time[..1], time[1..].parse().unwrap());
        let Some((function, task)) = what.split_once('/') else {
            let id: u64 = what[1..].parse().unwrap_or(0);
            match &what[..1] {
                "@" => builder.block(id as u32, time),
                "[" => {
                    begun[id as usize] = time;
                    builder.event_at(Event::FrameBegin { id, name }, time)
                }
                "]" => {
                    builder.event_at(Event::FrameEnd { id, duration: time - begun[id as usize], name }, time)
                }
                _ => builder.event_at(gap(1, 0, time - 1, time), time),
            };
            continue;
        };
        let (task, id) = (task.parse().unwrap(), builder.id(function));
        let end = |outcome| Event::TaskEnd { task, function: id, outcome };
        match how {
            ">" | "+" => builder.enter(function, time).event(Event::Poll { task, first: how == ">" }),
            "<" => builder.exit(function, time),
            "!" => builder.event_at(end(TaskOutcome::Completed), time).exit(function, time),
            _ => builder.event_at(end(TaskOutcome::Cancelled), time),
        };
    }
    open(&builder)
}

/// What the slowest frame awaited for how long, and its excess outside traced calls.
fn awaited(script: &str) -> (Option<String>, u64) {
    let trace = serve(script);
    let explanation = find_frames(&trace, 1).slowest.remove(0).explanation;
    let causes = explanation.causes.iter().filter(|cause| cause.awaiting_ns > 0);
    let causes = causes.map(|cause| format!("{} {}", trace.function(cause.function).name, cause.awaiting_ns));
    (explanation.knows_tasks.then(|| causes.collect::<Vec<_>>().join(", ")), explanation.untraced_excess_ns)
}

#[test]
fn a_frame_that_awaits_is_blamed_on_the_innermost_of_its_own_tasks() {
    for (case, script, expected, untraced) in [
        (
            "nested, on two threads, beside a stranger",
            "[1:0 get/1>5 load/2>6 load/2<7 get/1<8 other/9>20 other/9<21 other/9+990 other/9!991 \
             @2:500 get/1+900 load/2+901 load/2!902 get/1<903 get/1+1000 get/1!1001 ]1:1003",
            "load 894, get 97",
            7,
        ),
        (
            "one after another",
            "[1:0 a/1>0 a/1<1 a/1+101 a/1!102 b/2>150 b/2<151 other/9>160 other/9!161 b/2+451 b/2!452 ]1:452",
            "b 300, a 100",
            48,
        ),
        (
            "joined",
            "[1:0 all/1>0 f/2>0 f/2<1 f/3>1 f/3<2 all/1<2 all/1+100 f/2+100 f/2!101 f/3+101 f/3!102 all/1!102 ]1:102",
            "f 100",
            0,
        ),
        ("timed out", "[1:0 f/1>0 f/1<1 f/1x501 ]1:501", "f 500", 0),
        (
            "in a task that outlives it",
            "serve/1>0 serve/1<1 serve/1+100 [1:101 serve/1<102 serve/1+150 f/2>151 f/2<152 serve/1<153 \
             serve/1+400 f/2+400 f/2!401 ]1:402 serve/1<403 serve/1+900 serve/1!901",
            "f 248, serve 48",
            0,
        ),
    ] {
        assert_eq!(awaited(script), (Some(expected.to_owned()), untraced), "{case}");
    }
}

#[test]
fn a_frame_whose_tasks_are_not_known_names_none() {
    for (case, script) in [
        ("another frame's task", "[1:0 [2:1 f/1>2 f/1<3 f/1+90 f/1!91 ]2:92 ]1:100"),
        ("a stranger in between", "[1:0 g/9+1 g/9<2 f/1>2 f/1<3 f/1+90 f/1!91 ]1:100"),
        ("polls may be lost", "[1:0 f/1>2 f/1<3 ?:50 f/1+90 f/1!91 ]1:100"),
    ] {
        assert_eq!(awaited(script).0, None, "{case}");
    }
    let idle_on_two_threads = "[1:0 g/9+99 g/9<99 @2:0 g/8+0 g/8<0 ]1:100";
    assert_eq!(awaited(idle_on_two_threads), (None, 100));
}

#[test]
fn only_the_awaiting_that_is_more_than_usual_is_an_excess() {
    let request = |id: u64, wait: u64| {
        let (start, end) = (id * 1000, id * 1000 + wait);
        format!("[{id}:{start} f/{id}>{start} f/{id}<{start} f/{id}+{end} f/{id}!{end} ]{id}:{end} ")
    };
    let trace = serve(&[request(0, 100), request(1, 700), request(2, 100)].concat());
    assert_eq!(causes(&trace, &find_frames(&trace, 1)), [("f", 600)]);
}

#[test]
fn a_frames_own_time_comes_before_the_work_of_other_tasks_and_threads() {
    for (case, script, expected) in [
        (
            "a task of its own function",
            "[1:0 f/1>0 f/1<0 f/9>10 f/9!90 f/1+100 f/1!100 ]1:100",
            "f 100, (f 80)",
        ),
        (
            "held by a task that moves",
            "f/1>0 [1:0 f/1<10 g/8>20 g/8!95 @2:0 g/9>0 g/9!60 f/1+70 h/2>75 h/2!90 ]1:100 f/1!101",
            "f 85, h 15, (g 135)",
        ),
        ("its tasks are not known", "[1:0 g/9+1 g/9<21 f/1>22 f/1<23 f/1+90 f/1!91 ]1:100", "(g 20), (f 2)"),
    ] {
        let trace = serve(script);
        let describe = |cause: &Cause| {
            let text = format!("{} {}", trace.function(cause.function).name, cause.excess_ns);
            if cause.elsewhere.is_some() { format!("({text})") } else { text }
        };
        let causes: Vec<_> =
            find_frames(&trace, 1).slowest[0].explanation.causes.iter().map(describe).collect();
        assert_eq!(causes.join(", "), expected, "{case}");
    }
}

#[test]
fn the_slowest_share_is_blamed_on_what_most_of_it_has() {
    let (mut builder, mut now) = (TraceBuilder::new(), 0);
    builder.mark("frame", 0);
    for index in 0..1000 {
        let (function, time) = match index {
            500 => ("once", 1000),
            _ if index % 111 == 1 => ("often", 300),
            _ => ("usual", 10),
        };
        builder.call(function, now, now + time).mark("frame", now + time);
        now += time;
    }
    let (trace, wanted) = (open(&builder), Wanted { top: 1, share: Some(0.01) });
    let frames = frames(&trace, &Selection::all(&trace), "frame", wanted, QUIET).unwrap();
    assert_eq!(causes(&trace, &frames), [("once", 1000)]);
    let group = frames.group.unwrap();
    let causes =
        group.causes.iter().map(|(it, frames)| (&*trace.function(it.function).name, it.excess_ns, *frames));
    assert_eq!((group.count, group.min_ns, group.mean_ns), (10, 300, 370));
    assert_eq!(causes.collect::<Vec<_>>(), [("often", 270, 9), ("once", 100, 1)]);
}

/// Each open frame's duration so far, and its causes.
fn still_open(trace: &Trace, selection: &Selection) -> Vec<String> {
    let frames = frames(trace, selection, "frame", Wanted::top(1), QUIET).unwrap();
    let describe = |(frame, explanation): &(Frame, Explanation)| {
        let causes = explanation.causes.iter();
        let causes = causes.map(|it| format!(", {} {}", trace.function(it.function).name, it.excess_ns));
        format!("{}{}", frame.duration, causes.collect::<String>())
    };
    frames.open.iter().map(describe).collect()
}

#[test]
fn an_open_frame_is_explained_if_it_is_already_slow_and_its_end_cannot_be_lost() {
    for (case, script, expected) in [
        ("a chain", "[1:0 f/1>0 g/2>1 g/2<2 f/1<3 @2:10 [2:10 ]2:100", &["100, g 99, f 2"][..]),
        ("a holder", "f/1>0 [1:0 f/1<3 @2:10 [2:10 ]2:100", &["100, f 100"]),
        ("its task is over", "[1:0 f/1>0 f/1!3 @2:10 [2:10 ]2:100", &["100, f 3"]),
        ("too short so far", "[1:0 [2:50 ]1:100", &[]),
        ("ended on another thread", "[1:0 [2:1 ]2:2 [3:500 @2:9 ]1:9", &[]),
        ("after a loss", "?:5 [1:10 @2:20 [2:20 ]2:100", &["90"]),
    ] {
        let trace = serve(script);
        assert_eq!(still_open(&trace, &Selection::all(&trace)), expected, "{case}");
    }

    let trace = serve("[1:0 f/1>0 f/1<1 f/1+900 f/1!901 ]1:901");
    let window = Window { since: 0, until: 500 };
    assert_eq!(still_open(&trace, &Selection { window, ..Selection::all(&trace) }), ["500, f 500"]);

    let mut builder = TraceBuilder::new();
    builder.event(Event::FrameBegin { id: 1, name: Text::new("frame") });
    let trace = open(builder.block(2, 5).event(gap(0, 1, 5, 9)).call("f", 10, 90));
    assert_eq!(still_open(&trace, &Selection::all(&trace)), [""; 0]);
}

#[test]
fn a_frame_that_is_older_than_the_ring_that_may_have_ended_it_is_not_open() {
    let name = Text::new("frame");
    for (origin, expected) in [(Origin::Stream, &["100"][..]), (Origin::Snapshot, &[])] {
        let mut builder = TraceBuilder::new();
        builder.origin = origin;
        builder.event(Event::FrameBegin { id: 1, name }).event_at(Event::FrameBegin { id: 2, name }, 90);
        let trace = open(builder.block(2, 100).event(Event::FrameEnd { id: 2, duration: 10, name }));
        assert_eq!(still_open(&trace, &Selection::all(&trace)), expected);
    }
}
