//! Reads a [`Config`] from environment variables.

use std::ffi::{CStr, OsStr, OsString};
use std::path::PathBuf;

use super::values::{self, Setting, keyword};
use super::{Budget, Clock, Config, Mode, OnFull, rules, xray};
use crate::Result;

/// Looks a variable up.
pub(crate) type Lookup<'a> = &'a dyn Fn(&CStr) -> Option<OsString>;

fn unless_blank(lookup: Lookup<'_>, setting: Setting) -> Option<OsString> {
    let value = lookup(setting.variable)?;
    let cleaned = flightline_format::setting::cleaned(value.as_encoded_bytes())?;
    // SAFETY: only ASCII was taken off its ends.
    Some(unsafe { OsStr::from_encoded_bytes_unchecked(cleaned) }.to_owned())
}

pub(super) fn get<T>(
    lookup: Lookup<'_>,
    setting: Setting,
    parser: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>> {
    let Some(value) = unless_blank(lookup, setting) else { return Ok(None) };
    let text = value.to_str().ok_or_else(|| setting.refuse(value.to_string_lossy()))?;
    setting.parse(text, parser).map(Some)
}

pub(super) fn mode(lookup: Lookup<'_>) -> Result<Option<Mode>> {
    get(lookup, values::MODE, |text| {
        let switched = values::switch(text).map(|on| if on { Mode::Stream } else { Mode::Off });
        switched.or(keyword(text, &[("stream", Mode::Stream), ("flight", Mode::Flight)]))
    })
}

/// The settings, if the environment asks for a recording or for control. If it does not, the others are not even checked.
pub(super) fn requested(lookup: Lookup<'_>) -> Result<Option<Config>> {
    let wanted = match mode(lookup)? {
        Some(mode) => mode != Mode::Off,
        None => xray::options(lookup)?.patch_premain,
    };
    if wanted {
        return read(lookup).map(Some);
    }
    let takes_control = get(lookup, values::CONTROL, values::switch)? == Some(true);
    takes_control.then(|| read_over(Config::new().mode(Mode::Off), lookup)).transpose()
}

pub(super) fn read(lookup: Lookup<'_>) -> Result<Config> {
    let base = match mode(lookup)? {
        Some(mode) => Config::new().mode(mode),
        None => xray::read(lookup)?,
    };
    read_over(base, lookup)
}

/// The `FLIGHTLINE_*` variables, with what is in `base` for those that are unset.
pub(super) fn read_over(base: Config, lookup: Lookup<'_>) -> Result<Config> {
    let path = |setting| unless_blank(lookup, setting).map(PathBuf::from);
    let checked =
        |setting, valid: fn(&str) -> bool| get(lookup, setting, |text| valid(text).then(|| text.to_owned()));
    let buffer =
        |text: &str| values::size(text).filter(|size| values::BUFFER_RANGE.contains(size))?.try_into().ok();
    let on_full = |text: &str| keyword(text, &[("drop", OnFull::Drop), ("wait", OnFull::Wait)]);
    let clock = |text: &str| {
        keyword(text, &[("auto", Clock::Auto), ("tsc", Clock::Tsc), ("monotonic", Clock::Monotonic)])
    };
    let budget = |text: &str| {
        let percent = values::percent(text).filter(|&percent| values::is_valid_budget(percent));
        percent.map(Budget::Percent).or(keyword(text, &[("none", Budget::None), ("off", Budget::None)]))
    };
    let max_size = |text: &str| values::size(text).filter(|&size| size >= values::SMALLEST_MAX_SIZE);
    Ok(Config {
        mode: base.mode,
        output: path(values::OUTPUT).or(base.output),
        buffer: get(lookup, values::BUFFER, buffer)?.or(base.buffer),
        on_full: get(lookup, values::ON_FULL, on_full)?.unwrap_or(base.on_full),
        filter: checked(values::FILTER, |text| rules::filter(text).is_some())?.or(base.filter),
        min_duration: get(lookup, values::MIN_DURATION, values::duration)?.unwrap_or(base.min_duration),
        max_depth: get(lookup, values::MAX_DEPTH, |text| text.parse().ok().filter(|&depth| depth > 0))?
            .or(base.max_depth),
        budget: get(lookup, values::BUDGET, budget)?.unwrap_or(base.budget),
        trigger: checked(values::TRIGGER, |text| rules::triggers(text).is_some())?.or(base.trigger),
        signal: checked(values::SIGNAL, crate::engine::is_snapshot_signal)?.or(base.signal),
        persist: path(values::PERSIST).or(base.persist),
        max_size: get(lookup, values::MAX_SIZE, max_size)?.or(base.max_size),
        counters: checked(values::COUNTERS, |text| rules::counters(text).is_some())?.or(base.counters),
        sample: checked(values::SAMPLE, |text| values::sample_rate(text).is_some())?.or(base.sample),
        clock: get(lookup, values::CLOCK, clock)?.unwrap_or(base.clock),
        writer_cpu: get(lookup, values::WRITER_CPU, |text| text.parse().ok())?.or(base.writer_cpu),
        quiet: get(lookup, values::QUIET, values::switch)?.unwrap_or(base.quiet),
        control: get(lookup, values::CONTROL, values::switch)?.unwrap_or(base.control),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn requested_by(variables: &[(&str, &str)]) -> Result<Option<Config>> {
        requested(&|name| {
            variables.iter().find(|(key, _)| name.to_str() == Ok(key)).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn keywords_take_any_case_and_spaces_and_blank_is_unset() {
        let variables = [
            ("FLIGHTLINE", " Flight "),
            ("FLIGHTLINE_ON_FULL", "WAIT"),
            ("FLIGHTLINE_BUFFER", " 512 K"),
            ("FLIGHTLINE_CLOCK", " "),
            ("FLIGHTLINE_BUDGET", "2 %"),
        ];
        let expected = Config::new().mode(Mode::Flight).on_full(OnFull::Wait).buffer(512 << 10).budget(2.0);
        assert_eq!(requested_by(&variables).unwrap(), Some(expected));
    }

    #[test]
    fn nothing_else_is_checked_when_off() {
        for mode in ["", "0", "Off", "no", "FALSE"] {
            assert_eq!(requested_by(&[("FLIGHTLINE", mode), ("FLIGHTLINE_BUFFER", "bad")]).unwrap(), None);
        }
    }

    #[test]
    fn xray_options_apply_only_while_flightline_is_unset() {
        let options = (
            "XRAY_OPTIONS",
            "verbosity=1:patch_premain=true,xray_mode=xray-fdr\txray_logfile_base='/a b/5%.'",
        );
        let fdr = ("XRAY_FDR_OPTIONS", "func_duration_threshold_us=7 buffer_size=4096 buffer_max=10");
        let expected =
            Config::new().output("/a b/5%%.%e.%p").buffer(40960).min_duration(Duration::from_micros(7));
        assert_eq!(requested_by(&[options, fdr]).unwrap(), Some(expected));
        assert_eq!(requested_by(&[options, fdr, ("FLIGHTLINE", "1")]).unwrap(), Some(Config::new()));
        assert_eq!(requested_by(&[options, ("FLIGHTLINE", "0")]).unwrap(), None);
        assert_eq!(
            requested_by(&[("XRAY_OPTIONS", "patch_premain=false xray_mode=xray-fdr")]).unwrap(),
            None
        );
        for bad in ["patch_premain=maybe", "patch_premain", "patch_premain=1 xray_mode=other", "a='open"] {
            let message = requested_by(&[("XRAY_OPTIONS", bad)]).unwrap_err().to_string();
            assert!(message.contains("XRAY_OPTIONS") && message.contains(bad), "{message}");
        }
    }
}
