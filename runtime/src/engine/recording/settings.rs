//! A [`Config`], checked and turned into what a recording needs. All of a recording's allocation happens here.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use flightline_format::event::PerfCounter;
use flightline_format::path::{DEFAULT as DEFAULT_OUTPUT, names_directory};
use flightline_ring::{Geometry, WhenFull, persisted};

use crate::config::{Budget, rules, values};
use crate::engine::platform::binary::Binary;
#[cfg(linux_features)]
use crate::engine::platform::seccomp::{self, Optional};
use crate::engine::platform::{self, process, signal};
use crate::{Clock, Config, Mode, OnFull, Result};

/// A stream's ring takes memory and addresses only as far as the writer falls behind, so it can afford to ride out a long stall.
const STREAM_BUFFER: usize = 64 << 20;
/// A persisted ring is allocated in full.
const PERSISTED_STREAM_BUFFER: usize = 8 << 20;
const FLIGHT_BUFFER: usize = 4 << 20;

/// The deepest stack that is kept. In a plain stream it costs only address space.
const STREAM_DEPTH: usize = 1 << 17;
const FIXED_DEPTH: usize = 1 << 12;

/// Under `ulimit -v`, rings of the default size grow by no more than this part of it together.
const SHARE_OF_ADDRESS_SPACE: usize = 16;

/// For functions that are traced through sleds. Nobody has picked those, and most of their calls are tiny.
const DEFAULT_BUDGET_PERCENT: f64 = 2.0;

/// The budget mutes the hottest functions of a program with sleds, and only samples then tell their time.
const DEFAULT_SAMPLE: &str = if cfg!(flightline_sleds) { "on" } else { "off" };

const LONGEST_PATH: usize = 4000;

/// Holds the `FLIGHTLINE_OUTPUT` that an ancestor of this process is writing to.
pub(crate) const OUTPUT_IN_USE: &std::ffi::CStr = c"FLIGHTLINE_OUTPUT_IN_USE";

/// A path that means the same after the program has changed its directory.
#[derive(Clone)]
pub(crate) struct PathWithBase {
    /// The directory at the start and a slash, or nothing for an absolute path.
    pub(crate) base: Vec<u8>,
    pub(crate) given: Vec<u8>,
}

impl PathWithBase {
    fn new(path: PathBuf) -> Self {
        // On Windows, `\t.xray` and `C:t.xray` are relative too, but not to this directory.
        let base = if !matches!(path.components().next(), Some(Component::Prefix(_) | Component::RootDir)) {
            std::env::current_dir().unwrap_or_default().join("")
        } else {
            PathBuf::new()
        };
        Self {
            base: base.into_os_string().into_encoded_bytes(),
            given: path.into_os_string().into_encoded_bytes(),
        }
    }
}

/// Where rings are persisted.
pub(crate) struct Persist {
    pub(crate) path: PathWithBase,
    /// It is the directory of a `flightline record`, which all programs of that run share.
    pub(crate) is_shared_run: bool,
}

impl Persist {
    fn new(path: PathBuf) -> Self {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        Self {
            is_shared_run: name.starts_with(persisted::RUN_PREFIX.as_bytes()),
            path: PathWithBase::new(path),
        }
    }
}

/// Who began a recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartedBy {
    Environment,
    Program,
    /// `flightline control`, which perhaps `names_output`.
    Control {
        names_output: bool,
    },
}

/// What may already be at a path that is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replace {
    /// The path was asked for: anything but a live trace.
    AsAsked,
    /// Nor a trace of this very process, from another copy of the runtime or from before an `exec`.
    OthersOnly,
    /// No file with anything in it.
    Nothing,
}

impl StartedBy {
    pub(crate) fn what_a_stream_replaces(self) -> Replace {
        match self {
            Self::Program | Self::Control { names_output: true } => Replace::AsAsked,
            Self::Environment => Replace::OthersOnly,
            // Nothing says which relative of this process has written there.
            Self::Control { names_output: false } => Replace::Nothing,
        }
    }

    pub(crate) fn what_a_snapshot_replaces(self) -> Replace {
        match self.what_a_stream_replaces() {
            Replace::AsAsked | Replace::OthersOnly => Replace::OthersOnly,
            Replace::Nothing => Replace::Nothing,
        }
    }
}

