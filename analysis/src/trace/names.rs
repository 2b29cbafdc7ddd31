//! Functions and call sites, and how a user's words pick functions.

use flightline_format::glob_matches;

use crate::util::name::{
    CUT_ARGUMENTS, generic_of, is_in_word, shorten_name, trait_path, type_path, without_inner_paths,
};
use crate::util::text::first_few;

/// A message offers this many names, each at most this wide.
const OFFERED: usize = 5;
const OFFER_WIDTH: usize = 100;

/// A function's index in [`crate::Trace::functions`]. It is dense, and the same in all files of the trace.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct FunctionId(pub u32);

impl FunctionId {
    /// The id as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A site's index, for [`crate::Trace::site`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct SiteId(pub u32);

/// A function's name and place in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Symbol {
    /// The name, demangled.
    pub name: String,
    /// The source file, if known.
    pub file: Option<String>,
    /// The line, if known.
    pub line: Option<u32>,
}

/// A function that the trace names or calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its id in the first file that has it, as `llvm-xray` shows it.
    pub xray_id: u32,
    /// Its name, or `#` and the XRay id if it has none. Names need not be unique.
    pub name: String,
    /// Whether `name` is a real name.
    pub named: bool,
    /// The source file, if known.
    pub file: Option<String>,
    /// The line, if known.
    pub line: Option<u32>,
    /// The trace holds calls of it, and not only its name.
    pub called: bool,
    /// It was recorded for only a part of the time, because of the budget or a filter, so calls may be missing.
    pub partial: bool,
    /// The budget muted it at some time. Figures are flagged by `partial`; this is for advice about the budget.
    pub muted: bool,
}

impl Function {
    pub(crate) fn new(xray_id: u32, symbol: Option<Symbol>) -> Self {
        let named = symbol.is_some();
        let Symbol { name, file, line } =
            symbol.unwrap_or_else(|| Symbol { name: format!("#{xray_id}"), ..Symbol::default() });
        Self { xray_id, name, named, file, line, called: false, partial: false, muted: false }
    }
}

/// The place that a call came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Site {
    /// The source file.
    pub file: String,
    /// The line.
    pub line: u32,
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a user's words pick no function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum NameError {
    #[error("no function matches `{pattern}`{}", list("; the nearest names are", nearest))]
    Unknown { pattern: String, nearest: Vec<String> },
    #[error("`{pattern}` is ambiguous: give more of the name, or a glob{}", list("; it ends", candidates))]
    Ambiguous { pattern: String, candidates: Vec<String> },
}

fn list(lead: &str, names: &[String]) -> String {
    let shown = first_few(names.iter().map(|name| format!("`{}`", shorten_name(name, OFFER_WIDTH))), OFFERED);
    if names.is_empty() { shown } else { format!("{lead} {shown}") }
}

/// The ways in which a user may write one name.
struct Spellings<'a> {
    name: &'a str,
    generic: String,
    by_type: String,
    by_trait: String,
}

impl<'a> Spellings<'a> {
    fn of(name: &'a str) -> Self {
        let mut generic = generic_of(name);
        generic.truncate(generic.strip_suffix(CUT_ARGUMENTS).unwrap_or(&generic).len());
        Self { name, generic, by_type: type_path(name), by_trait: trait_path(name) }
    }

    /// The name, with and without its lists.
    fn as_written(&self) -> [&str; 3] {
        [self.name, without_parameters(self.name), &self.generic]
    }

    /// A method's path through its type, and through its trait.
    fn as_called(&self) -> [&str; 2] {
        [&self.by_type, &self.by_trait]
    }
}

