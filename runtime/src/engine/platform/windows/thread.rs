//! Threads: who they are, whether they live, and room of their own.

use std::ffi::{CStr, c_void};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use windows_sys::Win32::Foundation::{FILETIME, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::{
    self as win, GetCurrentThread, GetCurrentThreadId, WaitForSingleObject,
};

use super::memory::PageBox;
use super::{OsError, OsResult, check, clock, process, thread_names, time};

/// The thread that has run the executable's constructors, or 0 in a DLL. Relaxed: it is set before any other starts.
static MAIN: AtomicU32 = AtomicU32::new(0);

/// When the latest thread was spawned, or 0 once it has begun. Relaxed: it guards no data.
static SPAWNED_NS: AtomicU64 = AtomicU64::new(0);

pub(super) fn set_up(is_in_executable: bool) {
    thread_names::find_calls();
    MAIN.store(if is_in_executable { id() } else { 0 }, Relaxed);
    #[cfg(target_env = "gnu")]
    super::thread_room::find();
}

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { GetCurrentThreadId() }
}

/// Takes over what a call has just opened, or gives that call's error.
///
/// # Safety
///
/// Nothing else closes `handle`.
unsafe fn owned(handle: *mut c_void) -> OsResult<OwnedHandle> {
    // SAFETY: the caller's promise.
    unsafe { HandleOrNull::from_raw_handle(handle) }.try_into().map_err(|_| OsError::last())
}

/// A thread of this process. Its handle keeps any later thread from getting its id.
pub(crate) struct OsThread {
    id: u32,
    /// Without one, the thread is never found to be gone.
    handle: Option<OwnedHandle>,
}

impl OsThread {
    pub(crate) fn current() -> Self {
        let rights = win::THREAD_SYNCHRONIZE | win::THREAD_QUERY_LIMITED_INFORMATION;
        // SAFETY: no arguments are pointers, and the handle is new.
        Self { id: id(), handle: unsafe { owned(win::OpenThread(rights, 0, id())) }.ok() }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn name(&self) -> Option<[u8; 16]> {
        thread_names::get(self.handle.as_ref()?.as_raw_handle())
    }

    /// Whether it has run its last instruction, its destructors included.
    pub(crate) fn is_gone(&self) -> bool {
        // SAFETY: the handle is open.
        self.handle
            .as_ref()
            .is_some_and(|it| unsafe { WaitForSingleObject(it.as_raw_handle(), 0) } == WAIT_OBJECT_0)
    }

    /// The nanoseconds for which it has run, in ticks of the system's timer, or 0 if it has ended.
    pub(crate) fn cpu_time_ns(&self) -> u64 {
        let Some(handle) = self.handle.as_ref().filter(|_| !self.is_gone()) else { return 0 };
        let mut times = [FILETIME::default(); 4];
        let [began, ended, kernel, user] = times.each_mut();
        // SAFETY: the handle is open, and each pointer is to a `FILETIME`.
        unsafe { win::GetThreadTimes(handle.as_raw_handle(), began, ended, kernel, user) };
        cpu_time_in(times).max(1)
    }
}

fn cpu_time_in([_, _, kernel, user]: [FILETIME; 4]) -> u64 {
    time::duration_ns(kernel) + time::duration_ns(user)
}

/// The nanoseconds for which all threads have run, those that have ended too.
pub(crate) fn cpu_time_of_all_ns() -> u64 {
    process::times().map_or(0, cpu_time_in)
}

pub(crate) fn own_name() -> [u8; 16] {
    // SAFETY: no arguments.
    thread_names::get(unsafe { GetCurrentThread() }).unwrap_or_default()
}

/// Whether the calling thread is the process's first. In a DLL that is not known, but Rust names it `main`.
pub(crate) fn is_main(own: &OsThread) -> bool {
    own.id == MAIN.load(Relaxed)
}

pub(crate) fn current_cpu() -> u16 {
    // SAFETY: no arguments.
    unsafe { win::GetCurrentProcessorNumber() as u16 }
}

/// An event that stays set.
struct Latch(OwnedHandle);

impl Latch {
    /// Two handles to a new one.
    fn pair() -> OsResult<(Self, Self)> {
        // SAFETY: the pointers are optional, and the handle is new.
        let event = unsafe { owned(win::CreateEventW(ptr::null(), 1, 0, ptr::null())) }?;
        Ok((Self(event.try_clone().map_err(|_| OsError::last())?), Self(event)))
    }

