//! Times, sizes and counts, as people write and read them.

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

/// A duration with three significant digits, such as `12.3 ms`.
pub(crate) fn duration(ns: u64) -> String {
    let (value, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_500 => (ns as f64 / 1e3, "µs"),
        999_500..999_500_000 => (ns as f64 / 1e6, "ms"),
        _ => (ns as f64 / 1e9, "s"),
    };
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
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
    fn rounding_moves_to_the_next_unit() {
        let shown = [999, 1_000, 9_996, 99_960, 999_499, 999_500, 1_234_000_000_000].map(duration);
        assert_eq!(shown, ["999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "1234 s"]);
    }
}
