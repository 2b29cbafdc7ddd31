//! Signals: their names, actions and masks.

use std::ffi::c_void;
use std::ptr;

use super::particular::{self, SignalBits};
use super::stack::AlternateStack;
use super::{KeepErrno, OsResult, clock};

/// A handler that takes `SA_SIGINFO`'s three arguments.
type RawHandler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

/// The signals that a thread brings on itself. While they are blocked, they end the process without any handler.
pub(crate) const FAULTS: [i32; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];

/// The faults that an overflow of the stack can cause.
pub(crate) const STACK_FAULTS: [i32; 2] = [libc::SIGSEGV, libc::SIGBUS];
pub(crate) const ABORT: i32 = libc::SIGABRT;
pub(crate) const TRAP: i32 = libc::SIGTRAP;
/// The signals by which a process is asked to end.
pub(crate) const TERMINATIONS: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// The signals that a failed write raises.
pub(crate) const WRITE_FAILURES: [i32; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
/// Debuggers let it pass, and it does nothing in a process that does not expect it.
pub(crate) const URGENT: i32 = libc::SIGURG;
/// The other signals that do not end a process.
pub(crate) const HARMLESS: [i32; 6] =
    [libc::SIGCHLD, libc::SIGCONT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGWINCH];

/// Those that may take a snapshot.
const CATCHABLE: &[(&str, i32)] = &[
    ("HUP", libc::SIGHUP),
    ("INT", libc::SIGINT),
    ("QUIT", libc::SIGQUIT),
    ("USR1", libc::SIGUSR1),
    ("USR2", libc::SIGUSR2),
    ("ALRM", libc::SIGALRM),
    ("TERM", libc::SIGTERM),
    ("CONT", libc::SIGCONT),
    ("TSTP", libc::SIGTSTP),
    ("URG", libc::SIGURG),
    ("XCPU", libc::SIGXCPU),
    ("VTALRM", libc::SIGVTALRM),
    ("PROF", libc::SIGPROF),
    ("WINCH", libc::SIGWINCH),
    ("IO", libc::SIGIO),
    #[cfg(target_os = "linux")]
    ("PWR", libc::SIGPWR),
];

/// The real-time signal that `name` or its number stands for.
#[cfg(target_os = "linux")]
fn real_time_named(name: &str) -> Option<i32> {
    let (first, last) = (libc::SIGRTMIN(), libc::SIGRTMAX());
    let number = match (name, name.strip_prefix("RTMIN+"), name.strip_prefix("RTMAX-")) {
        ("RTMIN", ..) => first,
        ("RTMAX", ..) => last,
        (_, Some(offset), _) => first + i32::from(offset.parse::<u8>().ok()?),
        (.., Some(offset)) => last - i32::from(offset.parse::<u8>().ok()?),
        _ => name.parse().ok()?,
    };
    (first..=last).contains(&number).then_some(number)
}

/// The signal that `text` names, if it can be caught and is no fault. It allocates.
pub(crate) fn catchable_named(text: &str) -> Option<i32> {
    let text = text.to_ascii_uppercase();
    let name = text.strip_prefix("SIG").unwrap_or(&text);
    #[cfg(target_os = "linux")]
    if let Some(signal) = real_time_named(name) {
        return Some(signal);
    }
    CATCHABLE
        .iter()
        .find(|&&(known, signal)| known == name || text.parse() == Ok(signal))
        .map(|&(_, signal)| signal)
}

/// The number by which a trace knows `signal`. Of the faults, only `SIGBUS` differs between systems.
pub(crate) fn number_in_trace(signal: u8) -> u8 {
    let named = CATCHABLE.iter().chain(&[("BUS", libc::SIGBUS)]).find(|&&(_, known)| known == signal.into());
    named.and_then(|(name, _)| flightline_format::signal::number(name)).unwrap_or(signal)
}

/// What a handler of ours does.
pub(crate) trait Handler {
    fn handle(delivery: &Delivery);
}

/// The address to install for `H`.
pub(crate) fn address_of<H: Handler>() -> usize {
    extern "C" fn handle<H: Handler>(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
        let _errno = KeepErrno::new();
        H::handle(&Delivery { signal, info, context });
    }
    handle::<H> as RawHandler as usize
}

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
    // SAFETY: the set is at least this large and aligned, and its first word holds all signals.
    unsafe { (&raw mut set).cast::<SignalBits>().write(mask as _) };
    set
}

