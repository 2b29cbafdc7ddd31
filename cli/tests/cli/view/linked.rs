//! A scene with wakes and a flow, for the reports, the page and the exports.

use flightline_format::event::{TaskOutcome, WAKES_SETTING};
use flightline_format::{Event, Text, Value};

use crate::testing::TraceBuilder;

const US: u64 = 1000;

/// An empty trace whose settings say that it has wakes.
pub(crate) fn recording_wakes() -> TraceBuilder {
    let (mut trace, (name, value)) = (TraceBuilder::new(), WAKES_SETTING);
    trace.process_event(Event::Setting {
        at: TraceBuilder::ORIGIN,
        name: Text::new(name),
        value: Text::new(value),
    });
    trace
}

/// A request from 1 to 52 ms. `holder` has its lock until a timer fires at 40 ms, and then `hog` has its thread until 50.
/// It hands `resize` over, and does not wait for that. `innocent` is slow meanwhile. `with_wakes` says if its wakes are in it.
pub(crate) fn linked(with_wakes: bool) -> TraceBuilder {
    let (mut trace, name) = (recording_wakes(), Text::new("request"));
    let [holder, request, hog] = ["app::holder", "app::request", "app::hog"];
    let poll = |trace: &mut TraceBuilder, function, task, start, id: Option<u64>| {
        trace.enter(function, start * US).event(Event::Poll { task, first: id.is_some() });
        let argument = id.map(|id| Event::Argument { name: Text::new("id"), value: Value::Unsigned(id) });
        argument.into_iter().for_each(|argument| _ = trace.event(argument));
    };
    let end = |trace: &mut TraceBuilder, name, task, time| {
        let (function, outcome) = (trace.id(name), TaskOutcome::Completed);
        trace.event_at(Event::TaskEnd { task, function, outcome }, time * US).exit(name, time * US);
    };
    let wake = |trace: &mut TraceBuilder, task, time| {
        with_wakes.then(|| trace.event_at(Event::Wake { task, site: task as u32 }, time * US));
    };

    poll(&mut trace, holder, 1, 0, Some(7));
    trace.exit(holder, 100 * US);
    wake(&mut trace, 1, 40_000);
    poll(&mut trace, holder, 1, 40_010, None);
    wake(&mut trace, 2, 40_100);
    end(&mut trace, holder, 1, 43_000);

    trace.block(2, 1000 * US);
    poll(&mut trace, request, 2, 1000, Some(8));
    trace.event(Event::FrameBegin { id: 2, name }).exit(request, 1100 * US);
    poll(&mut trace, hog, 3, 35_000, Some(9));
    end(&mut trace, hog, 3, 50_000);
    poll(&mut trace, request, 2, 50_000, None);
    trace.event_at(Event::Flow { id: 4 }, 50_500 * US);
    trace.event_at(Event::FrameEnd { id: 2, duration: 51_000 * US, name }, 52_000 * US);
    end(&mut trace, request, 2, 52_000);

    trace.block(3, 5000 * US).call("app::innocent", 5000 * US, 45_000 * US);
    trace.event_at(Event::Follow { id: 4 }, 55_000 * US).call("app::resize", 55_010 * US, 60_000 * US);
    trace.event_at(Event::Unfollow { id: 4 }, 60_000 * US);
    trace
}
