//! The background thread that does all of a recording's file work.

mod claim;
mod context;
mod disk_budget;
mod file;
mod flight;
#[cfg_attr(not(linux_features), path = "without_linux/kernel.rs")]
mod kernel;
mod map;
mod messages;
mod output;
mod parts;
mod path;
mod stream;
mod threads;

use std::time::Duration;

use self::context::Context;
use self::flight::{Flight, Reason};
use self::stream::Stream;
use self::threads::WatchedThreads;
use crate::engine::platform::published::ReadGuard;
use crate::engine::policy::budget::Budget;
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::outcome::{Failure, SaveResult};
use crate::engine::recording::settings::Settings;
use crate::engine::recording::status::{STATUS, Status};
use crate::engine::recording::{self, heap, persist};
use crate::engine::thread::spares;
use crate::engine::{platform, policy};

/// The time between passes while much is happening. A thread that is flat out fills a chunk in half of it.
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// A fifth of the 100 ms within which events reach the file.
const INTERVAL: Duration = Duration::from_millis(20);
/// In flight mode with nothing to watch, the writer only has ended threads to find.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

#[allow(clippy::large_enum_variant, reason = "there is one, and the writer cannot box it")]
enum Mode {
    Stream(Stream),
    Flight(Flight),
}

pub(super) struct Writer {
    context: Context,
    threads: WatchedThreads,
    mode: Mode,
    budget: Option<Budget>,
}

impl Writer {
    /// Opens all that recording number `recording_number` needs, so that a failure is known at once.
    fn new(
        settings: ReadGuard<'static, Settings>,
        recording_number: u32,
        is_forked: bool,
        pin_to: impl FnOnce(usize) -> bool,
    ) -> Result<Self, Failure> {
        if let Some(core) = settings.writer_cpu.filter(|&core| !pin_to(core)) {
            return Err(Failure::Pinning(core));
        }
        let mut context = Context::new(settings, is_forked).map_err(Failure::Resources)?;
        let threads = WatchedThreads::new(recording_number).map_err(Failure::Resources)?;
        let budget = Budget::new(&context.settings).map_err(Failure::Resources)?;
        context.begin_persisting()?;
        let mode = if context.settings.is_flight() {
            Mode::Flight(Flight::new(&context)?)
        } else {
            Mode::Stream(Stream::new(&mut context)?)
        };
        context.time.calibrate();
        Ok(Self { context, threads, mode, budget })
    }

    /// Does what is due, and says whether the threads are busy.
    fn pass(&mut self, is_awaited: bool) -> Result<bool, Failure> {
        let Self { context, threads, mode, budget } = self;
        context.time.calibrate();
        context.persist_new_filters();
        let known = threads.all.len();
        #[cfg(flightline_sleds)]
        let listed_ns = crate::engine::platform::clock::monotonic_ns();
        threads.take_new(context);
        spares::replenish(&context.settings, recording::number(), threads.all.len() - known);
        let live = threads.all.iter().filter(|thread| !thread.has_ended());
        let live = live.map(|thread| (&*thread.state, &thread.usage));
        #[cfg(flightline_sleds)]
        policy::patching::tidy(&context.time, live.clone().map(|(state, _)| state), listed_ns);
        let watching = budget.as_mut().is_some_and(|budget| budget.review(&context.time, live));
        let busy = match mode {
            Mode::Stream(stream) => stream.pass(context, threads, is_awaited)?,
            Mode::Flight(flight) => flight.pass(context, threads),
        };
        self.update_status();
        Ok(busy || watching)
    }

    fn update_status(&self) {
        let mut status = STATUS.lock();
        status.threads = self.threads.all.len();
        status.totals =
            if let Mode::Stream(stream) = &self.mode { Some(stream.parts.totals()) } else { None };
    }

    fn interval(&self, busy: bool) -> Duration {
        let settings = &self.context.settings;
        if !recording::install_late_handlers() || busy {
            return BUSY_INTERVAL;
        }
        let is_idle = settings.is_flight() && !settings.reads_kernel_logs() && self.budget.is_none();
        // Short at first, while each sample still improves the counter's rate.
        (self.context.time.age() + BUSY_INTERVAL).min(if is_idle { IDLE_INTERVAL } else { INTERVAL })
    }

    fn record(&mut self) -> SaveResult {
        // The first pass is left out, so that a header which cannot be rewritten has a good rate.
        let mut is_first = true;
        let (ending, signal) = MAILBOX.serve(|is_awaited| {
            let busy = (std::mem::take(&mut is_first) && !is_awaited) || self.pass(is_awaited)?;
            Ok(self.interval(busy))
        })?;
        self.close_rings();
        let Self { context, threads, mode, .. } = self;
        context.time.calibrate();
        match mode {
            Mode::Stream(stream) => {
                stream.drain(context, threads)?;
                stream.parts.finish(context, ending, signal)
            }
            Mode::Flight(flight) => {
                flight.write_due(context, threads);
                flight.write_numbered(context, threads, Reason { ending, signal, fired: None })
            }
        }
    }

    /// Sends every thread down the slow path, where it finds that the recording is over.
    fn close_rings(&mut self) {
        #[cfg(flightline_sleds)]
        policy::patching::mute_those_that_return_guards(&self.context.time);
        self.context.closed_at = self.context.time.now();
        policy::switch_off();
        self.threads.take_new(&self.context);
        self.threads.all.iter().for_each(|thread| thread.state.close_hot_path());
    }
}

/// Begins recording number `recording_number`, or leaves the failure in the mailbox. `pin_to` pins the writer's thread.
pub(super) fn begin(
    settings: ReadGuard<'static, Settings>,
    recording_number: u32,
    is_forked: bool,
    pin_to: impl FnOnce(usize) -> bool,
) -> Option<Writer> {
    *STATUS.lock() = Status { began_ns: platform::clock::monotonic_ns(), ..Status::NEW };
    let writer = match Writer::new(settings, recording_number, is_forked, pin_to) {
        Ok(writer) => writer,
        Err(failure) => {
            persist::remove();
            STATUS.lock().failure = Some(failure.clone());
            MAILBOX.close(Some(Err(failure)));
            return None;
        }
    };
    writer.update_status();
    policy::switch_on(recording_number, writer.context.time.source);
    MAILBOX.note_start();
    Some(writer)
}

/// Carries the recording on to its end, on the writer's thread.
pub(super) fn run(mut writer: Writer) {
    let result = writer.record();
    match &result {
        Ok(saved) => messages::closing(&writer.context, saved),
        Err(failure) => {
            STATUS.lock().failure = Some(failure.clone());
            writer.close_rings();
            if let Mode::Stream(stream) = &mut writer.mode {
                stream.parts.file.abandon();
            }
            failure.report();
        }
    }
    // Rings that could not be saved at the end are all that is left of it. After any other failure the program goes
    // on, and they are of no use.
    if result.is_err() && (writer.context.settings.is_flight() || MAILBOX.has_given_up()) {
        persist::close();
    } else {
        if result.is_err() {
            // In case the directory cannot be removed.
            persist::mark_partial();
        }
        persist::remove();
    }
    heap::end();
    spares::release();
    MAILBOX.close(Some(result));
}
