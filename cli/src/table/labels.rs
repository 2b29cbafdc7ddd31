//! The names of functions in one table. Each is kept and shortened once, and no two look alike.

use std::collections::HashMap;

use flightline_analysis::FunctionId;
use flightline_analysis::name::{shorten_apart, text_width};
use flightline_analysis::text::printable;

/// A name at one place across the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Label {
    text: usize,
    column: usize,
    indent: usize,
}

#[derive(Debug, Default)]
pub(super) struct Labels {
    /// Fit for a terminal, and with their widths.
    texts: Vec<(String, usize)>,
    /// For each name, the text of each function that has it.
    namesakes: HashMap<String, HashMap<Option<FunctionId>, usize>>,
    labels: Vec<Label>,
    indexes: HashMap<Label, usize>,
}

impl Labels {
    /// Gives the label's index and its width. Further functions of one name get `#2`, `#3` and so on.
    pub(super) fn add(
        &mut self,
        name: &str,
        function: Option<FunctionId>,
        column: usize,
        indent: usize,
    ) -> (usize, usize) {
        let known = self.namesakes.get(name).and_then(|functions| functions.get(&function)).copied();
        let text = known.unwrap_or_else(|| {
            let functions = self.namesakes.entry(name.to_owned()).or_default();
            functions.insert(function, self.texts.len());
            let text = match functions.len() {
                1 => printable(name).into_owned(),
                number => format!("{} #{number}", printable(name)),
            };
            let width = text_width(&text);
            self.texts.push((text, width));
            self.texts.len() - 1
        });
        let index = self.indexes.entry(Label { text, column, indent }).or_insert_with_key(|&label| {
            self.labels.push(label);
            self.labels.len() - 1
        });
        (*index, self.texts[text].1)
    }

    /// The text of each label and its width, in columns of these `widths`. None is cut to less than `least`.
    pub(super) fn fit(&self, widths: &[usize], least: usize) -> Vec<(String, usize)> {
        let with_room =
            |it: &Label| (&*self.texts[it.text].0, widths[it.column].saturating_sub(it.indent).max(least));
        let names: Vec<_> = self.labels.iter().map(with_room).collect();
        let with_width = |text: String| {
            let width = text_width(&text);
            (text, width)
        };
        shorten_apart(&names).into_iter().map(with_width).collect()
    }
}
