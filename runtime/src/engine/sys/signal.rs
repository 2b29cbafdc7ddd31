//! Dispositions, masks and alternate stacks.

use std::ffi::c_void;
use std::ptr;

use super::memory::{Mapping, page_size};
use super::{Errno, SysResult};

/// A handler that takes `SA_SIGINFO`'s three arguments.
pub(crate) type Handler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

/// What happens when a signal arrives.
#[derive(Clone, Copy)]
pub(crate) struct Action {
    /// `SIG_DFL`, `SIG_IGN` or a function's address.
    pub(crate) handler: usize,
    pub(crate) flags: i32,
    /// The signals that are blocked meanwhile. The kernel has 64.
    pub(crate) mask: u64,
}

fn set_of(mask: u64) -> libc::sigset_t {
    // SAFETY: a set of all zeros is empty.
    let mut set: libc::sigset_t = unsafe { std::mem::zeroed() };
    // SAFETY: the set is at least this large and aligned, and its first word holds signals 1 to 64.
    unsafe { (&raw mut set).cast::<u64>().write(mask) };
    set
}

fn mask_of(set: &libc::sigset_t) -> u64 {
    // SAFETY: as in `set_of`.
    unsafe { ptr::from_ref(set).cast::<u64>().read() }
}

const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Action {
    pub(crate) const DEFAULT: Self = Self { handler: libc::SIG_DFL, flags: 0, mask: 0 };

    pub(crate) fn of(signal: i32) -> Self {
        Self::exchange(signal, None)
    }

    /// Makes this the action of `signal`, and gives the one that it replaces.
    pub(crate) fn install(self, signal: i32) -> Self {
        Self::exchange(signal, Some(self))
    }

    fn exchange(signal: i32, new: Option<Self>) -> Self {
        // SAFETY: all zeros is the default action.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        if let Some(new) = new {
            (action.sa_sigaction, action.sa_flags, action.sa_mask) =
                (new.handler, new.flags, set_of(new.mask));
        }
        let both = &raw mut action;
        // SAFETY: the struct is read before it is written. A handler is ours, or was installed before.
        unsafe { libc::sigaction(signal, if new.is_some() { both } else { ptr::null() }, both) };
        Self { handler: action.sa_sigaction, flags: action.sa_flags, mask: mask_of(&action.sa_mask) }
    }

    pub(crate) fn is_default(self) -> bool {
        self.handler == libc::SIG_DFL
    }

    pub(crate) fn is_function(self) -> bool {
        self.handler != libc::SIG_DFL && self.handler != libc::SIG_IGN
    }
}

/// A signal that is being handled.
pub(crate) struct Delivery {
    pub(crate) signal: i32,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
}

impl Delivery {
    /// # Safety
    ///
    /// The arguments are those of a running [`Handler`].
    pub(crate) unsafe fn new(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) -> Self {
        Self { signal, info, context }
    }

    fn info(&self) -> Option<&libc::siginfo_t> {
        // SAFETY: it is the kernel's, or null from a handler that passes the signal on without it.
        unsafe { self.info.as_ref() }
    }

