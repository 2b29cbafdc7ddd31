//! Sizes, durations and keywords as users write them, and what each setting accepts.

use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::time::Duration;

use flightline_format::setting;

use crate::{Error, Result};

/// An environment variable, and the words that describe its values in an error.
#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub(crate) variable: &'static CStr,
    accepted: &'static str,
}

impl Setting {
    pub(crate) const fn new(variable: &'static CStr, accepted: &'static str) -> Self {
        Self { variable, accepted }
    }

    pub(crate) fn name(self) -> &'static str {
        self.variable.to_str().unwrap_or_default()
    }

    pub(crate) fn refuse(self, value: impl ToString) -> Error {
        Error::Setting { variable: self.name(), value: value.to_string(), accepted: self.accepted }
    }

    /// What `parser` makes of `text`, or the error that names this setting.
    pub(crate) fn parse<T>(self, text: &str, parser: impl FnOnce(&str) -> Option<T>) -> Result<T> {
        parser(text.trim()).ok_or_else(|| self.refuse(text))
    }
}

pub(crate) const MODE: Setting =
    Setting::new(c"FLIGHTLINE", "off (0, false, no), stream (1, on, true, yes) or flight");
pub(crate) const OUTPUT: Setting = Setting::new(
    c"FLIGHTLINE_OUTPUT",
    "a path of at most 4,000 bytes, in which %e stands for the program's name and %p for its pid",
);
pub(crate) const BUFFER: Setting =
    Setting::new(c"FLIGHTLINE_BUFFER", "a size from 1KiB to 4GiB, such as 4MiB, 512k or 65536");
pub(crate) const ON_FULL: Setting = Setting::new(c"FLIGHTLINE_ON_FULL", "drop or wait");
pub(crate) const FILTER: Setting = Setting::new(
    c"FLIGHTLINE_FILTER",
    "up to 1,024 globs on function names with commas between, such as app::*,-app::math::*",
);
pub(crate) const MIN_DURATION: Setting =
    Setting::new(c"FLIGHTLINE_MIN_DURATION", "a duration in ns, us, ms, s, min or h, such as 5us");
pub(crate) const MAX_DEPTH: Setting = Setting::new(c"FLIGHTLINE_MAX_DEPTH", "a whole number from 1 up");
pub(crate) const BUDGET: Setting =
    Setting::new(c"FLIGHTLINE_BUDGET", "a share above 0% and up to 100%, such as 2%, or none");
pub(crate) const TRIGGER: Setting = Setting::new(
    c"FLIGHTLINE_TRIGGER",
    "up to 16 rules of the form NAME>DURATION with commas between, such as 'frame>20ms,app::handle>5ms' (a shell needs the quotes)",
);
pub(crate) const SIGNAL: Setting = Setting::new(
    c"FLIGHTLINE_SIGNAL",
    "none, or a signal that can be caught and is no fault, such as USR2, SIGHUP, RTMIN+1 or 12",
);
pub(crate) const PERSIST: Setting =
    Setting::new(c"FLIGHTLINE_PERSIST", "a directory's path of at most 4,000 bytes");
pub(crate) const MAX_SIZE: Setting =
    Setting::new(c"FLIGHTLINE_MAX_SIZE", "a size from 64KiB up, such as 2GiB");
pub(crate) const COUNTERS: Setting = Setting::new(
    c"FLIGHTLINE_COUNTERS",
    "any of allocations, wakes, off-cpu, page-faults, context-switches, instructions, cycles and cache-misses, with commas between",
);
pub(crate) const SAMPLE: Setting =
    Setting::new(c"FLIGHTLINE_SAMPLE", "off, on, or a rate from 1Hz to 50kHz, such as 1kHz or 250Hz");
pub(crate) const CLOCK: Setting = Setting::new(c"FLIGHTLINE_CLOCK", "auto, tsc or monotonic");
pub(crate) const WRITER_CPU: Setting =
    Setting::new(c"FLIGHTLINE_WRITER_CPU", "the number of a core that this process may use, from 0");
pub(crate) const QUIET: Setting =
    Setting::new(c"FLIGHTLINE_QUIET", "1 (on, true, yes) or 0 (off, false, no)");

pub(crate) const CONTROL: Setting = Setting { variable: c"FLIGHTLINE_CONTROL", ..QUIET };

