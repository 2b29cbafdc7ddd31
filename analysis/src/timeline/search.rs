//! The search by name, and the filter on threads.

use serde::Serialize;

use super::Timeline;
use super::functions::FunctionRow;
use super::lane::{Names, shortened};
use super::viewport::MAX_LABEL_CHARS;
use crate::trace::{Function, Selection, Thread, ThreadId};
use crate::util::name::type_path;

const MAX_MATCHES: usize = 50;

/// The functions and marks with some text in their names.
#[derive(Debug, Serialize)]
pub struct Matches {
    functions: Vec<FunctionRow>,
    marks: Vec<MarkMatch>,
    /// How many more there are.
    more: usize,
}

#[derive(Debug, Serialize)]
struct MarkMatch {
    label: u32,
    name: String,
}

/// Whether `name` has `text` in it, which is in lower case.
pub(super) fn contains(name: &str, text: &str) -> bool {
    name.to_lowercase().contains(text)
}

impl Timeline {
    /// The threads that `--thread` would pick. If there is none, as while a name is being typed, those that have the
    /// text anywhere in their names or ids.
    pub fn threads_matching(&self, filter: &str) -> Vec<ThreadId> {
        let (filter, threads) = (filter.trim(), self.trace.threads());
        let is_picked = !filter.is_empty() && threads.iter().any(|thread| thread.matches(filter));
        let text = filter.to_lowercase();
        let is_shown = |thread: &&Thread| match is_picked {
            true => thread.matches(filter),
            false => contains(&format!("{} {}", thread.name, thread.tid), &text),
        };
        threads.iter().filter(is_shown).map(|thread| thread.id).collect()
    }

    /// For each function, whether its name has `text`, which is in lower case. A method also goes by `Type::method`.
    pub(super) fn functions_with(&self, text: &str) -> Vec<bool> {
        let spellings = |it: &Function| format!("{}\0{}", it.name, type_path(&it.name)).to_lowercase();
        let texts = self.search_texts.get_or_init(|| self.trace.functions().iter().map(spellings).collect());
        texts.iter().map(|spellings| spellings.contains(text)).collect()
    }

    /// Case does not matter. The functions that took the most time come first.
    pub fn search(&self, text: &str) -> Matches {
        let text = text.to_lowercase();
        let matches = |name: &str| contains(name, &text);
        let is_match = self.functions_with(&text);
        let mut functions = self.function_rows(|function| is_match[function.index()]);
        functions.sort_by_key(|row| std::cmp::Reverse(row.total));
        let (texts, all) = (self.names.marks.all(), Selection::all(&self.trace));
        let is_marked = |label| self.first_mark(label, &all).is_ok_and(|first| first.is_some());
        let marks =
            texts.filter(|(label, name)| matches(name) && (*label != Names::FRAME || is_marked(*label)));
        let mut marks: Vec<_> =
            marks.map(|(label, name)| MarkMatch { label, name: shortened(&name, MAX_LABEL_CHARS) }).collect();
        let more = functions.len().saturating_sub(MAX_MATCHES) + marks.len().saturating_sub(MAX_MATCHES);
        functions.truncate(MAX_MATCHES);
        marks.truncate(MAX_MATCHES);
        Matches { functions, marks, more }
    }
}
