//! Shortens text to a width. Each place where something was cut has a `…`.

use std::cmp::Reverse;
use std::ops::Range;

pub(super) fn text_width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char_width).sum() }
}

fn char_width(c: char) -> usize {
    if c.is_ascii() { 1 } else { unicode_width::UnicodeWidthChar::width(c).unwrap_or(0) }
}

/// The bytes of the first `chars` that fit in `room`.
fn fitting(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
    let fits = |c: &char| room.checked_sub(char_width(*c)).map(|left| room = left).is_some();
    chars.take_while(fits).map(char::len_utf8).sum()
}

/// Shortens a line that may have names in it: first their argument lists, and then its middle.
pub(super) fn shorten_line(line: &str, width: usize) -> String {
    cut_middle(&cut_lists(line, width), width, 0)
}

/// Shortens a function's name: first its argument lists, then its path, and only then its own name.
pub(super) fn shorten_name(name: &str, width: usize) -> String {
    let name = cut_lists(name, width);
    let own = own_name_start(&name);
    let own_width = text_width(&name[own..]);
    if own == 0 || text_width(&name) <= width {
        cut_middle(&name, width, 0)
    } else if own_width < width {
        cut_middle(&name, width, own_width)
    } else {
        format!("…{}", cut_end(&name[own..], width.saturating_sub(1)))
    }
}

/// The start of `text`, which is wider than `width`.
pub(super) fn cut_end(text: &str, width: usize) -> String {
    format!("{}…", &text[..fitting(text.chars(), width.saturating_sub(1))])
}

/// Cuts out the middle, and leaves the last `tail_width` columns. The end says most, so more of it stays, and so does a
/// tree's indent.
fn cut_middle(text: &str, width: usize, tail_width: usize) -> String {
    if text_width(text) <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let indent = (text.len() - text.trim_start().len()).min(room / 2);
    let head_room = (indent + (room - indent) / 4).min(room.saturating_sub(tail_width));
    let (head, tail) = (fitting(text.chars(), head_room), fitting(text.chars().rev(), room - head_room));
    format!("{}…{}", &text[..head], &text[text.len() - tail..])
}

/// Cuts the ends off the lists in `text`, the longest first, until it fits or they are empty.
fn cut_lists(text: &str, width: usize) -> String {
    let mut excess = text_width(text).saturating_sub(width);
    if excess == 0 {
        return text.to_owned();
    }
    let (mut lists, mut cuts) = (lists(text), Vec::new());
    lists.sort_by_key(|list| Reverse(list.len()));
    for list in lists {
        let list_width = text_width(&text[list.clone()]);
        let saved = excess.min(list_width.saturating_sub(1));
        if saved > 0 {
            cuts.push(list.start + fitting(text[list.clone()].chars(), list_width - 1 - saved)..list.end);
            excess -= saved;
        }
    }
    cuts.sort_by_key(|cut| cut.start);
    let (mut shortened, mut done) = (String::new(), 0);
    for cut in cuts {
        shortened.extend([&text[done..cut.start], "…"]);
        done = cut.end;
    }
    shortened + &text[done..]
}

/// What is inside the outermost lists of generic arguments and of parameters. A bracket that starts a word, as in
/// `<T as Trait>::f` or `(anonymous namespace)::f`, opens no list.
fn lists(text: &str) -> Vec<Range<usize>> {
    let (mut lists, mut open) = (Vec::<Range<usize>>::new(), Vec::new());
    let mut operator_end = 0;
    for (at, byte) in text.bytes().enumerate() {
        let before = &text.as_bytes()[..at];
        if before.ends_with(b"operator") {
            operator_end = at + operator_length(&text[at..]);
        }
        match byte {
            _ if at < operator_end => {}
            b'<' | b'(' => {
                let starts_word = before.last().is_none_or(|last| b" <(".contains(last));
                // There is a space in `operator<< <int>`.
                open.push((!starts_word || operator_end > 0 && at <= operator_end + 1).then_some(at + 1));
            }
            b'>' if before.ends_with(b"-") => {}
            b'>' | b')' => {
                if let Some(Some(start)) = open.pop() {
                    lists.truncate(lists.partition_point(|inner| inner.start < start));
                    lists.push(start..at);
                }
            }
            _ => {}
        }
    }
    lists
}