fn mask_of(set: &libc::sigset_t) -> u64 {
    // SAFETY: as in `set_of`.
    unsafe { ptr::from_ref(set).cast::<SignalBits>().read() as _ }
}

pub(crate) const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Action {
    pub(crate) const DEFAULT: Self = Self { handler: libc::SIG_DFL, flags: 0, mask: 0 };

    /// Calls `handler` on the alternate stack, with every signal blocked.
    pub(crate) fn exclusive(handler: usize) -> Self {
        Self { handler, flags: libc::SA_SIGINFO | libc::SA_ONSTACK, mask: all() }
    }

    /// Calls `handler` in the place of this action of `signal`. A handler of the program's keeps its stack, its mask
    /// and its effect on system calls.
    pub(crate) fn replaced_by(self, handler: usize, signal: i32) -> Self {
        let own_flags = if STACK_FAULTS.contains(&signal) { libc::SA_ONSTACK } else { libc::SA_RESTART };
        let flags = libc::SA_SIGINFO | if self.is_function() { self.flags } else { own_flags };
        let action = Self { handler, flags, ..self };
        // Rust's alternate stack has no room for a second signal, and we stop threads with this one.
        Self { mask: self.mask | if action.may_be_rusts() { bit(URGENT) } else { 0 }, ..action }
    }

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

    pub(crate) fn is_ignored(self) -> bool {
        self.handler == libc::SIG_IGN
    }

    pub(crate) fn is_function(self) -> bool {
        !self.is_default() && !self.is_ignored()
    }

    /// Whether it looks like that of Rust's runtime, which returns or aborts. A crash reporter's may do neither.
    pub(crate) fn may_be_rusts(self) -> bool {
        const MEANINGFUL: i32 =
            libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER | libc::SA_RESETHAND;
        self.flags & MEANINGFUL == libc::SA_SIGINFO | libc::SA_ONSTACK && self.mask & !bit(URGENT) == 0
    }
}

/// A signal that is being handled, with the arguments of its handler.
pub(crate) struct Delivery {
    pub(crate) signal: i32,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
}

impl Delivery {
    /// Whether `info` and `context` are the kernel's, which puts them side by side. A handler that passes a signal on
    /// by its number alone leaves anything in their registers.
    #[cfg(linux_features)]
    fn has_kernels_arguments(&self) -> bool {
        const CONTEXT_TO_INFO: isize = if cfg!(target_arch = "x86_64") { 304 } else { -128 };
        self.context.addr().wrapping_add_signed(CONTEXT_TO_INFO) == self.info.addr()
    }

    /// The same, where all that is known is that both lie a little higher on this stack.
    #[cfg(not(linux_features))]
    fn has_kernels_arguments(&self) -> bool {
        let is_above = |address: usize| {
            address.wrapping_sub(super::stack::stack_pointer()) < 16 << 10 && address.is_multiple_of(8)
        };
        // SAFETY: stray values are not both such addresses, unless they point into this stack.
        is_above(self.info.addr())
            && is_above(self.context.addr())
            && unsafe { (*self.info).si_signo } == self.signal
    }

    fn info(&self) -> Option<&libc::siginfo_t> {
        // SAFETY: the kernel's is on the handler's stack.
        self.has_kernels_arguments().then(|| unsafe { &*self.info })
    }

