//! `XRAY_OPTIONS`, `XRAY_FDR_OPTIONS` and `XRAY_BASIC_OPTIONS`, in the syntax of clang's runtime.

use std::time::Duration;

use super::Config;
use super::environment::{Lookup, get};
use super::values::{self, BUFFER_RANGE, Setting};
use crate::Result;

#[cfg(flightline_standalone)]
pub mod program;

const OPTIONS: Setting = Setting::new(
    c"XRAY_OPTIONS",
    "name=value pairs, with patch_premain true or false and xray_mode xray-fdr or xray-basic",
);
const FDR_OPTIONS: Setting = Setting::new(
    c"XRAY_FDR_OPTIONS",
    "name=value pairs, with whole numbers for func_duration_threshold_us, buffer_size and buffer_max",
);
const BASIC_OPTIONS: Setting = Setting::new(
    c"XRAY_BASIC_OPTIONS",
    "name=value pairs, with whole numbers for func_duration_threshold_us and max_stack_depth",
);

const SEPARATORS: [char; 6] = [' ', '\t', '\n', '\r', ':', ','];
const DEFAULT_BASE: &str = "xray-log.";
const DEFAULT_BUFFER_SIZE: u64 = 16384;
const DEFAULT_BUFFER_MAX: u64 = 100;

/// Calls `take` with each name and value, and fails if it does. As in XRay, unknown names are no error.
fn each_option(mut text: &str, mut take: impl FnMut(&str, &str) -> Option<()>) -> Option<()> {
    loop {
        text = text.trim_start_matches(SEPARATORS);
        if text.is_empty() {
            return Some(());
        }
        let (name, rest) = text.split_once('=').filter(|(name, _)| !name.contains(SEPARATORS))?;
        let value;
        (value, text) = match rest.chars().next() {
            Some(quote @ ('\'' | '"')) => rest[1..].split_once(quote)?,
            _ => rest.split_once(SEPARATORS).unwrap_or((rest, "")),
        };
        take(name, value)?;
    }
}

fn microseconds(value: &str) -> Option<Duration> {
    value.parse().ok().map(Duration::from_micros)
}

/// What `xray-fdr` is told.
#[derive(Clone, Copy, Default)]
struct FdrOptions {
    threshold: Duration,
    buffer_size: Option<u64>,
    buffer_max: Option<u64>,
    no_file_flush: bool,
}

impl FdrOptions {
    fn with(mut self, text: &str) -> Option<Self> {
        each_option(text, |name, value| {
            match name {
                "func_duration_threshold_us" => self.threshold = microseconds(value)?,
                "buffer_size" => self.buffer_size = Some(value.parse().ok()?),
                "buffer_max" => self.buffer_max = Some(value.parse().ok()?),
                "no_file_flush" => self.no_file_flush = values::switch(value)?,
                _ => {}
            }
            Some(())
        })?;
        Some(self)
    }

    fn with_environment(self, lookup: Lookup<'_>) -> Result<Self> {
        Ok(get(lookup, FDR_OPTIONS, |text| self.with(text))?.unwrap_or(self))
    }

    /// Clang's runtime takes buffers of any size, so one that no ring can have is not an error.
    fn applied_to(self, config: Config) -> Config {
        let size = self.buffer_size.unwrap_or(DEFAULT_BUFFER_SIZE);
        let bytes = size.saturating_mul(self.buffer_max.unwrap_or(DEFAULT_BUFFER_MAX));
        let bytes = usize::try_from(bytes.clamp(*BUFFER_RANGE.start(), *BUFFER_RANGE.end())).ok();
        let buffer = self.buffer_size.or(self.buffer_max).and(bytes);
        Config { buffer, min_duration: self.threshold, ..config }
    }
}

/// What `xray-basic` is told.
#[derive(Clone, Copy, Default)]
struct BasicOptions {
    threshold: Option<Duration>,
    /// 0 for no limit.
    max_stack_depth: u32,
}

impl BasicOptions {
    fn with(mut self, text: &str) -> Option<Self> {
        each_option(text, |name, value| {
            match name {
                "func_duration_threshold_us" => self.threshold = Some(microseconds(value)?),
                "max_stack_depth" => self.max_stack_depth = value.parse().ok()?,
                _ => {}
            }
            Some(())
        })?;
        Some(self)
    }

    fn with_environment(self, lookup: Lookup<'_>) -> Result<Self> {
        Ok(get(lookup, BASIC_OPTIONS, |text| self.with(text))?.unwrap_or(self))
    }

    fn applied_to(self, config: Config) -> Config {
        let max_depth = Some(self.max_stack_depth).filter(|&depth| depth > 0);
        Config { min_duration: self.threshold.unwrap_or(config.min_duration), max_depth, ..config }
    }
}

