//! The settings of a recording: the builder, and the text forms that the environment gives.

mod environment;
pub(crate) mod rules;
pub(crate) mod values;
pub(crate) mod xray;

use std::path::PathBuf;
use std::time::Duration;

use crate::Result;

/// What is recorded: `FLIGHTLINE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Nothing. [`start`](crate::start) succeeds and leaves recording off.
    Off,
    /// Everything, written as the program runs.
    Stream,
    /// The recent past, kept in memory until a snapshot.
    Flight,
}

/// What a thread does when its ring is full in stream mode: `FLIGHTLINE_ON_FULL`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFull {
    /// Never wait: drop whole calls, and count them.
    Drop,
    /// Lose nothing: wait for the writer, and record the stall.
    Wait,
}

/// Where time comes from: `FLIGHTLINE_CLOCK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU's counter if it is invariant, else the monotonic clock.
    Auto,
    /// The CPU's counter: `rdtsc`, or `cntvct_el0` on AArch64.
    Tsc,
    /// `CLOCK_MONOTONIC`.
    Monotonic,
}

/// `FLIGHTLINE_BUDGET`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Budget {
    Default,
    None,
    Percent(f64),
}

/// The settings for [`start`](crate::start), with one method for each environment variable.
///
/// `start` checks the values.
///
/// ```
/// use flightline::{Config, Mode};
/// use std::time::Duration;
///
/// let config = Config::from_env()?
///     .mode(Mode::Flight)
///     .buffer(8 << 20)
///     .min_duration(Duration::from_micros(5))
///     .trigger("frame>20ms");
/// # Ok::<(), flightline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Config {
    pub(crate) mode: Mode,
    pub(crate) output: Option<PathBuf>,
    pub(crate) buffer: Option<usize>,
    pub(crate) on_full: OnFull,
    pub(crate) filter: Option<String>,
    pub(crate) min_duration: Duration,
    pub(crate) max_depth: Option<u32>,
    pub(crate) budget: Budget,
    pub(crate) trigger: Option<String>,
    pub(crate) signal: Option<String>,
    pub(crate) persist: Option<PathBuf>,
    pub(crate) max_size: Option<u64>,
    pub(crate) counters: Option<String>,
    pub(crate) sample: Option<String>,
    pub(crate) clock: Clock,
    pub(crate) writer_cpu: Option<usize>,
    pub(crate) quiet: bool,
    pub(crate) control: bool,
}

impl Default for Config {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

// All of these are `inline` so that a build with feature `off` keeps no symbol of them.
impl Config {
    /// Stream mode, with every default. The environment is not read.
    #[inline]
    pub fn new() -> Self {
        Self {
            mode: Mode::Stream,
            output: None,
            buffer: None,
            on_full: OnFull::Drop,
            filter: None,
            min_duration: Duration::ZERO,
            max_depth: None,
            budget: Budget::Default,
            trigger: None,
            signal: None,
            persist: None,
            max_size: None,
            counters: None,
            sample: None,
            clock: Clock::Auto,
            writer_cpu: None,
            quiet: false,
            control: false,
        }
    }

    /// The settings in the environment. With `FLIGHTLINE` unset, the mode is [`Mode::Stream`].
    ///
    /// A set-uid program, and a build with feature `off`, ignore the environment.
    ///
    /// # Errors
    ///
    /// If a variable has a value that it cannot take.
    #[inline]
    pub fn from_env() -> Result<Self> {
        if cfg!(feature = "off") { Ok(Self::new()) } else { environment::read(&crate::engine::variable) }
    }

    /// The settings in the environment, if it asks for a recording or for control. If it does not, nothing is allocated.
    pub(crate) fn requested() -> Result<Option<Self>> {
        environment::requested(&crate::engine::variable)
    }

    /// These settings, but for the variables that `lookup` has.
    #[allow(dead_code, reason = "only an engine that records takes control")]
    pub(crate) fn with_variables(self, lookup: environment::Lookup<'_>) -> Result<Self> {
        let mode = environment::mode(lookup)?.unwrap_or(self.mode);
        environment::read_over(self.mode(mode), lookup)
    }

    /// `FLIGHTLINE`: stream or flight mode.
    #[inline]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// `FLIGHTLINE_OUTPUT`: the trace's path, or a directory for it. `%e` stands for the program's name, `%p` for
    /// its pid and `%%` for `%`. The default is `%e.%p.xray`.
    #[inline]
    pub fn output(mut self, path: impl Into<PathBuf>) -> Self {
        self.output = Some(path.into());
        self
    }

    /// `FLIGHTLINE_BUFFER`: the bytes in each thread's ring, from 1 KiB to 4 GiB. A call takes 16.
    #[inline]
    pub fn buffer(mut self, bytes: usize) -> Self {
        self.buffer = Some(bytes);
        self
    }

