//! Shortens text to a width. What was shortened has a `…`.

use std::cmp::Reverse;
use std::ops::Range;

use super::pieces::{Kind, MAX_NESTING, Piece, from_path, is_in_word, pieces, type_and_trait};
use crate::util::text::first_few;

/// A name in a sentence is no wider than this.
const MESSAGE_WIDTH: usize = 72;

/// A list keeps this much while the name has modules to lose.
const TELLING_LIST: usize = 24;

/// The columns that `text` takes in a fixed-width font.
pub fn text_width(text: &str) -> usize {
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

/// `name`, short enough for a sentence.
pub fn in_message(name: &str) -> String {
    shorten_name(name, MESSAGE_WIDTH)
}

/// The first `shown` names, for a sentence: `a, b, c and 2 more`.
pub fn few_names<'a>(
    names: impl IntoIterator<Item = &'a str, IntoIter: ExactSizeIterator>,
    shown: usize,
) -> String {
    first_few(names.into_iter().map(in_message), shown)
}

/// Shortens a line that may have names in it: first their argument lists, and then its middle.
pub fn shorten_line(line: &str, width: usize) -> String {
    cut_middle(&cut_lists(line, width, 1), width, 0)
}

/// Shortens a function's name. It loses, in this order: the paths inside its brackets, its return type and its trait,
/// the ends of long lists, its modules, the rest of its lists, its type, and only then its own name.
pub fn shorten_name(name: &str, width: usize) -> String {
    let fits = |text: &str| text_width(text) <= width;
    let mut name = name.to_owned();
    for step in [without_inner_paths, without_return_type_and_trait] {
        if fits(&name) {
            return name;
        }
        name = step(&name);
    }
    // A list that is cut halfway has brackets that do not pair, so each try starts from the whole lists.
    let excess = text_width(&cut_lists(&name, width, TELLING_LIST)).saturating_sub(width);
    let name = without_modules(&name, excess);
    let with_telling_lists = cut_lists(&name, width, TELLING_LIST);
    let name = if fits(&with_telling_lists) { with_telling_lists } else { cut_lists(&name, width, 1) };
    if fits(&name) {
        return name;
    }
    let own = own_name_start(&name);
    let own_width = text_width(&name[own..]);
    if own == 0 {
        cut_middle(&name, width, 0)
    } else if own_width < width {
        cut_middle(&name, width, own_width)
    } else {
        format!("…{}", cut_end(&name[own..], width.saturating_sub(1)))
    }
}

/// `a::f::<…Vec<Item>>` for `a::f::<alloc::vec::Vec<app::Item>>`. Only the first path that goes leaves a mark.
pub(crate) fn without_inner_paths(name: &str) -> String {
    let (mut short, mut mark) = (String::with_capacity(name.len()), Some('…'));
    for piece in pieces(name) {
        if !matches!(piece.kind, Kind::Arguments | Kind::Parameters | Kind::Owner) {
            short.push_str(piece.text);
            continue;
        }
        let mut rest = piece.text;
        while let Some((before, after)) = rest.split_once("::") {
            // A closure keeps the function that it is in.
            let kept =
                if after.starts_with(is_in_word) { before.trim_end_matches(is_in_word) } else { before };
            short.push_str(kept);
            if kept.len() < before.len() {
                short.extend(mark.take())
            } else {
                short.push_str("::")
            }
            rest = after;
        }
        short.push_str(rest);
    }
    short
}

fn without_return_type_and_trait(name: &str) -> String {
    let pieces = pieces(name);
    match from_path(&pieces) {
        [owner @ Piece { kind: Kind::Owner, .. }, next, ..] => {
            format!("…{}{}", type_and_trait(owner).0.trim_start_matches('…'), &name[next.start..])
        }
        [first, ..] if first.start > 0 => format!("…{}", &name[first.start..]),
        _ => name.to_owned(),
    }
}

