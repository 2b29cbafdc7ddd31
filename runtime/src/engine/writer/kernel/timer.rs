//! Follows the kernel's timer for one thread, to tell when the thread was in the kernel.
//!
//! Without privilege, a tick that finds the thread in the kernel leaves no sample. But the timer runs only while the
//! thread does, and the context switches say when that is. So a tick that was due and left nothing was in the kernel.
//!
//! A virtual machine that stands still also misses ticks. Its next sample then comes between two, and not on time.

/// The lengths of time that a [`Timer`] works with, in ticks of the recording's clock.
#[derive(Clone, Copy, Default)]
pub(super) struct Lengths {
    pub(super) period: u64,
    /// A sample that is no later than this is on time.
    pub(super) tolerance: u64,
    /// The most that a context switch moves the timer against the log.
    pub(super) drift_of_switch: u64,
}

#[derive(Clone, Copy)]
enum State {
    /// The next tick is due when the thread has run for this long since it was switched in at `since`.
    Running { since: u64, due_after: i64 },
    /// The same, when it is next switched in.
    Paused { due_after: i64 },
    /// Nothing is known until the next sample or switch.
    Lost,
}

/// Ticks that left no sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Missed {
    pub(super) count: u64,
    first: u64,
    period: u64,
    /// One that was due just as the thread was switched out counts from when it is back, in the same system call.
    not_before: u64,
}

impl Missed {
    /// When number `index` was due.
    pub(super) fn time(self, index: u64) -> u64 {
        (self.first + index * self.period).max(self.not_before)
    }
}

pub(super) struct Timer {
    state: State,
    /// Those since the latest sample.
    switches: u64,
    was_late: bool,
    pub(super) lengths: Lengths,
}

impl Timer {
    pub(super) fn new() -> Self {
        Self { state: State::Lost, switches: 0, was_late: false, lengths: Lengths::default() }
    }

    pub(super) fn lose_track(&mut self) {
        self.state = State::Lost;
    }

    /// When the next tick is due, if the thread is running.
    pub(super) fn due(&self) -> Option<u64> {
        match self.state {
            State::Running { since, due_after } => Some(since.saturating_add_signed(due_after)),
            State::Paused { .. } | State::Lost => None,
        }
    }

    /// The ticks that were due before `time` by more than `margin`.
    fn due_before(&self, time: u64, margin: u64) -> Missed {
        let (State::Running { since, .. }, Some(first)) = (self.state, self.due()) else {
            return Missed::default();
        };
        let period = self.lengths.period.max(1);
        let count = time.saturating_sub(first + margin).div_ceil(period);
        Missed { count, first, period, not_before: since }
    }

    /// The ticks whose samples would have come by `time`.
    pub(super) fn overdue(&self, time: u64) -> Missed {
        self.due_before(time, self.lengths.tolerance)
    }

    /// Takes `count` ticks for settled.
    pub(super) fn pass(&mut self, count: u64) {
        if let State::Running { due_after, .. } = &mut self.state {
            *due_after += (count * self.lengths.period) as i64;
        }
    }

    pub(super) fn switch_in(&mut self, at: u64) {
        let due_after = match self.state {
            State::Paused { due_after } => due_after,
            State::Running { .. } | State::Lost => self.lengths.period as i64,
        };
        self.state = State::Running { since: at, due_after };
        self.switches += 1;
    }

    /// Gives the ticks that were in the kernel.
    pub(super) fn switch_out(&mut self, at: u64) -> Missed {
        let missed = self.overdue(at);
        self.pass(missed.count);
        self.state =
            self.due().map_or(State::Lost, |due| State::Paused { due_after: due.wrapping_sub(at) as i64 });
        missed
    }

    /// Gives the ticks that were missed before a sample, and whether they were in the kernel.
    pub(super) fn sample(&mut self, at: u64) -> (Missed, bool) {
        let Lengths { period, tolerance, drift_of_switch } = self.lengths;
        let slack = (tolerance.min(period / 4) + std::mem::take(&mut self.switches) * drift_of_switch)
            .min(period / 2);
        // The sample is that of the latest tick that was due, or is about to be.
        let missed = self.due_before(at, period - slack);
        self.pass(missed.count);
        let is_late = self.due().is_some_and(|due| at > due + slack);
        // The timer keeps its beat after a late tick. After two, it is our idea of the beat that is wrong.
        if is_late && !self.was_late {
            self.pass(1);
        } else {
            self.state = State::Running { since: at, due_after: period as i64 };
        }
        self.was_late = is_late && !self.was_late;
        (missed, !is_late)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running_from(at: u64) -> Timer {
        let lengths = Lengths { period: 1000, tolerance: 50, drift_of_switch: 5 };
        let mut timer = Timer { lengths, ..Timer::new() };
        timer.sample(at);
        timer
    }

    fn times(missed: Missed) -> Vec<u64> {
        (0..missed.count).map(|index| missed.time(index)).collect()
    }

    #[test]
    fn ticks_between_samples_that_are_on_time_were_in_the_kernel() {
        let mut timer = running_from(10_000);
        assert_eq!(timer.sample(10_990).0.count, 0);
        let (missed, were_in_kernel) = timer.sample(14_020);
        assert_eq!((times(missed), were_in_kernel), (vec![11_990, 12_990], true));
    }

    #[test]
    fn ticks_before_a_late_sample_were_not_and_the_beat_goes_on() {
        let mut timer = running_from(10_000);
        let (missed, were_in_kernel) = timer.sample(13_400);
        assert_eq!((missed.count, were_in_kernel), (2, false));
        let (missed, were_in_kernel) = timer.sample(15_000);
        assert_eq!((times(missed), were_in_kernel), (vec![14_000], true));
    }

    #[test]
    fn a_sample_can_be_late_at_any_rate() {
        let mut timer = running_from(10_000);
        timer.lengths.tolerance = 500;
        assert!(!timer.sample(13_400).1);
    }

    #[test]
    fn no_tick_is_due_off_the_cpu() {
        let mut timer = running_from(10_000);
        assert_eq!(times(timer.switch_out(12_300)), [11_000, 12_000]);
        assert_eq!(timer.overdue(90_000).count, 0);
        timer.switch_in(100_000);
        assert_eq!(times(timer.overdue(100_740)), []);
        assert_eq!(times(timer.overdue(100_760)), [100_700]);
        assert_eq!(timer.sample(100_695).0.count, 0);
    }

    #[test]
    fn a_tick_that_is_due_at_a_switch_counts_once() {
        let mut timer = running_from(10_000);
        assert_eq!(timer.switch_out(11_020).count, 0);
        timer.switch_in(50_000);
        assert_eq!(times(timer.sample(50_980).0), [50_000]);
    }
}
