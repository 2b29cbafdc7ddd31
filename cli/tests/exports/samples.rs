//! Traces whose every time is known.

use flightline_format::event::{GapCause, OffCpuState, PerfCounter, TaskOutcome};
use flightline_format::{Event, Text, Value};

use crate::testing::TraceBuilder;

/// Means something in JSON, XML, folded stacks, a terminal and a spreadsheet.
pub(crate) const HOSTILE: &str = "=a\"b\\c;<script>&\u{1b}[31m\n é";

fn ticks(time: u64) -> u64 {
    TraceBuilder::ORIGIN + time
}

/// One of every kind of event. A frame and a task go from the thread `main` to `worker`.
pub(crate) fn everything() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    let text = Text::new;
    trace.process_event(Event::Site { id: 1, line: 7, file: text("src/ui.rs") });
    trace.event(Event::Thread { os_tid: 1, name: text("main") });
    trace.script("main>0 draw>0").event(Event::Caller { site: 1 });
    trace.event(Event::Argument { name: text("count"), value: Value::Signed(-3) });
    trace.event(Event::Argument { name: text("line"), value: Value::Unsigned(u64::MAX) });
    trace.event_at(Event::FrameBegin { id: 1, name: text("scene") }, 50);
    trace.event(Event::PerfSample { counter: PerfCounter::PageFaults, total: 12 });
    trace.call(HOSTILE, 100, 300).mark(HOSTILE, 350);
    trace.event(Event::Property { key: text("ratio"), value: Value::Float(0.5) });
    trace.script("draw<400 fetch>500").event(Event::Poll { task: 9, first: true }).exit("fetch", 550);
    trace.event_at(Event::Counter { name: text("queue"), value: Value::Unsigned(4) }, 600);
    trace.event_at(Event::Counter { name: text("queue"), value: Value::Float(f64::NAN) }, 610);
    let (from, to) = (ticks(700), ticks(800));
    trace.event_at(Event::Gap { cause: GapCause::RingFull, calls: 5, events: 1, from, to }, 800);
    trace.event_at(Event::OffCpu { state: OffCpuState::Blocked, from: ticks(820), to: ticks(900) }, 900);
    trace.exit("main", 1000);

    trace.block(2, 200).event(Event::Thread { os_tid: 2, name: text("worker") });
    trace.event(Event::Clipped { count: 1 }).enter("serve", 200);
    trace.event_at(Event::FrameBegin { id: 2, name: text("scene") }, 250);
    trace.event_at(Event::FrameEnd { id: 1, duration: 400, name: text("scene") }, 450);
    trace.event_at(Event::FrameEnd { id: 2, duration: 250, name: text("scene") }, 500);
    trace.enter("fetch", 640).event(Event::Poll { task: 9, first: false });
    let function = trace.id("fetch");
    trace.event_at(Event::TaskEnd { task: 9, function, outcome: TaskOutcome::Completed }, 660);
    trace.exit("fetch", 670);
    trace
}

/// A call that the trace was built with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Call {
    pub(crate) tid: u32,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) depth: usize,
    pub(crate) name: String,
}

/// Two threads of `steps` entries and exits each, in many blocks, with the calls in order of thread and entry.
/// Many calls begin or end together with their caller, and every one lasts at least `shortest` ticks.
pub(crate) fn random(steps: usize, shortest: u64) -> (TraceBuilder, Vec<Call>) {
    random_calls(steps, shortest, |_, _| {})
}

/// The same, where every third call has its number as the argument `n`.
pub(crate) fn random_with_arguments(steps: usize, shortest: u64) -> (TraceBuilder, Vec<Call>) {
    random_calls(steps, shortest, |trace, number| {
        if number.is_multiple_of(3) {
            trace.event(Event::Argument { name: Text::new("n"), value: Value::Unsigned(number as u64) });
        }
    })
}

fn random_calls(
    steps: usize,
    shortest: u64,
    describe: impl Fn(&mut TraceBuilder, usize),
) -> (TraceBuilder, Vec<Call>) {
    let (mut trace, mut calls) = (TraceBuilder::new(), Vec::<Call>::new());
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) % limit
    };
    for tid in [1, 2] {
        let (mut time, mut open) = (0, Vec::<usize>::new());
        for step in 0.. {
            if step % 500 == 0 {
                trace.block(tid, time);
            }
            // One pause is too long for a record's delta.
            time += if step == 100 { 5_000_000_000 } else { step.min(1) as u64 * below(3) * below(40) };
            if step < steps && (open.len() < 2 || open.len() < 12 && below(2) == 0) {
                let name = format!("f{}", below(20));
                describe(trace.enter(&name, time), calls.len());
                calls.push(Call { tid, start: time, end: 0, depth: open.len(), name });
                open.push(calls.len() - 1);
            } else if let Some(index) = open.pop() {
                time = time.max(calls[index].start + shortest);
                trace.exit(&calls[index].name, time);
                calls[index].end = time;
            } else {
                break;
            }
        }
    }
    (trace, calls)
}

/// `outer` takes 30 ms, with 10 samples in `memcmp` and 8 in its own code, and calls `inner` for 12 ms, all in the kernel.
/// They make 3 allocations of 100 bytes and 4 of 1,000.
pub(crate) fn with_inside() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.enter("outer", 0).event(Event::Allocations { count: 3, bytes: 100 });
    trace
        .samples(&["memcmp@libc.so.6", "compare", "outer", "main"], 0..10)
        .samples(&["outer", "main"], 10..18);
    trace
        .enter("inner", 18_000_000)
        .event(Event::Allocations { count: 4, bytes: 1000 })
        .samples(&["@kernel"], 18..30);
    trace.exit("inner", 30_000_000).exit("outer", 30_000_000);
    trace
}