pub(crate) struct Settings {
    pub(crate) started_by: StartedBy,
    pub(crate) when_full: WhenFull,
    pub(crate) geometry: Geometry,
    /// The bytes by which all rings together may grow.
    pub(crate) most_growth: usize,
    pub(crate) is_address_space_limited: bool,
    pub(crate) clock: Clock,
    /// With `%e` and `%p` still in it.
    pub(crate) output: PathWithBase,
    /// Where a child records that cannot have a file beside the output.
    pub(crate) fallback_output: PathWithBase,
    /// An ancestor writes to the same output.
    pub(crate) output_is_inherited: bool,
    /// The environment has named the output, so other programs may have it too.
    pub(crate) output_is_shared: bool,
    pub(crate) persist: Option<Persist>,
    pub(crate) min_duration: Duration,
    pub(crate) max_depth: Option<usize>,
    /// As a fraction.
    pub(crate) budget: Option<f64>,
    pub(crate) budget_is_for_sleds_only: bool,
    pub(crate) triggers: Vec<rules::Trigger>,
    pub(crate) snapshot_signal: Option<i32>,
    pub(crate) max_size: Option<u64>,
    pub(crate) counters: rules::Counters,
    /// The samples in a second, or 0.
    pub(crate) sample_rate: u32,
    /// The user has not left that to the default.
    pub(crate) samples_are_asked_for: bool,
    pub(crate) writer_cpu: Option<usize>,
    pub(crate) quiet: bool,
    pub(crate) binary: Binary,
    pub(crate) program: String,
}

/// The signal that `text` names, or `Some(None)` for none.
fn snapshot_signal(text: &str) -> Option<Option<i32>> {
    if text.eq_ignore_ascii_case("none") { Some(None) } else { signal::catchable_named(text).map(Some) }
}

pub(crate) fn is_snapshot_signal(text: &str) -> bool {
    snapshot_signal(text).is_some()
}

/// `value`, or the error of `setting` if it is set but not `valid`.
fn checked<T: ToString + Copy>(
    setting: values::Setting,
    value: Option<T>,
    valid: impl Fn(T) -> bool,
) -> Result<Option<T>> {
    value.map(|value| if valid(value) { Ok(value) } else { Err(setting.refuse(value)) }).transpose()
}

fn checked_path(setting: values::Setting, path: Option<&Path>) -> Result<Option<PathBuf>> {
    let Some(path) = path else { return Ok(None) };
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.is_empty() || bytes.len() > LONGEST_PATH || bytes.contains(&0) {
        return Err(setting.refuse(path.display()));
    }
    Ok(Some(path.to_owned()))
}

fn parsed<T: Default>(
    setting: values::Setting,
    text: Option<&str>,
    parser: fn(&str) -> Option<T>,
) -> Result<T> {
    text.map_or(Ok(T::default()), |text| setting.parse(text, parser))
}

impl Settings {
    pub(crate) fn new(config: &Config, started_by: StartedBy) -> Result<Self> {
        #[cfg(linux_features)]
        seccomp::try_calls().map_err(|call| crate::Error::Forbidden { call })?;
        let flight = config.mode == Mode::Flight;
        let persist = checked_path(values::PERSIST, config.persist.as_deref())?;
        let mut output =
            checked_path(values::OUTPUT, config.output.as_deref())?.unwrap_or(DEFAULT_OUTPUT.into());
        // A thread of ours must not read the environment, which the program may be changing.
        let output_is_inherited = !matches!(started_by, StartedBy::Control { .. })
            && process::variable(OUTPUT_IN_USE).is_some_and(|in_use| in_use == output);
        let output_is_shared = started_by != StartedBy::Program
            || Config::from_env().is_ok_and(|inherited| inherited.output == config.output);
        if output.is_dir() || names_directory(output.as_os_str().as_encoded_bytes()) {
            output.push(DEFAULT_OUTPUT);
        }
        let mut triggers = parsed(values::TRIGGER, config.trigger.as_deref(), rules::triggers)?;
        let signal = values::SIGNAL.parse(config.signal.as_deref().unwrap_or("USR2"), snapshot_signal)?;
        let buffer =
            checked(values::BUFFER, config.buffer, |bytes| values::BUFFER_RANGE.contains(&(bytes as u64)))?;
        let (default_buffer, depth) = match (flight, &persist) {
            (true, _) => (FLIGHT_BUFFER, FIXED_DEPTH),
            (false, Some(_)) => (PERSISTED_STREAM_BUFFER, FIXED_DEPTH),
            (false, None) => (STREAM_BUFFER, STREAM_DEPTH),
        };
        if !flight && !std::mem::take(&mut triggers).is_empty() {
            platform::stderr::say(format_args!("FLIGHTLINE_TRIGGER has no effect unless FLIGHTLINE=flight"));
        }
        let budget = match config.budget {
            Budget::Default => cfg!(flightline_sleds).then_some(DEFAULT_BUDGET_PERCENT),
            Budget::None => None,
            Budget::Percent(percent) => Some(percent),
        };
        let address_space = platform::memory::address_space_limit();
        let for_growth = address_space.filter(|_| buffer.is_none() && !flight);
        let settings = Self {
            started_by,
            when_full: match config.on_full {
                _ if flight => WhenFull::Overwrite,
                OnFull::Drop => WhenFull::Drop,
                OnFull::Wait => WhenFull::Wait,
            },
            geometry: Geometry::new(buffer.unwrap_or(default_buffer), depth, !triggers.is_empty()),
            most_growth: for_growth.map_or(usize::MAX, |bytes| bytes / SHARE_OF_ADDRESS_SPACE),
            is_address_space_limited: address_space.is_some(),
            clock: config.clock,
            output: PathWithBase::new(output),
            fallback_output: PathWithBase::new(DEFAULT_OUTPUT.into()),
            output_is_inherited,
            output_is_shared,
            persist: persist.map(Persist::new),
            min_duration: config.min_duration,
            max_depth: checked(values::MAX_DEPTH, config.max_depth, |depth| depth > 0)?
                .map(|depth| depth as usize),
            budget: checked(values::BUDGET, budget, values::is_valid_budget)?.map(|percent| percent / 100.0),
            budget_is_for_sleds_only: config.budget == Budget::Default,
            triggers,
            snapshot_signal: signal.filter(|_| flight),
            max_size: checked(values::MAX_SIZE, config.max_size, |bytes| bytes >= values::SMALLEST_MAX_SIZE)?,
            counters: parsed(values::COUNTERS, config.counters.as_deref(), rules::counters)?,
            sample_rate: values::SAMPLE
                .parse(config.sample.as_deref().unwrap_or(DEFAULT_SAMPLE), values::sample_rate)?,
            samples_are_asked_for: config.sample.is_some(),
            writer_cpu: config.writer_cpu,
            quiet: config.quiet,
            binary: Binary::find(),
            program: String::from_utf8_lossy(process::program_name()).into_owned(),
        };
        Ok(settings.without_what_the_system_lacks(config))
    }

