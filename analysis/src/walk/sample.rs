//! A sample, and which of its functions lie below the traced calls.
//!
//! A sampled stack runs from the function that was running out to the thread's first, and nothing in it marks the
//! traced calls. So they are found by name.

use super::stack::OpenCall;
use crate::trace::{Recording, SymbolId, Trace};

/// A traced function is not looked for in more callers than this, since a compiler inlines no deeper.
const MAX_INLINED: usize = 256;

/// Where a thread was at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample<'a> {
    /// The time on the CPU that it stands for.
    pub period_ns: u32,
    /// The number of open calls.
    pub depth: u32,
    /// The function that was running, and then its callers as far as they are known, traced or not.
    pub stack: &'a [SymbolId],
    /// The first so many of them are certain to have called each other.
    pub(crate) unbroken: u8,
    /// The start of `stack` that is known to be below the innermost open call. It is empty in that call's own code.
    pub below: &'a [SymbolId],
}

impl<'a> Sample<'a> {
    pub(super) fn new(
        (trace, recording): (&Trace, &Recording),
        calls: &[OpenCall],
        stack: &'a [SymbolId],
        (period_ns, unbroken): (u32, u8),
    ) -> Self {
        let function_of = |call: &OpenCall| recording.ungrouped_functions().get(call.xray_id);
        let is_code_of = |symbol, call: &OpenCall| {
            function_of(call).is_some_and(|it| trace.sampled.is_code_of(symbol, it, call.poll().is_some()))
        };
        // A function that is muted now may also be open further out, from before.
        let is_always_traced = |call: &OpenCall| {
            function_of(call).is_some_and(|it| !trace.ungrouped_functions()[it.index()].partial)
        };
        let holds_innermost = |&symbol: &SymbolId| {
            calls
                .iter()
                .rev()
                .take(MAX_INLINED)
                .any(|call| is_code_of(symbol, call) && is_always_traced(call))
        };
        let below = calls.last().map_or(stack.len(), |innermost| {
            // Without its symbol the call was inlined, or frame pointers have passed it over. Any function from the
            // first doubtful one on may then be above it.
            stack.iter().position(|&symbol| is_code_of(symbol, innermost)).unwrap_or_else(|| {
                let certain = &stack[..stack.len().min(unbroken.max(1).into())];
                certain.iter().position(holds_innermost).unwrap_or(certain.len())
            })
        });
        Self { period_ns, depth: calls.len() as u32, stack, unbroken, below: &stack[..below] }
    }
}