    /// Whether an instruction caused it, and will again if the handler returns.
    pub(crate) fn will_recur(&self) -> bool {
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&self.signal)
            && self.info().is_some_and(|info| info.si_code > 0)
    }

    /// Whether the thread sent it to itself, as `abort` does.
    pub(crate) fn was_raised(&self) -> bool {
        // SAFETY: with this code, the union holds the sender.
        self.info()
            .is_some_and(|info| info.si_code == libc::SI_TKILL && unsafe { info.si_pid() == libc::getpid() })
    }

    /// Whether it is a stack overflow that is being handled on a stack too small for a second signal.
    pub(crate) fn is_overflow_on_small_stack(&self) -> bool {
        // SAFETY: as for `info`.
        let context = unsafe { self.context.cast::<libc::ucontext_t>().as_ref() };
        let (Some(info), Some(context), true) = (self.info(), context, self.will_recur()) else {
            return false;
        };
        #[cfg(target_arch = "x86_64")]
        let stack_pointer = context.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
        #[cfg(target_arch = "aarch64")]
        let stack_pointer = context.uc_mcontext.sp as usize;
        // SAFETY: for a fault, the union holds the address.
        let address = unsafe { info.si_addr() }.addr();
        self.signal == libc::SIGSEGV
            && address.abs_diff(stack_pointer) < 64 << 10
            && (1..AlternateStack::SIZE / 2).contains(&context.uc_stack.ss_size)
    }

    /// Calls the function of `action`, which must have been this signal's.
    pub(crate) fn pass_to(&self, action: Action) {
        if action.is_function() {
            // SAFETY: it was installed as a handler. One that takes only the number ignores the other registers.
            let handler = unsafe { std::mem::transmute::<usize, Handler>(action.handler) };
            handler(self.signal, self.info, self.context);
        }
    }
}

/// Sends `signal` to this thread. In its own handler, it arrives when that returns.
pub(crate) fn raise(signal: i32) {
    // SAFETY: no arguments are pointers.
    unsafe { libc::raise(signal) };
}

fn pending() -> u64 {
    let mut set = set_of(0);
    // SAFETY: the pointer is to a set.
    unsafe { libc::sigpending(&mut set) };
    mask_of(&set)
}

pub(crate) fn is_pending(signal: i32) -> bool {
    pending() & bit(signal) != 0
}

fn with_blocked<T>(mask: u64, work: impl FnOnce() -> T) -> T {
    let mut before = set_of(0);
    // SAFETY: both pointers are to sets.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(mask), &mut before) };
    let result = work();
    // SAFETY: the pointer is to a set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

pub(crate) fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    with_blocked(u64::MAX, work)
}

/// Runs `write`, and takes back the `SIGPIPE` or `SIGXFSZ` that it raises if it fails.
pub(super) fn without_write_signals<T>(write: impl FnOnce() -> SysResult<T>) -> SysResult<T> {
    with_blocked(bit(libc::SIGPIPE) | bit(libc::SIGXFSZ), || {
        let the_programs = pending();
        write().inspect_err(|error| {
            let raised = match *error {
                Errno(libc::EPIPE) => bit(libc::SIGPIPE),
                Errno(libc::EFBIG) => bit(libc::SIGXFSZ),
                _ => return,
            };
            let no_wait = super::timespec(std::time::Duration::ZERO);
            // SAFETY: the pointers are to a set and a `timespec`, and the null one is optional.
            unsafe { libc::sigtimedwait(&set_of(raised & !the_programs), ptr::null_mut(), &no_wait) };
        })
    })
}

fn alternate_stack_flags() -> i32 {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the pointer is to a `stack_t`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack.ss_flags
}

pub(crate) fn is_on_alternate_stack() -> bool {
    alternate_stack_flags() & libc::SS_ONSTACK != 0
}

/// A stack for handlers, without which an overflow kills a thread that Rust did not start before any runs.
pub(crate) struct AlternateStack {
    _memory: Mapping,
}

impl AlternateStack {
    const SIZE: usize = 128 << 10;

    /// Gives this thread one, if it has none. It must be kept until the thread is gone.
    pub(crate) fn install_if_missing() -> Option<Self> {
        if alternate_stack_flags() & libc::SS_DISABLE == 0 {
            return None;
        }
        let mut memory = Mapping::anonymous(page_size() + Self::SIZE).ok()?;
        memory.protect(page_size(), libc::PROT_NONE).ok()?;
        let ss_sp = memory.start().wrapping_add(page_size()).cast();
        // SAFETY: the memory is mapped, and the caller keeps it so.
        unsafe {
            libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size: Self::SIZE }, ptr::null_mut())
        };
        Some(Self { _memory: memory })
    }
}