    /// `FLIGHTLINE_ON_FULL`: drop calls (the default) or wait when a ring is full in stream mode.
    #[inline]
    pub fn on_full(mut self, on_full: OnFull) -> Self {
        self.on_full = on_full;
        self
    }

    /// `FLIGHTLINE_FILTER`: globs on function names, such as `app::*,-app::math::*`. The last match wins, and a
    /// leading `-` leaves out. A function that matches nothing is recorded only if the first glob leaves out.
    #[inline]
    pub fn filter(mut self, filter: &str) -> Self {
        self.filter = Some(filter.to_owned());
        self
    }

    /// `FLIGHTLINE_MIN_DURATION`: leaves out shorter calls, unless they hold a mark, a frame or a counter.
    #[inline]
    pub fn min_duration(mut self, duration: Duration) -> Self {
        self.min_duration = duration;
        self
    }

    /// `FLIGHTLINE_MAX_DEPTH`: leaves out calls with this many recorded calls open around them.
    #[inline]
    pub fn max_depth(mut self, depth: u32) -> Self {
        self.max_depth = Some(depth);
        self
    }

    /// `FLIGHTLINE_BUDGET`: mutes the hottest short functions until tracing adds no more than `percent` to a
    /// thread's time. `2.0` is `2%`. By default only functions that are traced through sleds have a budget, of 2%.
    #[inline]
    pub fn budget(mut self, percent: f64) -> Self {
        self.budget = Budget::Percent(percent);
        self
    }

    /// `FLIGHTLINE_BUDGET=none`: mutes nothing, not even in a program with sleds.
    #[inline]
    pub fn no_budget(mut self) -> Self {
        self.budget = Budget::None;
        self
    }

    /// `FLIGHTLINE_TRIGGER`: in flight mode, takes a snapshot when a function, a frame or the gap between two
    /// marks is slow, as in `frame>20ms,app::handle>5ms`. An `async fn` or a `tracing` span is slow if one poll
    /// is, or the whole of it.
    #[inline]
    pub fn trigger(mut self, rules: &str) -> Self {
        self.trigger = Some(rules.to_owned());
        self
    }

    /// `FLIGHTLINE_SIGNAL`: the signal that takes a snapshot in flight mode, `USR2` by default, or `none`.
    #[inline]
    pub fn signal(mut self, signal: &str) -> Self {
        self.signal = Some(signal.to_owned());
        self
    }

    /// `FLIGHTLINE_PERSIST`: a directory for file-backed rings, which outlive `SIGKILL`.
    #[inline]
    pub fn persist(mut self, directory: impl Into<PathBuf>) -> Self {
        self.persist = Some(directory.into());
        self
    }

    /// `FLIGHTLINE_MAX_SIZE`: a disk budget of at least 64 KiB. The stream is rotated, and this run's oldest parts
    /// or snapshots are deleted.
    #[inline]
    pub fn max_size(mut self, bytes: u64) -> Self {
        self.max_size = Some(bytes);
        self
    }

    /// `FLIGHTLINE_COUNTERS`: any of `allocations`, `wakes`, `off-cpu`, `page-faults`, `context-switches`, `instructions`,
    /// `cycles` and `cache-misses`, with commas between. `allocations` needs an [`Allocator`](crate::Allocator).
    #[inline]
    pub fn counters(mut self, counters: &str) -> Self {
        self.counters = Some(counters.to_owned());
        self
    }

    /// `FLIGHTLINE_SAMPLE`: `off`, `on`, or how often to sample a thread that is on the CPU, such as `1kHz`. Samples
    /// show the untraced functions below a call. They are on by default only in a program with sleds.
    #[inline]
    pub fn sample(mut self, rate: &str) -> Self {
        self.sample = Some(rate.to_owned());
        self
    }

    /// `FLIGHTLINE_CLOCK`: where time comes from.
    #[inline]
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// `FLIGHTLINE_WRITER_CPU`: the core to pin the writer thread to.
    #[inline]
    pub fn writer_cpu(mut self, cpu: usize) -> Self {
        self.writer_cpu = Some(cpu);
        self
    }

    /// `FLIGHTLINE_QUIET`: prints no closing line on stderr. Errors are still printed.
    #[inline]
    pub fn quiet(mut self, quiet: bool) -> Self {
        self.quiet = quiet;
        self
    }

    /// `FLIGHTLINE_CONTROL`: takes `flightline control` from the same user and from root, from [`start`](crate::start)
    /// until the process ends. With [`Mode::Off`], `start` does only that.
    #[inline]
    pub fn control(mut self, control: bool) -> Self {
        self.control = control;
        self
    }
}
