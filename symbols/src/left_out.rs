//! Which functions keep their sleds off: the recorder's own, and those that `#[traced]` records already.

use object::ObjectSymbol;
use rustc_hash::FxHashSet;

use crate::elf;
use crate::v0::{Crates, Definition, Definitions};

/// The crates that the recorder is made of.
pub const OWN_CRATES: [&str; 3] = ["flightline", "flightline_format", "flightline_ring"];

/// With our layer, these open and close calls. A call that began inside a sled's call would end with it.
const TRACING_CRATES: [&str; 3] = ["tracing", "tracing_core", "tracing_subscriber"];

/// The thread-local `integrations::layer::ENTERED` of the runtime, which only a program that uses the layer keeps.
const LAYER_SYMBOL: &str = "10flightline12integrations5layer7ENTERED";

/// The static that the attribute puts in a traced function, and in each closure or `async` block that it adds.
const TRACED_MARKER: &str = "__FLIGHTLINE_TRACED";

/// The start of the static that it adds to a function with a symbol of the user's choice. That follows in hexadecimal.
const EXPORTED_MARKER: &str = "__FLIGHTLINE_EXPORTED_";

/// The runtime calls these while it records a call, and a program may have its own.
const CALLED_BY_RUNTIME: [&str; 7] =
    ["bcmp", "clock_gettime", "memcmp", "memcpy", "memmove", "memset", "strlen"];

/// The items that the runtime's macros declare in users' functions.
const GENERATED_ITEMS: [&str; 3] = [TRACED_MARKER, "__FLIGHTLINE_SPAN", "__flightline_path"];

/// What the compiler puts before the allocator. Each is empty or one jump, so its time would not be the allocator's.
const ALLOCATOR_SHIMS: [&str; 5] = [
    "__rust_alloc",
    "__rust_alloc_zeroed",
    "__rust_dealloc",
    "__rust_no_alloc_shim_is_unstable_v2",
    "__rust_realloc",
];

pub(crate) struct LeftOut {
    definitions: Definitions,
    traced: FxHashSet<Definition>,
    /// In hexadecimal.
    traced_symbols: FxHashSet<String>,
}

impl LeftOut {
    pub(crate) fn of(file: &object::File<'_>) -> Self {
        let symbols = || elf::symbols(file).filter_map(|symbol| symbol.name().ok());
        let mut crates = OWN_CRATES.to_vec();
        if symbols().any(|symbol| symbol.contains(LAYER_SYMBOL)) {
            crates.extend(TRACING_CRATES);
        }
        let digits = |symbol: &str| Some(symbol.split_once(EXPORTED_MARKER)?.1.split('_').next()?.to_owned());
        let (definitions, traced_symbols) =
            (Definitions::new(crates), symbols().filter_map(digits).collect());
        let mut left_out = Self { definitions, traced: FxHashSet::default(), traced_symbols };
        symbols()
            .filter(|symbol| symbol.contains(TRACED_MARKER))
            .for_each(|symbol| left_out.note_marker(symbol));
        left_out
    }

    /// The closures between a marker and its function are all a macro's, since the user's code is further in.
    fn note_marker(&mut self, symbol: &str) {
        let marker =
            self.definitions.parse(symbol.as_bytes()).map(|path| self.definitions.segment(path.definition));
        let mut holder = marker.filter(|it| *it.name == *TRACED_MARKER.as_bytes()).and_then(|it| it.parent);
        while let Some(definition) = holder {
            self.traced.insert(definition);
            let segment = self.definitions.segment(definition);
            holder = segment.parent.filter(|_| segment.namespace == b'C');
        }
    }

    /// `name` is `symbol`, demangled.
    pub(crate) fn contains(&mut self, symbol: &str, name: &str) -> bool {
        if GENERATED_ITEMS.iter().any(|item| symbol.contains(item))
            || ALLOCATOR_SHIMS.contains(&name.trim_start_matches("__rustc::"))
        {
            return true;
        }
        let digits = || symbol.bytes().map(|byte| format!("{byte:02X}")).collect::<String>();
        let is_exported = || !self.traced_symbols.is_empty() && self.traced_symbols.contains(&digits());
        if CALLED_BY_RUNTIME.contains(&symbol) || symbol == name && is_exported() {
            return true;
        }
        let Some(path) = self.definitions.parse(symbol.as_bytes()) else {
            // Rust's older mangling has no generic arguments. A C++ namespace may have any name.
            let krate = name.trim_start_matches('<').split("::").next().unwrap_or_default();
            return self.definitions.kind_of_crate(krate.as_bytes()) == Crates::Recorder
                && rustc_demangle::try_demangle(symbol).is_ok();
        };
        // A shim stands in for its function, in a pointer or a vtable.
        let segment = self.definitions.segment(path.definition);
        let function = segment.parent.filter(|_| segment.namespace == b'S').unwrap_or(path.definition);
        path.crates == Crates::Recorder || self.traced.contains(&function)
    }
}