    fn set(&self) {
        // SAFETY: the handle is open.
        unsafe { win::SetEvent(self.0.as_raw_handle()) };
    }

    fn wait(&self) {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.0.as_raw_handle(), win::INFINITE) };
    }
}

/// A thread of ours. `std::thread` would allocate through the program's allocator.
///
/// It ends only once this is joined or dropped. Otherwise the exit of the process, which follows the end of a recording at
/// once, could kill it in the middle of its own, with a lock held. Under Wine, the process then hangs.
pub(crate) struct Handle {
    thread: OwnedHandle,
    is_done: Latch,
    may_end: Latch,
}

/// Runs `job` on a new thread. That begins only once the loader's lock is free, so the caller must not wait for it.
pub(crate) fn spawn<J: FnOnce() + Send + 'static>(
    name: &'static CStr,
    stack_size: usize,
    job: J,
) -> OsResult<Handle> {
    /// The new thread's argument: its job, and the handle's two latches.
    type Start<J> = (J, Latch, Latch);

    extern "system" fn main<J: FnOnce()>(start: *mut c_void) -> u32 {
        // SAFETY: `spawn` gave it to this thread alone.
        let (job, is_done, may_end) = unsafe { PageBox::<Start<J>>::take_raw(start.cast()) };
        SPAWNED_NS.store(0, Relaxed);
        job();
        is_done.set();
        may_end.wait();
        0
    }

    let ((is_done, its_is_done), (may_end, its_may_end)) = (Latch::pair()?, Latch::pair()?);
    let start = PageBox::<Start<J>>::new((job, its_is_done, its_may_end))?.into_raw();
    SPAWNED_NS.store(clock::monotonic_ns(), Relaxed);
    let flags = win::STACK_SIZE_PARAM_IS_A_RESERVATION;
    // SAFETY: `main` has the signature that is asked for, and takes `start` over. The handle is new.
    let thread = unsafe {
        owned(win::CreateThread(
            ptr::null(),
            stack_size,
            Some(main::<J>),
            start.cast(),
            flags,
            ptr::null_mut(),
        ))
    };
    // SAFETY: no thread has taken it over.
    let thread = thread.inspect_err(|_| drop(unsafe { PageBox::take_raw(start) }))?;
    thread_names::set(&thread, name);
    Ok(Handle { thread, is_done, may_end })
}

/// Whether a thread of ours has been waiting for the loader's lock for so long.
pub(crate) fn has_waited_to_begin(time: Duration) -> bool {
    Some(SPAWNED_NS.load(Relaxed)).is_some_and(|spawned| spawned != 0 && clock::since(spawned) > time)
}

/// The bytes of its stack that the calling thread has not used.
pub(crate) fn stack_left() -> usize {
    let (mut low, mut high) = (0, 0);
    // SAFETY: each pointer is to an integer.
    unsafe { win::GetCurrentThreadStackLimits(&mut low, &mut high) };
    super::stack::stack_pointer().wrapping_sub(low)
}

impl Handle {
    pub(crate) fn join(self) {
        /// A thread cannot end while the loader's lock is held, as it may be by the caller.
        const TIME_TO_END_MS: u32 = 500;
        self.is_done.wait();
        self.may_end.set();
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.thread.as_raw_handle(), TIME_TO_END_MS) };
    }

    /// Pins it to `core`, and says whether the system allows that.
    pub(crate) fn pin_to(&self, core: usize) -> bool {
        // SAFETY: the handle is open.
        core < 64
            && check(unsafe { win::SetThreadAffinityMask(self.thread.as_raw_handle(), 1 << core) }).is_ok()
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.may_end.set();
    }
}
