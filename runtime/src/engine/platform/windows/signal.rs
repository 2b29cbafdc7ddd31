//! Windows has no signals. A crash and Ctrl-C come as calls of ours, which are told by the signals that they are like.

use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use flightline_format::signal;
use windows_sys::Win32::Foundation as status;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS, LPTOP_LEVEL_EXCEPTION_FILTER, SetUnhandledExceptionFilter,
};

use super::KeepErrno;

/// Any signal of another system is taken, so that one setting serves all. The recording says that it has no effect.
pub(crate) fn catchable_named(text: &str) -> Option<i32> {
    let text = text.to_ascii_uppercase();
    signal::number(text.strip_prefix("SIG").unwrap_or(&text)).or(text.parse().ok()).map(i32::from)
}

/// Those that [`Handler`] is told are a trace's already.
pub(crate) fn number_in_trace(signal: u8) -> u8 {
    signal
}

/// Nothing interrupts a thread but its own faults.
pub(crate) fn without_handlers<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(crate) use without_handlers as with_all_blocked;

/// Only an exception's handler can run in the middle of a record.
pub(crate) fn may_be_in_handler() -> bool {
    true
}

/// What is done when the process may be about to end.
pub(crate) trait Handler {
    /// No handler of the thread's has taken an exception.
    fn crashed(signal: u8);
    /// The console asks the process to end. Handlers that were added before ours have yet to be asked.
    fn interrupted(signal: u8);
}

/// The filter that ours has replaced. SeqCst: any thread may crash as soon as ours is installed.
static EARLIER_FILTER: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

fn like(name: &str) -> u8 {
    signal::number(name).unwrap_or(0)
}

unsafe extern "system" fn filter<H: Handler>(exception: *const EXCEPTION_POINTERS) -> i32 {
    let errno = KeepErrno::new();
    super::thread_names::stop_reading();
    // SAFETY: the system passes the exception's record.
    H::crashed(like(match unsafe { (*(*exception).ExceptionRecord).ExceptionCode } {
        status::EXCEPTION_ACCESS_VIOLATION | status::EXCEPTION_STACK_OVERFLOW => "SEGV",
        status::EXCEPTION_IN_PAGE_ERROR => "BUS",
        status::EXCEPTION_ILLEGAL_INSTRUCTION | status::EXCEPTION_PRIV_INSTRUCTION => "ILL",
        status::EXCEPTION_FLT_DENORMAL_OPERAND..=status::EXCEPTION_INT_OVERFLOW => "FPE",
        status::EXCEPTION_BREAKPOINT => "TRAP",
        _ => "ABRT",
    }));
    drop(errno);
    // SAFETY: it is null, or a filter, which gets what it would have got without us.
    unsafe {
        let earlier =
            std::mem::transmute::<*mut c_void, LPTOP_LEVEL_EXCEPTION_FILTER>(EARLIER_FILTER.load(SeqCst));
        earlier.map_or(EXCEPTION_CONTINUE_SEARCH, |earlier| earlier(exception))
    }
}

extern "system" fn on_console_event<H: Handler>(event: u32) -> i32 {
    H::interrupted(like(match event {
        CTRL_C_EVENT => "INT",
        CTRL_BREAK_EVENT => "QUIT",
        CTRL_CLOSE_EVENT => "HUP",
        // A logoff or a shutdown, which a service outlives or hears of otherwise.
        _ => return 0,
    }));
    // Not handled, so that all goes on as without us.
    0
}

/// Has `H` told from now on. It must be called only once, in a binary that stays loaded.
pub(crate) fn install<H: Handler>() {
    // SAFETY: both functions have the signatures that are asked for, and stay where they are.
    let (earlier, _) = unsafe {
        (
            SetUnhandledExceptionFilter(Some(filter::<H>)),
            SetConsoleCtrlHandler(Some(on_console_event::<H>), 1),
        )
    };
    EARLIER_FILTER.store(earlier.map_or(std::ptr::null_mut(), |earlier| earlier as _), SeqCst);
}
