//! The traces that the page's tests look at. `web/test/flows.test.js` knows their figures.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use flightline_format::event::{
    Ending, GapCause, OffCpuState, Origin, PerfCounter, TaskOutcome, UnsampledCause,
};
use flightline_format::{Event, Text, Value};

use crate::testing::TraceBuilder;

const US: u64 = 1000;
const MS: u64 = 1000 * US;
const SLOW_FRAME: u64 = 120;

pub(super) fn write_all(folder: &Path) {
    for (name, trace) in [
        ("game.xray", game()),
        ("crowd.xray", crowd()),
        ("shop.1.xray", shop(0)),
        ("shop.2.xray", shop(1)),
        ("snapshot.xray", snapshot()),
        ("names.xray", long_names()),
        ("program.xray", whole_program(MS)),
        ("sampled.xray", sampled(true)),
        ("linked.xray", super::linked::linked(true)),
        ("empty.xray", TraceBuilder::new()),
    ] {
        fs::write(folder.join(name), trace.bytes()).unwrap();
    }
}

pub(crate) fn ticks(time: u64) -> u64 {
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

/// One of two processes of a server. It takes a request every 10 ms, which awaits a query for 25 ms and then ends on
/// another thread. Request 105 waits for 61 ms, while request 107 has the longest polls. Requests 9 and 109 are
/// cancelled, and request 3 never ends.
fn shop(process: u32) -> TraceBuilder {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("request"));
    trace.pid = 50 + process;
    let thread = |os_tid, name| Event::Thread { os_tid, name: Text::new(name) };
    let argument = |name, id| Event::Argument { name: Text::new(name), value: Value::Unsigned(id) };
    let [handle, query] = ["shop::handle", "shop::query"].map(|name| trace.id(name));
    let first = 100 * u64::from(process);
    let start_of = |id: u64| id % 100 * 10 * MS + u64::from(process) * 300 * US;
    // Both processes number their tasks alike.
    let tasks_of = |id: u64| (id % 100 * 2, id % 100 * 2 + 1);

    trace.event(thread(501 + 10 * process, "tokio-runtime-w"));
    for id in first..first + 12 {
        let (start, (outer, inner)) = (start_of(id), tasks_of(id));
        trace
            .enter("shop::handle", start)
            .event(Event::Poll { task: outer, first: true })
            .event(argument("id", id));
        trace.event(Event::FrameBegin { id: outer, name }).call("shop::parse", start, start + 100 * US);
        trace.enter("shop::query", start + 100 * US).event(Event::Poll { task: inner, first: true });
        trace
            .event(argument("row", id))
            .exit("shop::query", start + 200 * US)
            .exit("shop::handle", start + 200 * US);
    }

    trace.block(2, MS).event(thread(502 + 10 * process, "tokio-runtime-w"));
    let wakes = (first..first + 12).map(|id| (start_of(id) + if id == 105 { 61 } else { 25 } * MS, id));
    for (woken, id) in BTreeSet::from_iter(wakes.filter(|&(_, id)| id != 3)) {
        let (outer, inner) = tasks_of(id);
        let frame_end = |time| Event::FrameEnd { id: outer, duration: time - start_of(id), name };
        let end = |task, function, outcome| Event::TaskEnd { task, function, outcome };
        if id % 100 == 9 {
            trace.event_at(end(inner, query, TaskOutcome::Cancelled), woken).event(frame_end(woken));
            trace.event(end(outer, handle, TaskOutcome::Cancelled));
            continue;
        }
        let answered = woken + if id == 107 { 2 * MS } else { 100 * US };
        let rendered =
            answered + [(105, 1500), (107, 3000)].iter().find(|it| it.0 == id).map_or(200, |it| it.1) * US;
        trace.enter("shop::handle", woken).event(Event::Poll { task: outer, first: false });
        trace.enter("shop::query", woken).event(Event::Poll { task: inner, first: false });
        trace.event_at(end(inner, query, TaskOutcome::Completed), answered).exit("shop::query", answered);
        trace.call("shop::render", answered, rendered).event(frame_end(rendered));
        trace.event(end(outer, handle, TaskOutcome::Completed)).exit("shop::handle", rendered);
    }
    trace.block(3, 2 * MS).event(thread(50 + process, "shop")).call("shop::report", 2 * MS, 3 * MS + first);
    trace.mark("stopping", 140 * MS);
    trace
}

