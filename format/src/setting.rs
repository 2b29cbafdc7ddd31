//! How the value of a variable is read, which the runtime and the command share.

/// `value` without what an env file leaves on it where no shell reads the file: the carriage return of a Windows
/// line end, and quotes around the whole. `None` means that it is blank, and so unset.
pub fn cleaned(value: &[u8]) -> Option<&[u8]> {
    let value = match value.trim_ascii() {
        [quote @ (b'"' | b'\''), inside @ .., last] if last == quote && !inside.contains(quote) => inside,
        _ => value.strip_suffix(b"\r").unwrap_or(value),
    };
    (!value.trim_ascii().is_empty()).then_some(value)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_the_file_added_is_taken_off() {
        for (value, expected) in [
            ("t.xray\r", Some("t.xray")),
            ("\"my trace.xray\"\r", Some("my trace.xray")),
            (" 'frame>20ms' ", Some("frame>20ms")),
            ("\"base='a b'\"", Some("base='a b'")),
            ("it's ", Some("it's ")),
            ("'a','b'", Some("'a','b'")),
            ("\"", Some("\"")),
            ("\"\"\r", None),
            ("\r", None),
        ] {
            assert_eq!(super::cleaned(value.as_bytes()), expected.map(str::as_bytes), "{value:?}");
        }
    }
}