    #[cfg(linux_features)]
    fn without_what_the_system_lacks(mut self, _: &Config) -> Self {
        if seccomp::permit(Optional::SchedSetaffinity).is_err() && self.writer_cpu.take().is_some() {
            platform::stderr::say(format_args!(
                "FLIGHTLINE_WRITER_CPU has no effect: a seccomp filter forbids sched_setaffinity"
            ));
        }
        self
    }

    /// One message names all of that.
    #[cfg(not(linux_features))]
    fn without_what_the_system_lacks(mut self, config: &Config) -> Self {
        let mut lacking = Vec::new();
        let mut lack = |is_asked_for: bool, what: &str| lacking.extend(is_asked_for.then(|| what.to_owned()));
        // Under `flightline record`, the directory also holds the claims to the names of files.
        lack(self.persist.take_if(|persist| !persist.is_shared_run).is_some(), values::PERSIST.name());
        lack(std::mem::take(&mut self.sample_rate) != 0, values::SAMPLE.name());
        lack(std::mem::take(&mut self.counters.off_cpu), "the counter off-cpu");
        self.counters
            .sampled
            .drain(..)
            .for_each(|counter| lack(true, &format!("the counter {}", counter.name())));
        lack(config.control, values::CONTROL.name());
        lack(cfg!(unix) && self.writer_cpu.take().is_some(), values::WRITER_CPU.name());
        lack(
            cfg!(windows) && self.snapshot_signal.take().is_some() && config.signal.is_some(),
            values::SIGNAL.name(),
        );
        lack(cfg!(feature = "itt") && process::variable(c"INTEL_LIBITTNOTIFY64").is_some(), "ITT");
        if !lacking.is_empty() {
            platform::stderr::say(format_args!(
                "this system does not have {}; the rest is recorded",
                lacking.join(", ")
            ));
        }
        self
    }

    pub(crate) fn needs_opener(&self) -> bool {
        cfg!(linux_features) && self.persist.is_some() || self.opens_perf_events()
    }

    pub(crate) fn opens_perf_events(&self) -> bool {
        let is_from_usage =
            |counter: &_| matches!(counter, PerfCounter::PageFaults | PerfCounter::ContextSwitches);
        self.reads_kernel_logs() || !self.counters.sampled.iter().all(is_from_usage)
    }

    pub(crate) fn reads_kernel_logs(&self) -> bool {
        self.counters.off_cpu || self.sample_rate != 0
    }

    /// The time on the CPU from one sample to the next, if there are any.
    pub(crate) fn sample_period_ns(&self) -> Option<u32> {
        1_000_000_000u32.checked_div(self.sample_rate)
    }

    pub(crate) fn is_flight(&self) -> bool {
        self.when_full == WhenFull::Overwrite
    }
}
