//! A stream that is followed has the calls of its files.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::path::Path;

use flightline_format::event::{Ending, Origin};
use flightline_format::{Event, Text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::testing::TraceBuilder;
use crate::trace::{Follower, Pulse, Selection, Thread, Trace};
use crate::walk::{self, Call, Visitor};

/// A call's thread, name, depth and last tick, and its duration if it is whole.
type Seen = (u32, String, u32, u64, Option<u64>);

fn calls_of(trace: &Trace) -> Vec<Seen> {
    struct Collector<'a>(&'a Trace, u32, Vec<Seen>);
    impl Visitor for Collector<'_> {
        fn begin_thread(&mut self, thread: &Thread) {
            self.1 = thread.tid;
        }

        fn exit(&mut self, call: &Call) {
            let name = self.0.function(call.function).name.clone();
            self.2.push((self.1, name, call.depth, call.end_tick, call.is_whole().then_some(call.duration)));
        }

        fn event(&mut self, _: u64, event: &walk::Event<'_>) {
            assert!(!matches!(event, walk::Event::OrphanExit { .. }));
        }
    }
    let mut collector = Collector(trace, 0, Vec::new());
    walk::threads(trace, &Selection::all(trace), &|_, _| {}, &mut collector).unwrap();
    collector.2
}

fn following(path: &Path, kept_bytes: usize) -> Follower {
    let mut follower = Follower::new(kept_bytes);
    follower.watch(path).unwrap();
    follower
}

/// All that the follower keeps, once it has looked for files and has caught up.
fn caught_up(follower: &mut Follower) -> Trace {
    follower.search_at_once();
    while follower.read() {}
    follower.tail(usize::MAX).into_trace().unwrap()
}

fn names(trace: &Trace) -> BTreeSet<String> {
    calls_of(trace).into_iter().map(|call| call.1).collect()
}

fn warnings(trace: &Trace) -> Vec<String> {
    trace.warnings().iter().map(|warning| warning.problem.to_string()).collect()
}

/// The parts of a stream in which three threads take these steps.
fn random_parts(steps: &[(u32, u8)]) -> Vec<Vec<u8>> {
    let new_part = |part| {
        let mut builder = TraceBuilder::new();
        builder.part = part;
        (0..4).for_each(|function| _ = builder.id(&format!("f{function}")));
        // The builder has opened a block of thread 1, which the others must not be taken for.
        (builder, [false; 3])
    };
    let ((mut builder, mut is_in_part), mut parts) = (new_part(0), Vec::new());
    let (mut stacks, mut current) = ([const { Vec::<String>::new() }; 3], None);
    for (time, &(thread, step)) in (10..).step_by(10).zip(steps) {
        let stack = &mut stacks[thread as usize];
        if step == 0 {
            builder.ending = Some(Ending::Rotation);
            parts.push(builder.bytes());
            ((builder, is_in_part), current) = (new_part(parts.len() as u32), None);
        }
        if current.replace(thread) != Some(thread) {
            builder.block(thread + 2, time - 5);
        }
        if !std::mem::replace(&mut is_in_part[thread as usize], true) && !stack.is_empty() {
            builder.event(Event::Clipped { count: stack.len() as u32 });
            stack.iter().for_each(|name| _ = builder.enter(name, time - 5));
        }
        match stack.pop_if(|_| step % 2 == 0) {
            Some(name) => builder.exit(&name, time),
            None => {
                stack.push(format!("f{}", step / 2 % 4));
                builder.enter(&stack[stack.len() - 1], time)
            }
        };
    }
    parts.into_iter().chain([builder.bytes()]).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_tail_has_the_true_calls_of_all_the_time_that_it_covers(
        steps in prop::collection::vec((0..3u32, 0..40u8), 1..150),
        piece in 1..900usize,
        kept_bytes in 300..30_000usize,
        shown_bytes in 300..30_000usize,
    ) {
        let (folder, parts) = (tempfile::tempdir().unwrap(), random_parts(&steps));
        let mut follower = following(&folder.path().join("t.xray"), kept_bytes);
        for (number, bytes) in parts.iter().enumerate() {
            let name = if number == 0 { "t.xray".to_owned() } else { format!("t.{number}.xray") };
            let mut file = fs::File::create(folder.path().join(name)).unwrap();
            for piece in bytes.chunks(piece.max(bytes.len() / 20)) {
                file.write_all(piece).unwrap();
                follower.search_at_once();
                while follower.read() {}
            }
        }
        prop_assert_eq!(follower.revision().1, Pulse::Ended);
        let tail = follower.tail(shown_bytes);
        prop_assert!(tail.bytes <= kept_bytes);
        let (tail, whole) = (tail.into_trace().unwrap(), Trace::from_bytes(parts).unwrap());
        prop_assert!(tail.tally().events == 0 || warnings(&tail).is_empty(), "{:?}", warnings(&tail));
        let (shown, all) = (calls_of(&tail), calls_of(&whole));
        for call in &shown {
            let is_same = |true_call: &Seen| {
                (true_call.0, &true_call.1, true_call.2) == (call.0, &call.1, call.2) && call.4.is_none_or(|_| true_call == call)
            };
            prop_assert!(all.iter().any(is_same), "{call:?} is invented");
        }
        for thread in tail.threads() {
            let covered_from = thread.spans[0].from;
            for call in all.iter().filter(|call| call.0 == thread.tid && call.3 > covered_from) {
                let is_inside = call.4.is_some_and(|duration| call.3 - duration > covered_from);
                let is_shown = |it: &Seen| if is_inside { it == call } else { (it.0, &it.1, it.2) == (call.0, &call.1, call.2) };
                prop_assert!(shown.iter().any(is_shown), "{call:?} is missing after {covered_from}");
            }
        }
    }
}

