//! Which module was at an address at some time.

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
        Ok(Self { current, replaced, logged_until: 0, listed_at: 0, listed_ns: 0, listing_took_ns: 0 })
    }

    /// Takes in the mappings that threads have logged, at least up to the time `until`.
    pub(super) fn take_in_logged(&mut self, until: u64, mappings: &impl Mappings) {
        self.logged_until = mappings.each_logged(until.max(mappings.now()), |mapping, at| {
            self.note(mapping, [at; 3], |module| module.has(mapping) && !module.is_rewritten());
        });
    }

    /// The places in `current` of the modules that have some of `addresses`.
    fn overlapping(&self, addresses: &Range<u64>) -> Range<usize> {
        self.current.partition_point(|it| it.addresses.end <= addresses.start)
            ..self.current.partition_point(|it| it.addresses.start < addresses.end)
    }

    /// Takes in a mapping that was made after the time `earliest`, and was there at some time from `seen` to `latest`.
    /// `is_known` tells the module that it is a part of.
    fn note(
        &mut self,
        mapping: &CodeMapping<'_>,
        [earliest, seen, latest]: [u64; 3],
        is_known: impl Fn(&Module) -> bool,
    ) {
        let addresses @ &Range { start, end } = &mapping.addresses;
        let is_newer = |module: &Module| module.times.start > seen && !is_known(module);
        if self.current[self.overlapping(addresses)].iter().any(is_newer) {
            return;
        }
        let mut since = None;
        while let Some(other) = self.overlapping(addresses).find(|&at| !is_known(&self.current[at])) {
            since = Some(latest);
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
            }
            None if self.current.len() == MAX_MODULES => {}
            None => {
                let since = since.unwrap_or_else(|| self.vacant_since(addresses));
                if Module::new(mapping, since).is_some_and(|module| self.current.push(module).is_ok()) {
                    self.current[first..].rotate_right(1);
                }
            }
        }
    }

    /// When the last of the replaced modules that had some of `addresses` went.
    fn vacant_since(&self, &Range { start, end }: &Range<u64>) -> u64 {
        let had_some = |module: &&Module| module.addresses.start < end && start < module.addresses.end;
        self.replaced.iter().flatten().filter(had_some).map(|module| module.times.end).max().unwrap_or(0)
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
    fn list_if_affordable(&mut self, share: u64, mappings: &impl Mappings) {
        let began = clock::monotonic_ns();
        if began >= self.listed_ns + share * self.listing_took_ns {
            let seen = mappings.now();
            let earliest = std::mem::replace(&mut self.listed_at, seen);
            mappings.each_listed(|mapping| {
                let (is_known, mut latest) = (|module: &Module| module.has(&mapping), seen);
                // The list cannot say when one module took the place of another, but a log may.
                if !self.current[self.overlapping(&mapping.addresses)].iter().all(is_known) {
                    latest = mappings.now();
                    self.take_in_logged(latest, mappings);
                }
                self.note(&mapping, [earliest, seen, latest], is_known);
            });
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
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    /// A library's first page, its number of pages, and its inode.
    type Library = (u64, u64, u64);

    const A: Library = (1, 4, 1);
    const B: Library = (1, 2, 2);
    const C: Library = (1, 4, 3);

    fn mapping((page, pages, inode): Library) -> CodeMapping<'static> {
        CodeMapping { addresses: page << 12..(page + pages) << 12, offset: 0, inode, path: b"" }
    }

    /// Each look at the list takes from the time 100 to 200, in which `meanwhile` is logged.
    struct Kernel {
        now: Cell<u64>,
        logged: RefCell<Vec<(Library, u64)>>,
        meanwhile: Vec<(Library, u64)>,
        listed: Library,
    }

    impl Mappings for Kernel {
        fn now(&self) -> u64 {
            self.now.get()
        }

        fn each_logged(&self, until: u64, mut take: impl FnMut(&CodeMapping<'_>, u64)) -> u64 {
            self.logged.take().into_iter().for_each(|(library, at)| take(&mapping(library), at));
            until
        }

        fn each_listed(&self, mut take: impl FnMut(CodeMapping<'_>)) {
            self.now.set(200);
            self.logged.borrow_mut().extend(&self.meanwhile);
            take(mapping(self.listed));
        }
    }

    /// Each module and its times, the oldest first, once the logs and the list are read.
    fn lives(
        logged: &[(Library, u64)],
        meanwhile: &[(Library, u64)],
        listed: Library,
    ) -> Vec<(Library, Range<u64>)> {
        let kernel =
            Kernel { now: 100.into(), logged: logged.to_vec().into(), meanwhile: meanwhile.to_vec(), listed };
        let mut modules = Modules::new().ok().unwrap();
        modules.take_in_logged(0, &kernel);
        modules.list_if_affordable(1, &kernel);
        let all = logged.iter().chain(meanwhile).map(|it| it.0).chain([listed]);
        let library = |module: &Module| all.clone().find(|&it| module.has(&mapping(it))).unwrap();
        let oldest_first = modules.replaced.iter().flatten().rev().chain(modules.current.iter());
        oldest_first.map(|module| (library(module), module.times.clone())).collect()
    }

    #[test]
    fn a_log_says_when_a_listed_module_came() {
        assert_eq!(lives(&[(A, 10)], &[(B, 150)], B), [(A, 0..150), (B, 150..u64::MAX)]);
    }

    #[test]
    fn a_line_of_the_list_may_be_out_of_date() {
        assert_eq!(
            lives(&[(A, 10)], &[(B, 120), (C, 150)], B),
            [(A, 0..120), (B, 120..150), (C, 150..u64::MAX)]
        );
    }

    #[test]
    fn without_a_log_neither_module_is_certain_between_two_readings_of_the_list() {
        assert_eq!(lives(&[(A, 10)], &[], B), [(A, 0..0), (B, 200..u64::MAX)]);
    }

    #[test]
    fn a_module_does_not_inherit_the_past_of_its_addresses() {
        let rest = (3, 2, 4);
        assert_eq!(
            lives(&[(A, 10), (B, 20), (rest, 30)], &[], B),
            [(A, 0..20), (B, 20..u64::MAX), (rest, 20..u64::MAX)]
        );
    }
}
