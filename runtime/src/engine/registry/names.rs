//! A function's name, from the `type_name` of a helper item that was declared inside it.

use crate::engine::platform::text::Buffer;

/// Where `needle` first stands in `text` outside any brackets.
fn find_outside_brackets(text: &str, needle: &str) -> Option<usize> {
    let (mut open, mut previous) = (0usize, 0);
    text.bytes().enumerate().find_map(|(at, byte)| {
        if open == 0
            && text.as_bytes()[at..].starts_with(needle.as_bytes())
            && (byte, previous) != (b'>', b'-')
        {
            return Some(at);
        }
        match byte {
            b'<' => open += 1,
            b'>' if previous != b'-' => open = open.saturating_sub(1),
            _ => {}
        }
        previous = byte;
        None
    })
}

/// Appends the name of the function that holds the item `path`.
pub(super) fn push_function_name<const N: usize>(path: &str, name: &mut Buffer<N>) {
    let mut rest = path.rsplit_once("::").map_or(path, |(function, _item)| function);
    // An impl that is not in its type's module reads `module::<impl Trait for Type>::method`.
    if let Some((_, inside)) = rest.rsplit_once("::<impl ")
        && let Some(end) = find_outside_brackets(inside, ">")
    {
        let header = &inside[..end];
        match find_outside_brackets(header, " for ") {
            Some(at) => {
                write!(name, "<{} as {}>", &header[at + " for ".len()..], &header[..at])
            }
            None => name.push(header.as_bytes()),
        }
        rest = &inside[end + 1..];
    }
    rest.split("::{{closure}}").for_each(|part| name.push(part.as_bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_paths() {
        for (path, expected) in [
            ("app::draw::item", "app::draw"),
            ("app::fetch::{{closure}}::{{closure}}::item", "app::fetch"),
            ("<app::Scene as app::Draw>::draw::item", "<app::Scene as app::Draw>::draw"),
            ("app::ui::<impl app::Stack<_>>::push::item", "app::Stack<_>::push"),
            (
                "app::ui::<impl app::Draw<u8> for fn() -> u8>::draw::item",
                "<fn() -> u8 as app::Draw<u8>>::draw",
            ),
        ] {
            let mut name = Buffer::<128>::new();
            push_function_name(path, &mut name);
            assert_eq!(name.as_str(), expected);
        }
    }
}
