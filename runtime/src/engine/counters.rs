//! `FLIGHTLINE_COUNTERS`: what the kernel and the CPU count for one thread.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::PerfCounter;

use super::sys::perf::{self, HardwareCounter, SwitchLog};
use super::sys::text::say;
use super::sys::{Errno, SysResult};
use crate::config::rules;

const HARDWARE: [(PerfCounter, u64); 3] = [
    (PerfCounter::Instructions, HardwareCounter::INSTRUCTIONS),
    (PerfCounter::Cycles, HardwareCounter::CYCLES),
    (PerfCounter::CacheMisses, HardwareCounter::CACHE_MISSES),
];

/// The sources of one thread.
pub(super) struct Counters {
    /// Read by the writer.
    pub(super) switches: Option<SwitchLog>,
    page_faults: bool,
    context_switches: bool,
    hardware: [Option<HardwareCounter>; HARDWARE.len()],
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
                "it needs kernel.perf_event_paranoid at 2 or less, no seccomp filter against perf_event_open, \
                 and for each thread 68 KiB under `ulimit -l`"
            }
            Errno(libc::EMFILE) => "it would take more than half of the descriptors that `ulimit -n` allows",
            Errno(libc::EBUSY) => "something else has taken the CPU's counters",
            Errno(libc::EBADF) => "the program closed its descriptor",
            _ => "the kernel refused it",
        };
        let name = counter.map_or("off-cpu", PerfCounter::name);
        say(format_args!("FLIGHTLINE_COUNTERS: {name} is not recorded: {reason}: {error}"));
    }
    None
}

impl Counters {
    /// Opens what is `wanted` for the calling thread, as far as the kernel allows.
    pub(super) fn open(wanted: &rules::Counters) -> Self {
        let wants = |counter| wanted.sampled.contains(&counter);
        Self {
            switches: wanted.off_cpu.then(SwitchLog::open).and_then(|log| unless_refused(None, log)),
            page_faults: wants(PerfCounter::PageFaults),
            context_switches: wants(PerfCounter::ContextSwitches),
            hardware: HARDWARE.map(|(counter, config)| {
                wants(counter).then(|| unless_refused(Some(counter), HardwareCounter::open(config)))?
            }),
        }
    }

    /// Gives `take` the running total of each counter. Only the counted thread may call it.
    pub(super) fn sample(&self, mut take: impl FnMut(PerfCounter, u64)) {
        if self.page_faults || self.context_switches {
            let (faults, switches) = perf::faults_and_switches();
            if self.page_faults {
                take(PerfCounter::PageFaults, faults);
            }
            if self.context_switches {
                take(PerfCounter::ContextSwitches, switches);
            }
        }
        for ((counter, _), source) in HARDWARE.into_iter().zip(&self.hardware) {
            if let Some(total) =
                source.as_ref().and_then(|source| unless_refused(Some(counter), source.read()))
            {
                take(counter, total);
            }
        }
    }

    /// Gives the descriptors back.
    pub(super) fn close(&self) {
        self.hardware.iter().flatten().for_each(HardwareCounter::close);
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        self.close();
    }
}
