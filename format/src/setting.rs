//! How the value of a variable or a flag is read, which the runtime and the command share.

/// `value` without what an env file leaves on it where no shell reads the file: the carriage return of a Windows
/// line end, and quotes around the whole. `None` means that it is blank, and so unset.
pub fn cleaned(value: &[u8]) -> Option<&[u8]> {
    let value = match value.trim_ascii() {
        [quote @ (b'"' | b'\''), inside @ .., last] if last == quote && !inside.contains(quote) => inside,
        _ => value.strip_suffix(b"\r").unwrap_or(value),
    };
    (!value.trim_ascii().is_empty()).then_some(value)
}

/// Splits at commas, except those inside the brackets of a name such as `Map<K, V>::get`.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let (mut open, mut previous) = (0usize, ' ');
    let separates = move |letter: char| {
        match letter {
            '<' | '(' | '[' => open += 1,
            '>' if previous == '-' => {}
            '>' | ')' | ']' => open = open.saturating_sub(1),
            _ => {}
        }
        previous = letter;
        letter == ',' && open == 0
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

/// Splits `1.5 MiB` into its number and its unit.
pub fn quantity(text: &str) -> (&str, &str) {
    let digits = text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len());
    (&text[..digits], text[digits..].trim_start())
}

/// Why a text is no duration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DurationError {
    /// It is not a number and a unit.
    Malformed,
    /// Its nanoseconds do not fit in 64 bits.
    TooLong,
}

/// The nanoseconds in a duration such as `1.5s` or `250 us`. Only zero needs no unit.
pub fn nanoseconds(text: &str) -> Result<u64, DurationError> {
    const UNITS: [(&[&str], u128); 6] = [
        (&["ns"], 1),
        // The micro sign, and the Greek letter.
        (&["us", "\u{b5}s", "\u{3bc}s"], 1_000),
        (&["ms"], 1_000_000),
        (&["s"], 1_000_000_000),
        (&["m", "min"], 60_000_000_000),
        (&["h"], 3_600_000_000_000),
    ];
    let (number, unit) = quantity(text.trim());
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scale = match UNITS.iter().find(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))
    {
        _ if whole.len() + fraction.len() == 0 || fraction.contains('.') => {
            return Err(DurationError::Malformed);
        }
        Some(&(_, scale)) => scale,
        None if unit.is_empty() && number.trim_matches(['0', '.']).is_empty() => 0,
        None => return Err(DurationError::Malformed),
    };
    // Integers keep every digit of a long time, which a float would not.
    let fraction = &fraction[..fraction.len().min(15)];
    let append = |digits: u128, digit: u8| digits.checked_mul(10)?.checked_add((digit - b'0').into());
    let (digits, divisor) =
        (whole.bytes().chain(fraction.bytes()).try_fold(0, append), 10u128.pow(fraction.len() as u32));
    let rounded =
        digits.and_then(|digits| Some(digits.checked_mul(scale)?.checked_add(divisor / 2)? / divisor));
    rounded.and_then(|ns| ns.try_into().ok()).ok_or(DurationError::TooLong)
}

#[cfg(test)]
mod tests {
    use super::{DurationError, nanoseconds};

    #[test]
    fn durations_are_read_exactly() {
        for (text, ns) in [
            ("0", 0),
            ("7ns", 7),
            (" 2.5 \u{b5}s ", 2_500),
            ("5\u{3bc}s", 5_000),
            (".5MS", 500_000),
            ("16.7MS", 16_700_000),
            ("2min", 120_000_000_000),
            ("1 h", 3_600_000_000_000),
            ("9007199.254740993s", 9_007_199_254_740_993),
        ] {
            assert_eq!(nanoseconds(text), Ok(ns), "{text}");
        }
    }

    #[test]
    fn a_duration_needs_a_number_and_a_unit() {
        for text in ["", "5", "ms", ".s", "1.2.3s", "-1s", "1e3s", "1,5s", "5 days", "１s", "NaNs", "1s2"] {
            assert_eq!(nanoseconds(text), Err(DurationError::Malformed), "{text}");
        }
        for text in ["600000000000s", &format!("{}h", "9".repeat(60))] {
            assert_eq!(nanoseconds(text), Err(DurationError::TooLong), "{text}");
        }
    }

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
