//! Telling a true call site from what the compiler passes when it does not know one.

use std::panic::Location;

/// The files that hold the glue behind `map(function)` and behind dropping a value.
const GLUE: [&str; 2] = ["/core/src/ops/function.rs", "/core/src/ptr/mod.rs"];

/// `location`, if that is where the call was written.
///
/// A call through a function pointer or a vtable is given the start of the function's own definition, which is one
/// of `definition`.
#[inline]
pub fn known_site(
    location: &'static Location<'static>,
    definition: &[(u32, u32, &str)],
) -> Option<&'static Location<'static>> {
    let is_unknown = definition.contains(&(location.line(), location.column(), location.file()))
        || GLUE.iter().any(|file| location.file().ends_with(file));
    (!is_unknown).then_some(location)
}
