use flightline_format::event::Ending;
use flightline_format::{CallKind, Event as FileEvent, FunctionRecord, Header, Mode, Record, Text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::testing::TraceBuilder;
use crate::trace::{MAX_DEPTH, Problem, Selection};

/// Where the version of a file's events stands: after the header, a preamble and the head of an event.
const FIRST_ANCHOR: usize = Header::SIZE + 6 * Record::METADATA_SIZE;

/// All that a walk hands out. It also checks the promises of [`Visitor`].
#[derive(Clone, Debug, Default, PartialEq)]
struct Log {
    calls: Vec<Call>,
    events: Vec<String>,
    open: Vec<Entry>,
    now: u64,
}

impl Visitor for Log {
    fn begin_thread(&mut self, _: &Thread) {
        self.now = 0;
    }

    fn enter(&mut self, entry: &Entry) {
        assert!(entry.time >= self.now && entry.depth as usize == self.open.len());
        self.now = entry.time;
        self.open.push(*entry);
    }

    fn exit(&mut self, call: &Call) {
        let entry =
            Entry { function: call.function, depth: call.depth, time: call.start, clipped: call.clipped };
        assert_eq!(self.open.pop(), Some(entry));
        assert!(call.end >= self.now && call.self_ticks <= call.ticks);
        self.now = call.end;
        self.calls.push(*call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.events.push(format!("{time} {event:?}"));
    }

    fn end_thread(&mut self, _: &Thread) {
        assert_eq!(self.open, []);
    }
}

fn log(trace: &Trace) -> Log {
    let mut log = Log::default();
    threads(trace, &Selection::all(trace), &|_, _| {}, &mut log).unwrap();
    log
}

/// The calls in the order of their ends, as `name start-end` and what is wrong with them.
fn calls(files: impl IntoIterator<Item = Vec<u8>>) -> Vec<String> {
    let trace = Trace::from_bytes(files).unwrap();
    let text = |call: &Call| {
        let clipped = if call.clipped { " clipped" } else { "" };
        let ending = if call.ending == CallEnd::Exit { String::new() } else { format!(" {:?}", call.ending) };
        format!("{} {}-{}{clipped}{ending}", trace.function(call.function).name, call.start, call.end)
    };
    log(&trace).calls.iter().map(text).collect()
}

fn whole_calls(trace: &Trace) -> Vec<(u32, u64)> {
    let whole = log(trace).calls.into_iter().filter(Call::is_whole);
    whole.map(|call| (trace.function(call.function).xray_id, call.ticks)).collect()
}

fn header(mode: Mode, version: u16) -> Vec<u8> {
    let frequency = 1_000_000_000;
    Header { version, mode, constant_tsc: true, nonstop_tsc: true, frequency, free_form: [0; 16] }
        .encode()
        .to_vec()
}

fn function(kind: CallKind, function: u32, delta: u32) -> Record<'static> {
    Record::Function(FunctionRecord { kind, function, delta })
}

/// A block as clang writes it in this version.
fn clang_block(version: u16, tid: u32, ticks: u64, records: &[Record<'_>]) -> Vec<u8> {
    let mut body = Vec::new();
    Record::NewBuffer { tid }.encode(&mut body);
    Record::WallTime { seconds: 9, microseconds: ticks as u32 / 1000 }.encode(&mut body);
    if version >= 3 {
        Record::Pid { pid: 77 }.encode(&mut body);
    }
    Record::NewCpu { cpu: 0, ticks }.encode(&mut body);
    records.iter().for_each(|record| record.encode(&mut body));
    let mut block = Vec::new();
    if version == 1 {
        Record::EndOfBuffer.encode(&mut body);
        body.extend([0x10; 21]);
    } else {
        Record::BufferExtents { size: body.len() as u64 }.encode(&mut block);
    }
    [block, body, vec![0; 32]].concat()
}

#[test]
fn every_fdr_version_is_read_with_its_blocks_in_any_order() {
    for version in 1..=5 {
        let mark = match version {
            5 => Record::Custom { delta: 0, payload: b"hi" },
            _ => Record::CustomAt { ticks: 5010, payload: b"hi" },
        };
        let argument = |value| Record::CallArgument { value };
        let first = [
            function(CallKind::Enter, 1, 0),
            function(CallKind::EnterWithArguments, 1 << 24, 10),
            argument(7),
            argument(8),
            mark,
        ];
        let second = [function(CallKind::TailExit, 1 << 24, 1), function(CallKind::Exit, 1, 2)];
        let blocks = [clang_block(version, 5, 9000, &second), clang_block(version, 5, 5000, &first)];
        let bytes = [header(Mode::Fdr, version), blocks.concat()].concat();
        assert_eq!(calls([bytes.clone()]), ["#16777216 10-4001 TailExit", "#1 0-4003"], "version {version}");
        let trace = Trace::from_bytes([bytes]).unwrap();
        assert_eq!((trace.warnings(), trace.tally().events), (&[][..], 5), "version {version}");
        let events = log(&trace).events.join("\n");
        assert!(
            events.contains(r#""arg1", value: Unsigned(8)"#) && events.contains(r#"10 Mark { text: "hi""#),
            "{events}"
        );
    }
}

#[test]
fn blocks_that_lost_their_tails_to_typed_events_pair_nothing_across_the_loss() {
    let typed = Record::Typed { delta: 0, event_type: 7, payload: b"x" };
    let (enter, exit) = (function(CallKind::Enter, 1, 1), function(CallKind::Exit, 1, 1));
    let mut bytes = header(Mode::Fdr, 5);
    // The first block loses two whole records, and the second is cut inside one.
    for (ticks, records) in [(1000, [enter, typed, exit, enter]), (2000, [exit, enter, exit, typed])] {
        let block = clang_block(5, 1, ticks, &records);
        let mut block = block[..block.len() - 32 - 16].to_vec();
        flightline_format::block::seal(&mut block);
        bytes.extend(block);
    }
    assert_eq!(calls([bytes]), ["#1 0-0 Abandoned", "#1 1001-1002"]);
}

#[test]
fn every_basic_version_is_read_with_its_threads_interleaved() {
    for version in 1..=3 {
        let mut bytes = header(Mode::Basic, version);
        for (tid, kind, id, ticks) in
            [(1u32, 3u8, 4u32, 100u64), (2, 0, 4, 110), (1, 1, 4, 130), (2, 1, 4, 170)]
        {
            let ids = [tid.to_le_bytes(), 77u32.to_le_bytes()].concat();
            bytes.extend(
                [&[0, 0, 0, kind], &id.to_le_bytes()[..], &ticks.to_le_bytes(), &ids, &[0xaa; 8]].concat(),
            );
            if kind == 3 {
                bytes.extend(
                    [&[1, 0, 0, 0], &id.to_le_bytes()[..], &ids, &9u64.to_le_bytes(), &[0; 8]].concat(),
                );
            }
        }
        assert_eq!(calls([bytes.clone()]), ["#4 0-30", "#4 10-70"]);
        let events = log(&Trace::from_bytes([bytes]).unwrap()).events;
        assert_eq!(events, [r#"0 Detail(Argument { name: "arg0", value: Unsigned(9) })"#]);
    }
}

#[test]
fn calls_after_a_step_back_keep_their_durations() {
    let bytes = TraceBuilder::new().script("f>500 f<600 g>100 g<130").bytes();
    let trace = Trace::from_bytes([bytes]).unwrap();
    assert_eq!(whole_calls(&trace), [(1, 100), (2, 30)]);
    assert_eq!(trace.warnings()[0].problem, Problem::TimeStepsBack);
}

fn part(number: u32, start: u64, clipped: u32, script: &str) -> Vec<u8> {
    let mut builder = TraceBuilder::new();
    (builder.part, builder.ending) = (number, Some(Ending::Rotation));
    for name in ["main", "f"] {
        builder.id(name);
    }
    builder.block(1, start).event(FileEvent::Clipped { count: clipped }).script(script).bytes()
}

#[test]
fn consecutive_parts_are_joined_and_others_are_not() {
    let first = part(1, 0, 0, "main>0 f>10");
    let second = part(2, 20, 2, "main>20 f>20 f<30 f>40");
    let third = part(3, 50, 2, "main>50 f>50 f<60 main<70");
    assert_eq!(calls([third.clone(), first.clone(), second]), ["f 10-30", "f 40-60", "main 0-70"]);
    assert_eq!(
        calls([first, third]),
        ["f 10-10 Open", "main 0-10 Open", "f 50-60 clipped", "main 50-70 clipped"]
    );
}

#[test]
fn processes_share_the_monotonic_clock_and_their_functions() {
    let mut later = TraceBuilder::new();
    (later.pid, later.header.frequency) = (43, 2_000_000_000);
    later.monotonic_origin += 700 + TraceBuilder::ORIGIN / 2;
    let files = [later.call("f", 0, 100).bytes(), TraceBuilder::new().call("f", 0, 10).bytes()];
    assert_eq!(calls(files.clone()), ["f 700-750", "f 0-10"]);
    let trace = Trace::from_bytes(files).unwrap();
    let ticks = log(&trace).calls.iter().map(|call| call.ticks).sum();
    assert_eq!((trace.functions().len(), trace.ns(ticks), trace.duration()), (1, 60, 750));
}

/// Two threads in several blocks, where no two calls have the same duration.
fn sample() -> Vec<u8> {
    let (mut builder, mut now) = (TraceBuilder::new(), 0);
    builder.enter("main", 0);
    for length in 1..=12 {
        builder.block(1 + length as u32 % 2, now).enter("outer", now).call(
            "inner",
            now + 1,
            now + 1 + length,
        );
        builder.mark("tick", now + 40).exit("outer", now + 100 + length);
        now += 1000;
    }
    builder.exit("main", now).bytes()
}

#[test]
fn a_file_cut_anywhere_gives_its_true_calls_and_the_offset() {
    let bytes = sample();
    let all = whole_calls(&Trace::from_bytes([bytes.clone()]).unwrap());
    let mut found_before = 0;
    for size in Header::SIZE..bytes.len() {
        let trace = Trace::from_bytes([bytes[..size].to_vec()]).unwrap();
        let (found, offset) = (whole_calls(&trace), trace.warnings()[0].offset.unwrap());
        assert!(
            !trace.is_complete() && (size.saturating_sub(80)..=size).contains(&(offset as usize)),
            "{size}"
        );
        assert!(found.iter().all(|call| all.contains(call)) && found.len() >= found_before, "{size}");
        found_before = found.len();
    }
    assert_eq!(found_before, all.len());
}

#[test]
fn damage_anywhere_invents_no_duration_and_spares_the_other_blocks() {
    let bytes = sample();
    let all = whole_calls(&Trace::from_bytes([bytes.clone()]).unwrap());
    for filler in [0, 0xff] {
        for start in (FIRST_ANCHOR + 4..bytes.len() - 96).step_by(4) {
            let mut damaged = bytes.clone();
            damaged[start..start + 96].fill(filler);
            let trace = Trace::from_bytes([damaged]).unwrap();
            let found = whole_calls(&trace);
            assert!(!trace.is_complete() && trace.warnings()[0].offset.is_some(), "{filler} at {start}");
            assert!(found.len() >= all.len() - 5, "{filler} at {start}: {found:?}");
            assert!(found.iter().all(|call| all.contains(call)), "{filler} at {start}: {found:?}");
        }
    }
}

#[test]
fn damage_that_begins_like_a_call_invents_no_function() {
    for id in [1 << 19, 1 << 27] {
        let calls = [(CallKind::Enter, 1), (CallKind::Exit, 1), (CallKind::Enter, id), (CallKind::Enter, 1)];
        let mut block = clang_block(5, 1, 1, &calls.map(|(kind, id)| function(kind, id, 5)));
        let last_call = block.len() - 40;
        block[last_call..].fill(0xff);
        let trace = Trace::from_bytes([[header(Mode::Fdr, 5), block].concat()]).unwrap();
        assert_eq!((whole_calls(&trace), trace.functions().len()), (vec![(1, 5)], 1), "{id}");
    }
}

#[test]
fn claimed_sizes_are_not_believed() {
    for size in [i32::MAX as usize, MAX_PAYLOAD] {
        let mut block =
            clang_block(5, 1, 1, &[function(CallKind::Enter, 1, 0), function(CallKind::Exit, 1, 5)]);
        block.truncate(block.len() - 32);
        block[1..9].fill(0xff);
        let trace =
            Trace::from_bytes(
                [[header(Mode::Fdr, 5), block, Record::custom_head(0, size).to_vec()].concat()],
            )
            .unwrap();
        assert_eq!((whole_calls(&trace), trace.warnings()[0].offset), (vec![(1, 5)], Some(128)));
    }
}

#[test]
fn events_from_a_later_version_are_refused() {
    let mut bytes = TraceBuilder::new().bytes();
    bytes[FIRST_ANCHOR] = 2;
    assert!(matches!(Trace::from_bytes([bytes]), Err(Error::TooNew { version: 2, .. })));
}

#[test]
fn exits_that_match_nothing_do_not_search_a_deep_stack() {
    let mut builder = TraceBuilder::new();
    for (kind, name) in [(CallKind::Enter, "deep"), (CallKind::Exit, "stray"), (CallKind::Exit, "deep")] {
        (0..100_000).for_each(|_| _ = builder.function(kind, name, 0));
    }
    assert_eq!(whole_calls(&Trace::from_bytes([builder.bytes()]).unwrap()).len(), 100_000);
}

#[test]
fn a_stack_past_the_limit_is_refused() {
    let mut builder = TraceBuilder::new();
    (0..=MAX_DEPTH).for_each(|_| _ = builder.enter("f", 0));
    let trace = Trace::from_bytes([builder.bytes()]).unwrap();
    struct Nobody;
    impl Visitor for Nobody {
        fn event(&mut self, _: u64, _: &Event<'_>) {}
    }
    let walked = threads(&trace, &Selection::all(&trace), &|_, _| {}, &mut Nobody);
    assert!(matches!(walked, Err(Error::TooDeep { .. })));
}

/// A trace of one thread whose records are valid, but in any order.
fn any_trace() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((0..14u8, 0..4usize, 0..50u64), 0..200).prop_map(|steps| {
        let (mut builder, mut now) = (TraceBuilder::new(), 0);
        for (step, name, delay) in steps {
            let name = ["a", "b", "c", "d"][name];
            now += delay;
            match step {
                0..=4 => builder.enter(name, now),
                5..=8 => builder.exit(name, now),
                9 => builder.block(1, now),
                10 => builder.event(FileEvent::Clipped { count: 1 }),
                11 => builder.event(FileEvent::Poll { task: delay, first: true }),
                12 => builder.event(FileEvent::Thread { os_tid: 1, name: Text::new(name) }),
                _ => builder.mark(&name.repeat(delay as usize * 200 + 1), now),
            };
        }
        builder.bytes()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn a_walk_resumed_from_checkpoints_equals_one_that_runs_through(bytes in any_trace(), stride in 1..20usize) {
        let trace = Trace::from_bytes([bytes]).unwrap();
        let (mut resumed, mut checkpoint) = (Log::default(), Some(Cursor::new(ThreadId(0))));
        while let Some(mut cursor) = checkpoint {
            prop_assert_eq!(&cursor.open_calls(&trace).collect::<Vec<_>>(), &resumed.open);
            let more = Walker::new(&trace).advance(&mut cursor, stride, &mut resumed).unwrap();
            checkpoint = more.then(|| cursor.clone());
        }
        prop_assert_eq!(resumed, log(&trace));
    }

    #[test]
    fn flipped_bytes_break_no_promise(
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40),
    ) {
        let mut bytes = sample();
        for (at, byte) in edits {
            let at = Header::SIZE + at.index(bytes.len() - Header::SIZE);
            bytes[at] = byte;
        }
        match Trace::from_bytes([bytes]) {
            Ok(trace) => prop_assert!(log(&trace).open.is_empty()),
            Err(error) => prop_assert!(matches!(error, Error::TooNew { .. }), "{}", error),
        }
    }
}
