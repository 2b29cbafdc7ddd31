//! `XRAY_OPTIONS` and `XRAY_FDR_OPTIONS`, in the syntax of clang's runtime.

use std::time::Duration;

use super::Config;
use super::environment::{Lookup, get};
use super::values::{self, BUFFER_RANGE, Setting};
use crate::Result;

const OPTIONS: Setting = Setting::new(
    c"XRAY_OPTIONS",
    "name=value pairs, with patch_premain true or false and xray_mode xray-fdr or xray-basic",
);
const FDR_OPTIONS: Setting = Setting::new(
    c"XRAY_FDR_OPTIONS",
    "name=value pairs, with whole numbers for func_duration_threshold_us, buffer_size and buffer_max, \
     and buffer_size times buffer_max from 1KiB to 4GiB",
);

const SEPARATORS: [char; 6] = [' ', '\t', '\n', '\r', ':', ','];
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

#[derive(Default)]
pub(super) struct Options {
    /// The program is to record from its start.
    pub(super) patch_premain: bool,
    logfile_base: Option<String>,
}

pub(super) fn options(lookup: Lookup<'_>) -> Result<Options> {
    let parse = |text: &str| {
        let mut options = Options::default();
        each_option(text, |name, value| {
            match name {
                "patch_premain" => options.patch_premain = values::switch(value)?,
                // Both give a stream in FDR format, which every reader of basic mode reads too.
                "xray_mode" => values::keyword(value, &[("", ()), ("xray-fdr", ()), ("xray-basic", ())])?,
                "xray_logfile_base" => options.logfile_base = Some(value.to_owned()),
                _ => {}
            }
            Some(())
        })?;
        Some(options)
    };
    get(lookup, OPTIONS, parse).map(Option::unwrap_or_default)
}

pub(super) fn read(lookup: Lookup<'_>) -> Result<Config> {
    let mut config = get(lookup, FDR_OPTIONS, fdr_options)?.unwrap_or_default();
    let Options { patch_premain, logfile_base } = options(lookup)?;
    let base = logfile_base.or(patch_premain.then(|| "xray-log.".to_owned()));
    config.output = base.map(|base| format!("{}%e.%p", base.replace('%', "%%")).into());
    Ok(config)
}

fn fdr_options(text: &str) -> Option<Config> {
    let mut config = Config::new();
    let (mut size, mut count) = (None, None);
    each_option(text, |name, value| {
        match name {
            "func_duration_threshold_us" => config.min_duration = Duration::from_micros(value.parse().ok()?),
            "buffer_size" => size = Some(value.parse::<u64>().ok()?),
            "buffer_max" => count = Some(value.parse::<u64>().ok()?),
            _ => {}
        }
        Some(())
    })?;
    if size.or(count).is_some() {
        let bytes = size.unwrap_or(DEFAULT_BUFFER_SIZE).checked_mul(count.unwrap_or(DEFAULT_BUFFER_MAX))?;
        config.buffer = Some(BUFFER_RANGE.contains(&bytes).then_some(bytes)?.try_into().ok()?);
    }
    Some(config)
}
