//! The engine of builds that record nothing: those with feature `off`, and those for other platforms.

use std::marker::PhantomData;
use std::path::Path;

use flightline_format::event::TaskOutcome;

use crate::details::Details;
use crate::value::Value;
use crate::{Config, Mode, Result, Summary};

/// Says, once, that this platform cannot record, if `asked` says that the user wanted it to.
#[inline(always)]
fn decline(asked: impl FnOnce() -> bool) {
    #[cfg(not(feature = "off"))]
    if asked() {
        use std::io::Write;
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| {
            let message = "flightline: nothing is recorded: that needs Linux or macOS on x86-64 or AArch64, or Windows on x86-64";
            let _ = writeln!(std::io::stderr(), "{message}");
        });
    }
    #[cfg(feature = "off")]
    let _ = asked;
}

#[inline(always)]
pub(crate) fn is_enabled() -> bool {
    decline(|| {
        use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
        // Relaxed: the flag guards no data. It is set first because reading the environment allocates, and the
        // allocator may be traced.
        static LOOKED: AtomicBool = AtomicBool::new(false);
        !LOOKED.load(Relaxed) && !LOOKED.swap(true, Relaxed) && !matches!(Config::requested(), Ok(None))
    });
    false
}

pub(crate) use is_enabled as takes_marks;

/// The guard of one call. Dropping it records the exit.
#[must_use = "the call ends when this guard is dropped"]
#[derive(Debug)]
pub struct Call(PhantomData<*const ()>);

// As in a build that records, so that code which compiles with one compiles with the other.
// SAFETY: a `Call` holds no data.
unsafe impl Sync for Call {}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {}
}

impl Call {
    #[doc(hidden)]
    #[inline(always)]
    pub fn none() -> Self {
        Self(PhantomData)
    }
}

pub(crate) type OwnCall = Call;

#[doc(hidden)]
pub struct Probe;

#[allow(missing_docs, reason = "the engine that records documents them")]
impl Probe {
    pub const fn new(_name: fn() -> &'static str, _file: &'static str, _line: u32) -> Self {
        Self
    }

    pub const fn of_item(_path: fn() -> &'static str, _file: &'static str, _line: u32) -> Self {
        Self
    }

    #[inline(always)]
    pub fn is_live(&'static self) -> bool {
        is_enabled()
    }

    #[inline(always)]
    pub fn enter(&'static self) -> Call {
        FunctionId.enter()
    }
}

#[inline(always)]
pub(crate) fn try_enter_inline<Arguments>(
    _probe: &Probe,
    _details: Details<'_>,
    _: Arguments,
) -> Option<Call> {
    None
}

pub(crate) const INLINE_ARGUMENTS: Option<usize> = None;

#[inline(always)]
pub(crate) fn enter_with(_probe: &Probe, _details: Details<'_>) -> Call {
    Call::none()
}

#[inline(always)]
pub(crate) fn enter_poll(_probe: &Probe, _task: u64, _first: bool) -> Call {
    Call::none()
}

#[inline(always)]
pub(crate) fn begin_future(_probe: &Probe) -> u64 {
    1
}

#[inline(always)]
pub(crate) unsafe fn end_future(
    _probe: &Probe,
    _handle: u64,
    _outcome: TaskOutcome,
    end_poll: impl FnOnce(),
) {
    end_poll();
}

#[inline(always)]
pub(crate) fn is_relay(_handle: u64) -> bool {
    false
}

#[inline(always)]
pub(crate) unsafe fn task_of(handle: u64) -> u64 {
    handle
}

pub(crate) enum Loan {}

impl Loan {
    #[inline(always)]
    pub(crate) unsafe fn new(_handle: &mut u64, _outer: &std::task::Waker) -> Option<Self> {
        None
    }

    #[inline(always)]
    pub(crate) unsafe fn context<'a, 'b>(&self) -> &'a mut std::task::Context<'b> {
        match *self {}
    }
}

#[inline(always)]
pub(crate) fn begin_flow() -> u64 {
    0
}

#[inline(always)]
pub(crate) fn follow(_id: u64) {}

#[inline(always)]
pub(crate) fn unfollow(_id: u64) {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FunctionId;

impl FunctionId {
    #[inline(always)]
    pub(crate) fn register(_name: &str, _file: &str, _line: u32) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn is_live(self) -> bool {
        is_enabled()
    }

    #[inline(always)]
    pub(crate) fn enter(self) -> Call {
        self.is_live();
        Call::none()
    }

    #[inline(always)]
    pub(crate) fn enter_with(self, _details: Details<'_>) -> Call {
        Call::none()
    }

    #[inline(always)]
    pub(crate) fn begin_task(self) -> u64 {
        1
    }

    #[inline(always)]
    pub(crate) fn end_task(self, _task: u64, _last_poll: Option<Call>) {}
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SiteId;

impl SiteId {
    #[inline(always)]
    pub(crate) fn get(self) -> Option<u32> {
        None
    }

    #[inline(always)]
    pub(crate) fn of(_location: &'static std::panic::Location<'static>) -> Self {
        Self
    }

    #[inline(always)]
    pub(crate) fn register(_file: &str, _line: u32) -> Self {
        Self
    }
}

pub(crate) struct OpenFrame;

impl OpenFrame {
    #[inline(always)]
    pub(crate) fn begin(_name: &str) -> Option<Self> {
        None
    }

    #[inline(always)]
    pub(crate) fn end(&self) {}
}

#[inline(always)]
pub(crate) fn mark(_text: &str) {}

#[inline(always)]
pub(crate) fn counter(_name: &str, _value: Value<'_>) {}

#[inline(always)]
pub(crate) fn annotate(_key: &str, _value: Value<'_>) {}

#[inline(always)]
pub(crate) fn counts_allocations() -> bool {
    false
}

#[inline(always)]
pub(crate) fn allocated(_size: usize, _freed: usize) {}

#[inline(always)]
pub(crate) fn freed(_size: usize) {}

#[inline(always)]
pub(crate) fn start(config: Config) -> Result<()> {
    decline(|| config.mode != Mode::Off || config.control);
    Ok(())
}

#[inline(always)]
pub(crate) fn stop() -> Result<Summary> {
    Ok(Summary { path: Default::default(), events: 0, dropped_calls: 0 })
}

#[inline(always)]
pub(crate) fn flush() -> Result<()> {
    Ok(())
}

#[inline(always)]
pub(crate) fn snapshot(_path: &Path) -> Result<Summary> {
    stop()
}

#[inline(always)]
pub(crate) fn set_filter(_filter: &str) -> Result<()> {
    Ok(())
}

pub(crate) fn variable(name: &std::ffi::CStr) -> Option<std::ffi::OsString> {
    std::env::var_os(name.to_str().ok()?)
}

pub(crate) fn is_snapshot_signal(_text: &str) -> bool {
    true
}
