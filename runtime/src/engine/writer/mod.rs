//! The background thread that does all of a recording's file work.

mod budget;
mod disk;
mod file;
mod flight;
mod map;
mod off_cpu;
mod path;
mod report;
mod roster;
mod run;
mod stream;

use std::time::Duration;

use flightline_format::event::Ending;

use self::budget::Budget;
use self::flight::Flight;
use self::roster::Roster;
use self::run::Run;
use self::stream::Stream;
use super::mailbox::{Failure, MAILBOX, Report, Requests};
use super::settings::Settings;
use super::shared::Reading;
use super::sys::memory::PageBox;
use super::sys::thread::Job;
use super::{persist, session, signals};

/// The time between passes while much is happening. A thread that is flat out fills a chunk in half of it.
const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// A fifth of the 100 ms within which events reach the file.
const INTERVAL: Duration = Duration::from_millis(20);
/// In flight mode with nothing to watch, the writer only has ended threads to find.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

#[allow(clippy::large_enum_variant, reason = "there is one, and the writer cannot box it")]
enum Sink {
    Stream(Stream),
    Flight(Flight),
}

pub(super) struct Writer {
    run: Run,
    roster: Roster,
    sink: Sink,
    budget: Option<Budget>,
}

impl Writer {
    /// Opens all that recording number `session` needs, so that a failure is known at once.
    pub(super) fn new(
        settings: Reading<'static, Settings>,
        session: u32,
        is_forked: bool,
    ) -> Result<PageBox<Self>, Failure> {
        let mut run = Run::new(settings, is_forked);
        let roster = Roster::new(session).map_err(Failure::Resources)?;
        let budget = Budget::new(&run).map_err(Failure::Resources)?;
        run.begin_persisting()?;
        let sink = if run.settings.is_flight() {
            Sink::Flight(Flight::new(&run)?)
        } else {
            Sink::Stream(Stream::new(&mut run)?)
        };
        let mut writer = PageBox::new(Self { run, roster, sink, budget }).map_err(Failure::Resources)?;
        writer.run.calibrate();
        Ok(writer)
    }

    /// Does what is due, and says whether the threads are busy.
    fn pass(&mut self, requests: &Requests) -> Result<bool, Failure> {
        let Self { run, roster, sink, budget } = self;
        run.calibrate();
        roster.admit(run);
        let watching = budget.as_mut().is_some_and(|budget| budget.review(run, roster));
        let busy = match sink {
            Sink::Stream(stream) => stream.pass(run, roster, requests.is_awaited)?,
            Sink::Flight(flight) => flight.pass(run, roster),
        };
        Ok(busy || watching)
    }

    fn interval(&self, busy: bool) -> Duration {
        let settings = &self.run.settings;
        if !signals::install_fault_handlers_when_due() || busy {
            BUSY_INTERVAL
        } else if settings.is_flight() && !settings.counters.off_cpu && self.budget.is_none() {
            // Short at first, while each sample still improves the counter's rate.
            IDLE_INTERVAL.min(self.run.age() + BUSY_INTERVAL)
        } else {
            INTERVAL.min(self.run.age() + BUSY_INTERVAL)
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
        session::switch_off();
        self.roster.admit(&self.run);
        self.roster.close();
    }

    fn finish(&mut self, ending: Ending, signal: u8) -> Report {
        self.close_rings();
        self.run.calibrate();
        match &mut self.sink {
            Sink::Stream(stream) => stream.finish(&self.run, &mut self.roster, ending, signal),
            Sink::Flight(flight) => flight.finish(&self.run, &mut self.roster, ending, signal),
        }
    }
}

impl Job for Writer {
    fn run(&mut self) {
        let report = self.record();
        match &report {
            Ok(written) => report::closing(&self.run, written),
            Err(failure) => {
                self.close_rings();
                if let Sink::Stream(stream) = &mut self.sink {
                    stream.abandon();
                }
                failure.report();
            }
        }
        // Rings that no snapshot could save are all that is left of the recording.
        if report.is_err() && self.run.settings.is_flight() {
            persist::close();
        } else {
            persist::remove();
        }
        MAILBOX.close(Some(report));
    }
}
