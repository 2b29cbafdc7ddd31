//! Dispositions, masks and alternate stacks.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;

use super::memory::{Mapping, page_size};
use super::{Errno, SysResult};

/// A handler that takes `SA_SIGINFO`'s three arguments.
pub(crate) type Handler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

/// The signals that a thread brings on itself. While they are blocked, they end the process without any handler.
pub(crate) const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];

/// The bits of `signals`.
pub(crate) fn mask_with(signals: &[i32]) -> u64 {
    signals.iter().fold(0, |mask, &signal| mask | bit(signal))
}

/// The bits of all signals but libc's own. `setuid` waits for every thread to handle one of those.
pub(crate) fn all() -> u64 {
    let mut set = set_of(0);
    // SAFETY: the pointer is to a set.
    unsafe { libc::sigfillset(&mut set) };
    mask_of(&set)
}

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

pub(crate) const fn bit(signal: i32) -> u64 {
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

    /// Whether the kernel sent it for an instruction. No other signal can end process 1.
    pub(crate) fn is_forced(&self) -> bool {
        FAULTS.contains(&self.signal) && self.info().is_some_and(|info| info.si_code > 0)
    }

    /// When it reached the first of our handlers, on `CLOCK_MONOTONIC`. Each copy of the runtime in a process has
    /// its own handler, so the time is passed along in the unused end of the signal's description.
    pub(crate) fn arrived_ns(&self) -> u64 {
        const TAG: u64 = u64::from_le_bytes(*b"FLTLINE\0");
        let now = super::monotonic_ns();
        if self.info.is_null() {
            return now;
        }
        // SAFETY: a description has 128 bytes on the handler's stack, of which the kernel uses the first 48.
        let stamp = unsafe { &mut *self.info.byte_add(112).cast::<[u64; 2]>() };
        if stamp[0] != TAG {
            *stamp = [TAG, now];
        }
        stamp[1]
    }

    fn context(&self) -> Option<&libc::ucontext_t> {
        // SAFETY: as for `info`.
        unsafe { self.context.cast::<libc::ucontext_t>().as_ref() }
    }

    /// The signals that the interrupted code had blocked.
    pub(crate) fn blocked_before(&self) -> u64 {
        self.context().map_or(0, |context| mask_of(&context.uc_sigmask))
    }

    /// Whether the thread sent it to itself, as `abort` does.
    pub(crate) fn was_raised(&self) -> bool {
        // SAFETY: with this code, the union holds the sender.
        self.info()
            .is_some_and(|info| info.si_code == libc::SI_TKILL && unsafe { info.si_pid() == libc::getpid() })
    }

    /// Whether it is a stack overflow that is being handled on a stack too small for a second signal.
    pub(crate) fn is_overflow_on_small_stack(&self) -> bool {
        let (Some(info), Some(context), true) = (self.info(), self.context(), self.will_recur()) else {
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

/// Brings on a `SIGTRAP` that even process 1 cannot ignore.
pub(crate) fn trap() {
    // SAFETY: the instruction only raises the signal.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("int3");
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("brk #0");
    }
}

/// Ends the process by `signal`, here and now.
pub(crate) fn die_of(signal: i32) -> ! {
    Action::DEFAULT.install(signal);
    change_mask(libc::SIG_UNBLOCK, bit(signal));
    raise(signal);
    // Process 1 ignores that. This is what a shell would have made of the signal.
    // SAFETY: no arguments are pointers.
    unsafe { libc::_exit(128 + signal) }
}

/// The signals that wait for this thread or for the process.
pub(crate) fn pending() -> u64 {
    let mut set = set_of(0);
    // SAFETY: the pointer is to a set.
    unsafe { libc::sigpending(&mut set) };
    mask_of(&set)
}

pub(crate) fn is_pending(signal: i32) -> bool {
    pending() & bit(signal) != 0
}

/// Gives the mask as it was before.
fn change_mask(how: i32, mask: u64) -> u64 {
    let mut before = set_of(0);
    // SAFETY: both pointers are to sets.
    unsafe { libc::pthread_sigmask(how, &set_of(mask), &mut before) };
    mask_of(&before)
}

/// Blocks the signals of `mask`, and gives those that were blocked before. A handler's return undoes it.
pub(crate) fn block(mask: u64) -> u64 {
    change_mask(libc::SIG_BLOCK, mask)
}

fn with_blocked<T>(mask: u64, work: impl FnOnce() -> T) -> T {
    let before = block(mask);
    let result = work();
    change_mask(libc::SIG_SETMASK, before);
    result
}

pub(crate) fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    with_blocked(all(), work)
}

/// Runs `work` with no handler interrupting it, but for a fault of its own.
pub(crate) fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    with_blocked(all() & !mask_with(&FAULTS), work)
}

/// `false` if this thread is in no handler, unless that has unblocked its own signal.
pub(crate) fn may_be_in_handler() -> bool {
    block(0) != 0 || (1..=64).any(|signal| Action::of(signal).flags & libc::SA_NODEFER != 0)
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

/// The addresses of this thread's stack for handlers, if it has one.
pub(crate) fn alternate_stack() -> Option<Range<usize>> {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the pointer is to a `stack_t`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    (stack.ss_flags & libc::SS_DISABLE == 0).then(|| stack.ss_sp.addr()..stack.ss_sp.addr() + stack.ss_size)
}

pub(crate) fn is_on_alternate_stack() -> bool {
    alternate_stack().is_some_and(|stack| stack.contains(&stack_pointer()))
}

/// The least that the kernel puts on a stack between the code that a signal interrupts and its handler.
pub(crate) const SMALLEST_FRAME: usize = if cfg!(target_arch = "x86_64") { 1024 } else { 4096 };

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// Stores the stack pointer, on x86-64 in the one instruction that storing a constant would take.
#[inline(always)]
pub(crate) fn store_stack_pointer(place: &std::cell::Cell<usize>) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the place is a word that a shared reference may write.
    unsafe {
        std::arch::asm!("mov [{}], rsp", in(reg) place.as_ptr(), options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    place.set(stack_pointer());
}

/// A stack for handlers, without which an overflow kills a thread that Rust did not start before any runs.
pub(crate) struct AlternateStack {
    _memory: Mapping,
}

impl AlternateStack {
    const SIZE: usize = 128 << 10;

    /// Gives this thread one, if it has none. It must be kept until the thread is gone.
    pub(crate) fn install_if_missing() -> Option<Self> {
        if alternate_stack().is_some() {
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
