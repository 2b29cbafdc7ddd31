//! The background thread that does all of a recording's file work.

mod budget;
mod claim;
mod destination;
mod disk;
mod file;
mod flight;
mod map;
mod muting;
mod off_cpu;
mod path;
mod recording;
mod report;
mod roster;
mod stream;

use std::time::Duration;

use flightline_format::event::Ending;

use self::budget::Budget;
use self::flight::Flight;
use self::recording::Recording;
use self::roster::Roster;
use self::stream::Stream;
use super::catalog::{FUNCTIONS, SITES};
use super::mailbox::{Failure, MAILBOX, Report, Requests};
use super::settings::Settings;
use super::shared::Reading;
use super::{current, persist, signals, sys};

/// The time between passes while much is happening. A thread that is flat out fills a chunk in half of it.
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// A fifth of the 100 ms within which events reach the file.
const INTERVAL: Duration = Duration::from_millis(20);
/// In flight mode with nothing to watch, the writer only has ended threads to find.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

#[allow(clippy::large_enum_variant, reason = "there is one, and the writer cannot box it")]
enum Saver {
    Stream(Stream),
    Flight(Flight),
}

struct Writer {
    recording: Recording,
    roster: Roster,
    saver: Saver,
    budget: Option<Budget>,
}

impl Writer {
    /// Opens all that recording number `recording_number` needs, so that a failure is known at once.
    fn new(
        settings: Reading<'static, Settings>,
        recording_number: u32,
        is_forked: bool,
    ) -> Result<Self, Failure> {
        let mut recording = Recording::new(settings, is_forked);
        let roster = Roster::new(recording_number).map_err(Failure::Resources)?;
        let budget = Budget::new(&recording).map_err(Failure::Resources)?;
        recording.begin_persisting()?;
        let saver = if recording.settings.is_flight() {
            Saver::Flight(Flight::new(&recording)?)
        } else {
            Saver::Stream(Stream::new(&mut recording)?)
        };
        recording.calibrate();
        Ok(Self { recording, roster, saver, budget })
    }

    /// Does what is due, and says whether the threads are busy.
    fn pass(&mut self, requests: &Requests) -> Result<bool, Failure> {
        let Self { recording, roster, saver, budget } = self;
        recording.calibrate();
        roster.admit(recording);
        let watching = budget.as_mut().is_some_and(|budget| budget.review(recording, roster));
        let busy = match saver {
            Saver::Stream(stream) => stream.pass(recording, roster, requests.is_awaited)?,
            Saver::Flight(flight) => flight.pass(recording, roster),
        };
        Ok(busy || watching)
    }

    fn interval(&self, busy: bool) -> Duration {
        let settings = &self.recording.settings;
        if !signals::install_fault_handlers_when_due() || busy {
            BUSY_INTERVAL
        } else if settings.is_flight() && !settings.counters.off_cpu && self.budget.is_none() {
            // Short at first, while each sample still improves the counter's rate.
            IDLE_INTERVAL.min(self.recording.age() + BUSY_INTERVAL)
        } else {
            INTERVAL.min(self.recording.age() + BUSY_INTERVAL)
        }
    }

    fn record(&mut self) -> Report {
        // The first pass waits, so that a header which cannot be rewritten has a good rate.
        let mut requests = MAILBOX.requests();
        if requests.finish.is_none() && !requests.is_awaited {
            MAILBOX.answer_and_sleep(&requests, BUSY_INTERVAL);
        }
        loop {
            requests = MAILBOX.requests();
            if let Some((ending, signal)) = requests.finish {
                return self.finish(ending, signal);
            }
            let busy = self.pass(&requests)?;
            MAILBOX.answer_and_sleep(&requests, self.interval(busy));
        }
    }

    fn close_rings(&mut self) {
        current::switch_off();
        self.roster.admit(&self.recording);
        self.roster.close();
    }

    fn finish(&mut self, ending: Ending, signal: u8) -> Report {
        self.close_rings();
        self.recording.calibrate();
        match &mut self.saver {
            Saver::Stream(stream) => stream.finish(&self.recording, &mut self.roster, ending, signal),
            Saver::Flight(flight) => flight.finish(&self.recording, &mut self.roster, ending, signal),
        }
    }
}

/// Makes recording number `recording_number`, from its start to its end, on the writer's thread.
pub(super) fn run(settings: Reading<'static, Settings>, recording_number: u32, is_forked: bool) {
    sys::file::leave_shared_descriptors();
    settings.writer_cpu.into_iter().for_each(sys::thread::pin_to);
    let mut writer = match Writer::new(settings, recording_number, is_forked) {
        Ok(writer) => writer,
        Err(failure) => {
            persist::remove();
            return MAILBOX.close(Some(Err(failure)));
        }
    };
    FUNCTIONS.ask_for_memory_again();
    SITES.ask_for_memory_again();
    current::switch_on(recording_number, writer.recording.ticker);
    MAILBOX.note_start();

    let report = writer.record();
    match &report {
        Ok(written) => report::closing(&writer.recording, written),
        Err(failure) => {
            writer.close_rings();
            if let Saver::Stream(stream) = &mut writer.saver {
                stream.abandon();
            }
            failure.report();
        }
    }
    // Rings that could not be saved at the end are all that is left of it. After any other failure the program goes
    // on, and they are of no use.
    if report.is_err() && (writer.recording.settings.is_flight() || MAILBOX.has_given_up()) {
        persist::close();
    } else {
        if report.is_err() {
            // In case the directory cannot be removed.
            persist::mark_partial();
        }
        persist::remove();
    }
    MAILBOX.close(Some(report));
}