/// Drops as few of the outer modules as save `excess` columns. A type or module right before its own name stays.
fn without_modules(name: &str, excess: usize) -> String {
    if excess == 0 {
        return name.to_owned();
    }
    let (own, mut excess, mut start) = (own_name_start(name), excess + 1, 0);
    let pieces = pieces(name);
    let colons: Vec<_> = pieces.iter().filter(|it| it.kind == Kind::Colons && it.start + 2 < own).collect();
    for end in colons.iter().map(|it| it.start + 2).filter(|&end| !name[end..].starts_with('<')) {
        if excess > 0 {
            (excess, start) = (excess.saturating_sub(text_width(&name[start..end])), end);
        }
    }
    if start == 0 { name.to_owned() } else { format!("…{}", &name[start..]) }
}

/// The start of `text`, which is wider than `width`.
pub fn cut_end(text: &str, width: usize) -> String {
    format!("{}…", &text[..fitting(text.chars(), width.saturating_sub(1))])
}

/// Cuts out the middle, and leaves the last `tail_width` columns. The end says most, so more of it stays, and so does
/// an indent.
fn cut_middle(text: &str, width: usize, tail_width: usize) -> String {
    if text_width(text) <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let indent = (text.len() - text.trim_start().len()).min(room / 2);
    // What has lost its start already keeps none.
    let head_room = if text.starts_with('…') { 0 } else { indent + (room - indent) / 4 };
    let head_room = head_room.min(room.saturating_sub(tail_width));
    let (head, tail) = (fitting(text.chars(), head_room), fitting(text.chars().rev(), room - head_room));
    let (head, tail) = (&text[..head], &text[text.len() - tail..]);
    format!("{}…{}", head.trim_end_matches('…'), tail.trim_start_matches('…'))
}

/// Cuts the ends off the lists in `text`, the longest first, until it fits or they are only `least` wide.
fn cut_lists(text: &str, width: usize, least: usize) -> String {
    let mut excess = text_width(text).saturating_sub(width);
    if excess == 0 {
        return text.to_owned();
    }
    let (mut lists, mut cuts) = (lists(text, 0), Vec::new());
    lists.sort_by_key(|list| Reverse(list.len()));
    for list in lists {
        let list_width = text_width(&text[list.clone()]);
        let saved = excess.min(list_width.saturating_sub(least));
        if saved > 0 {
            cuts.push(list.start + fitting(text[list.clone()].chars(), list_width - 1 - saved)..list.end);
            excess -= saved;
        }
    }
    cuts.sort_by_key(|cut| cut.start);
    let (mut shortened, mut done) = (String::new(), 0);
    for cut in cuts {
        shortened.extend([text[done..cut.start].trim_end_matches('…'), "…"]);
        done = cut.end;
    }
    shortened + &text[done..]
}

/// Where the insides of the outermost lists of generic arguments and of parameters are.
fn lists(text: &str, nesting: u32) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for piece in pieces(text) {
        match piece.kind {
            Kind::Arguments | Kind::Parameters => found.push(piece.inner_range()),
            Kind::Owner | Kind::Bracketed if nesting < MAX_NESTING => {
                let shift = |list: Range<usize>| list.start + piece.start + 1..list.end + piece.start + 1;
                found.extend(lists(piece.inner(), nesting + 1).into_iter().map(shift));
            }
            Kind::Text | Kind::Colons | Kind::Space | Kind::Owner | Kind::Bracketed => {}
        }
    }
    found
}

/// Where the function's own name starts: after the last `::` outside all brackets. For a closure, that is the name of
/// the function around it.
fn own_name_start(name: &str) -> usize {
    let pieces = pieces(name);
    let segments = pieces.windows(2).filter(|pair| pair[0].kind == Kind::Colons).map(|pair| pair[1]);
    let is_closure = |it: &Piece<'_>| ["{", "$_", "'lambda"].iter().any(|mark| it.text.starts_with(mark));
    // In `f::<T>` the colons lead to no name.
    let names = segments.take_while(|it| !is_closure(it)).filter(|it| it.kind != Kind::Arguments);
    names.last().map_or(0, |piece| piece.start)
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
    fn lists_go_before_the_type() {
        assert_eq!(shorten_name(NAMES[1].0, 48), "…Mesh<float, 3>::intersect(…Ray<float> c…) const");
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
