//! Which module was at an address at some time.

use std::cmp::Reverse;
use std::ops::Range;

use super::mappings::Mappings;
use super::module::{Found, Module};
use super::symbols::Names;
use crate::engine::platform::maps::CodeMapping;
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
    /// None of those was there from this time on.
    replaced_until: u64,
    /// The time on the recording's clock up to which the threads' logs hold no news.
    logged_until: u64,
    /// That at which the latest reading of the kernel's list began.
    listed_at: u64,
    /// When it ended, on `CLOCK_MONOTONIC`, and how long it took.
    listed_ns: u64,
    listing_took_ns: u64,
}

impl Modules {
    pub(super) fn new() -> OsResult<Self> {
        let (current, replaced) = (PageVec::new()?, [const { None }; MAX_REPLACED]);
        Ok(Self {
            current,
            replaced,
            replaced_until: 0,
            logged_until: 0,
            listed_at: 0,
            listed_ns: 0,
            listing_took_ns: 0,
        })
    }

    /// Takes in the mappings that threads have logged, at least up to the time `until`.
    pub(super) fn take_in_logged(&mut self, until: u64, mappings: &impl Mappings) {
        self.logged_until =
            mappings.each_logged(until.max(mappings.now()), |mapping, at| self.note_logged(mapping, at));
    }

    fn note_logged(&mut self, mapping: &CodeMapping<'_>, at: u64) {
        // The log of a new thread may come after those that tell of a later time.
        if let Some(until) = self.displaced_after(mapping, at) {
            Module::new(mapping, at).into_iter().for_each(|module| self.keep_replaced(module, until));
        } else if let Some(module) = self.note(mapping, [at, at], |it| it.has(mapping) && !it.is_rewritten())
            && !module.is_generated()
        {
            module.logged_at = module.logged_at.max(at);
        }
    }

    /// When a log says that another file has taken the place of `mapping`, if that was after the time `seen`.
    fn displaced_after(&self, mapping: &CodeMapping<'_>, seen: u64) -> Option<u64> {
        self.rivals(mapping).map(|module| module.logged_at).filter(|&at| at > seen).min()
    }

    /// The modules that have some of its addresses, and that it is no part of.
    fn rivals(&self, mapping: &CodeMapping<'_>) -> impl Iterator<Item = &Module> {
        self.current[self.overlapping(&mapping.addresses)].iter().filter(|module| !module.has(mapping))
    }

    /// The places in `current` of the modules that have some of `addresses`.
    fn overlapping(&self, addresses: &Range<u64>) -> Range<usize> {
        self.current.partition_point(|it| it.addresses.end <= addresses.start)
            ..self.current.partition_point(|it| it.addresses.start < addresses.end)
    }

    /// Takes in a mapping that was made between two times, and gives its module. `is_known` tells that among the present.
    fn note(
        &mut self,
        mapping: &CodeMapping<'_>,
        [earliest, latest]: [u64; 2],
        is_known: impl Fn(&Module) -> bool,
    ) -> Option<&mut Module> {
        let addresses @ &Range { start, end } = &mapping.addresses;
        let mut since = 0;
        while let Some(other) = self.overlapping(addresses).find(|&at| !is_known(&self.current[at])) {
            since = latest;
            self.evict(other, start, earliest);
        }
        let Range { start: first, end: after } = self.overlapping(addresses);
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
                Some(known)
            }
            None if self.current.len() == MAX_MODULES => None,
            None => {
                self.current.push(Module::new(mapping, since)?).ok()?;
                self.current[first..].rotate_right(1);
                Some(&mut self.current[first])
            }
        }
    }

    /// Makes way for a mapping that begins at the address `start`, and that was not there before the time `until`.
    fn evict(&mut self, at: usize, start: u64, until: u64) {
        let module = &mut self.current[at];
        if module.is_generated() && module.addresses.start < start {
            // What it has beyond the mapping is found again in the kernel's list.
            module.addresses.end = start;
        } else if let Some(module) = self.current.remove(at) {
            self.keep_replaced(module, until);
        }
    }

    fn keep_replaced(&mut self, mut module: Module, until: u64) {
        (module.times.end, self.replaced_until) = (until, self.replaced_until.max(until));
        self.replaced.rotate_right(1);
        self.replaced[0] = Some(module);
    }

    /// Reads the kernel's list, unless that would take more than one part in `share` of the time.
    fn list_if_affordable(&mut self, share: u64, mappings: &impl Mappings) {
        let began = clock::monotonic_ns();
        if began >= self.listed_ns + share * self.listing_took_ns {
            let seen = mappings.now();
            let earliest = std::mem::replace(&mut self.listed_at, seen);
            mappings.each_listed(|mapping| {
                // The list cannot say when one module took the place of another, but a log may.
                if self.rivals(&mapping).next().is_some() {
                    self.take_in_logged(seen, mappings);
                }
                if self.displaced_after(&mapping, seen).is_none() {
                    self.note(&mapping, [earliest, mappings.now()], |module| module.has(&mapping));
                }
            });
            // A writer that had to wait for a core must not put off the next reading for long.
            self.listed_ns = clock::monotonic_ns();
            self.listing_took_ns = (self.listed_ns - began).min(2 * self.listing_took_ns + 100_000);
        }
    }

    /// The function that was at `address` `at` this time.
    pub(super) fn find(&mut self, address: u64, at: u64, names: &mut Names) -> Option<Found> {
        Some(self.module_at(address, at)?.find(address, names))
    }

    fn module_at(&mut self, address: u64, at: u64) -> Option<&mut Module> {
        let was_there =
            |module: &&mut Module| module.addresses.contains(&address) && module.times.contains(&at);
        let index = self.current.partition_point(|module| module.addresses.end <= address);
        let replaced = if at < self.replaced_until { &mut self.replaced[..] } else { &mut [] };
        // One that took free addresses, or grew, may claim times before its own. So the one that went first is right.
        let candidates = replaced.iter_mut().flatten().chain(self.current.get_mut(index));
        candidates.filter(was_there).min_by_key(|module| (module.times.end, Reverse(module.times.start)))
    }

    /// The symbol of an address at which a thread has run, and which so must be in some module.
    pub(super) fn running_at(
        &mut self,
        address: u64,
        at: u64,
        mappings: &impl Mappings,
        names: &mut Names,
    ) -> Option<u32> {
        if at > self.logged_until {
            self.take_in_logged(at, mappings);
        }
        self.list_if_affordable(SHARE_FOR_ROUTINE, mappings);
        let found = self.find(address, at, names).or_else(|| {
            self.list_if_affordable(SHARE_FOR_UNKNOWN, mappings);
            self.find(address, at, names)
        });
        found.map(|found| found.id)
    }
}

#[cfg(test)]
mod tests;
