//! What a call can record beside its entry.

use std::panic::Location;

use crate::value::Value;

/// What `Callsite::enter_with` records with an entry.
#[derive(Clone, Copy, Debug, Default)]
pub struct Details<'a> {
    /// Where the call came from.
    pub caller: Option<&'static Location<'static>>,
    /// The call is a poll of an asynchronous call.
    pub poll: Option<Poll>,
    /// Arguments, by name.
    pub arguments: &'a [(&'a str, Value<'a>)],
}

/// One poll of an asynchronous call.
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    /// From `new_task_id`.
    pub task: u64,
    /// The task was not polled before.
    pub first: bool,
}
