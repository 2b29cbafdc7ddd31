//! Comparing the spellings that traces, symbols and DWARF give one function.

pub(super) use crate::util::name::without_arguments as plain;

/// The last segment of a path, which is all that DWARF gives with line tables only.
pub(super) fn short(name: &str) -> String {
    let plain = plain(name);
    let path =
        plain.rsplit_once('(').filter(|(_, rest)| !rest.contains(">::")).map_or(&*plain, |(path, _)| path);
    path.rsplit([':', ' ']).next().unwrap_or_default().to_owned()
}

/// The function in which the closure or asynchronous body at the plain `path` is written, or else `path`.
pub(super) fn enclosing(mut path: &str) -> &str {
    while let Some((outer, _)) = path.rsplit_once("::").filter(|(_, last)| last.starts_with('{')) {
        path = outer;
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_function_agree() {
        for name in ["app::Stack<_>::push", "app::Stack<T>::push", "<app::Stack<fn() -> u8>>::push::<u8>"] {
            assert_eq!(plain(name), "app::Stack::push");
        }
        assert_eq!(plain("<app::Grid<_> as app::Draw<u8>>::draw"), "<app::Grid as app::Draw>::draw");
        assert_eq!(plain("app::io::<impl app::Grid<T>>::save"), "app::io::<impl app::Grid>::save");
    }

    #[test]
    fn the_short_name_is_the_last_segment() {
        for name in ["draw<u8>", "<(u8, u8) as app::Draw>::draw", "void gfx::draw<int>(gfx::Scene const&)"] {
            assert_eq!(short(name), "draw");
        }
        assert_eq!(short("{closure#0}<u8>"), "{closure#0}");
        assert_eq!(enclosing("app::run::{{closure}}::{{closure}}"), "app::run");
        assert_eq!(enclosing("app::run::{{closure}}::inner::{closure#0}"), "app::run::{{closure}}::inner");
    }
}
