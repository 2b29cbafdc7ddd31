use std::fs::{self, File};
use std::io::Read;

use flightline_format::Event;
use flightline_format::event::Ending;
use flightline_tests::{Finished, Trace};

use crate::{make_pipe, scenario};

#[track_caller]
fn assert_one_message(finished: &Finished, parts: &[&str]) {
    assert!(finished.stdout.ends_with("done\n"));
    assert_eq!(finished.stderr.lines().count(), 1, "{}", finished.stderr);
    assert!(parts.iter().all(|part| finished.stderr.contains(part)), "{}", finished.stderr);
}

#[test]
fn an_output_that_cannot_be_opened() {
    for mode in ["stream", "flight"] {
        let finished =
            scenario("calls 9").mode(mode).set("OUTPUT", "no\x1b/t.xray").set("PERSIST", "rings").succeed();
        assert_one_message(&finished, &["no\\u{1b}/t.", "No such file"]);
        assert_eq!(fs::read_dir(finished.path("rings")).unwrap().count(), 0);
    }
    assert_one_message(&scenario("calls 9").stream().set("PERSIST", "/proc/no").succeed(), &["/proc/no"]);
}

#[test]
fn a_full_device() {
    let run = scenario("calls 100000")
        .stream()
        .set("OUTPUT", "/dev/full")
        .set("ON_FULL", "wait")
        .set("BUFFER", "1k");
    assert_one_message(&run.succeed(), &["/dev/full", "No space left"]);
}

#[test]
fn a_file_that_fills_up_keeps_what_was_written() {
    for on_full in ["drop", "wait"] {
        let finished = scenario("limited 300000 100000").stream().set("ON_FULL", on_full).succeed();
        assert_one_message(&finished, &["t.xray", "File too large"]);
        let trace = finished.trace();
        assert!(trace.entries("leaf") > 1000 && trace.ending().is_none());
    }
}

#[test]
fn rings_that_cannot_be_persisted_still_record() {
    let finished =
        scenario("limited 300000 100").stream().set("PERSIST", "rings").set("QUIET", "1").succeed();
    assert_one_message(&finished, &["FLIGHTLINE_PERSIST", "File too large"]);
    assert_eq!(finished.trace().entries("leaf"), 100);
}

#[test]
fn a_pipe_whose_reader_has_gone() {
    let run = scenario("limited 1000000 100000 pause").stream().set("ON_FULL", "wait").set("BUFFER", "1k");
    make_pipe(&run.path("t.xray"));
    let running = run.spawn();
    File::open(running.path("t.xray")).unwrap().read_exact(&mut [0; 32]).unwrap();
    assert_one_message(&running.succeed(), &["t.xray", "Broken pipe"]);
}

#[test]
fn a_pipe_that_nobody_reads_does_not_hang_the_program() {
    let runs = ["drop", "wait"].map(|on_full| {
        let run = scenario("calls 100000").stream().set("ON_FULL", on_full).set("BUFFER", "1k");
        make_pipe(&run.path("t.xray"));
        run.spawn()
    });
    runs.into_iter()
        .for_each(|running| assert_one_message(&running.succeed(), &["t.xray", "nothing has opened it"]));
}

#[test]
fn an_existing_output_is_opened_in_place() {
    let run = scenario("calls 3").stream();
    fs::write(run.path("target"), vec![b'x'; 100_000]).unwrap();
    std::os::unix::fs::symlink("target", run.path("t.xray")).unwrap();
    let finished = run.succeed();
    assert!(finished.path("t.xray").is_symlink());
    assert_eq!(Trace::read(&finished.path("target")).entries("leaf"), 3);
    assert_eq!(scenario("calls 3").stream().set("OUTPUT", "/dev/null").succeed().files(), [""; 0]);
}

#[test]
fn a_directory_or_a_pattern_names_the_file() {
    let finished = scenario("calls 1").stream().set("OUTPUT", ".").succeed();
    assert_eq!(finished.trace_names(), [format!("scenario.{}.xray", finished.pid)]);
    let finished = scenario("calls 1").stream().set("OUTPUT", "%e-%p 5%% %x.xray").succeed();
    assert_eq!(finished.trace_names(), [format!("scenario-{} 5% %x.xray", finished.pid)]);
}

#[test]
fn rotation_keeps_the_newest_parts_and_each_stands_alone() {
    let finished = scenario("hung").stream().set("MAX_SIZE", "512k").succeed();
    let size = finished.size_of_files();
    assert!((256 << 10..=512 << 10).contains(&size), "{size}");
    let parts: Vec<_> = finished.trace_names().iter().map(|name| finished.read(name)).collect();
    let number = |trace: &Trace| {
        trace.events().find_map(|it| if let Event::Process { part, .. } = it { Some(part) } else { None })
    };
    let (last, earlier) = parts.split_last().unwrap();
    assert!(earlier.iter().all(|part| part.ending() == Some((Ending::Rotation, 0))) && earlier.len() >= 2);
    assert_eq!(last.ending(), Some((Ending::Exit, 0)));
    assert!(
        last.outline("main").starts_with("clipped:")
            && last.path.ends_with(format!("t.{}.xray", number(last).unwrap()))
    );
    crate::assert_runs_up_to(
        &parts.iter().flat_map(Trace::call_arguments).filter(|&it| it != 7).collect::<Vec<_>>(),
        50_000,
    );
}

#[test]
fn a_disk_budget_holds_as_many_events_as_fit_beside_the_names() {
    for mode in ["flight", "stream"] {
        let run = scenario("many_names 5000 200000").mode(mode).set("ON_FULL", "wait");
        let finished = run.set("MAX_SIZE", "900KiB").succeed();
        let (size, names) = (finished.size_of_files(), finished.trace_names());
        let entries: u64 = names.iter().map(|name| finished.read(name).all_entries()).sum();
        assert!(size <= 900 << 10 && entries > 0, "{mode}: {entries} calls in {size} bytes");
        // A stream's last part is as full as it happens to be.
        assert!(mode == "stream" || size > 850 << 10, "{size} bytes");
    }
}

#[test]
fn names_that_alone_pass_the_disk_budget_are_announced() {
    for mode in ["flight", "stream"] {
        let finished = scenario("many_names 5000 5000").mode(mode).set("MAX_SIZE", "64KiB").succeed();
        assert_eq!(finished.stderr.matches("so each file passes it").count(), 1, "{}", finished.stderr);
        assert!(finished.read(finished.trace_names().last().unwrap()).all_entries() > 0);
    }
}