fn stream_of(pid: u32, script: &str) -> TraceBuilder {
    let mut builder = TraceBuilder::new();
    (builder.pid, builder.monotonic_origin) = (pid, u64::from(pid) * 1_000_000);
    builder.script(script);
    builder
}

#[test]
fn an_idle_thread_a_name_and_a_setting_outlive_their_blocks_and_time_stands_still() {
    let (folder, mut builder) = (tempfile::tempdir().unwrap(), stream_of(1, "main>0 wait>5"));
    builder.event(Event::Thread { os_tid: 77, name: Text::new("idle") });
    (1..200).for_each(|index| _ = builder.block(2, 100 * index).call("work", 100 * index, 100 * index + 50));
    builder.process_event(Event::Muted { function: 3, muted: true, at: TraceBuilder::ORIGIN });
    fs::write(folder.path().join("t.xray"), builder.bytes()).unwrap();
    let mut follower = following(folder.path(), 5000);
    let long = caught_up(&mut follower);
    let tail = follower.tail(1000);
    assert!(tail.has_earlier && tail.is_cut);
    let short = tail.into_trace().unwrap();
    assert!(TraceBuilder::ORIGIN < long.start() && long.start() < short.start());
    for trace in [long, short] {
        assert_eq!(trace.duration(), TraceBuilder::ORIGIN + 19_950);
        assert_eq!(names(&trace), ["main", "wait", "work"].map(String::from).into());
        assert!(trace.threads().iter().any(|thread| (thread.tid, &*thread.name) == (77, "idle")));
        assert!(trace.functions().iter().all(|function| function.partial == (function.name == "work")));
    }
}

#[test]
fn a_restart_is_followed_over_the_same_file_and_under_a_new_pid() {
    let folder = tempfile::tempdir().unwrap();
    let write =
        |name: &str, builder: &TraceBuilder| fs::write(folder.path().join(name), builder.bytes()).unwrap();
    let mut killed = stream_of(11, "first>0 first<9 open>10");
    killed.ending = None;
    write("app.10.xray", &stream_of(10, "earlier_run>0 earlier_run<9"));
    write("app.11.xray", &killed);
    let mut follower = following(&folder.path().join("app.11.xray"), 1 << 20);
    assert_eq!((warnings(&caught_up(&mut follower)), follower.revision().1), (vec![], Pulse::Growing));

    write("app.11.xray", &stream_of(12, "second>0 second<9"));
    // The builder's recordings all begin in 1970.
    follower.backdate();
    fs::remove_file(folder.path().join("app.10.xray")).unwrap();
    write("app.13.xray", &stream_of(13, "third>0 third<9"));
    write("app.p14.13.xray", &stream_of(14, "other_output>0 other_output<9"));
    write("other.15.xray", &stream_of(15, "other_program>0 other_program<9"));
    let trace = caught_up(&mut follower);
    assert_eq!(names(&trace), ["first", "open", "second", "third"].map(String::from).into());
    assert!(warnings(&trace).len() == 1 && warnings(&trace)[0].contains("no end record"));
    assert_eq!(
        (trace.duration(), follower.revision().1),
        (2_000_000 + TraceBuilder::ORIGIN + 9, Pulse::Ended)
    );
}

#[test]
fn damage_is_told_and_what_came_before_is_kept() {
    let (folder, mut builder) = (tempfile::tempdir().unwrap(), stream_of(1, "f>0 f<9"));
    builder.ending = None;
    fs::write(folder.path().join("t.xray"), [builder.bytes(), vec![0xff; 99]].concat()).unwrap();
    let trace = caught_up(&mut following(folder.path(), 1 << 20));
    assert_eq!(
        warnings(&trace),
        [format!("damaged at byte {}, and not followed past that", builder.bytes().len())]
    );
    assert_eq!(calls_of(&trace).len(), 1);
}

#[test]
fn threads_that_end_inside_a_call_are_not_kept_for_ever() {
    let (folder, mut builder) = (tempfile::tempdir().unwrap(), TraceBuilder::new());
    (2..70_000).for_each(|tid| _ = builder.block(tid, tid.into()).enter("serve", tid.into()));
    fs::write(folder.path().join("t.xray"), builder.bytes()).unwrap();
    let trace = caught_up(&mut following(folder.path(), 1 << 20));
    assert!((16_000..=32_768).contains(&trace.threads().len()), "{}", trace.threads().len());
    assert_eq!(warnings(&trace).iter().filter(|it| it.contains("no longer shown")).count(), 1);
}

#[test]
fn what_cannot_grow_is_refused() {
    let (folder, mut snapshot) = (tempfile::tempdir().unwrap(), TraceBuilder::new());
    snapshot.origin = Origin::Snapshot;
    fs::write(folder.path().join("snapshot"), snapshot.bytes()).unwrap();
    fs::write(folder.path().join("text"), "words\n".repeat(9)).unwrap();
    for (name, cause) in [
        ("snapshot", "no stream"),
        ("text", "it is text"),
        #[cfg(unix)]
        ("/dev/null", "no ordinary file"),
        ("no/t.xray", "cannot read"),
    ] {
        let error = Follower::new(1).watch(&folder.path().join(name)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let mut waiting = following(&folder.path().join("t.xray"), 1);
    assert_eq!((caught_up(&mut waiting).tally().events, waiting.revision().1), (0, Pulse::Waiting));
}
