//! The loaded objects that have sleds. Each has a number, as in clang's runtime, and the executable's is 0.

mod function;
mod module;

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub(crate) use self::function::{Choice, SledFunction};
pub(crate) use self::module::{Module, WORD_SHIFT};
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::sync::{AtomicPtr, AtomicU64, AtomicUsize};

/// As many as clang's function ids have room for.
const MOST_OBJECTS: usize = 4096;
const PAGE_SHIFT: u32 = 12;
const LENGTH_BITS: u32 = 29;

/// Each field is whole after every store, so a child that was forked at any moment can go on with it.
struct Slot {
    /// An address in the object, or 0 if the slot is free. Relaxed: the lock orders it.
    object: AtomicUsize,
    /// The first page of its code and their number, in one word, so that [`running_at`] needs no lock.
    pages: AtomicU64,
    /// Null until its sleds have been read, and then from a box.
    module: AtomicPtr<Module>,
}

static SLOTS: [Slot; MOST_OBJECTS] = [const {
    Slot { object: AtomicUsize::new(0), pages: AtomicU64::new(0), module: AtomicPtr::new(ptr::null_mut()) }
}; MOST_OBJECTS];
/// No slot from here on has been used. Relaxed: a library's code runs only after it was added.
static USED: AtomicUsize = AtomicUsize::new(1);

per_process! {
    /// Held to add or remove a module, to write to code, and to look at a module whose code is not running here.
    static LOCK: Lock<Modules> = Lock::new(Modules(()));
}

fn slots() -> &'static [Slot] {
    &SLOTS[..USED.load(Relaxed)]
}

/// The number and the module of the object whose code is at `address`.
///
/// # Safety
///
/// This thread is running that code for as long as it uses the result, so that the object cannot be unloaded.
#[inline]
pub(crate) unsafe fn running_at(address: usize) -> Option<(u32, &'static Module)> {
    let holds = |slot: &Slot| {
        // Acquire and release: the module is complete before its pages are known.
        let pages = slot.pages.load(Acquire);
        ((address >> PAGE_SHIFT) as u64).wrapping_sub(pages >> LENGTH_BITS) < pages % (1 << LENGTH_BITS)
    };
    let number = slots().iter().position(holds)?;
    // SAFETY: no two loaded objects share a page, so it is the caller's, which keeps its module until it is unloaded.
    Some((number as u32, unsafe { SLOTS[number].module.load(Relaxed).as_ref() }?))
}

/// Runs `work` under the lock.
pub(crate) fn with_modules<T>(work: impl FnOnce(&mut Modules) -> T) -> T {
    LOCK.with(work)
}

/// Shows that the lock is held.
pub(crate) struct Modules(());

impl Modules {
    pub(crate) fn count(&self) -> u32 {
        slots().len() as u32
    }

    pub(crate) fn get(&self, number: u32) -> Option<&Module> {
        // SAFETY: a module is freed only after `remove`, which needs `&mut self`.
        unsafe { slots().get(number as usize)?.module.load(Relaxed).as_ref() }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Module> {
        (0..self.count()).filter_map(|number| self.get(number))
    }

    /// The number of the object that `holds` the address by which it was given one.
    pub(crate) fn number_of(&self, holds: impl Fn(usize) -> bool) -> Option<u32> {
        slots().iter().position(|slot| holds(slot.object.load(Relaxed))).map(|number| number as u32)
    }

    /// Gives a number to the library at `address`, which must be taken back before the library is unloaded.
    pub(crate) fn number_library(&mut self, address: usize) -> Option<u32> {
        let number = 1 + SLOTS[1..].iter().position(|slot| slot.object.load(Relaxed) == 0)?;
        SLOTS[number].object.store(address, Relaxed);
        USED.fetch_max(number + 1, Relaxed);
        Some(number as u32)
    }

    /// It comes boxed, since the program's allocator may have sleds, and must not run under the lock.
    pub(crate) fn insert(&mut self, number: u32, module: Box<Module>) {
        let (slot, code) = (&SLOTS[number as usize], module.code.addresses());
        slot.module.store(Box::into_raw(module), Relaxed);
        let [first, count] = [code.start, code.len()].map(|bytes| (bytes >> PAGE_SHIFT) as u64);
        slot.pages.store(first << LENGTH_BITS | count, Release);
    }

    /// Frees a number, and gives its module, if it has one.
    ///
    /// # Safety
    ///
    /// No thread is in the object's code, nor will one come to a sled that is on, once the result is dropped.
    pub(crate) unsafe fn remove(&mut self, number: u32) -> Option<Box<Module>> {
        let slot = slots().get(number as usize)?;
        slot.pages.store(0, Relaxed);
        let module = slot.module.swap(ptr::null_mut(), Relaxed);
        slot.object.store(0, Relaxed);
        // SAFETY: it came from a box, and the swap under the lock made it ours.
        (!module.is_null()).then(|| unsafe { Box::from_raw(module) })
    }
}
