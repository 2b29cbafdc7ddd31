//! Times, sizes and counts, as people write and read them.

pub(crate) use flightline_analysis::text::{count, duration, size};
use flightline_format::setting::{DurationError, nanoseconds};

/// The nanoseconds in a time such as `1.5s` or `250 us`.
pub(crate) fn parse_time(text: &str) -> Result<u64, &'static str> {
    nanoseconds(text).map_err(|error| match error {
        DurationError::Malformed => {
            "expected a number and a unit (ns, us, ms, s, min or h), such as 1.5s or 250ms"
        }
        DurationError::TooLong => "the time is longer than the limit of 584 years",
    })
}

/// A count and its noun, such as `1 call` or `2,000 calls`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A count and its noun at a glance, such as `300 allocations` or `1.2 million allocations`.
pub(crate) fn roughly(number: u64, noun: &str) -> String {
    match number {
        ..1_000_000 => counted(number, noun),
        1_000_000..999_950_000 => format!("{:.1} million {noun}s", number as f64 / 1e6),
        _ => format!("{:.1} billion {noun}s", number as f64 / 1e9),
    }
}

/// A time that comes from samples.
pub(crate) fn estimate(ns: u64) -> String {
    format!("≈ {}", duration(ns))
}

/// `part` as a percentage of `whole`.
pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// An estimated fraction as a whole percentage.
pub(crate) fn percent(fraction: f64) -> String {
    if fraction < 0.01 { "under 1%".to_owned() } else { format!("{:.0}%", 100.0 * fraction) }
}

/// A moment to the nanosecond, in a form that `--since` takes.
pub(crate) fn moment(ns: u64) -> String {
    let mut text = String::new();
    push_moment(&mut text, ns, 0);
    text
}

/// Appends a [`moment`], aligned to the right in `width`.
pub(crate) fn push_moment(out: &mut String, ns: u64, width: usize) {
    const SECOND: u64 = 1_000_000_000;
    let (mut whole, mut fraction) = (itoa::Buffer::new(), itoa::Buffer::new());
    // A leading 1 keeps the zeros after it.
    let (whole, fraction) = (whole.format(ns / SECOND), &fraction.format(SECOND + ns % SECOND)[1..]);
    out.extend(std::iter::repeat_n(' ', width.saturating_sub(whole.len() + fraction.len() + 2)));
    out.push_str(whole);
    out.push('.');
    out.push_str(fraction);
    out.push('s');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_grouped() {
        assert_eq!(
            [0, 999, 1_000, 123_456, 1_234_567].map(count),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
    }
}
