//! Which module was at an address at some time.

use std::ops::Range;

use super::module::{Found, Module};
use super::symbols::Names;
use crate::engine::platform::maps::{self, CodeMapping};
use crate::engine::platform::memory::PageVec;
use crate::engine::platform::{OsResult, clock};

/// The kernel tells of the libraries that a sampled thread loads. For those of other threads, the list is read again
/// when a thread runs in no known module, and now and then. Each may take one part in so many of the time.
const SHARE_FOR_UNKNOWN: u64 = 20;
const SHARE_FOR_ROUTINE: u64 = 2000;

/// Code in any more is unknown. They bound the work for each new mapping.
const MAX_MODULES: usize = 8192;
const MAX_REPLACED: usize = 32;

pub(super) struct Modules {
    /// By address. Neighbouring pieces of generated code are one, since a compiler may make any number of them.
    current: PageVec<Module>,
    /// The latest that others have taken the place of, for the samples that have yet to be read.
    replaced: [Option<Module>; MAX_REPLACED],
    /// The time on the recording's clock, and that at which the kernel's list was last read.
    pub(super) now: u64,
    listed_at: u64,
    /// The latter on `CLOCK_MONOTONIC`, and how long the reading took.
    listed_ns: u64,
    listing_took_ns: u64,
}

impl Modules {
    pub(super) fn new() -> OsResult<Self> {
        let (current, replaced) = (PageVec::new()?, [const { None }; MAX_REPLACED]);
        Ok(Self { current, replaced, now: 0, listed_at: 0, listed_ns: 0, listing_took_ns: 0 })
    }

    /// Takes in a mapping that a thread has made `at` this time.
    pub(super) fn note_new(&mut self, mapping: &CodeMapping<'_>, at: u64) {
        self.note(mapping, [at, at], |module| module.has(mapping) && !module.is_rewritten());
    }

    /// Takes in a mapping that was made between two times. `is_known` tells the module that it is a part of.
    fn note(
        &mut self,
        mapping: &CodeMapping<'_>,
        [earliest, latest]: [u64; 2],
        is_known: impl Fn(&Module) -> bool,
    ) {
        let (start, end) = (mapping.addresses.start, mapping.addresses.end);
        let overlapping = |all: &[Module]| {
            all.partition_point(|it| it.addresses.end <= start)
                ..all.partition_point(|it| it.addresses.start < end)
        };
        let mut since = 0;
        while let Some(other) = overlapping(&self.current).find(|&at| !is_known(&self.current[at])) {
            since = latest;
            self.evict(other, start, earliest);
        }
        let Range { start: first, end: after } = overlapping(&self.current);
        match [first, first.wrapping_sub(1)]
            .into_iter()
            .find(|&at| self.current.get(at).is_some_and(&is_known))
        {
            Some(at) => {
                let others = (at + 1..after).rev().filter_map(|at| self.current.remove(at));
                let end = others.map(|other| other.addresses.end).fold(end, u64::max);
                let known = &mut self.current[at];
                known.addresses = known.addresses.start.min(start)..known.addresses.end.max(end);
                known.times.start = known.times.start.min(latest);
            }
            None if self.current.len() == MAX_MODULES => {}
            None => {
                if Module::new(mapping, since).is_some_and(|module| self.current.push(module).is_ok()) {
                    self.current[first..].rotate_right(1);
                }
            }
        }
    }

    /// Makes way for a mapping that begins at the address `start`, and that was not there before the time `until`.
    fn evict(&mut self, at: usize, start: u64, until: u64) {
        let module = &mut self.current[at];
        if module.is_generated() && module.addresses.start < start {
            // What it has beyond the mapping is found again in the kernel's list.
            module.addresses.end = start;
        } else {
            module.times.end = until;
            self.replaced.rotate_right(1);
            self.replaced[0] = self.current.remove(at);
        }
    }

    /// Reads the kernel's list, unless that would take more than one part in `share` of the time.
    fn list_if_affordable(&mut self, share: u64) {
        let began = clock::monotonic_ns();
        if began >= self.listed_ns + share * self.listing_took_ns {
            let times = [std::mem::replace(&mut self.listed_at, self.now), self.now];
            maps::each_code_mapping(|mapping| self.note(&mapping, times, |module| module.has(&mapping)));
            // A writer that had to wait for a core must not put off the next reading for long.
            self.listed_ns = clock::monotonic_ns();
            self.listing_took_ns = (self.listed_ns - began).min(2 * self.listing_took_ns + 100_000);
        }
    }

    /// The function that was at `address` `at` this time.
    pub(super) fn find(&mut self, address: u64, at: u64, names: &mut Names) -> Option<Found> {
        let index = self.current.partition_point(|module| module.addresses.end <= address);
        let mut candidates =
            self.current.get_mut(index).into_iter().chain(self.replaced.iter_mut().flatten());
        let module = candidates.find(|it| it.addresses.contains(&address) && it.times.contains(&at))?;
        Some(module.find(address, names))
    }

    /// The symbol of an address at which a thread has run, and which so must be in some module.
    pub(super) fn running_at(&mut self, address: u64, at: u64, names: &mut Names) -> Option<u32> {
        self.list_if_affordable(SHARE_FOR_ROUTINE);
        let found = self.find(address, at, names).or_else(|| {
            self.list_if_affordable(SHARE_FOR_UNKNOWN);
            self.find(address, at, names)
        });
        found.map(|found| found.id)
    }
}
