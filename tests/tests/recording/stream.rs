use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use flightline_format::event::{ClockSource, Ending};
use flightline_format::{Event, Mode};
use flightline_tests::{Finished, Run, Trace};

use crate::{assert_runs_up_to, make_pipe, scenario};

#[test]
fn calls_end_however_they_are_left() {
    let finished = scenario("control_flow").stream().succeed();
    let trace = finished.trace();
    assert_eq!(
        trace.outline("main"),
        r#"control_flow{early{} early{leaf{}} question{} question{leaf{}} unwind{unwind{unwind{}}} "frame"}"#
    );
    assert!(trace.names.values().any(|&name| name == "scenario::basics::Scene::early"));
    assert_eq!(trace.ending(), Some((Ending::Exit, 0)));
    assert_eq!(finished.stderr, "flightline: wrote 21 events to t.xray\n");
}

#[test]
fn the_default_file_is_named_for_the_program_and_is_private() {
    let finished = scenario("calls 3").env("FLIGHTLINE", " On ").set("QUIET", "1").succeed();
    let name = format!("scenario.{}.xray", finished.pid);
    assert_eq!(finished.files(), [name.clone(), format!("{name}.map")]);
    for file in finished.files() {
        assert_eq!(fs::metadata(finished.path(&file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!((finished.trace().pid, finished.stderr.as_str()), (finished.pid, ""));
}

#[test]
fn a_call_takes_sixteen_bytes() {
    let size = |calls: u64| {
        let finished = scenario(&format!("calls {calls}")).stream().succeed();
        fs::metadata(finished.path("t.xray")).unwrap().len()
    };
    let added = size(400_001) - size(1);
    assert!((16 * 400_000..16 * 404_000).contains(&added), "{added}");
}

#[test]
fn off_leaves_nothing() {
    const OF_RUST_ITSELF: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1);
    let on = scenario("inspect").stream().succeed();
    for off in
        [scenario("inspect"), scenario("inspect").mode("off").set("BUFFER", "bad").set("PERSIST", "rings")]
    {
        let off = off.succeed();
        assert_eq!((off.files(), off.stderr.as_str()), (vec![], ""));
        assert_eq!(
            (off.number("enabled"), off.number("threads"), off.number("caught")),
            (0, 1, OF_RUST_ITSELF)
        );
        assert!(off.number("descriptors") < on.number("descriptors"));
    }
    assert_eq!((on.number("enabled"), on.number("threads")), (1, 3));
}

#[test]
fn threads_keep_their_names_and_their_calls() {
    let trace = scenario("tree_on_threads 8 100").stream().succeed().trace();
    let round = r#"round{branch{leaf{} leaf{}} branch{leaf{} leaf{}} branch{leaf{} leaf{}} "frame"}"#;
    for index in 0..8 {
        assert_eq!(trace.outline(&format!("worker-{index}")), [round; 100].join(" "));
    }
}

#[test]
fn an_idle_thread_reaches_the_file_while_the_program_runs() {
    let running = scenario("idle").stream().spawn();
    running.wait_for("ready");
    // Two zeros end a mark's head. With one, this would also find the thread's name.
    running.wait_until(|| {
        fs::read(running.path("t.xray")).unwrap().windows(6).any(|bytes| bytes == b"\0\0idle")
    });
    running.wait_until(|| {
        fs::read(running.path("t.xray.map")).is_ok_and(|map| map.windows(4).any(|it| it == b"leaf"))
    });
    running.signal(libc::SIGKILL);
    let trace = running.finish().trace();
    assert_eq!((trace.outline("idler").as_str(), trace.ending()), (r#"leaf{} leaf{} leaf{} "idle""#, None));
}

#[test]
fn leaving_loses_nothing_of_any_thread() {
    for how in ["return", "exit"] {
        let finished =
            scenario(&format!("exit_while_running {how}")).stream().set("ON_FULL", "wait").succeed();
        let trace = finished.trace();
        let numbers = trace.call_arguments();
        assert_runs_up_to(&numbers, numbers.len() as u64);
        assert!(numbers.len() as u64 >= finished.number("finished"));
        assert_eq!((trace.entries("leaf"), trace.outline("blocked").as_str()), (1000, "blocked{"));
    }
}

/// Runs `run` with a pipe for its output, which is read only once the program says that it is ready.
pub(crate) fn with_stalled_writer(run: Run) -> (Finished, Trace) {
    let pipe = run.path("pipe");
    make_pipe(&pipe);
    let mut running = run.stream().set("OUTPUT", "pipe").spawn();
    let (mut reader, mut bytes) = (File::open(&pipe).unwrap(), Vec::new());
    running.wait_for("ready");
    running.release();
    reader.read_to_end(&mut bytes).unwrap();
    let finished = running.succeed();
    fs::write(finished.path("t.xray"), bytes).unwrap();
    fs::rename(finished.path("pipe.map"), finished.path("t.xray.map")).unwrap();
    let trace = finished.trace();
    (finished, trace)
}

#[test]
fn a_stalled_writer_costs_whole_calls_and_no_memory() {
    let (finished, trace) = with_stalled_writer(scenario("stalled 40000").set("BUFFER", "64k"));
    assert!(trace.dropped_calls() > 700_000);
    assert_eq!(trace.all_entries() + trace.dropped_calls(), 800_000);
    let lost_marks =
        trace.events().map(|event| if let Event::Gap { events, .. } = event { events } else { 0 });
    assert_eq!(trace.marks().len() as u64 + lost_marks.sum::<u64>(), 80_000);
    assert_eq!(trace.thread("main").open.len(), 0);
    // The second half alone would have been 7 MiB.
    assert!(finished.number("second_kib") < finished.number("first_kib") + 1024, "{}", finished.stdout);
    let said = &finished.stderr;
    assert_eq!(said.lines().count(), 1);
    assert!(
        said.contains(&format!("dropped {} calls", trace.dropped_calls()))
            && said.contains("FLIGHTLINE_BUFFER")
    );
}

#[test]
fn kept_and_dropped_add_up_on_many_threads() {
    let trace = scenario("tree_on_threads 8 5000").stream().set("BUFFER", "4096").succeed().trace();
    assert_eq!(trace.all_entries() + trace.dropped_calls(), 8 * 5000 * 10);
    assert!(trace.threads.values().all(|thread| thread.open.is_empty()));
}

#[test]
fn waiting_drops_nothing_and_records_the_stalls() {
    let trace = scenario("tree_on_threads 4 5000")
        .stream()
        .set("BUFFER", "1k")
        .set("ON_FULL", "wait")
        .succeed()
        .trace();
    assert_eq!((trace.all_entries(), trace.dropped_calls(), trace.marks().len()), (200_000, 0, 20_000));
    assert!(trace.events().any(|event| matches!(event, Event::Stall { from, to } if from < to)));
}

#[test]
fn durations_agree_with_the_monotonic_clock() {
    for (clock, source) in [("tsc", ClockSource::Counter), ("monotonic", ClockSource::Monotonic)] {
        let finished = scenario("timed 100").stream().set("CLOCK", clock).succeed();
        let trace = finished.trace();
        let (measured, inside, outside) =
            (trace.durations("sleeper")[0], finished.number("inside"), finished.number("outside"));
        assert!(
            (inside - inside / 1000..outside + outside / 1000).contains(&measured),
            "{measured} {}",
            finished.stdout
        );
        assert!(
            trace
                .process
                .iter()
                .any(|event| matches!(*event, Event::Process { clock, .. } if clock == source))
        );
        assert!(source == ClockSource::Counter || trace.header.frequency == 1_000_000_000);
    }
}

#[test]
fn the_header_is_true_of_the_machine() {
    let header = scenario("calls 1").stream().set("CLOCK", "tsc").succeed().trace().header;
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap();
    let invariant = cfg!(target_arch = "aarch64") || cpu.contains(" nonstop_tsc");
    assert_eq!(
        (header.version, header.mode, header.constant_tsc, header.nonstop_tsc),
        (5, Mode::Fdr, invariant, invariant)
    );
}

#[test]
fn short_lived_threads_are_all_kept() {
    let trace = scenario("short_threads 3000").stream().set("ON_FULL", "wait").succeed().trace();
    let mut numbers = trace.call_arguments();
    numbers.sort_unstable();
    assert_runs_up_to(&numbers, 3000);
    assert_eq!(trace.threads.len(), 3000);
}