/// All but the mode.
pub(crate) const ALL: [Setting; 17] = [
    OUTPUT,
    BUFFER,
    ON_FULL,
    FILTER,
    MIN_DURATION,
    MAX_DEPTH,
    BUDGET,
    TRIGGER,
    SIGNAL,
    PERSIST,
    MAX_SIZE,
    COUNTERS,
    SAMPLE,
    CLOCK,
    WRITER_CPU,
    QUIET,
    CONTROL,
];

/// The variable that `name` may be a slip for: one that it shortens or lengthens, or that has its job.
pub(crate) fn perhaps_meant_by(name: &str) -> Option<&'static str> {
    const SHORTEST: usize = "FLIGHTLINE_OUT".len();
    let is_near = |known: &&str| {
        let is_longer = ["S", "_RATE"].iter().any(|end| name.strip_suffix(end) == Some(known));
        *known != name && (is_longer || name.len() >= SHORTEST && known.starts_with(name))
    };
    match name {
        "FLIGHTLINE_SAMPLING" => return Some(SAMPLE.name()),
        "FLIGHTLINE_ALLOCATIONS" | "FLIGHTLINE_WAKES" => return Some(COUNTERS.name()),
        _ => {}
    }
    ALL.map(Setting::name).into_iter().find(is_near)
}

pub(crate) const BUFFER_RANGE: RangeInclusive<u64> = 1 << 10..=4 << 30;
pub(crate) const SMALLEST_MAX_SIZE: u64 = 64 << 10;

pub(crate) fn is_valid_budget(percent: f64) -> bool {
    percent > 0.0 && percent <= 100.0
}

/// The value of the first of `words` that is `text`, in any letter case.
pub(crate) fn keyword<T: Copy>(text: &str, words: &[(&str, T)]) -> Option<T> {
    words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value)
}

pub(crate) fn switch(text: &str) -> Option<bool> {
    let is = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    is(["1", "on", "true", "yes"]).then_some(true).or(is(["0", "off", "false", "no"]).then_some(false))
}

fn quantity(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = setting::quantity(text);
    Some((number.parse().ok()?, unit))
}

/// Bytes. `k`, `kB` and `KiB` all mean 1,024.
pub(crate) fn size(text: &str) -> Option<u64> {
    let (number, unit) = quantity(text)?;
    let power = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    let bytes = number * 1024f64.powi(power);
    (bytes < u64::MAX as f64).then_some(bytes.round() as u64)
}

pub(crate) fn duration(text: &str) -> Option<Duration> {
    setting::nanoseconds(text).ok().map(Duration::from_nanos)
}

/// The samples in a second of a thread's time on the CPU, or 0 for none. A rate needs its unit: `1` means `on`.
pub(crate) fn sample_rate(text: &str) -> Option<u32> {
    /// A sample can take 25 µs in a virtual machine. The rate is prime, and far from those of frames and of the kernel's tick.
    const DEFAULT: u32 = 223;
    let rate = || {
        let (number, unit) = quantity(text)?;
        let rate = number * keyword(unit, &[("Hz", 1.0), ("kHz", 1e3)])?;
        (rate == 0.0 || (1.0..=50e3).contains(&rate)).then_some(rate.round() as u32)
    };
    switch(text).map(|on| if on { DEFAULT } else { 0 }).or_else(rate)
}

/// A percentage, which needs its sign: `0.5` could mean either 0.5% or 50%.
pub(crate) fn percent(text: &str) -> Option<f64> {
    quantity(text).filter(|&(_, unit)| unit == "%").map(|(number, _)| number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates() {
        for (text, rate) in
            [("OFF", 0), ("0Hz", 0), ("1", 223), ("1kHz", 1000), ("2.5 KHZ", 2500), ("250hz", 250)]
        {
            assert_eq!(sample_rate(text), Some(rate), "{text}");
        }
        for text in ["", "Hz", "1000", "1k", "1ms", "0.5Hz", "51kHz", "-1Hz", "1,000Hz"] {
            assert_eq!(sample_rate(text), None, "{text}");
        }
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [("4MiB", 4 << 20), ("512K", 512 << 10), ("65536", 65536), ("1.5 gb", 3 << 29)] {
            assert_eq!(size(text), Some(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "4 MiBs", "1e3", "1,5M", "99999999999t"] {
            assert_eq!(size(text), None, "{text}");
        }
    }
}
