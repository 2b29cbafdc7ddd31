//! The index's slow twin: a random trace together with plain lists of all that was put in it.

use flightline_format::event::OffCpuState;
use flightline_format::{Event, Text, Value};
use proptest::prelude::*;

use crate::testing::TraceBuilder;

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// A function, and the task if this is a poll.
    Enter(u8, Option<u64>),
    Exit,
    Annotate,
    Mark(u8),
    Count(i64),
    Block,
    /// Ends a frame that took this share, in 256ths, of the time so far.
    Frame(u8),
    NewBlock,
}

/// For each thread, what it does and how long it waits before each.
pub(super) type Script = Vec<Vec<(u64, Action)>>;

pub(super) fn scripts() -> impl Strategy<Value = Script> {
    let action = prop_oneof![
        20 => (0..5u8).prop_map(|function| Action::Enter(function, None)),
        3 => (0..3u64).prop_map(|task| Action::Enter(5, Some(task))),
        25 => Just(Action::Exit),
        2 => Just(Action::Annotate),
        4 => (0..6u8).prop_map(Action::Mark),
        4 => (-50..50i64).prop_map(Action::Count),
        2 => Just(Action::Block),
        2 => (0..40u8).prop_map(Action::Frame),
        1 => Just(Action::NewBlock),
    ];
    let wait = prop_oneof![2 => Just(0), 20 => 1..20u64, 1 => 1..3000u64];
    prop::collection::vec(prop::collection::vec((wait, action), 0..700), 1..4)
}

/// A call, a mark, an interval, a frame or a sample.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Thing {
    pub(super) thread: u32,
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) value: f64,
    /// Innermost first.
    pub(super) callers: Vec<String>,
    pub(super) task: Option<u64>,
    pub(super) properties: Vec<(String, String)>,
    pub(super) is_open: bool,
}

/// Each list is in the order of threads, and then of ends.
#[derive(Default)]
pub(super) struct Twin {
    pub(super) calls: Vec<Thing>,
    pub(super) marks: Vec<Thing>,
    pub(super) blocked: Vec<Thing>,
    pub(super) frames: Vec<Thing>,
    pub(super) samples: Vec<Thing>,
    pub(super) duration: u64,
}

pub(super) fn act(script: &Script) -> (Vec<u8>, Twin) {
    let (mut builder, mut twin) = (TraceBuilder::new(), Twin::default());
    let length = |actions: &Vec<(u64, Action)>| actions.iter().map(|(wait, _)| wait).sum::<u64>();
    twin.duration = script.iter().map(length).max().unwrap() + 10;
    for (thread, actions) in (0..).zip(script) {
        let (mut now, mut stack) = (u64::from(thread), Vec::<Thing>::new());
        builder.block(thread + 1, now);
        let last = (twin.duration - now - length(actions), Action::Mark(0));
        for &(wait, action) in [(0, Action::Mark(0))].iter().chain(actions).chain([&last]) {
            now += wait;
            let thing = |name: &str, start| Thing {
                thread,
                name: name.to_owned(),
                start,
                end: now,
                ..Thing::default()
            };
            match action {
                Action::Enter(function, task) => {
                    let mut call = Thing { task, ..thing(&format!("f{function}"), now) };
                    call.callers = stack.iter().rev().map(|caller| caller.name.clone()).collect();
                    builder.enter(&call.name, now);
                    if let Some(task) = call.task {
                        builder.event(Event::Poll { task, first: false });
                    }
                    stack.push(call);
                }
                Action::Exit => {
                    let Some(call) = stack.pop() else { continue };
                    builder.exit(&call.name, now);
                    twin.calls.push(Thing { end: now, ..call });
                }
                Action::Annotate => {
                    builder
                        .event_at(Event::Property { key: Text::new("at"), value: Value::Unsigned(now) }, now);
                    stack
                        .last_mut()
                        .into_iter()
                        .for_each(|call| call.properties.push(("at".into(), now.to_string())));
                }
                Action::Mark(number) => {
                    let text = if number == 0 { "frame".to_owned() } else { format!("mark {number}") };
                    builder.mark(&text, now);
                    twin.marks.push(thing(&text, now));
                }
                Action::Count(value) => {
                    builder.event_at(
                        Event::Counter { name: Text::new("level"), value: Value::Signed(value) },
                        now,
                    );
                    twin.samples.push(Thing { value: value as f64, ..thing("level", now) });
                }
                Action::Block => {
                    let (from, to) = (TraceBuilder::ORIGIN + now - wait, TraceBuilder::ORIGIN + now);
                    builder.event_at(Event::OffCpu { state: OffCpuState::Blocked, from, to }, now);
                    twin.blocked.push(thing("blocked", now - wait));
                }
                Action::Frame(share) => {
                    let (id, duration) = (twin.frames.len() as u64, now * u64::from(share) / 256);
                    builder.event_at(Event::FrameEnd { id, duration, name: Text::new("request") }, now);
                    twin.frames.push(thing("request", now - duration));
                }
                Action::NewBlock => drop(builder.block(thread + 1, now)),
            }
        }
        twin.calls.extend(stack.into_iter().rev().map(|call| Thing {
            end: twin.duration,
            is_open: true,
            ..call
        }));
    }
    (builder.bytes(), twin)
}

impl Thing {
    pub(super) fn length(&self) -> u64 {
        self.end - self.start
    }

    pub(super) fn overlap(&self, from: u64, to: u64) -> u64 {
        self.end.min(to).saturating_sub(self.start.max(from))
    }
}
