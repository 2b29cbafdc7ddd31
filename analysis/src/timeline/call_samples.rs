//! What samples say of one call's self time.

use std::sync::atomic::AtomicBool;

use super::group::ItemId;
use super::item::{Details, Item};
use super::{QueryError, Timeline};
use crate::model::samples::{Sampled, SampledStacks};
use crate::trace::{Selection, ThreadId, Window};
use crate::walk::{Data, Event, Visitor, Walker};

struct Collector {
    window: Window,
    /// The number of open calls while the call is the innermost.
    depth: u32,
    stacks: SampledStacks,
}

impl Visitor for Collector {
    fn event(&mut self, time: u64, event: &Event<'_>) {
        if let Event::Data(Data::Sample(sample)) = event
            && sample.depth == self.depth
            && self.window.contains(time)
        {
            self.stacks.add(sample);
        }
    }
}

impl Timeline {
    /// The sampled callees of the call with this id, unless it has no sample.
    pub fn call_samples(&self, id: ItemId, cancelled: &AtomicBool) -> Result<Option<Sampled>, QueryError> {
        let Item { thread, start, end, details: Details::Call(call), .. } = self.item(id)? else {
            return Err(QueryError::Invalid("only a call has samples of its own"));
        };
        let (thread, window) = (ThreadId(thread), Window { since: start, until: end });
        let too_long =
            "this call holds too many events to look for its samples here: use `flightline slowest`";
        self.check_cost(self.cost_of(&Selection { threads: vec![thread], window }), too_long)?;
        let mut collector = Collector { window, depth: call.depth + 1, stacks: SampledStacks::default() };
        self.replay(&mut Walker::new(&self.trace), thread, window, cancelled, &mut collector)?;
        Ok(collector.stacks.read(&self.trace, call.self_time))
    }
}