/// A snapshot of 100 ms. One thread is covered only from 20 to 60 ms, and ends a frame that began long before.
fn snapshot() -> TraceBuilder {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("request"));
    (trace.origin, trace.ending) = (Origin::Snapshot, Some(Ending::Request));
    let covered = |from, to| Event::Covered {
        from: ticks(from),
        to: ticks(to),
        has_ended: false,
        ends_others_work: false,
    };
    trace.event(Event::Thread { os_tid: 101, name: Text::new("main") }).call("app::tick", 0, 100 * MS);
    trace.event(covered(0, 100 * MS));
    trace.block(2, 20 * MS).event(Event::Thread { os_tid: 102, name: Text::new("late") });
    trace
        .event(Event::Counter { name: Text::new("queued"), value: Value::Unsigned(7) })
        .enter("app::serve", 20 * MS);
    trace.event(Event::OffCpu { state: OffCpuState::Blocked, from: ticks(21 * MS), to: ticks(22 * MS) });
    trace.exit("app::serve", 40 * MS).event(Event::FrameEnd { id: 1, duration: 500 * MS, name });
    trace.event_at(Event::FrameBegin { id: 2, name }, 41 * MS).call("app::serve", 41 * MS, 45 * MS);
    trace
        .event(Event::FrameEnd { id: 2, duration: 4 * MS, name })
        .event_at(Event::FrameBegin { id: 3, name }, 50 * MS);
    trace.enter("app::serve", 50 * MS).event(covered(20 * MS, 60 * MS));
    trace
}

/// A run of 100 units of time, with names as sleds give them. The innermost `drop_in_place` is muted.
pub(crate) fn whole_program(unit: u64) -> TraceBuilder {
    let (main, closure) = ("app::main", "app::main::{closure#0}");
    let (bytes, chars) = ("<app::Parser<u8>>::parse", "<app::Parser<char>>::parse");
    let sort = "core::slice::sort::<app::Item, app::main::{closure#0}>";
    let drop_list = "core::ptr::drop_in_place::<alloc::vec::Vec<app::Item>>";
    let drop_item = "core::ptr::drop_in_place::<app::Item>";
    let (mut trace, at) = (TraceBuilder::new(), |units: u64| units * unit);
    trace.enter(main, 0).enter(bytes, 0).enter(chars, at(5)).call("memcpy", at(10), at(15));
    trace.exit(chars, at(25)).exit(bytes, at(30));
    trace.enter(sort, at(30)).call(closure, at(35), at(45)).call(closure, at(45), at(50)).exit(sort, at(60));
    trace.enter(drop_list, at(60)).call(drop_item, at(65), at(75)).exit(drop_list, at(90));
    trace.call(chars, at(90), at(96)).exit(main, at(100));
    let function = trace.id(drop_item);
    trace.process_event(Event::Muted { function, muted: true, at: ticks(at(80)) });
    trace
}

/// 40 frames of 10 ms. In number 30, `update` has 20 ms more in `memcmp`, and `render` makes 1.2 million allocations
/// instead of 300. `step` is muted. Only `with_inside` has it the samples and the allocations that say so.
pub(crate) fn sampled(with_inside: bool) -> TraceBuilder {
    let (mut trace, [update, render, step]) =
        (TraceBuilder::new(), ["app::update", "app::render", "app::step"]);
    let samples = |trace: &mut TraceBuilder, stack: &[&str], from: u64, count: u64| {
        trace.samples(if with_inside { stack } else { &[] }, from..from + count * u64::from(with_inside));
    };
    let function = trace.id(step);
    trace.process_event(Event::Muted { function, muted: true, at: ticks(0) }).mark("frame", 0);
    let mut start = 0;
    for (more, count) in (0..40).map(|index| if index == 30 { (20, 1_200_000) } else { (0, 300) }) {
        trace.enter(update, start * MS);
        samples(&mut trace, &[step, update, "app::main"], start, 4);
        samples(&mut trace, &[update, "app::main"], start + 4, 2);
        samples(&mut trace, &["memcmp@libc.so.6", "app::compare", update, "app::main"], start + 6, more);
        start += 6 + more;
        trace.exit(update, start * MS).enter(render, start * MS);
        if with_inside {
            trace.event(Event::Allocations { count, bytes: 8 * count });
        }
        samples(&mut trace, &[render, "app::main"], start, 3);
        samples(&mut trace, &["@kernel"], start + 3, 1);
        start += 4;
        trace.exit(render, start * MS).mark("frame", start * MS);
    }
    if with_inside {
        let (from, to) = (ticks(start * MS), ticks((start + 30) * MS));
        trace.event(Event::Unsampled { cause: UnsampledCause::BufferFull, samples: 30, from, to });
    }
    trace.mark("end", (start + 30) * MS);
    trace
}

/// A call of a function with a name of over 1,000 characters, 70 calls deep.
fn long_names() -> TraceBuilder {
    let types = ["std::map<std::string, std::vector<app::Row> >"; 12].join(", ");
    let name = format!("void app::Table<{types}>::insert<{types}>(app::Key const&) const");
    let mut trace = TraceBuilder::new();
    (0..70).for_each(|_| _ = trace.enter("app::descend", 0));
    trace.call(&name, 0, MS);
    (0..70).for_each(|_| _ = trace.exit("app::descend", MS));
    trace
}