/// The indexes of the `names` that `pattern` picks: as a full name, else as a unique suffix, else as a glob.
///
/// A name also matches without its generic arguments or parameters, and a method as `Type::method` or `Trait::method`.
/// The instances of one generic count as one function.
pub fn match_names(names: &[&str], pattern: &str) -> Result<Vec<usize>, NameError> {
    type Test<'a> = &'a dyn Fn(&str) -> bool;
    let exact: Vec<usize> = (0..names.len()).filter(|&at| names[at] == pattern).collect();
    if !exact.is_empty() {
        return Ok(exact);
    }
    let names: Vec<Spellings<'_>> = names.iter().map(|name| Spellings::of(name)).collect();
    let as_written = |test: Test<'_>| -> Vec<usize> {
        (0..names.len()).filter(|&at| names[at].as_written().into_iter().any(test)).collect()
    };
    let as_called = |test: Test<'_>| -> Vec<usize> {
        (0..names.len()).filter(|&at| names[at].as_called().into_iter().any(test)).collect()
    };
    let with_arguments = |test: Test<'_>| -> Vec<usize> {
        (0..names.len()).filter(|&at| names[at].as_written().into_iter().take(2).any(test)).collect()
    };
    let is_whole: Test<'_> = &|name| name == pattern;
    let ends_in_words: Test<'_> =
        &|name| name.strip_suffix(pattern).is_some_and(|rest| !rest.ends_with(is_in_word));
    // Each test is looser than the one before, so that `draw` means `Scene::draw` even beside `redraw`.
    let suffix_tests: [&dyn Fn() -> Vec<usize>; 7] = [
        &|| with_arguments(is_whole),
        &|| with_arguments(ends_in_words),
        &|| as_written(is_whole),
        &|| as_written(ends_in_words),
        &|| as_called(is_whole),
        &|| as_called(ends_in_words),
        &|| as_written(&|name| name.ends_with(pattern)),
    ];
    let mut results = suffix_tests.into_iter().map(|test| test());
    // A lone `*` means every function, though it also ends `operator*`.
    if pattern != "*"
        && let Some(found) = results.find(|found| !found.is_empty())
    {
        let candidates = generics_of(&names, &found);
        if candidates.len() == 1 {
            return Ok(found);
        } else if !pattern.contains(['*', '?']) {
            return Err(NameError::Ambiguous { pattern: pattern.to_owned(), candidates });
        }
    }
    let mut found = as_written(&|name| glob_matches(pattern, name));
    if found.is_empty() {
        found = as_shortened(&names, pattern)?;
    }
    if found.is_empty() {
        return Err(NameError::Unknown { pattern: pattern.to_owned(), nearest: nearest(&names, pattern) });
    }
    Ok(found)
}

