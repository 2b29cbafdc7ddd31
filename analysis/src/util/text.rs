//! Users' text, bytes and durations, as every report and export shows them.

use std::borrow::Cow;

use flightline_format::event::GapCause;

/// Whether a terminal would act on the character or reorder its neighbours, or XML forbids it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Whether all of `text` is printable ASCII. It never stops early, which lets it test many bytes at once.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'))
}

/// `text` with its control characters escaped, as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) || !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// Two digits for each byte.
pub fn hexadecimal(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

/// The first `shown` items: `a, b, c and 2 more`.
pub fn first_few(items: impl ExactSizeIterator<Item = impl ToString>, shown: usize) -> String {
    let more = items.len().saturating_sub(shown);
    let list = items.take(shown).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{list} and {more} more") } else { list }
}

/// Why records were dropped, and what helps if anything does.
pub fn gap_cause(cause: GapCause) -> &'static str {
    match cause {
        GapCause::RingFull => "a ring was full (raise FLIGHTLINE_BUFFER, or set FLIGHTLINE_ON_FULL=wait)",
        GapCause::TooDeep => "they were deeper than the stack that is kept",
        GapCause::Reentered => "a signal handler interrupted a record",
        GapCause::NoResources => "there was no memory for a ring, or no id for a function",
        GapCause::Unsaved => "they were not persisted when the process was killed",
        GapCause::Other => "for a reason that this version does not know",
    }
}

/// A duration with three significant digits, such as `12.3 ms`.
pub fn duration(ns: u64) -> String {
    let mut text = String::with_capacity(8);
    push_duration(&mut text, ns);
    text
}

/// Appends a [`duration`].
pub fn push_duration(out: &mut String, ns: u64) {
    let mut decimal = |digits, places, unit| push_decimal(out, digits, places, unit);
    let (scale, unit) = match ns {
        0..1_000 => return decimal(ns, 0, " ns"),
        1_000..999_500 => (1_000, " µs"),
        999_500..999_500_000 => (1_000_000, " ms"),
        _ => (1_000_000_000, " s"),
    };
    let rounded = |step: u64| ns.saturating_add(step / 2) / step;
    match (rounded(scale / 100), rounded(scale / 10)) {
        (hundredths @ ..1_000, _) => decimal(hundredths, 2, unit),
        (_, tenths @ ..1_000) => decimal(tenths, 1, unit),
        _ => decimal(rounded(scale), 0, unit),
    }
}

/// `digits` with a point before the last `places`. It avoids `format!`, since a tree can have millions.
fn push_decimal(out: &mut String, digits: u64, places: usize, unit: &str) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(digits);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    out.extend([whole, if places > 0 { "." } else { "" }, fraction, unit]);
}

/// A count with its digits in threes, such as `1,234,567`.
pub fn count(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A size, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_to_the_next_unit() {
        let shown = [999, 1_000, 9_996, 99_960, 999_499, 999_500, 1_234_000_000_000].map(duration);
        assert_eq!(shown, ["999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "1234 s"]);
    }
}
