//! `FLIGHTLINE_COUNTERS`: what the kernel and the CPU count for one thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use flightline_format::event::PerfCounter;

use super::sys::helper::OPENER;
use super::sys::lock::Lock;
use super::sys::perf::{self, HardwareCounter, SwitchLog};
use super::sys::stderr::say;
use super::sys::{Errno, SysResult};
use crate::config::rules;

const HARDWARE: [(PerfCounter, u64); 3] = [
    (PerfCounter::Instructions, HardwareCounter::INSTRUCTIONS),
    (PerfCounter::Cycles, HardwareCounter::CYCLES),
    (PerfCounter::CacheMisses, HardwareCounter::CACHE_MISSES),
];

/// The sources of one thread. The atomics are relaxed: they guard no data.
pub(super) struct Counters {
    /// Until the writer takes it.
    pub(super) switches: Lock<Option<SwitchLog>>,
    page_faults: bool,
    context_switches: bool,
    /// The switches that waiting for the hardware counters has caused, which are not the program's.
    own_switches: AtomicU64,
    /// Each is used only on the opener's thread, and only for as long as its flag is set.
    hardware: [(Option<HardwareCounter>, AtomicBool); HARDWARE.len()],
}

/// Whether `wanted` needs the opener.
pub(super) fn opens_events(wanted: &rules::Counters) -> bool {
    wanted.off_cpu || HARDWARE.iter().any(|(counter, _)| wanted.sampled.contains(counter))
}

/// Says why `counter`, or else `off-cpu`, is missing, the first time that it is.
pub(super) fn unless_refused<T>(counter: Option<PerfCounter>, result: SysResult<T>) -> Option<T> {
    static SAID: AtomicU32 = AtomicU32::new(0);
    let error = match result {
        Ok(value) => return Some(value),
        Err(error) => error,
    };
    let bit = 1 << counter.map_or(0, |counter| counter as u32);
    // Relaxed: the bits guard no data.
    if SAID.fetch_or(bit, Relaxed) & bit == 0 {
        let reason = match error {
            Errno(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP) => {
                "this CPU or virtual machine does not offer it"
            }
            Errno(libc::EACCES | libc::EPERM) => {
                "it needs kernel.perf_event_paranoid at 2 or less, and no seccomp filter against perf_event_open or \
                 getrusage (under systemd, add them to SystemCallFilter)"
            }
            Errno(libc::ENOLCK) => {
                "each thread needs 68 KiB of locked memory: raise `ulimit -l` or kernel.perf_event_mlock_kb"
            }
            Errno(libc::EXDEV) => {
                "a thread has run on a core that does not count it, so its totals end there: on a hybrid CPU, keep \
                 the program on the performance cores with taskset"
            }
            Errno(libc::EMFILE) => "it would take more than half of the descriptors that `ulimit -n` allows",
            Errno(libc::EBUSY) => "something else has taken the CPU's counters",
            Errno(libc::EBADF) => "the program closed its descriptor",
            _ => "the kernel refused it",
        };
        let name = counter.map_or("off-cpu", PerfCounter::name);
        // These two are our own, and the system's words for them would mislead.
        if let Errno(libc::ENOLCK | libc::EXDEV) = error {
            say(format_args!("FLIGHTLINE_COUNTERS: {name} is not recorded: {reason}"));
        } else {
            say(format_args!("FLIGHTLINE_COUNTERS: {name} is not recorded: {reason}: {error}"));
        }
    }
    None
}

impl Counters {
    /// Opens what is `wanted` for thread `tid`, as far as the kernel allows.
    pub(super) fn open(wanted: &rules::Counters, tid: u32) -> Self {
        let wants = |counter| wanted.sampled.contains(&counter);
        let open = || {
            let switches = wanted.off_cpu.then(|| unless_refused(None, SwitchLog::open(tid))).flatten();
            let hardware = HARDWARE.map(|(counter, config)| {
                wants(counter).then(|| unless_refused(Some(counter), HardwareCounter::open(config, tid)))?
            });
            (switches, hardware)
        };
        let (switches, hardware) =
            opens_events(wanted).then(|| OPENER.run(open)).flatten().unwrap_or_default();
        Self {
            switches: Lock::new(switches),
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
    pub(super) fn sample(&self, mut take: impl FnMut(PerfCounter, u64)) {
        let kind = if self.page_faults { PerfCounter::PageFaults } else { PerfCounter::ContextSwitches };
        let usage = || unless_refused(Some(kind), perf::faults_and_switches());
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
            totals[index] = unless_refused(Some(HARDWARE[index].0), source.read());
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

    /// Gives the descriptors back.
    pub(super) fn close(&self) {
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
