//! Recording under the program's control.

use std::path::{Path, PathBuf};

#[cfg(feature = "tracing")]
use crate::integrations::layer::demand;
use crate::{Config, Result, engine};

/// What a finished file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The file. If the stream was rotated, its last part.
    pub path: PathBuf,
    /// The entries, exits, marks, counter samples and frame boundaries that were written, in all parts.
    pub events: u64,
    /// The calls that were made but could not be recorded.
    pub dropped_calls: u64,
}

/// Starts recording. A program may start and [`stop`] any number of times.
///
/// Calls that are already open are not in the trace. If the program exits first, the trace is finished then.
///
/// # Errors
///
/// If recording is already on, be it through `FLIGHTLINE`; if a setting is not valid; or if the output cannot
/// be opened.
///
/// ```
/// use flightline::Config;
///
/// # let path = std::env::temp_dir().join(format!("start-{}.xray", std::process::id()));
/// flightline::start(Config::new().output(&path).quiet(true))?;
/// flightline::mark("loaded");
/// let summary = flightline::stop()?;
/// println!("{} events in {}", summary.events, summary.path.display());
/// # for file in [path.with_extension("xray.map"), path] { let _ = std::fs::remove_file(file); }
/// # Ok::<(), flightline::Error>(())
/// ```
#[inline]
pub fn start(config: Config) -> Result<()> {
    start_with(|| engine::start(config))
}

/// Runs `start` with the integrations ready for it.
#[inline]
pub(crate) fn start_with(start: impl FnOnce() -> Result<()>) -> Result<()> {
    #[cfg(feature = "tracing")]
    return demand::around_start(start);
    #[cfg(not(feature = "tracing"))]
    start()
}

/// Stops recording and finishes the file. In flight mode it takes a last snapshot.
///
/// # Errors
///
/// If recording is off, or the output failed. Recording is off afterwards in either case.
#[inline]
pub fn stop() -> Result<Summary> {
    let stopped = engine::stop();
    #[cfg(feature = "tracing")]
    demand::reconsider_sites();
    stopped
}

/// Returns once all events recorded so far, on every thread, are in the file.
///
/// With recording off, and in flight mode, there is nothing to wait for.
///
/// # Errors
///
/// If the output failed, or took nothing for five seconds.
///
/// ```
/// flightline::mark("about to exec");
/// flightline::flush()?;
/// # Ok::<(), flightline::Error>(())
/// ```
#[inline]
pub fn flush() -> Result<()> {
    engine::flush()
}

/// Writes what the rings hold to `path`, in flight mode. Recording goes on, and only the caller waits.
///
/// # Errors
///
/// Outside flight mode, or if `path` cannot be written.
///
/// ```
/// if let Err(error) = flightline::snapshot("slow-request.xray") {
///     eprintln!("no snapshot: {error}");
/// }
/// ```
#[inline]
pub fn snapshot(path: impl AsRef<Path>) -> Result<Summary> {
    engine::snapshot(path.as_ref())
}

/// Whether recording is on.
///
/// ```
/// if flightline::is_enabled() {
///     flightline::mark(&format!("level {}", 3));
/// }
/// ```
#[inline]
#[must_use]
pub fn is_enabled() -> bool {
    engine::is_enabled()
}

/// Replaces the filter, in the syntax of [`Config::filter`]. An empty one lets every function through.
///
/// Calls that are open still record their exits. Set while recording is off, it holds for the next [`start`]
/// whose `Config` has no filter.
///
/// # Errors
///
/// If the filter is not valid. The old one then stays.
///
/// ```
/// flightline::set_filter("app::*,-app::math::*")?;
/// # Ok::<(), flightline::Error>(())
/// ```
#[inline]
pub fn set_filter(filter: &str) -> Result<()> {
    engine::set_filter(filter)
}
