//! What the kernel says of where code is: the mappings in the logs of all threads, and its list of those that there are.

use std::time::Duration;

use crate::engine::platform::maps::{self, CodeMapping};
use crate::engine::platform::perf::log::ThreadLog;
use crate::engine::recording::{self, clock::Timebase};

/// Looking into every log for each sample would take too long with very many threads. So a look is trusted for a time
/// that is about ten times what it takes.
const TRUSTED_PER_LOG: Duration = Duration::from_micros(1);

/// If more threads have mapped code since the last look, the mappings of the others come late. It bounds the work for each.
const MOST_MERGED: usize = 32;

/// Times are on the recording's clock.
pub(super) trait Mappings {
    fn now(&self) -> u64;

    /// Gives `take` those that sampled threads have made up to the time `until`, each once and in the order of their times.
    /// Returns the time up to which no others need be asked for.
    fn each_logged(&self, until: u64, take: impl FnMut(&CodeMapping<'_>, u64)) -> u64;

    /// Gives `take` all that there are. One that a sampled thread has made is in its log before it is in this list.
    fn each_listed(&self, take: impl FnMut(CodeMapping<'_>));
}

pub(super) struct KernelMappings<'a, Logs> {
    pub(super) logs: Logs,
    pub(super) time: &'a Timebase,
}

impl<'a, Logs: Iterator<Item = &'a ThreadLog> + Clone> Mappings for KernelMappings<'_, Logs> {
    fn now(&self) -> u64 {
        self.time.now()
    }

    fn each_logged(&self, until: u64, mut take: impl FnMut(&CodeMapping<'_>, u64)) -> u64 {
        let next = |log: &ThreadLog| {
            Some(self.time.ticks_at_kernel_time(log.next_mapping_time()?)).filter(|&at| at <= until)
        };
        let mut waiting = self.logs.clone().filter(|log| next(log).is_some()).peekable();
        while waiting.peek().is_some() {
            let merged: [_; MOST_MERGED] = std::array::from_fn(|_| waiting.next());
            let heads = merged.iter().map_while(|&log| log).filter_map(|log| Some((next(log)?, log)));
            while let Some((at, log)) = heads.clone().min_by_key(|&(at, _)| at) {
                log.take_next_mapping(|mapping| take(mapping, at));
            }
        }
        until + recording::rate().ticks(TRUSTED_PER_LOG * self.logs.clone().count() as u32)
    }

    fn each_listed(&self, take: impl FnMut(CodeMapping<'_>)) {
        maps::each_code_mapping(take);
    }
}
