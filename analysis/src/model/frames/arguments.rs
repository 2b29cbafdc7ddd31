//! Finds the arguments that tell which request a guard's frame was.

use flightline_format::Value;

use crate::trace::FunctionId;
use crate::util::value::{Values, value_json};
use crate::walk::Call;

/// A call that has arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameCall {
    /// The function.
    pub function: FunctionId,
    /// Its arguments.
    pub arguments: Values,
}

/// The calls at the beginning of one frame.
#[derive(Clone, Debug, Default)]
pub(super) struct FirstCalls {
    /// The call that made the guard.
    pub(super) around: Option<FrameCall>,
    /// The first call with arguments that the same code made next.
    pub(super) first: Option<FrameCall>,
    /// That code is itself in a traced call, so `first` is no other task's.
    pub(super) is_enclosed: bool,
}

/// Finds the [`FirstCalls`] of each frame. A depth is a number of open calls.
#[derive(Debug, Default)]
pub(super) struct ArgumentLog {
    /// The open calls that have arguments, each with the depth inside it.
    open: Vec<(usize, FrameCall)>,
    /// The frames that have just begun and still lack their first call, each with the depth of its guard.
    waiting: Vec<(usize, usize)>,
    /// By the index of the frame.
    pub(super) first_calls: Vec<FirstCalls>,
}

impl ArgumentLog {
    pub(super) fn new(frames: usize) -> Self {
        Self { first_calls: vec![FirstCalls::default(); frames], ..Self::default() }
    }

    pub(super) fn argument(&mut self, stack: &[FunctionId], name: &str, value: Value<'_>) {
        let Some(&function) = stack.last() else { return };
        let mut call = self
            .open
            .pop_if(|(depth, _)| *depth == stack.len())
            .map_or_else(|| FrameCall { function, arguments: Values::new() }, |(_, call)| call);
        call.arguments.insert(name.to_owned(), value_json(value));
        self.open.push((stack.len(), call));
    }

    pub(super) fn begin_frame(&mut self, frame: usize, depth: usize) {
        let around = self.open.last().filter(|(inside, _)| *inside == depth).map(|(_, call)| call.clone());
        self.first_calls[frame] = FirstCalls { around, first: None, is_enclosed: depth > 0 };
        self.waiting.push((frame, depth));
    }

    /// Stops waiting for the first call of the frames that began at `depth` or deeper: later calls may not be theirs.
    pub(super) fn interrupt(&mut self, depth: usize) {
        self.waiting.retain(|&(_, guard)| guard < depth);
    }

    /// Takes the end of a call, which leaves `depth` open.
    #[inline(always)]
    pub(super) fn exit(&mut self, depth: usize, call: &Call) {
        let ended = self.open.pop_if(|(inside, _)| *inside > depth);
        if self.waiting.is_empty() {
            return;
        }
        // After a poll that is in no call, the thread may turn to another task.
        let is_last = ended.is_some() || (depth == 0 && call.poll.is_some());
        for &(frame, _) in self.waiting.iter().filter(|&&(_, guard)| guard == depth) {
            self.first_calls[frame].first = ended.as_ref().map(|(_, call)| call.clone());
        }
        self.interrupt(if is_last { depth } else { depth + 1 });
    }
}
