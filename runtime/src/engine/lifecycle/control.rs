//! `start`, `stop` and the other calls by which the program controls recording.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::Ending;

use super::{launch, load, remote, signals};
use crate::engine::entry::allocations;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::sync::AtomicBool;
use crate::engine::platform::text::PathBuffer;
use crate::engine::policy::filter::{FILTER, Filter};
use crate::engine::recording::mailbox::{MAILBOX, SnapshotRequest, Stalled};
use crate::engine::recording::settings::{Settings, StartedBy};
use crate::engine::recording::{self, SETTINGS, heap};
use crate::engine::{platform, policy, thread};
use crate::{Config, Error, Mode, Result, Summary};

per_process! {
    /// Lets one thread at a time start, stop, take a snapshot or set the filter.
    static CONTROL: Lock<()> = Lock::new(());
}
/// The filter was set for a recording that has begun, and so is not for the next. Relaxed: `CONTROL` orders it.
static FILTER_IS_USED: AtomicBool = AtomicBool::new(false);

pub(crate) fn start(config: Config) -> Result<()> {
    start_by(StartedBy::Program, config)
}

pub(super) fn start_by(started_by: StartedBy, config: Config) -> Result<()> {
    let _only_us = CONTROL.lock();
    if recording::is_enabled() {
        return Err(Error::AlreadyRecording);
    }
    let is_remote = matches!(started_by, StartedBy::Control { .. });
    if !is_remote {
        remote::take_settings(&config);
    }
    if config.mode == Mode::Off {
        return Ok(());
    }
    // A writer that has failed, or that `stop` gave up on, may still be there.
    if MAILBOX.is_running() {
        MAILBOX.finish(Ending::Stop, 0, || false).map_err(|Stalled| MAILBOX.stall())?;
    }
    launch::join_threads();
    signals::wait_for_fatal_signals();
    // The program does not know of a start by `control`, and may have any file on descriptor 2 by then.
    if !is_remote {
        platform::stderr::remember_identity();
    }
    let filter = config.filter.as_deref().map(Filter::parse).transpose()?;
    let settings = Settings::new(&config, started_by)?;
    if started_by == StartedBy::Environment && settings.binary.is_executable {
        load::export_output_in_use(&config);
    }
    if settings.binary.is_executable {
        // SAFETY: it is.
        unsafe { thread::near::open() };
    }
    #[cfg(flightline_sleds)]
    super::modules::read_new();
    // Before recording is on, so that a traced allocator shows nothing of ours.
    drop(config);
    recording::set_wakes(settings.counters.wakes);
    heap::begin(settings.counters.allocations, started_by == StartedBy::Environment);
    // This allocates, by which an allocator that counts makes itself known.
    SETTINGS.replace(Some(settings));
    if FILTER_IS_USED.swap(true, Relaxed) || filter.is_some() {
        FILTER.replace(filter);
    }
    Ok(launch::start().inspect_err(|_| heap::end())?)
}

pub(crate) fn stop() -> Result<Summary> {
    let _only_us = CONTROL.lock();
    recording::number_after_any_fork();
    if !launch::has_threads() {
        return Err(Error::NotRecording);
    }
    allocations::record_last_bytes_in_use();
    let finished = MAILBOX.finish(Ending::Stop, 0, || false);
    signals::wait_for_fatal_signals();
    signals::uninstall();
    if finished.is_err() {
        policy::switch_off();
        return Err(MAILBOX.stall().into());
    }
    launch::join_threads();
    take_summary()
}

fn take_summary() -> Result<Summary> {
    Ok(MAILBOX.take_result().ok_or(Error::NotRecording)??.into())
}

fn await_pass() -> Result<()> {
    Ok(MAILBOX.ask_for_pass(|| false).map_err(|Stalled| MAILBOX.stall())?)
}

pub(crate) fn flush() -> Result<()> {
    if MAILBOX.is_running() {
        await_pass()?;
    }
    MAILBOX.failure().map_or(Ok(()), |failure| Err(failure.into()))
}

pub(crate) fn snapshot(path: &Path) -> Result<Summary> {
    take_snapshot(SnapshotRequest::To(PathBuffer::of(path.as_os_str().as_encoded_bytes()), None))
}

pub(super) fn take_snapshot(request: SnapshotRequest) -> Result<Summary> {
    let _only_us = CONTROL.lock();
    if recording::number_after_any_fork() == 0 {
        return Err(Error::NotRecording);
    }
    if !SETTINGS.read().is_some_and(|settings| settings.is_flight()) {
        return Err(Error::NotFlightMode);
    }
    // An earlier snapshot that was given up on must not be taken for this one.
    await_pass()?;
    MAILBOX.ask_for_snapshot(request);
    await_pass()?;
    take_summary()
}

pub(crate) fn set_filter(filter: &str) -> Result<()> {
    let _only_us = CONTROL.lock();
    let filter = Filter::parse(filter)?;
    FILTER_IS_USED.store(recording::is_enabled(), Relaxed);
    filter.publish();
    MAILBOX.wake_if_asleep();
    Ok(())
}
