//! What a function's other attributes allow the expansion to change.

use syn::Path;

use crate::item::Item;

/// From the least demanding to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OtherAttributes {
    /// They mean the same on an `async fn` and on a function that returns a future.
    Neutral,
    /// The compiler's own. They do not look at parameters, but an `async fn` must stay one.
    BuiltIn,
    /// A macro is still to come, which must see the signature as it was written.
    Macro,
    /// That macro puts the body of an `async fn` in an `async move` block, whose captures then decide the drop order.
    CapturingMacro,
}

/// Attributes, or their tools.
const NEUTRAL: [&str; 12] = [
    "allow",
    "cfg",
    "clippy",
    "cold",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "forbid",
    "inline",
    "rustfmt",
    "warn",
];

const BUILT_IN: [&str; 10] = [
    "export_name",
    "ignore",
    "instruction_set",
    "link_section",
    "must_use",
    "no_mangle",
    "should_panic",
    "target_feature",
    "track_caller",
    "unsafe",
];

const CAPTURING_MACROS: [&str; 2] = ["async_recursion", "instrument"];

impl OtherAttributes {
    pub(crate) fn of(item: &Item) -> Self {
        let each = item.attribute_paths().map(|path| path.as_ref().map_or(Self::Macro, Self::of_one));
        each.max().unwrap_or(Self::Neutral)
    }

    fn of_one(path: &Path) -> Self {
        let is_listed =
            |index: usize, names: &[&str]| names.iter().any(|name| path.segments[index].ident == name);
        if is_listed(0, &NEUTRAL) {
            Self::Neutral
        } else if is_listed(0, &BUILT_IN) {
            Self::BuiltIn
        } else if is_listed(path.segments.len() - 1, &CAPTURING_MACROS) {
            Self::CapturingMacro
        } else {
            Self::Macro
        }
    }

    pub(crate) fn include_macro(self) -> bool {
        self >= Self::Macro
    }
}