    /// Whether an instruction caused it, and will again if the handler returns. macOS makes one that was sent look the same.
    pub(crate) fn will_recur(&self) -> bool {
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&self.signal)
            && self.info().is_some_and(|info| info.si_code > 0 || !cfg!(linux_features))
    }

    /// Whether the kernel sent it for an instruction. No other signal can end process 1.
    pub(crate) fn is_forced(&self) -> bool {
        FAULTS.contains(&self.signal) && self.info().is_some_and(|info| info.si_code > 0)
    }

    /// When it reached the first of our handlers, on `CLOCK_MONOTONIC`. Each copy of the runtime in a process has
    /// its own handler, so on Linux the time is passed along in the unused end of the `siginfo_t`.
    pub(crate) fn arrived_ns(&self) -> u64 {
        const TAG: u64 = u64::from_le_bytes(*b"FLTLINE\0");
        let now = clock::monotonic_ns();
        if !cfg!(linux_features) || !self.has_kernels_arguments() {
            return now;
        }
        // SAFETY: it has 128 bytes on the handler's stack, of which the kernel uses the first 48.
        let stamp = unsafe { &mut *self.info.byte_add(112).cast::<[u64; 2]>() };
        if stamp[0] != TAG {
            *stamp = [TAG, now];
        }
        stamp[1]
    }

    fn context(&self) -> Option<&libc::ucontext_t> {
        // SAFETY: as for `info`.
        self.has_kernels_arguments().then(|| unsafe { &*self.context.cast() })
    }

    /// The signals that the interrupted code had blocked.
    pub(crate) fn blocked_before(&self) -> u64 {
        self.context().map_or(0, |context| mask_of(&context.uc_sigmask))
    }

    /// Sets the signals that are blocked once the handler has returned.
    pub(crate) fn return_with_blocked(&self, mask: u64) {
        if self.has_kernels_arguments() {
            let context = self.context.cast::<libc::ucontext_t>();
            // SAFETY: as for `info`, and no reference to it is held. The kernel's set is this one word.
            unsafe { (&raw mut (*context).uc_sigmask).cast::<SignalBits>().write(mask as _) };
        }
    }

    /// Whether the thread sent it to itself, as `abort` does.
    pub(crate) fn was_raised(&self) -> bool {
        #[cfg(linux_features)]
        let info = self.info().filter(|info| info.si_code == libc::SI_TKILL);
        #[cfg(not(linux_features))]
        let info = self.info();
        // SAFETY: for a signal that was sent, the union holds the sender.
        info.is_some_and(|info| unsafe { info.si_pid() == libc::getpid() })
    }

    /// Whether it is a stack overflow that is being handled on a stack too small for a second signal.
    pub(crate) fn is_overflow_on_small_stack(&self) -> bool {
        let (Some(info), Some(context), true) = (self.info(), self.context(), self.will_recur()) else {
            return false;
        };
        // SAFETY: for a fault, the union holds the address.
        let address = unsafe { info.si_addr() }.addr();
        self.signal == libc::SIGSEGV
            && particular::stack_pointer_in(context)
                .is_some_and(|pointer| address.abs_diff(pointer) < 64 << 10)
            && (1..AlternateStack::SIZE / 2).contains(&context.uc_stack.ss_size)
    }

    /// Calls the function of `action`, which must have been this signal's.
    pub(crate) fn pass_to(&self, action: Action) {
        if action.is_function() {
            // SAFETY: it was installed as a handler. One that takes only the number ignores the other registers.
            let handler = unsafe { std::mem::transmute::<usize, RawHandler>(action.handler) };
            handler(self.signal, self.info, self.context);
        }
    }
}

/// Sends `signal` to this thread. In its own handler, it arrives when that returns.
pub(crate) fn raise(signal: i32) {
    // macOS cannot send one to a thread of Grand Central Dispatch.
    // SAFETY: no arguments are pointers.
    let _is_sent = unsafe { libc::raise(signal) == 0 || libc::kill(libc::getpid(), signal) == 0 };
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
pub(crate) fn without_handlers<T>(work: impl FnOnce() -> T) -> T {
    with_blocked(all() & !mask_with(&FAULTS), work)
}

/// `false` if this thread is in no handler, unless that has unblocked its own signal.
pub(crate) fn may_be_in_handler() -> bool {
    block(0) != 0 || (1..=64).any(|signal| Action::of(signal).flags & libc::SA_NODEFER != 0)
}

/// There is no call that takes a signal back.
#[cfg(not(linux_features))]
pub(super) fn without_write_signals<T>(write: impl FnOnce() -> OsResult<T>) -> OsResult<T> {
    write()
}

/// Runs `write`, and takes back the `SIGPIPE` or `SIGXFSZ` that it raises if it fails.
#[cfg(linux_features)]
pub(super) fn without_write_signals<T>(write: impl FnOnce() -> OsResult<T>) -> OsResult<T> {
    with_blocked(mask_with(&WRITE_FAILURES), || {
        let the_programs = pending();
        write().inspect_err(|error| {
            let raised = match error.0 {
                libc::EPIPE => bit(libc::SIGPIPE),
                libc::EFBIG => bit(libc::SIGXFSZ),
                _ => return,
            };
            let no_wait = super::time::timespec(std::time::Duration::ZERO);
            // SAFETY: the pointers are to a set and a `timespec`, and the null one is optional.
            unsafe { libc::sigtimedwait(&set_of(raised & !the_programs), ptr::null_mut(), &no_wait) };
        })
    })
}
