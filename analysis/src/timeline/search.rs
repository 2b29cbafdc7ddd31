//! The search by name.

use serde::Serialize;

use super::Timeline;
use super::functions::FunctionRow;
use super::lane::Names;
use super::viewport::MAX_LABEL_CHARS;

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

impl Timeline {
    /// Case does not matter. The functions that took the most time come first.
    pub fn search(&self, text: &str) -> Matches {
        let text = text.to_lowercase();
        let matches = |name: &str| name.to_lowercase().contains(&text);
        let mut functions = self.function_rows(matches);
        functions.sort_by_key(|row| std::cmp::Reverse(row.total));
        let texts = (0..).map_while(|label| Some((label, self.names.marks.get(label)?)));
        let is_marked = |label| self.first_mark(label).is_ok_and(|first| first.is_some());
        let marks =
            texts.filter(|(label, name)| matches(name) && (*label != Names::FRAME || is_marked(*label)));
        let mut marks: Vec<_> = marks
            .map(|(label, name)| MarkMatch { label, name: name.chars().take(MAX_LABEL_CHARS).collect() })
            .collect();
        let more = functions.len().saturating_sub(MAX_MATCHES) + marks.len().saturating_sub(MAX_MATCHES);
        functions.truncate(MAX_MATCHES);
        marks.truncate(MAX_MATCHES);
        Matches { functions, marks, more }
    }
}
