//! Shortens the names of one table, so that different names still look different.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pieces::is_in_word;
use super::shorten::{cut_end, shorten_name, text_width, without_inner_paths};

/// Shortens each name to the width beside it.
///
/// Names that would then look alike get a word in which they differ, as in `drop_in_place::<Vec<…> [Item]`, and if
/// that is not enough, a number.
pub fn shorten_apart(names: &[(&str, usize)]) -> Vec<String> {
    let mut shown: Vec<String> = names.iter().map(|&(name, width)| shorten_name(name, width)).collect();
    if names.iter().all(|&(name, width)| text_width(name) <= width) {
        return shown;
    }
    for alike in look_alikes(names, &shown) {
        for (at, word) in differing_words(names, &alike) {
            let (name, width) = names[at];
            if text_width(name) > width && !word.is_empty() {
                let word = if text_width(&word) > width / 3 { cut_end(&word, width / 3) } else { word };
                shown[at] = with_suffix(names[at], &format!(" [{word}]"));
            }
        }
    }
    let alike = look_alikes(names, &shown);
    let mut taken: FxHashSet<String> =
        alike.first().map(|_| shown.iter().cloned().collect()).unwrap_or_default();
    // Numbers are not used again, so that the search for a free one stays short.
    let mut numbers = 1..;
    let mut number_of: FxHashMap<(&str, usize), String> = FxHashMap::default();
    for at in alike.into_iter().flatten().filter(|&at| text_width(names[at].0) > names[at].1) {
        let numbered = number_of.entry(names[at]).or_insert_with(|| {
            let mut texts = numbers.by_ref().map(|it| with_suffix(names[at], &format!(" [{it}]")));
            texts.find(|text| taken.insert(text.clone())).unwrap_or_default()
        });
        shown[at].clone_from(numbered);
    }
    shown
}

fn with_suffix((name, width): (&str, usize), suffix: &str) -> String {
    shorten_name(name, width.saturating_sub(text_width(suffix))) + suffix
}

/// The sets of indexes that are `shown` alike but have more than one name.
fn look_alikes(names: &[(&str, usize)], shown: &[String]) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..names.len()).collect();
    order.sort_by_key(|&at| &shown[at]);
    let sets = order.chunk_by(|&a, &b| shown[a] == shown[b]);
    sets.filter(|set| set.iter().any(|&at| names[at].0 != names[set[0]].0)).map(<[_]>::to_vec).collect()
}

/// For each of the names, the word at which it parts from the one that is most like it.
fn differing_words(names: &[(&str, usize)], indexes: &[usize]) -> Vec<(usize, String)> {
    // The name of a type says more than that of its crate, so paths count last.
    let with_paths_last = |&at: &usize| (format!("{} {}", without_inner_paths(names[at].0), names[at].0), at);
    let mut texts: Vec<_> = indexes.iter().map(with_paths_last).collect();
    texts.sort_unstable();
    let sets: Vec<_> = texts.chunk_by(|a, b| a.0 == b.0).collect();
    let mut words = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let text = &set[0].0;
        let neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| sets.get(at));
        let shared = |other: &str| text.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
        let shared = neighbours.map(|other| shared(&other[0].0)).max().unwrap_or(0);
        let word = word_at(text, text.char_indices().nth(shared).map_or(text.len(), |(at, _)| at));
        words.extend(set.iter().map(|&(_, at)| (at, word.to_owned())));
    }
    words
}

/// The word that holds the byte `at` or ends there, or else the next one.
fn word_at(text: &str, at: usize) -> &str {
    let is_in = |c| is_in_word(c) || c == '#';
    let rest = text[text[..at].trim_end_matches(is_in).len()..].trim_start_matches(|c| !is_in(c));
    &rest[..rest.find(|c| !is_in(c)).unwrap_or(rest.len())]
}
