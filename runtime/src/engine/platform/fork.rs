//! What a forked child inherits. A plain static describes the program, and the child goes on with it. A static
//! that is declared in [`per_process!`] belongs to one process, and the child finds it as it was declared.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::sync::{self, AtomicU32};
use super::{process, signal};

// Relaxed: they are stored before a recording's threads exist, or while a child has one thread.
static PID: AtomicU32 = AtomicU32::new(0);
/// Rises by two in each child.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Has this function called after each `fork` from now on, until this binary is unloaded. It must call [`notice`].
pub(crate) fn watch(_in_child: extern "C" fn()) {
    PID.store(process::id(), Relaxed);
    #[cfg(unix)]
    {
        static IS_WATCHING: once_cell::race::OnceBool = once_cell::race::OnceBool::new();
        // SAFETY: the handler is a function of this binary, and libc forgets it when the binary is unloaded.
        IS_WATCHING.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(_in_child)) } == 0);
    }
}

/// `false` in a child that was made by a raw `clone`, where the statics still describe the parent.
pub(crate) fn owns_statics() -> bool {
    PID.load(Relaxed) == process::id()
}

/// Leaves all that belonged to the parent behind.
///
/// # Safety
///
/// The process was just forked, and this thread is not in the middle of using a [`PerProcess`].
pub(crate) unsafe fn notice() {
    #[cfg(unix)]
    super::file::close_inherited();
    PID.store(process::id(), Relaxed);
    GENERATION.fetch_add(2, Relaxed);
}

/// A value that a forked child replaces at its first use. The parent's is not dropped: it may be half-written, or
/// locked by a thread that the child does not have.
pub(crate) struct PerProcess<T> {
    /// The generation that the value belongs to, plus one while a thread is replacing it.
    owner: AtomicU32,
    value: UnsafeCell<MaybeUninit<T>>,
    /// It writes in place, because a signal handler's stack may have no room for a `T`.
    write_new: fn(&mut MaybeUninit<T>),
}

// SAFETY: the value is written by one thread, before `owner` lets any other see it.
unsafe impl<T: Sync> Sync for PerProcess<T> {}

impl<T> PerProcess<T> {
    /// For [`per_process!`], whose `write_new` always leaves a value.
    pub(crate) const fn new(value: T, write_new: fn(&mut MaybeUninit<T>)) -> Self {
        Self { owner: AtomicU32::new(0), value: UnsafeCell::new(MaybeUninit::new(value)), write_new }
    }

    #[cold]
    fn replace_for(&self, generation: u32) {
        let is_stale = |owner: u32| (owner & !1 != generation).then_some(generation + 1);
        // A handler on this thread would wait for ever.
        signal::without_handlers(|| {
            if self.owner.fetch_update(Relaxed, Relaxed, is_stale).is_ok() {
                // SAFETY: no thread of this process has been given the value, and the swap made us the only writer.
                (self.write_new)(unsafe { &mut *self.value.get() });
                self.owner.store(generation, Release);
            }
        });
        while self.owner.load(Acquire) != generation {
            sync::sleep(Duration::from_micros(50));
        }
    }
}

impl<T> Deref for PerProcess<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        let generation = GENERATION.load(Relaxed);
        // Acquire and release: the new value is complete before it is used.
        if self.owner.load(Acquire) != generation {
            self.replace_for(generation);
        }
        // SAFETY: it is this process's value, which only a later child replaces.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}

/// Declares statics that are [`PerProcess`].
macro_rules! per_process {
    ($($(#[$doc:meta])* $visibility:vis static $name:ident: $type:ty = $value:expr;)*) => {$(
        $(#[$doc])*
        $visibility static $name: $crate::engine::platform::fork::PerProcess<$type> =
            $crate::engine::platform::fork::PerProcess::new($value, |place| {
                *place = const { std::mem::MaybeUninit::new($value) };
            });
    )*};
}
pub(crate) use per_process;