fn generics_of(names: &[Spellings<'_>], found: &[usize]) -> Vec<String> {
    let mut generics: Vec<String> = found.iter().map(|&at| names[at].generic.clone()).collect();
    // The program's own functions tend to have the shortest names.
    generics.sort_unstable_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    generics.dedup();
    generics
}

/// The names that a table or the timeline may have shortened to `shown`.
fn as_shortened(names: &[Spellings<'_>], shown: &str) -> Result<Vec<usize>, NameError> {
    let glob = shown.replace('…', "*");
    let matches =
        |name| glob_matches(&glob, name) || glob_matches(&glob, &without_inner_paths(name).replace('…', ""));
    let found = Vec::from_iter((0..names.len()).filter(|&at| matches(names[at].name)));
    match generics_of(names, &found) {
        candidates if candidates.len() > 1 && !shown.contains(['*', '?']) => {
            Err(NameError::Ambiguous { pattern: shown.to_owned(), candidates })
        }
        _ => Ok(found),
    }
}

/// `ns::f` for `ns::f(int) const`.
fn without_parameters(name: &str) -> &str {
    let Some(close) = name.rfind(')').filter(|&at| !name[at..].contains([':', '>'])) else { return name };
    let mut depth = 0;
    for (at, byte) in name[..=close].bytes().enumerate().rev() {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        if depth == 0 {
            return if at == 0 { name } else { &name[..at] };
        }
    }
    name
}

fn nearest(names: &[Spellings<'_>], pattern: &str) -> Vec<String> {
    // Edit distance is quadratic, and the end of a name is what people remember.
    fn tail(text: &str) -> String {
        text[text.char_indices().rev().nth(63).map_or(0, |(at, _)| at)..].to_lowercase()
    }
    let wanted = tail(&type_path(pattern.trim_matches('*')));
    let segments = wanted.split("::").count();
    let mut scored: Vec<(usize, &str)> = names
        .iter()
        .map(|name| {
            // The body of an `async fn` is its first closure.
            let whole = tail(name.by_type.strip_suffix("::{closure#0}").unwrap_or(&name.by_type));
            let end =
                whole.rmatch_indices("::").nth(segments - 1).map_or(&*whole, |(at, _)| &whole[at + 2..]);
            let distance = strsim::osa_distance(&wanted, end);
            (if whole.contains(&wanted) { distance.min(1) } else { distance }, &*name.generic)
        })
        .collect();
    scored.sort_unstable();
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 6] = [
        "app::Scene::draw",
        "app::redraw",
        "app::a::load",
        "app::b::load",
        "ns::parse(char const*) const",
        "app::b::load",
    ];

    #[test]
    fn full_names_suffixes_and_globs_pick_functions() {
        for (pattern, expected) in [
            ("app::redraw", &[1][..]),
            ("draw", &[0]),
            ("edraw", &[1]),
            ("b::load", &[3, 5]),
            ("*::load", &[2, 3, 5]),
            ("parse", &[4]),
            ("ns::parse(char const*) const", &[4]),
        ] {
            assert_eq!(match_names(&NAMES, pattern).unwrap(), expected, "{pattern}");
        }
    }

    #[test]
    fn a_name_as_it_is_typed_picks_all_instances() {
        let names = [
            "<app::Parser<u8>>::parse::<i32>",
            "<app::Parser<char>>::parse::<core::iter::Map<core::ops::Ra",
            "<app::Parser<u8>>::parse::<i32>::{closure#0}",
            "<app::Lexer<u8> as core::iter::Iterator>::next",
            "<app::Lexer<char> as core::iter::Iterator>::next",
            "<lib::Walk as core::iter::Iterator>::next",
            "int geo::Mesh<int>::hit<int>(int)",
            "long geo::Mesh<int>::hit<long>(long)",
        ];
        for (pattern, expected) in [
            ("parse", &[0, 1][..]),
            ("Parser::parse", &[0, 1]),
            ("parse::<i32>", &[0]),
            ("parse::{closure#0}", &[2]),
            ("Lexer::next", &[3, 4]),
            ("<app::Lexer as core::iter::Iterator>::next", &[3, 4]),
            ("app::*", &[0, 1, 2]),
            ("<app::Lexer *", &[3, 4]),
            ("hit", &[6, 7]),
        ] {
            assert_eq!(match_names(&names, pattern).unwrap(), expected, "{pattern}");
        }
        assert_eq!(match_names(&["main", "Ptr::operator*()"], "*").unwrap(), [0, 1]);
        assert_eq!(match_names(&["a::sort(int)", "void b::sort<int>(int)"], "sort").unwrap(), [0]);
        let inherent_first = ["app::Scene::draw", "<app::Scene as app::Draw>::draw"];
        assert_eq!(match_names(&inherent_first, "Scene::draw").unwrap(), [0]);
        assert_eq!(match_names(&inherent_first, "Draw::draw").unwrap(), [1]);
        let both =
            ["<lib::Walk as core::iter::Iterator>::next", "<app::Lexer as core::iter::Iterator>::next"];
        let (pattern, candidates) = ("Iterator::next".to_owned(), both.map(String::from).into());
        assert_eq!(match_names(&names, &pattern), Err(NameError::Ambiguous { pattern, candidates }));
    }

    #[test]
    fn a_name_can_be_pasted_as_it_was_shown() {
        let names = [
            "app::Printer<std::io::BufWriter<std::io::Stdout>>::print_all::<&mut alloc::boxed::Box<dyn std::io::Read>>",
            "app::Printer<std::io::BufWriter<std::io::Stdout>>::print_byte",
            "std::io::BufWriter<std::io::Stdout>::write_all_cold",
        ];
        let in_timeline = "app::Printer<BufWriter<Stdout>>::print_all::<&mut Box<dyn Read>>".to_owned();
        for shown in (24..110).map(|width| shorten_name(names[0], width)).chain([in_timeline]) {
            assert_eq!(match_names(&names, &shown), Ok(vec![0]), "{shown}");
        }
        assert!(matches!(match_names(&names, "app::Printer<…"), Err(NameError::Ambiguous { .. })));
        let miss = match_names(&names, "app::Printer<File>::print_all::<Stdin>").unwrap_err().to_string();
        assert!(miss.contains("the nearest names are `app::Printer::print_all`"), "{miss}");
    }

    #[test]
    fn a_miss_names_the_candidates() {
        let message = |pattern| match_names(&NAMES, pattern).unwrap_err().to_string();
        assert!(message("load").ends_with("it ends `app::a::load`, `app::b::load`"));
        assert!(message("darw").contains("the nearest names are `app::Scene::draw`"));
    }
}
