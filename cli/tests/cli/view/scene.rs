//! The traces that the page's tests look at. `web/test/flows.test.js` knows their figures.

use std::fs;
use std::path::Path;

use flightline_format::event::{GapCause, OffCpuState, PerfCounter, TaskOutcome};
use flightline_format::{Event, Text, Value};

use crate::testing::TraceBuilder;

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const SLOW_FRAME: u64 = 120;

pub(super) fn write_all(folder: &Path) {
    for (name, trace) in [("game.xray", game()), ("crowd.xray", crowd()), ("empty.xray", TraceBuilder::new())]
    {
        fs::write(folder.join(name), trace.bytes()).unwrap();
    }
}

fn ticks(time: u64) -> u64 {
    TraceBuilder::ORIGIN + time
}

/// 200 frames of 1 ms, of which one takes 5 ms more, beside a worker.
pub(crate) fn game() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.event(Event::Thread { os_tid: 101, name: Text::new("main") });
    trace.event(Event::Clipped { count: 1 }).enter("game::main", 0);
    (0..200).for_each(|index| frame(&mut trace, index));
    let function = trace.id("game::math::dot");
    trace.process_event(Event::Muted { function, muted: true, at: ticks(200 * MS) });
    trace.process_event(Event::Site { id: 1, line: 77, file: Text::new("src/world.rs") });

    trace.block(2, 10 * MS).event(Event::Thread { os_tid: 102, name: Text::new("worker") });
    let function = trace.id("game::net::fetch");
    for (poll, task) in (1..).zip([7, 8, 7, 8, 7]) {
        trace.enter("game::net::fetch", poll * 10 * MS).event(Event::Poll { task, first: poll <= 2 });
        if poll >= 4 {
            trace.event(Event::TaskEnd { task, function, outcome: TaskOutcome::Completed });
        }
        trace.exit("game::net::fetch", poll * 10 * MS + (6 - poll) * MS);
    }
    let (from, to) = (ticks(70 * MS), ticks(100 * MS));
    trace.event_at(Event::Gap { cause: GapCause::RingFull, calls: 42, events: 0, from, to }, 100 * MS);
    trace
        .call("<script>alert(1)</script>", 130 * MS, 170 * MS)
        .mark("<img src=x onerror=alert(1)>", 180 * MS);
    trace
}

fn frame(trace: &mut TraceBuilder, index: u64) {
    let (name, extra) = (Text::new("frame"), |from: u64, amount: u64| if index >= from { amount } else { 0 });
    let (start, end) =
        (index * MS + extra(SLOW_FRAME + 1, 5 * MS), (index + 1) * MS + extra(SLOW_FRAME, 5 * MS));
    let faults = |total| Event::PerfSample { counter: PerfCounter::PageFaults, total };
    trace
        .event_at(Event::FrameBegin { id: index, name }, start)
        .event(faults(2 * index + extra(SLOW_FRAME + 1, 300)));
    trace.event(Event::Counter { name: Text::new("entities"), value: Value::Unsigned(1000 + index) });

    trace.enter("game::world::update", start);
    for dot in (start..).step_by(100).take(100) {
        trace.call("game::math::dot", dot, dot + 20);
    }
    if index == 60 {
        trace.call("game::memory::grow", start + 10 * US, start + 40 * US);
    }
    trace.exit("game::world::update", start + 400 * US);
    trace.call("game::render::draw", start + 400 * US, start + if index == 77 { 950 } else { 900 } * US);
    if index == SLOW_FRAME {
        load(trace, start + 900 * US);
    }
    trace.event_at(Event::FrameEnd { id: index, duration: end - start, name }, end);
    trace.event(faults(2 * index + 2 + extra(SLOW_FRAME, 300)));
}

fn load(trace: &mut TraceBuilder, start: u64) {
    trace.enter("game::assets::load", start).event(Event::Caller { site: 1 });
    trace
        .event(Event::Argument { name: Text::new("path"), value: Value::Text(Text::new("<b>hero</b>.png")) });
    trace.call("game::assets::decode", start, start + 500 * US);
    for (state, from, to) in [(OffCpuState::Blocked, 500, 4500), (OffCpuState::Preempted, 4600, 4900)] {
        trace.event(Event::OffCpu { state, from: ticks(start + from * US), to: ticks(start + to * US) });
    }
    trace.event_at(Event::Property { key: Text::new("cached"), value: Value::Bool(false) }, start + 5 * MS);
    trace.exit("game::assets::load", start + 5 * MS);
}

/// Another process, with 500 threads.
fn crowd() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.pid += 1;
    for number in 0..500 {
        let start = u64::from(number) * 200 * US;
        trace.block(number + 1, start);
        trace.event(Event::Thread { os_tid: 1000 + number, name: Text::new(&format!("pool-{number}")) });
        trace.enter("crowd::outer", start).call("crowd::inner", start + MS, start + 50 * MS);
        trace.exit("crowd::outer", start + 60 * MS);
    }
    trace
}
