//! The names of functions in one table. Each is kept and shortened once, and no two look alike.

use flightline_analysis::FunctionId;
use flightline_analysis::name::{shorten_apart, text_width};
use flightline_analysis::text::printable;
use rustc_hash::FxHashMap;

/// A name at one place across the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Label {
    text: usize,
    column: usize,
    indent: usize,
}

/// The functions of one name.
#[derive(Debug)]
struct Namesakes {
    /// With its text.
    first: (Option<FunctionId>, usize),
    count: usize,
}

#[derive(Debug, Default)]
pub(super) struct Labels {
    /// Fit for a terminal, and with their widths.
    texts: Vec<(String, usize)>,
    namesakes: FxHashMap<String, Namesakes>,
    /// The text of each function that is not the first of its name, by that first's text.
    later_namesakes: FxHashMap<(usize, Option<FunctionId>), usize>,
    labels: Vec<Label>,
    indexes: FxHashMap<Label, usize>,
}

impl Labels {
    /// Gives the label's index and its width. Further functions of one name get `#2`, `#3` and so on. A name without
    /// a function, such as a sampled one, counts as the first.
    pub(super) fn add(
        &mut self,
        name: &str,
        function: Option<FunctionId>,
        column: usize,
        indent: usize,
    ) -> (usize, usize) {
        let next = self.texts.len();
        let namesakes = match self.namesakes.get_mut(name) {
            Some(namesakes) => namesakes,
            None => self
                .namesakes
                .entry(name.to_owned())
                .or_insert(Namesakes { first: (function, next), count: 1 }),
        };
        namesakes.first.0 = namesakes.first.0.or(function);
        let text = match namesakes.first {
            (first, text) if first == function || function.is_none() => text,
            (_, first) => *self.later_namesakes.entry((first, function)).or_insert_with(|| {
                namesakes.count += 1;
                next
            }),
        };
        if text == next {
            let text = match namesakes.count {
                1 => printable(name).into_owned(),
                number => format!("{} #{number}", printable(name)),
            };
            let width = text_width(&text);
            self.texts.push((text, width));
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_different_functions_are_numbered() {
        let mut labels = Labels::default();
        let indexes = [None, Some(4), Some(5), None].map(|id| labels.add("f", id.map(FunctionId), 0, 0).0);
        let texts = labels.fit(&[20], 1);
        assert_eq!(indexes.map(|index| &*texts[index].0), ["f", "f", "f #2", "f"]);
    }
}
