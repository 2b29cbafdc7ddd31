//! The functions that samples name. They are apart from the traced ones, so that no exact figure depends on them.

use flightline_format::Text;
use flightline_format::event::KERNEL_MODULE;
use rustc_hash::FxHashMap;

use super::{Function, FunctionId, GroupBy};
use crate::util::name::{crate_of, without_arguments};

/// The runtime cuts the names of traced functions to this.
const TRACED_NAME_LIMIT: usize = 1024;

/// A sampled function's index, for [`crate::Trace::sampled`]. It is the same in all files of the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SymbolId(pub u32);

impl SymbolId {
    /// Stands for an address of which nothing is known, and for a symbol that damage has taken.
    pub(crate) const UNKNOWN: Self = Self(0);
}

/// A name, as a number.
type Key = Option<u32>;

/// A function that a sample has on its stack.
#[derive(Clone, Debug)]
pub struct SampledFunction {
    /// Its name, or else that of its module in brackets.
    pub name: String,
    /// The file name of its executable or library, `kernel`, or nothing.
    pub module: String,
    /// Whether `name` is a real name.
    pub named: bool,
    /// The name of the traced functions that it is, and of those that it is a closure of.
    key: Key,
    around_closure: Key,
}

impl SampledFunction {
    fn new(symbol: &str, module: String) -> Self {
        // A library may export a function as `name@@VERSION`.
        let symbol = if symbol.contains(' ') { symbol } else { symbol.split('@').next().unwrap_or(symbol) };
        let name = match (symbol, &*module) {
            ("", "") => "[unknown]".to_owned(),
            ("", module) => format!("[{module}]"),
            (symbol, _) => flightline_symbols::function_name(symbol),
        };
        Self { name, module, named: !symbol.is_empty(), key: None, around_closure: None }
    }

    /// Whether it stands for all of the kernel.
    pub(crate) fn is_kernel(&self) -> bool {
        !self.named && self.module == KERNEL_MODULE
    }

    /// Its name, or that of its group. A function without a crate is grouped with the others of its module.
    pub(crate) fn name_by(&self, by: Option<GroupBy>) -> String {
        match by.filter(|_| self.named) {
            Some(GroupBy::Crate) if crate_of(&self.name).is_none() => format!("[{}]", self.module),
            Some(by) => by.name_for(&self.name),
            None => self.name.clone(),
        }
    }
}

/// All of them, one for each name.
#[derive(Debug, Default)]
pub(crate) struct SampledFunctions {
    pub(crate) all: Vec<SampledFunction>,
    ids: FxHashMap<String, SymbolId>,
    /// For each ungrouped traced function, its name as it is and without generic arguments.
    traced: Vec<[Key; 2]>,
}

impl SampledFunctions {
    pub(super) fn add(&mut self, symbol: &str, module: String) -> SymbolId {
        if self.all.is_empty() && (symbol, &*module) != ("", "") {
            self.add("", String::new());
        }
        let function = SampledFunction::new(symbol, module);
        *self.ids.entry(function.name.clone()).or_insert_with(|| {
            self.all.push(function);
            SymbolId(self.all.len() as u32 - 1)
        })
    }

    /// Finds out which of them are among the `traced` functions.
    ///
    /// A function with sleds has the very name of its symbol. The attribute knows no generic arguments.
    pub(super) fn match_with(&mut self, traced: &[Function]) {
        if self.all.is_empty() {
            return;
        }
        let mut keys = FxHashMap::<String, u32>::default();
        let mut add = |name: String| {
            let next = keys.len() as u32;
            Some(*keys.entry(name).or_insert(next))
        };
        self.traced =
            traced.iter().map(|it| [add(it.name.clone()), add(without_arguments(&it.name))]).collect();
        let key = |name: &str| {
            let cut = Text::limited(name, TRACED_NAME_LIMIT).as_str();
            keys.get(cut).or_else(|| keys.get(&without_arguments(name))).copied()
        };
        for function in self.all.iter_mut().filter(|function| function.named) {
            (function.key, function.around_closure) =
                (key(&function.name), key(around_closures(&function.name)));
        }
    }

    /// Whether `symbol` is the code of a call of the ungrouped `function`. That of a poll is in a closure.
    pub(crate) fn is_code_of(&self, symbol: SymbolId, function: FunctionId, is_poll: bool) -> bool {
        let (sampled, names) = (&self.all[symbol.0 as usize], self.traced[function.index()]);
        names.contains(&sampled.key) || is_poll && names.contains(&sampled.around_closure)
    }
}

/// `a::f` for `a::f::{{closure}}` and for `a::f::{closure#0}::{closure#1}`.
fn around_closures(mut name: &str) -> &str {
    while let Some((outer, last)) = name.rsplit_once("::")
        && last.trim_start_matches('{').starts_with("closure")
        && last.starts_with('{')
    {
        name = outer;
    }
    name
}
