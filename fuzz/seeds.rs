//! Writes the inputs that the fuzzers start from, into `corpus/` beside this file.

#[path = "fuzz_targets/separator.rs"]
mod separator;
#[path = "../analysis/src/testing.rs"]
mod testing;

use std::path::Path;

use flightline_analysis::export::Export;
use flightline_analysis::{Selection, Trace};
use flightline_format::event::{
    Ending, GapCause, OffCpuState, Origin, PerfCounter, TaskOutcome, UnsampledCause,
};
use flightline_format::{Event, Header, Ids, Mode, Record, Text, Value, control};
// The library is built once, with the calls that report coverage.
use libfuzzer_sys as _;

use crate::separator::SEPARATOR;
use crate::testing::TraceBuilder;

const YAML: &str =
    "---\n- { id: 1, address: 0x10, function: 0x10, kind: function-enter, function-name: 'f(int)' }\n...\n";

const SYMBOLS: [&str; 4] = [
    "_ZN3app5Scene4draw17h0123456789abcdefE.llvm.7",
    "_RNvXs_NtCs1234_3app2uiINtB4_5StackhENtB6_4Draw4draw",
    "_ZN3geo4MeshIiE3hitIlEET_S3_",
    "<app::Lexer<u8> as core::iter::Iterator>::next::{closure#0}",
];

const REQUEST: &str = "action=start size=9 FLIGHTLINE=flight FLIGHTLINE_BUFFER=4MiB FLIGHTLINE_FILTER=a::*,-b \
    FLIGHTLINE_TRIGGER=frame>2.5ms FLIGHTLINE_BUDGET=2% FLIGHTLINE_SAMPLE=1kHz FLIGHTLINE_COUNTERS=wakes,off-cpu \
    FLIGHTLINE_SIGNAL=USR1 FLIGHTLINE_MAX_DEPTH=3 FLIGHTLINE_MIN_DURATION=5us FLIGHTLINE_MAX_SIZE=1G ";

fn every_event() -> TraceBuilder {
    let (mut trace, name, value) = (TraceBuilder::new(), Text::new("frame"), Value::Signed(-4));
    let (from, to) = (TraceBuilder::ORIGIN + 12, TraceBuilder::ORIGIN + 18);
    trace.process_event(Event::Site { id: 1, line: 2, file: name });
    trace.process_event(Event::Muted { function: 1, muted: true, at: from });
    trace.event(Event::Clipped { count: 1 }).mark("frame", 0).script("main>0 draw>10");
    trace.record(Record::CallArgument { value: 4 });
    for event in [
        Event::Thread { os_tid: 9, name },
        Event::Caller { site: 1 },
        Event::Poll { task: 1, first: true },
        Event::Argument { name, value },
        Event::Property { key: name, value: Value::Text(name) },
        Event::Counter { name, value: Value::Float(0.5) },
        Event::FrameBegin { id: 1, name },
        Event::PerfSample { counter: PerfCounter::Cycles, total: 5 },
        Event::Gap { cause: GapCause::RingFull, calls: 1, events: 0, from, to },
        Event::Stall { from, to },
        Event::OffCpu { state: OffCpuState::Blocked, from, to },
        Event::Allocations { count: 2, bytes: 48 },
        Event::Wake { task: 1, site: 64 },
        Event::Waker { task: 1, waker: 4096 },
        Event::Flow { id: 2 },
        Event::Follow { id: 2 },
        Event::Unfollow { id: 2 },
        Event::Symbol { id: 1, name: Text::new("_ZN3app4draw17h0123456789abcdefE"), module: name },
        Event::Symbol { id: 2, name: Text::new("draw"), module: name },
        Event::Sample { at: to, period_ns: 3, unbroken: 1, symbols: Ids::new(&[[1, 0, 0, 0], [2, 0, 0, 0]]) },
        Event::Unsampled { cause: UnsampledCause::BufferFull, samples: 2, from, to },
        Event::TaskEnd { task: 1, function: 2, outcome: TaskOutcome::Completed },
    ] {
        trace.event(event);
    }
    trace.script("draw<20 load>20 load>21 load<22").event(Event::Abandoned { count: 1 }).script("load<25");
    trace.mark("frame", 30).block(2, 5).call("load", 5, 40).event(Event::FrameEnd {
        id: 1,
        duration: 30,
        name,
    });
    trace
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let write = |target: &str, name: &str, bytes: &[u8]| {
        let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
        std::fs::create_dir_all(&directory)?;
        std::fs::write(directory.join(name), bytes)
    };
    let (mut killed, at) = (every_event(), TraceBuilder::ORIGIN + 40);
    killed.event(Event::Gap { cause: GapCause::Unsaved, calls: 0, events: 0, from: at, to: at });
    write("trace", "killed", &killed.bytes())?;
    let mut trace = every_event();
    write("trace", "flightline", &trace.bytes())?;
    trace.ending = Some(Ending::Rotation);
    let mut next = TraceBuilder::new();
    next.part = 1;
    next.block(1, 50)
        .event(Event::Thread { os_tid: 9, name: Text::new("") })
        .event(Event::Clipped { count: 1 });
    write(
        "trace",
        "parts",
        &[trace.bytes(), SEPARATOR.to_vec(), next.script("main>50 main<60").bytes()].concat(),
    )?;
    for version in 1..=5 {
        trace.header = Header { version, free_form: [0; 16], ..trace.header };
        write("trace", &format!("fdr-{version}"), &trace.bytes())?;
    }
    let mut basic = Header { version: 3, mode: Mode::Basic, ..trace.header }.encode().to_vec();
    for words in [[1 << 32 | 3 << 24, 100, 7, 0], [1 << 32 | 1, 7, 9, 0], [1 << 32 | 1 << 24, 150, 7, 0u64]] {
        basic.extend(words.map(u64::to_le_bytes).concat());
    }
    write("trace", "basic", &basic)?;

    let (trace, mut map) = (Trace::from_bytes([every_event().bytes()])?, Vec::new());
    let export = Export { trace: &trace, selection: &Selection::all(&trace), progress: &|_, _| {} };
    export.xray(Origin::Converted, &mut std::io::sink(), &mut map)?;
    write("map", "elf", &map)?;
    write("sleds", "elf", &map)?;
    write("elf", "map", &map)?;
    write("sleds", "names", &flightline_symbols::table(&map)?)?;
    for (number, symbol) in SYMBOLS.iter().enumerate() {
        write("symbols", &number.to_string(), symbol.as_bytes())?;
    }
    write("control", "start", &[control::MAGIC, REQUEST.replace(' ', "\0").as_bytes()].concat())?;
    Ok(write("map", "yaml", YAML.as_bytes())?)
}
