//! Times, sizes and counts, as people write and read them.

pub(crate) use flightline_analysis::text::duration;

const TIME_UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// The nanoseconds in a time such as `1.5s` or `250 us`.
pub(crate) fn parse_time(text: &str) -> Result<u64, String> {
    let wrong = || "expected a number and a unit (ns, us, ms, s, min or h), such as 1.5s or 250ms".to_owned();
    let text = text.trim().to_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return Err(wrong());
    }
    let scale = match TIME_UNITS.iter().find(|(name, _)| *name == unit.trim_start()) {
        Some(&(_, scale)) => u128::from(scale),
        None if unit.is_empty() && number.chars().all(|c| c == '0' || c == '.') => 0,
        None => return Err(wrong()),
    };
    // Integers keep every digit of a long time, which a float would not.
    let fraction = &fraction[..fraction.len().min(15)];
    let divisor = 10u128.pow(fraction.len() as u32);
    let scaled =
        format!("{whole}{fraction}").parse::<u128>().ok().and_then(|digits| digits.checked_mul(scale));
    scaled
        .and_then(|scaled| u64::try_from(scaled.checked_add(divisor / 2)? / divisor).ok())
        .ok_or_else(|| "the time is longer than the limit of 584 years".to_owned())
}

/// A count with its digits in threes, such as `1,234,567`.
pub(crate) fn count(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// A count and its noun, such as `1 call` or `2,000 calls`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// A size, such as `1.5 MiB`.
pub(crate) fn size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

/// `part` as a percentage of `whole`.
pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// A moment to the nanosecond, in a form that `--since` takes.
pub(crate) fn moment(ns: u64) -> String {
    format!("{}.{:09}s", ns / 1_000_000_000, ns % 1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_exactly() {
        for (text, ns) in [
            ("0", 0),
            ("7ns", 7),
            (" 2.5 µs ", 2_500),
            (".5MS", 500_000),
            ("2min", 120_000_000_000),
            ("9007199.254740993s", 9_007_199_254_740_993),
        ] {
            assert_eq!(parse_time(text), Ok(ns), "{text}");
        }
    }

    #[test]
    fn a_time_needs_a_number_and_a_unit() {
        for text in ["", "5", "ms", ".s", "1.2.3s", "-1s", "1e3s", "1,5s", "5 days", "１s", "NaNs", "1s2"] {
            assert!(parse_time(text).unwrap_err().contains("such as 1.5s"), "{text}");
        }
        for text in ["600000000000s", &format!("{}h", "9".repeat(60))] {
            assert!(parse_time(text).unwrap_err().contains("limit"), "{text}");
        }
    }

    #[test]
    fn digits_are_grouped() {
        assert_eq!(
            [0, 999, 1_000, 123_456, 1_234_567].map(count),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
    }
}
