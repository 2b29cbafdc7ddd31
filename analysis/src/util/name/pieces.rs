//! Takes a Rust or C++ name apart at its outermost level. Any text is a name, and one pass reads it.

use std::ops::Range;

/// Owners inside this many others are not taken apart, which keeps the work on a name linear.
pub(super) const MAX_NESTING: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A word, an operator, `{closure#0}`, or signs such as `&`.
    Text,
    Colons,
    Space,
    /// Generic arguments, with their angle brackets.
    Arguments,
    /// A parameter list, with its parentheses.
    Parameters,
    /// `<Type>`, `<Type as Trait>` or `<impl Type>`.
    Owner,
    /// A slice, an array, a tuple, `(anonymous namespace)` or `[clone .cold]`.
    Bracketed,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Piece<'a> {
    pub(super) kind: Kind,
    pub(super) start: usize,
    pub(super) text: &'a str,
    /// The name ends before its closing bracket.
    pub(super) is_cut: bool,
}

impl<'a> Piece<'a> {
    /// What is between its brackets.
    pub(super) fn inner(&self) -> &'a str {
        &self.text[1..self.text.len() - usize::from(!self.is_cut)]
    }

    /// Where in the name [`Self::inner`] is.
    pub(super) fn inner_range(&self) -> Range<usize> {
        self.start + 1..self.start + 1 + self.inner().len()
    }

    fn is_operator(&self) -> bool {
        self.text.strip_prefix("operator").is_some_and(|signs| signs.starts_with(|c| !is_in_word(c)))
    }
}

pub(crate) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

pub(super) fn word_length(text: &str) -> usize {
    text.find(|c| !is_in_word(c)).unwrap_or(text.len())
}

pub(super) fn pieces(name: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut start) = (Vec::<Piece<'_>>::with_capacity(16), 0);
    while start < name.len() {
        let (kind, length) = next_piece(&name[start..], &pieces);
        let end = length.map_or(name.len(), |length| start + length);
        match pieces.last_mut() {
            Some(last) if (last.kind, kind) == (Kind::Text, Kind::Text) => last.text = &name[last.start..end],
            _ => pieces.push(Piece { kind, start, text: &name[start..end], is_cut: length.is_none() }),
        }
        start = end;
    }
    pieces
}

/// The kind of the piece that `rest` begins with, and its length unless it is cut.
fn next_piece(rest: &str, before: &[Piece<'_>]) -> (Kind, Option<usize>) {
    let last = before.last();
    let follows = |kind| last.is_some_and(|last| last.kind == kind);
    let follows_name = last.is_some_and(|last| {
        last.kind == Kind::Text && (last.is_operator() || !last.text.ends_with(['&', '*', ',']))
    });
    let kind = match rest.as_bytes() {
        [b':', b':', ..] => return (Kind::Colons, Some(2)),
        [b' ', ..] => return (Kind::Space, Some(1)),
        [b'<', b' ' | b'=', ..] => return (Kind::Text, Some(1)),
        [b'<', ..] if follows_name || follows(Kind::Colons) && !rest.starts_with("<impl ") => Kind::Arguments,
        // There is a space in `operator<< <int>`.
        [b'<', ..] if matches!(before, [.., it, _] if it.is_operator()) => Kind::Arguments,
        [b'<', ..] => Kind::Owner,
        [b'(', ..] if last.is_some_and(|last| last.text == "decltype") => Kind::Text,
        [b'(', ..] if follows_name || follows(Kind::Arguments) => Kind::Parameters,
        [b'[', ..] if follows_name => Kind::Text,
        [b'(' | b'[', ..] => Kind::Bracketed,
        [b'{', ..] => Kind::Text,
        // A conversion, `new` or `delete` reaches up to its parameters.
        _ if rest.starts_with("operator ") => {
            return (Kind::Text, Some(rest.find('(').unwrap_or(rest.len())));
        }
        _ => return (Kind::Text, Some(token_length(rest))),
    };
    (kind, group_length(rest))
}

/// The length of the word, operator, arrow or character that `text` begins with. No bracket in one counts.
fn token_length(text: &str) -> usize {
    const OPERATORS: [&str; 9] = ["()", "[]", "<=>", "<<", ">>", "<=", "->", "<", ">"];
    match word_length(text) {
        0 if text.starts_with("->") => 2,
        0 if matches!(text.as_bytes(), [b'\'', _, b'\'', ..]) => 3,
        0 => text.chars().next().map_or(0, char::len_utf8),
        word if &text[..word] == "operator" => {
            word + OPERATORS.into_iter().find(|signs| text[word..].starts_with(signs)).map_or(0, str::len)
        }
        word => word,
    }
}

/// How far the bracket at the start of `text` reaches. Inside other brackets, `<` and `>` may be comparisons.
fn group_length(text: &str) -> Option<usize> {
    let (mut angles, mut others, mut at) = (0usize, 0usize, 0);
    while at < text.len() {
        match text.as_bytes()[at] {
            b'(' | b'[' | b'{' => others += 1,
            b')' | b']' | b'}' => others = others.saturating_sub(1),
            b'<' if others == 0 => angles += 1,
            b'>' if others == 0 => angles = angles.saturating_sub(1),
            _ => {}
        }
        at += token_length(&text[at..]);
        if (angles, others) == (0, 0) {
            return Some(at);
        }
    }
    None
}

/// `pieces` without the return type, which a C++ name has before its path if it is a template's.
pub(super) fn from_path<'a, 'b>(pieces: &'b [Piece<'a>]) -> &'b [Piece<'a>] {
    // A long name may be cut off before its parameters.
    let ends_path = |it: &Piece<'_>| it.kind == Kind::Parameters || it.kind == Kind::Arguments && it.is_cut;
    let end = pieces.iter().position(ends_path).unwrap_or(0);
    let ends_type = |&at: &usize| pieces[at].kind == Kind::Space && pieces[at + 1].kind != Kind::Arguments;
    &pieces[(0..end).rfind(ends_type).map_or(0, |at| at + 1)..]
}

/// The type and the trait of an [`Kind::Owner`], without the references and `dyn` before the type.
pub(super) fn type_and_trait<'a>(owner: &Piece<'a>) -> (&'a str, Option<&'a str>) {
    let inner = owner.inner();
    let is_as = |three: &&[Piece<'_>]| [three[0].text, three[1].text, three[2].text] == [" ", "as", " "];
    let split = pieces(inner).windows(3).find(is_as).map(|three| three[0].start);
    let mut own = &inner[..split.unwrap_or(inner.len())];
    while let Some(rest) =
        ["&", "mut ", "*const ", "*mut ", "dyn "].iter().find_map(|it| own.strip_prefix(it))
    {
        own = rest;
    }
    (own, split.map(|at| &inner[at + " as ".len()..]))
}
