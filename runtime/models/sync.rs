//! Stands in for `platform::sync` under loom.
//!
//! The engine's atomics are in statics and in zeroed pages, where loom's own cannot be. So these hold only their first
//! value, which never changes. Each execution of a model has a pool of loom's atomics, and gives one to each address
//! that is used. It holds the difference from the first value, so every execution starts from a new process's state.

use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::atomic::Ordering::{self, Relaxed, SeqCst};
use std::time::Duration;

pub(crate) use loom::thread::yield_now;

use super::memory::Zeroable;

const POOL: usize = 128;

struct Execution {
    pool: Vec<loom::sync::atomic::AtomicU64>,
    addresses: RefCell<Vec<usize>>,
    /// The threads that are asleep, each with the address that it waits on.
    sleepers: RefCell<Vec<(usize, loom::thread::Thread)>>,
    blocks: RefCell<Vec<Block>>,
}

// Loom runs all threads of a model on one of the system's.
thread_local!(static EXECUTION: Cell<Option<&'static Execution>> = const { Cell::new(None) });

/// Runs `body` in every order that has up to `preemptions`.
pub(crate) fn model(preemptions: usize, body: fn()) {
    // What the engine's locks guard is not modelled, so it is shared with any other model that runs.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = ONE_AT_A_TIME.lock();
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 10_000);
    builder.check(move || {
        let pool: Vec<_> = (0..POOL).map(|_| loom::sync::atomic::AtomicU64::new(0)).collect();
        // Loom would let a SeqCst load see a first value that was not stored so, even after a SeqCst store.
        pool.iter().for_each(|atomic| atomic.store(0, SeqCst));
        let execution = Box::into_raw(Box::new(Execution {
            pool,
            addresses: RefCell::default(),
            sleepers: RefCell::default(),
            blocks: RefCell::default(),
        }));
        // SAFETY: it is freed only below, once `body` has joined its threads.
        EXECUTION.set(Some(unsafe { &*execution }));
        // The first thread's stack is too small for the engine's paths in a debug build.
        spawn(body).join().unwrap();
        EXECUTION.set(None);
        // SAFETY: it came from the box above, and nothing refers to it any more.
        let execution = unsafe { Box::from_raw(execution) };
        assert!(execution.blocks.borrow().iter().all(|block| !block.is_live()), "a block has leaked");
    });
}

pub(crate) fn spawn<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> loom::thread::JoinHandle<T> {
    loom::thread::Builder::new().stack_size(1 << 17).spawn(work).unwrap()
}

struct Block {
    words: Vec<u64>,
    /// Each use of an atomic in the block reads it, so loom reports one that is not ordered before the freeing.
    is_live: loom::cell::Cell<bool>,
}

impl Block {
    fn holds(&self, address: usize) -> bool {
        self.words.as_ptr_range().contains(&ptr::without_provenance(address))
    }

    fn is_live(&self) -> bool {
        self.is_live.get()
    }
}

/// Stands in for the system's allocator. It reuses no address in an execution, since that would reuse an atomic too.
pub(crate) struct System;

impl System {
    /// # Safety
    ///
    /// As for `GlobalAlloc`, here and in `dealloc`.
    pub(crate) unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(execution) = EXECUTION.get() else { return ptr::null_mut() };
        assert!(layout.align() <= align_of::<u64>());
        let mut words = vec![0; layout.size().div_ceil(size_of::<u64>())];
        let place = words.as_mut_ptr().cast();
        execution.blocks.borrow_mut().push(Block { words, is_live: loom::cell::Cell::new(true) });
        place
    }

    pub(crate) unsafe fn dealloc(&self, place: *mut u8, _layout: Layout) {
        let blocks = EXECUTION.get().unwrap().blocks.borrow();
        let block = blocks.iter().find(|block| block.holds(place.addr())).unwrap();
        assert!(block.is_live.replace(false), "a block is freed twice");
    }
}

/// A value that fits in a word.
pub(crate) trait Word: Copy {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn to_word(self) -> u64 {
                self as u64
            }

            fn from_word(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}

integers!(i32, u32, u64, usize);

impl Word for bool {
    fn to_word(self) -> u64 {
        self.into()
    }

    fn from_word(word: u64) -> Self {
        word != 0
    }
}

impl<T> Word for *mut T {
    fn to_word(self) -> u64 {
        self.expose_provenance() as u64
    }

    fn from_word(word: u64) -> Self {
        ptr::with_exposed_provenance_mut(word as usize)
    }
}

pub(crate) type AtomicBool = Atomic<bool>;
pub(crate) type AtomicI32 = Atomic<i32>;
pub(crate) type AtomicU32 = Atomic<u32>;
pub(crate) type AtomicU64 = Atomic<u64>;
pub(crate) type AtomicUsize = Atomic<usize>;
pub(crate) type AtomicPtr<T> = Atomic<*mut T>;

/// Outside a model, where only the constructor and the destructor of the test program run, it keeps its first value.
pub(crate) struct Atomic<T>(T);

// SAFETY: the value is only ever read.
unsafe impl<T> Send for Atomic<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Atomic<T> {}
// SAFETY: zero is a value of each `Word`.
unsafe impl<T: Word> Zeroable for Atomic<T> {}

impl<T: Word> Atomic<T> {
    pub(crate) const fn new(first: T) -> Self {
        Self(first)
    }

