//! What the standalone runtime builds the calls of clang's runtime from. Not for signal handlers.

use super::modules;
use crate::engine::entry::sleds::handler;
pub use crate::engine::entry::sleds::handler::Hit;
pub use crate::engine::entry::sleds::with_escaped;
use crate::engine::policy::{patching, word};
use crate::engine::registry::sleds::{Choice, Module, SledFunction, with_modules};

/// Has `handler` called at each sled of the functions that are [chosen](choose), whether or not recording is on.
pub fn set_handler(handler: Option<fn(Hit<'_>)>) {
    handler::set(handler);
    patching::note_handler(handler.is_some());
    modules::review_hot_path();
    word::invalidate();
}

/// Function `number` of `module`, or all of them.
fn functions(module: &Module, number: Option<u32>) -> Option<&[SledFunction]> {
    let index = |number: u32| (number as usize).checked_sub(1);
    number.map_or(Some(&module.functions), |number| module.functions.get(index(number)?..=index(number)?))
}

/// The program's own choice for a function, an object or everything. One that is chosen off is not recorded.
///
/// `false` means that there is no such function, or that code cannot be written.
pub fn choose(object: Option<u32>, function: Option<u32>, on: bool) -> bool {
    let choice = if on { Choice::Patched } else { Choice::Unpatched };
    if (object, function) == (None, None) {
        modules::set_choice_for_new(|_| choice);
    }
    modules::read_once();
    let exists = with_modules(|modules| {
        let objects = object.map_or(0..modules.count(), |number| number..number.saturating_add(1));
        let chosen = objects.filter_map(|number| functions(modules.get(number)?, function));
        chosen.flatten().map(|function| function.choose(choice)).count() != 0
    });
    word::invalidate();
    exists && !patching::was_refused()
}

/// Chooses off all functions for which no choice has been made.
pub fn record_only_chosen() {
    let decided = |choice| if choice == Choice::None { Choice::Unpatched } else { choice };
    modules::set_choice_for_new(decided);
    with_modules(|modules| {
        let functions = modules.iter().flat_map(|module| &module.functions);
        functions.for_each(|function| function.choose(decided(function.choice())));
    });
    word::invalidate();
}

/// One more than the highest number that an object has had.
pub fn objects() -> u32 {
    modules::read_once();
    with_modules(|modules| modules.count())
}

/// The highest number of a function of `object`.
pub fn functions_in(object: u32) -> Option<u32> {
    modules::read_once();
    with_modules(|modules| Some(modules.get(object)?.functions.len() as u32))
}

/// Where a function begins.
pub fn function_address(object: u32, function: u32) -> Option<usize> {
    modules::read_once();
    with_modules(|modules| Some(functions(modules.get(object)?, Some(function))?[0].address()))
}

/// Whether this copy is in a shared library, and leaves the work to the executable's.
pub fn is_passive() -> bool {
    modules::has_host()
}