/// What `XRAY_OPTIONS` says.
#[derive(Clone, Default)]
pub(super) struct Options {
    /// The program is to record from its start.
    pub(super) patch_premain: bool,
    /// The value of `xray_mode`.
    mode: &'static str,
    /// The older ways to choose a mode, which win over `xray_mode` unless they are false.
    naive_log: bool,
    fdr_log: bool,
    logfile_base: Option<String>,
    /// From the older names of the modes' own options.
    fdr: FdrOptions,
    basic: BasicOptions,
}

const FDR: &str = "xray-fdr";
const BASIC: &str = "xray-basic";

impl Options {
    fn with(mut self, text: &str) -> Option<Self> {
        each_option(text, |name, value| {
            match name {
                "patch_premain" => self.patch_premain = values::switch(value)?,
                "xray_mode" => self.mode = values::keyword(value, &[("", ""), (FDR, FDR), (BASIC, BASIC)])?,
                "xray_logfile_base" => self.logfile_base = Some(value.to_owned()),
                "xray_naive_log" => self.naive_log = values::switch(value)?,
                "xray_fdr_log" => self.fdr_log = values::switch(value)?,
                "xray_fdr_log_func_duration_threshold_us" => self.fdr.threshold = microseconds(value)?,
                "xray_naive_log_func_duration_threshold_us" => {
                    self.basic.threshold = Some(microseconds(value)?);
                }
                "xray_naive_log_max_stack_depth" => self.basic.max_stack_depth = value.parse().ok()?,
                _ => {}
            }
            Some(())
        })?;
        Some(self)
    }

    fn is_basic(&self) -> bool {
        self.naive_log || self.mode == BASIC
    }

    fn output(&self) -> String {
        format!("{}%e.%p", self.logfile_base.as_deref().unwrap_or(DEFAULT_BASE).replace('%', "%%"))
    }
}

pub(super) fn options(lookup: Lookup<'_>) -> Result<Options> {
    let options = Options::default();
    #[cfg(flightline_standalone)]
    let options = OPTIONS.parse(program::default_options(), |text| options.with(text))?;
    Ok(get(lookup, OPTIONS, |text| options.clone().with(text))?.unwrap_or(options))
}

/// Either mode gives a stream in FDR format, which every reader of basic mode reads too.
pub(super) fn read(lookup: Lookup<'_>) -> Result<Config> {
    let options = options(lookup)?;
    let mut config = options.fdr.with_environment(lookup)?.applied_to(Config::new());
    if options.is_basic() {
        config = options.basic.with_environment(lookup)?.applied_to(config);
    }
    let is_named = options.patch_premain || options.logfile_base.is_some();
    Ok(Config { output: is_named.then(|| options.output().into()), ..config })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_from(variables: &[(&str, &str)]) -> Result<Config> {
        read(&|name| {
            variables.iter().find(|(key, _)| name.to_str() == Ok(key)).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn basic_options_count_only_in_basic_mode_and_win_over_their_older_names() {
        let older = "xray_naive_log_func_duration_threshold_us=3 xray_naive_log_max_stack_depth=9";
        let basic = ("XRAY_BASIC_OPTIONS", "max_stack_depth=4:thread_buffer_size=1024");
        for mode in ["xray_mode=xray-basic", "xray_naive_log=true"] {
            let config = read_from(&[("XRAY_OPTIONS", &format!("{mode} {older}")), basic]).unwrap();
            assert_eq!(config, Config::new().min_duration(Duration::from_micros(3)).max_depth(4));
        }
        let fdr = format!("xray_naive_log=false xray_fdr_log=true {older}");
        assert_eq!(read_from(&[("XRAY_OPTIONS", &fdr), basic]).unwrap(), Config::new());

        let bad = [("XRAY_OPTIONS", "xray_mode=xray-basic"), ("XRAY_BASIC_OPTIONS", "max_stack_depth=deep")];
        assert!(read_from(&bad).unwrap_err().to_string().starts_with("XRAY_BASIC_OPTIONS="));
    }

    #[test]
    fn buffers_of_any_size_are_taken() {
        let buffer =
            |text| read_from(&[("XRAY_FDR_OPTIONS", text)]).unwrap().buffer.map(|bytes| bytes as u64);
        assert_eq!(buffer("buffer_size=1 buffer_max=1"), Some(1 << 10));
        assert_eq!(buffer("buffer_size=1048576 buffer_max=100000"), Some(4 << 30));
        assert_eq!(buffer("buffer_max=2"), Some(32 << 10));
        assert_eq!(buffer("grace_period_ms=1"), None);
    }
}