    fn modelled(&self) -> Option<&'static loom::sync::atomic::AtomicU64> {
        let (execution, address) = (EXECUTION.get()?, ptr::from_ref(self).addr());
        if let Some(block) = execution.blocks.borrow().iter().find(|block| block.holds(address)) {
            assert!(block.is_live(), "a block is used after it is freed");
        }
        let mut addresses = execution.addresses.borrow_mut();
        if !addresses.contains(&address) {
            addresses.push(address);
        }
        Some(&execution.pool[addresses.iter().position(|&known| known == address)?])
    }

    fn difference(&self, value: T) -> u64 {
        value.to_word().wrapping_sub(self.0.to_word())
    }

    fn value(&self, difference: u64) -> T {
        T::from_word(difference.wrapping_add(self.0.to_word()))
    }

    fn apply(&self, operation: impl FnOnce(&loom::sync::atomic::AtomicU64) -> u64) -> T {
        self.value(self.modelled().map_or(0, operation))
    }

    pub(crate) fn load(&self, order: Ordering) -> T {
        self.apply(|atomic| atomic.load(order))
    }

    pub(crate) fn store(&self, value: T, order: Ordering) {
        // Loom leaves two threads' stores unordered even if both are SeqCst. x86-64 makes each a swap too.
        if order == SeqCst {
            self.swap(value, order);
        } else if let Some(atomic) = self.modelled() {
            atomic.store(self.difference(value), order);
        }
    }

    pub(crate) fn swap(&self, value: T, order: Ordering) -> T {
        self.apply(|atomic| atomic.swap(self.difference(value), order))
    }

    pub(crate) fn fetch_add(&self, value: T, order: Ordering) -> T {
        self.apply(|atomic| atomic.fetch_add(value.to_word(), order))
    }

    pub(crate) fn fetch_sub(&self, value: T, order: Ordering) -> T {
        self.apply(|atomic| atomic.fetch_sub(value.to_word(), order))
    }

    pub(crate) fn compare_exchange(
        &self,
        old: T,
        new: T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<T, T> {
        let exchange = |atomic: &loom::sync::atomic::AtomicU64| {
            atomic.compare_exchange(self.difference(old), self.difference(new), success, failure)
        };
        self.modelled().map_or(Ok(0), exchange).map(|it| self.value(it)).map_err(|it| self.value(it))
    }

    pub(crate) fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut change: impl FnMut(T) -> Option<T>,
    ) -> Result<T, T> {
        let mut old = self.load(fetch);
        loop {
            match self.compare_exchange(old, change(old).ok_or(old)?, set, fetch) {
                Err(newer) => old = newer,
                done => return done,
            }
        }
    }

    fn combine(&self, value: T, order: Ordering, with: fn(u64, u64) -> u64) -> T {
        let (Ok(old) | Err(old)) =
            self.fetch_update(order, Relaxed, |old| Some(T::from_word(with(old.to_word(), value.to_word()))));
        old
    }

    pub(crate) fn fetch_or(&self, value: T, order: Ordering) -> T {
        self.combine(value, order, std::ops::BitOr::bitor)
    }

    pub(crate) fn fetch_max(&self, value: T, order: Ordering) -> T {
        self.combine(value, order, u64::max)
    }
}

/// The timeout never comes, so a wake-up that is lost shows as a deadlock.
pub(crate) fn wait(word: &AtomicU32, expected: u32, _timeout: Duration) {
    // Loom switches threads only before an access, so this and the going to sleep are one step, as in the kernel.
    if word.fetch_add(0, SeqCst) == expected {
        EXECUTION
            .get()
            .unwrap()
            .sleepers
            .borrow_mut()
            .push((ptr::from_ref(word).addr(), loom::thread::current()));
        loom::thread::park();
    }
}

pub(crate) fn wake_all(word: &AtomicU32) {
    wake(word, usize::MAX);
}

pub(super) fn wake_one(word: &AtomicU32) {
    wake(word, 1);
}

fn wake(word: &AtomicU32, most: usize) {
    // An access, so that loom tries both orders of this and a `wait`.
    word.fetch_add(0, Relaxed);
    let mut sleepers = EXECUTION.get().unwrap().sleepers.take();
    sleepers
        .extract_if(.., |(address, _)| *address == ptr::from_ref(word).addr())
        .take(most)
        .for_each(|(_, thread)| thread.unpark());
    EXECUTION.get().unwrap().sleepers.replace(sleepers);
}

pub(crate) fn sleep(_duration: Duration) {
    loom::thread::yield_now();
}
