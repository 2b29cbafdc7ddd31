//! `start`, `stop` and the other calls by which the program controls recording.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::Ending;

use super::current::{self, SETTINGS, THREADS};
use super::filter::{FILTER, Filter};
use super::mailbox::{MAILBOX, Stalled};
use super::settings::{Settings, Starter};
use super::sys::lock::Lock;
use super::sys::text::PathBuffer;
use super::{lifetime, probe, signals, sys};
use crate::{Config, Error, Mode, Result, Summary};

/// Lets one thread at a time start, stop or take a snapshot. It holds whether the filter is a finished recording's.
static CONTROL: Lock<bool> = Lock::new(false);

/// # Safety
///
/// The process was just forked.
pub(super) unsafe fn after_fork() {
    // SAFETY: the caller's promise.
    unsafe { CONTROL.reset(current::is_enabled()) };
}

pub(crate) fn start(config: Config) -> Result<()> {
    start_by(Starter::Program, config)
}

pub(super) fn start_by(starter: Starter, config: Config) -> Result<()> {
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    let mut filter_is_spent = CONTROL.lock();
    if current::is_enabled() {
        return Err(Error::AlreadyRecording);
    }
    if config.mode == Mode::Off {
        return Ok(());
    }
    // A writer that has failed, or that `stop` gave up on, may still be there.
    if MAILBOX.is_running() {
        MAILBOX.finish(Ending::Stop, 0, || false).map_err(|Stalled| MAILBOX.stall())?;
    }
    current::join_threads();
    signals::give_way_to_signals();
    sys::stderr::note();
    let filter = config.filter.as_deref().map(Filter::parse).transpose()?;
    let settings = Settings::new(&config, starter)?;
    if starter == Starter::Environment && settings.binary.is_executable {
        lifetime::warn_children_off_the_output(&config);
    }
    // Before recording is on, so that a traced allocator shows nothing of ours.
    drop(config);
    SETTINGS.replace(Some(settings));
    if std::mem::replace(&mut *filter_is_spent, true) || filter.is_some() {
        FILTER.replace(filter);
    }
    // Relaxed: the lock orders it.
    if !WATCHES_FORKS.swap(true, Relaxed) {
        sys::process::on_fork_in_child(current::after_fork);
    }
    // First, so that there is no moment with events in a ring and no handler to save them.
    signals::install();
    current::launch(false).inspect_err(|_| signals::uninstall())?;
    Ok(())
}

pub(crate) fn stop() -> Result<Summary> {
    let _only_us = CONTROL.lock();
    current::recording_in_this_process();
    if THREADS.lock().iter().all(Option::is_none) {
        return Err(Error::NotRecording);
    }
    let finished = MAILBOX.finish(Ending::Stop, 0, || false);
    signals::give_way_to_signals();
    signals::uninstall();
    if finished.is_err() {
        current::switch_off();
        return Err(MAILBOX.stall().into());
    }
    current::join_threads();
    take_summary()
}

fn take_summary() -> Result<Summary> {
    Ok(MAILBOX.take_report().ok_or(Error::NotRecording)??.into())
}

pub(crate) fn flush() -> Result<()> {
    if MAILBOX.is_running() {
        MAILBOX.ask_for_pass(|| false).map_err(|Stalled| MAILBOX.stall())?;
    }
    MAILBOX.failure().map_or(Ok(()), |failure| Err(failure.into()))
}

pub(crate) fn snapshot(path: &Path) -> Result<Summary> {
    let _only_us = CONTROL.lock();
    if current::recording_in_this_process() == 0 {
        return Err(Error::NotRecording);
    }
    if !SETTINGS.read().is_some_and(|settings| settings.is_flight()) {
        return Err(Error::NotFlightMode);
    }
    let mut buffer = PathBuffer::new();
    buffer.push(path.as_os_str().as_bytes());
    // An earlier snapshot that was given up on must not be taken for this one.
    MAILBOX.ask_for_pass(|| false).map_err(|Stalled| MAILBOX.stall())?;
    MAILBOX.ask_for_snapshot(buffer);
    MAILBOX.ask_for_pass(|| false).map_err(|Stalled| MAILBOX.stall())?;
    take_summary()
}

pub(crate) fn set_filter(filter: &str) -> Result<()> {
    let filter = Filter::parse(filter)?;
    let mut filter_is_spent = CONTROL.lock();
    *filter_is_spent = current::is_enabled();
    FILTER.replace(Some(filter));
    probe::invalidate();
    Ok(())
}
