//! Symbols as they are written in source.

use std::fmt;

/// A symbol may refer to its own parts, so that a short one stands for a name of any length.
const MAX_LENGTH: usize = 1 << 20;

/// A Rust or C++ symbol as it is written in source, without Rust's hashes. Any other name is kept.
pub fn demangle(symbol: &str) -> String {
    // Rust goes first, because its older mangling is also valid C++ mangling.
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    if let Some(rust) = legacy_rust_name(symbol) {
        return rust;
    }
    // Without its prefix, a C function called `f` would be read as the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let mut name = Bounded(String::new());
    let is_demangled = cpp.is_some_and(|cpp| cpp.structured_demangle(&mut name, &Default::default()).is_ok());
    if is_demangled { name.0 } else { symbol.to_owned() }
}

/// `a::Type<T>::f` for `<a::Type<T>>::f`, as `#[traced]` spells it, so that one filter or trigger fits both.
pub(crate) fn with_plain_owner(name: String) -> String {
    let Some(inner) = name.strip_prefix('<') else { return name };
    let (mut depth, mut previous) = (0, ' ');
    for (at, letter) in inner.char_indices() {
        match letter {
            '<' => depth += 1,
            '>' if previous == '-' => {}
            '>' if depth > 0 => depth -= 1,
            '>' if inner[..at].split('<').next().is_some_and(|path| path.contains("::")) => {
                return [&inner[..at], &inner[at + 1..]].concat();
            }
            // A trait follows, or the type is no path.
            _ if depth == 0 && !(letter.is_alphanumeric() || "_:{#}".contains(letter)) => break,
            _ => {}
        }
        previous = letter;
    }
    name
}

/// Text that refuses to grow beyond [`MAX_LENGTH`].
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_LENGTH { Err(fmt::Error) } else { Ok(()) }
    }
}

/// `symbol` without what link-time optimisation adds to keep local symbols apart: `.llvm.123` or `.45`.
pub(crate) fn without_linker_suffix(mut symbol: &str) -> &str {
    while let Some((start, last)) = symbol.rsplit_once('.')
        && !start.is_empty()
        && (last == "llvm" || last.bytes().all(|byte| byte.is_ascii_digit()))
    {
        symbol = start;
    }
    symbol
}

/// LLVM takes a legacy Rust symbol for C++, which leaves its escapes and its hash, as in
/// `_$LT$app..Scene$GT$::draw::h0123456789abcdef`. This puts the symbol together again and demangles that.
fn legacy_rust_name(half_demangled: &str) -> Option<String> {
    // A suffix such as `.llvm.123` comes in parentheses.
    let with_suffix = half_demangled.strip_suffix(')').and_then(|name| name.split_once(" ("));
    let (path, suffix) = with_suffix.unwrap_or((half_demangled, ""));
    let (_, hash) = path.rsplit_once("::h")?;
    if hash.len() != 16 || !hash.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return None;
    }
    let segments: String = path.split("::").map(|segment| format!("{}{segment}", segment.len())).collect();
    Some(format!("{:#}", rustc_demangle::try_demangle(&format!("_ZN{segments}E{suffix}")).ok()?))
}

#[cfg(test)]
mod tests {
    use super::with_plain_owner;

    #[test]
    fn only_a_type_that_is_a_path_loses_its_brackets() {
        for (name, expected) in [
            ("<app::Scene>::draw::{closure#0}", "app::Scene::draw::{closure#0}"),
            (
                "<app::Größe<fn() -> u8, (u8, &str)>>::new::<u8>",
                "app::Größe<fn() -> u8, (u8, &str)>::new::<u8>",
            ),
        ] {
            assert_eq!(with_plain_owner(name.to_owned()), expected);
        }
        for kept in [
            "<app::Scene<u8> as app::Draw>::draw",
            "<[app::Scene]>::len",
            "<str>::len",
            "<dyn a::B>::c",
            "<<a::B>::c::D>::e",
            "a::b",
        ] {
            assert_eq!(with_plain_owner(kept.to_owned()), kept);
        }
    }
}