/// The length of the C++ operator that `text` begins with, if its signs could be taken for brackets.
fn operator_length(text: &str) -> usize {
    let operators = ["()", "<=>", "<<", ">>", "<", ">"];
    operators.into_iter().find(|operator| text.starts_with(operator)).map_or(0, str::len)
}

/// Where the function's own name starts: after the last `::` outside all lists. For a closure, that is the name of the
/// function around it.
fn own_name_start(name: &str) -> usize {
    let lists = lists(name);
    let is_in_list = |at: usize| {
        lists.get(lists.partition_point(|list| list.end <= at)).is_some_and(|it| it.contains(&at))
    };
    let closure = ["::{", "::$_", "::'lambda"].into_iter().flat_map(|mark| name.match_indices(mark));
    let end = closure.map(|(at, _)| at).filter(|&at| !is_in_list(at)).min().unwrap_or(name.len());
    // In `f::<T>` the colons lead to no name.
    let mut separators = name[..end].rmatch_indices("::").map(|(at, _)| at);
    separators.find(|&at| !is_in_list(at) && !name[at + 2..].starts_with('<')).map_or(0, |at| at + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Names, and the part of each that must stay.
    const NAMES: [(&str, &str); 9] = [
        (
            "void std::__introsort_loop<std::vector<int, std::allocator<int> >::iterator, long>(a::b, a::c, long)",
            "__introsort_loop<",
        ),
        (
            "geo::Mesh<float, 3>::intersect(geo::Ray<float> const&, std::optional<geo::Hit>&) const",
            "intersect(",
        ),
        (
            "std::ostream& geo::operator<< <std::pair<int, int> >(std::ostream&, geo::Mesh<int> const&)",
            "operator<< <",
        ),
        (
            "bool geo::detail::(anonymous namespace)::Less<geo::Point>::operator()(geo::Point, geo::Point)",
            "operator()(",
        ),
        (
            "app::run(std::map<int, int>&)::{lambda(std::pair<int, int>)#1}::operator()(std::pair<int, int>) const",
            "run(",
        ),
        (
            "<app::cache::Lru<alloc::string::String, fn(u8) -> u8> as app::store::Store<K, V>>::get_or_load",
            "get_or_load",
        ),
        (
            "core::ptr::drop_in_place::<alloc::vec::Vec<app::渲染::Scene, alloc::alloc::Global>>",
            "drop_in_place",
        ),
        ("app::server::handlers::load_all_the_items::{{closure}}::{{closure}}", "load_all_the_items"),
        ("        app::a_module::with_a_name_of_22_bytes", "with_a_name_of_22_bytes"),
    ];

    #[test]
    fn a_shortened_name_keeps_its_own_name_and_says_that_it_was_cut() {
        for (name, own) in NAMES {
            assert_eq!(shorten_name(name, text_width(name)), name);
            for width in 2..text_width(name) {
                let short = shorten_name(name, width);
                assert!(text_width(&short) <= width && short.contains('…'), "{width}: {short}");
                assert!(short.contains(own) || width < own.len() + 2, "{width}: {short}");
            }
        }
    }

    #[test]
    fn lists_go_before_the_path() {
        assert_eq!(shorten_name(NAMES[1].0, 48), "geo::Mesh<float, 3>::intersect(geo::Ray<…) const");
        assert_eq!(
            shorten_line("1 ms  a::f<long, long>(int) (still open)", 32),
            "1 ms  a::f<l…>(int) (still open)"
        );
    }

    #[test]
    fn brackets_that_do_not_pair_are_only_text() {
        for text in [">>>渲染)))((<<::", "a<渲(b>::c)operator", "operator<渲>::(::", "::::<::{"] {
            (2..20).for_each(|width| assert!(text_width(&shorten_name(text, width)) <= width, "{text}"));
        }
    }
}
