//! Keeping a thread of ours off some cores.

use super::seccomp::{self, Optional};
use super::thread;

/// A set of cores. Those past 1,023 are in none.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Cores([u64; 16]);

impl Cores {
    pub(crate) fn add(&mut self, core: u16) {
        self.0.get_mut(usize::from(core / 64)).into_iter().for_each(|word| *word |= 1 << (core % 64));
    }

    pub(crate) fn has_calling_thread(&self) -> bool {
        let core = thread::current_cpu();
        self.0.get(usize::from(core / 64)).is_some_and(|word| word >> (core % 64) & 1 == 1)
    }
}

/// Where one thread may run.
#[derive(Default)]
pub(crate) struct Affinity {
    /// What the user allows, and what of that the thread has now.
    allowed: Cores,
    own: Cores,
}

impl Affinity {
    pub(crate) fn avoids_any(&self) -> bool {
        self.own != self.allowed
    }

    /// Lets the calling thread run on all of its cores but `these`, or on all if there are no others.
    pub(crate) fn avoid(&mut self, these: &Cores) {
        let calls = [Optional::SchedGetaffinity, Optional::SchedSetaffinity];
        if calls.into_iter().any(|call| seccomp::permit(call).is_err()) || seccomp::has_untried_filter() {
            return;
        }
        let mut now = Cores::default();
        // SAFETY: the pointer and the size are the array's. If the call fails, no core is allowed.
        unsafe { libc::sched_getaffinity(0, size_of::<Cores>(), now.0.as_mut_ptr().cast()) };
        if now != self.own {
            (self.allowed, self.own) = (now, now);
        }
        let others = Cores(std::array::from_fn(|index| self.allowed.0[index] & !these.0[index]));
        let wanted = if others == Cores::default() { self.allowed } else { others };
        // SAFETY: the pointer and the size are the array's.
        let set = || unsafe { libc::sched_setaffinity(0, size_of::<Cores>(), wanted.0.as_ptr().cast()) };
        if wanted != now && set() == 0 {
            self.own = wanted;
        }
    }
}
