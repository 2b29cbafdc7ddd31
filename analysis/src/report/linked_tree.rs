//! The call tree with linked work under its origin.

use crate::model::call_tree::{CallTreeBuilder, Order, Scope, Tree};
use crate::model::links::{OriginTracker, Origins};
use crate::trace::{Error, Selection, Thread, Trace, Window};
use crate::util::Progress;
use crate::walk::{self, Call, Data, Detail, Entry, Event, Sample, Visitor};

/// As [`super::tree::tree`]. Linked work runs beside its parent, so it is in none of that one's times.
pub fn linked_tree(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    origins: &Origins,
    progress: Progress<'_>,
) -> Result<Tree, Error> {
    let new = || Relinker {
        trace,
        window: selection.window,
        scope,
        origins,
        tracker: OriginTracker::new(origins),
        builders: vec![CallTreeBuilder::new(trace, selection.window, scope)],
        linked: Vec::new(),
        entered: None,
    };
    let builders = walk::parallel(trace, selection, progress, new)?.into_iter().flat_map(|it| it.builders);
    Ok(builders
        .reduce(CallTreeBuilder::merged)
        .map(|it| it.into_tree(trace, Order::CostliestFirst))
        .unwrap_or_default())
}

/// Shows each linked call to a builder of its own, inside entries of its origin's functions that never end.
struct Relinker<'a> {
    trace: &'a Trace,
    window: Window,
    scope: Scope<'a>,
    origins: &'a Origins,
    tracker: OriginTracker<'a>,
    /// The first is for the calls that are in no linked one.
    builders: Vec<CallTreeBuilder<true>>,
    /// The depth of each open linked call, on its thread and in its builder.
    linked: Vec<(u32, u32)>,
    /// The latest entry, until its details have told whether it is linked.
    entered: Option<Entry>,
}

impl Relinker<'_> {
    fn depth_in_builder(&self, depth: u32) -> u32 {
        self.linked.last().map_or(depth, |&(on_thread, in_builder)| depth - on_thread + in_builder)
    }

    fn pass_entry_on(&mut self) {
        let Some(entry) = self.entered.take() else { return };
        let origin = self.tracker.origin().map(|origin| self.origins.functions(origin));
        if let Some(functions) = &origin {
            self.linked.push((entry.depth, functions.len() as u32));
            if self.builders.len() == self.linked.len() {
                self.builders.push(CallTreeBuilder::new(self.trace, self.window, self.scope));
            }
            for (depth, &function) in (0..).zip(functions) {
                self.builders[self.linked.len()].enter(&Entry { function, depth, ..entry });
            }
        }
        let (depth, builder) = (self.depth_in_builder(entry.depth), &mut self.builders[self.linked.len()]);
        builder.enter(&Entry { depth, ..entry });
        origin.inspect(|_| builder.note_linked(depth));
    }
}

impl Visitor for Relinker<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.tracker.begin_thread(thread);
    }

    fn enter(&mut self, entry: &Entry) {
        self.pass_entry_on();
        self.tracker.enter(entry);
        self.entered = Some(*entry);
    }

    fn exit(&mut self, call: &Call) {
        self.pass_entry_on();
        self.tracker.exit(call);
        let depth = self.depth_in_builder(call.depth);
        self.builders[self.linked.len()].exit(&Call { depth, ..*call });
        self.linked.pop_if(|(on_thread, _)| *on_thread == call.depth);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        if !matches!(event, Event::Detail(Detail::Caller(_) | Detail::Poll(_))) {
            self.pass_entry_on();
        }
        self.tracker.event(time, event);
        let moved = if let &Event::Data(Data::Sample(sample)) = event {
            Data::Sample(Sample { depth: self.depth_in_builder(sample.depth), ..sample })
        } else if let &Event::Data(Data::Allocations { depth, made }) = event {
            Data::Allocations { depth: self.depth_in_builder(depth), made }
        } else {
            return;
        };
        self.builders[self.linked.len()].event(time, &Event::Data(moved));
    }
}
