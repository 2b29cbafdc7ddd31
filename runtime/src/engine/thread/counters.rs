//! `FLIGHTLINE_COUNTERS` and `FLIGHTLINE_SAMPLE`: what the kernel and the CPU record of one thread.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::PerfCounter;

use crate::engine::platform::helper::OPENER;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::perf::log::ThreadLog;
use crate::engine::platform::perf::{self, HardwareCounter, Unavailable};
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{AtomicBool, AtomicU32, AtomicU64};
use crate::engine::recording::settings::Settings;

const HARDWARE: [(PerfCounter, u64); 3] = [
    (PerfCounter::Instructions, HardwareCounter::INSTRUCTIONS),
    (PerfCounter::Cycles, HardwareCounter::CYCLES),
    (PerfCounter::CacheMisses, HardwareCounter::CACHE_MISSES),
];

/// The sources of one thread. The atomics are relaxed: they guard no data.
pub(crate) struct Counters {
    /// Until the writer takes it, with whether it has samples.
    pub(crate) log: Lock<Option<(ThreadLog, bool)>>,
    page_faults: bool,
    context_switches: bool,
    /// The switches that waiting for the hardware counters has caused, which are not the program's.
    own_switches: AtomicU64,
    /// Each is used only on the opener's thread, and only for as long as its flag is set.
    hardware: [(Option<HardwareCounter>, AtomicBool); HARDWARE.len()],
}

/// Says why `counter`, or else `off-cpu`, is missing, the first time that it is.
pub(crate) fn warn_if_unavailable<T>(
    counter: Option<PerfCounter>,
    result: Result<T, impl Into<Unavailable>>,
) -> Option<T> {
    static SAID: AtomicU32 = AtomicU32::new(0);
    let (bit, name) = counter.map_or((1, "off-cpu"), |counter| (1 << counter as u32, counter.name()));
    let complain = |reason: &Unavailable| {
        // Relaxed: the bits guard no data.
        if SAID.fetch_or(bit, Relaxed) & bit == 0 {
            say(format_args!("FLIGHTLINE_COUNTERS: {name} is not recorded: {reason}"));
        }
    };
    result.map_err(Into::into).inspect_err(complain).ok()
}

/// Says why a thread is not sampled, the first time that one is not. The trace says so too, which is enough for a user
/// who has asked for quiet and not for samples.
pub(crate) fn warn_if_unsampled<T>(
    settings: &Settings,
    result: Result<T, impl Into<Unavailable>>,
) -> Option<T> {
    static SAID: AtomicBool = AtomicBool::new(false);
    let complain = |reason: &Unavailable| {
        // Relaxed: the flag guards no data.
        if (settings.samples_are_asked_for || !settings.quiet) && !SAID.swap(true, Relaxed) {
            say(format_args!("FLIGHTLINE_SAMPLE: a thread is recorded without samples: {reason}"));
        }
    };
    result.map_err(Into::into).inspect_err(complain).ok()
}

/// One log serves both samples and `off-cpu`.
fn open_log(settings: &Settings, tid: u32) -> Option<(ThreadLog, bool)> {
    let period_ns = settings.sample_period_ns();
    let sampled = period_ns.and_then(|_| warn_if_unsampled(settings, ThreadLog::open(tid, period_ns)));
    let switches_only =
        || settings.counters.off_cpu.then(|| warn_if_unavailable(None, ThreadLog::open(tid, None)))?;
    sampled.map(|log| (log, true)).or_else(|| Some((switches_only()?, false)))
}

impl Counters {
    /// Opens what `settings` ask for on thread `tid`, as far as the kernel allows.
    pub(crate) fn open(settings: &Settings, tid: u32) -> Self {
        let wanted = &settings.counters;
        let wants = |counter| wanted.sampled.contains(&counter);
        let open = || {
            let hardware = HARDWARE.map(|(counter, config)| {
                wants(counter)
                    .then(|| warn_if_unavailable(Some(counter), HardwareCounter::open(config, tid)))?
            });
            (open_log(settings, tid), hardware)
        };
        let (log, hardware) =
            settings.opens_perf_events().then(|| OPENER.run(open)).flatten().unwrap_or_default();
        Self {
            log: Lock::new(log),
            page_faults: wants(PerfCounter::PageFaults),
            context_switches: wants(PerfCounter::ContextSwitches),
            own_switches: AtomicU64::new(0),
            hardware: hardware.map(|source| {
                let is_open = source.is_some();
                (source, AtomicBool::new(is_open))
            }),
        }
    }

    fn open_hardware(&self) -> impl Iterator<Item = (usize, &HardwareCounter)> {
        let sources = self.hardware.iter().enumerate().filter(|(_, (_, is_open))| is_open.load(Relaxed));
        sources.filter_map(|(index, (source, _))| Some((index, source.as_ref()?)))
    }

    /// Gives `take` the running total of each counter. Only the counted thread may call it.
    pub(crate) fn sample(&self, mut take: impl FnMut(PerfCounter, u64)) {
        let kind = if self.page_faults { PerfCounter::PageFaults } else { PerfCounter::ContextSwitches };
        let usage = || warn_if_unavailable(Some(kind), perf::faults_and_switches());
        let before = (self.page_faults || self.context_switches).then(usage).flatten();
        if let Some((faults, _)) = before.filter(|_| self.page_faults) {
            take(PerfCounter::PageFaults, faults);
        }
        let switches = before.filter(|_| self.context_switches).map(|(_, switches)| switches);
        if let Some(switches) = switches {
            take(PerfCounter::ContextSwitches, switches - self.own_switches.load(Relaxed));
        }
        if self.open_hardware().next().is_none() {
            return;
        }
        for ((counter, _), total) in
            HARDWARE.into_iter().zip(OPENER.run(|| self.read_hardware()).unwrap_or_default())
        {
            total.into_iter().for_each(|total| take(counter, total));
        }
        if let Some((before, (_, after))) = switches.and_then(|before| Some((before, usage()?))) {
            self.own_switches.fetch_add(after - before, Relaxed);
        }
    }

    /// A counter that fails once is closed: its later totals would lack what it missed.
    fn read_hardware(&self) -> [Option<u64>; HARDWARE.len()] {
        let mut totals = [None; HARDWARE.len()];
        for (index, source) in self.open_hardware() {
            totals[index] = warn_if_unavailable(Some(HARDWARE[index].0), source.read());
            if totals[index].is_none() {
                self.close_one(index, source);
            }
        }
        totals
    }

    fn close_one(&self, index: usize, source: &HardwareCounter) {
        self.hardware[index].1.store(false, Relaxed);
        source.close();
    }

    /// For a thread whose log no writer will take.
    pub(crate) fn drop_log(&self) {
        self.log.with(Option::take);
    }

    /// Gives the descriptors back.
    pub(crate) fn close(&self) {
        if self.open_hardware().next().is_some() {
            OPENER.run(|| self.open_hardware().for_each(|(index, source)| self.close_one(index, source)));
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        self.close();
    }
}
