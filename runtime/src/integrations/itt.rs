//! Mirrors marks, frames and calls to Intel's ITT API, through which VTune collects them.
//!
//! The API is a set of function pointers. Its first use loads the collector that `INTEL_LIBITTNOTIFY64` names and
//! fills them in, leaving null those that the collector lacks. Without a collector nothing here allocates or locks.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{OnceLock, PoisonError, RwLock};

use flightline_format::Text;
use ittapi_sys as sys;

use crate::engine::variable;
use crate::value::TEXT_LIMIT;

/// The most distinct texts and function names. A collector never frees one, and searches them in turn.
const MAX_STRINGS: usize = 4096;

/// The most distinct frame names. Each is a domain, and VTune's hardware sampling takes 64 of those.
const MAX_FRAME_DOMAINS: usize = 62;

/// Stands for every name past those limits.
const OVERFLOW: &CStr = c"(too many names)";

const NO_ID: sys::__itt_id = sys::__itt_id { d1: 0, d2: 0, d3: 0 };

/// Calls a function of the API, if the collector has it.
macro_rules! call {
    ($pointer:ident($($argument:expr),*)) => {
        // SAFETY: the pointers are written only by the API's first use, which `with_collector` has finished or is
        // making. Each use passes handles that the collector made, and other pointers that outlive the call.
        unsafe { sys::$pointer.map(|function| function($($argument),*)) }
    };
}

/// Sends a marker to this thread's track.
pub(crate) fn mark(text: &str) {
    with_collector(|collector| {
        if let (Some(domain), Some(text)) = (collector.domain.if_enabled(), collector.string(text)) {
            call!(__itt_marker_ptr__3_0(domain, NO_ID, text.0, sys::__itt_scope___itt_scope_track));
        }
    });
}

/// Begins a frame in the domain `name`.
pub(crate) fn frame_begin(id: u64, name: &str) {
    with_frame(id, name, |domain, id| _ = call!(__itt_frame_begin_v3_ptr__3_0(domain, id)));
}

/// Ends the frame that began with the same `id` and `name`, on any thread.
pub(crate) fn frame_end(id: u64, name: &str) {
    with_frame(id, name, |domain, id| _ = call!(__itt_frame_end_v3_ptr__3_0(domain, id)));
}

/// Whether marks go anywhere.
#[cfg(feature = "tracing")]
pub(crate) fn has_collector() -> bool {
    with_collector(|_| ()).is_some()
}

/// Whether a collector is loaded and `FLIGHTLINE_ITT` is `calls`.
pub(crate) fn wants_calls() -> bool {
    with_collector(|collector| collector.wants_calls).unwrap_or(false)
}

/// Begins a task on this thread.
pub(crate) fn task_begin(name: &str) {
    with_collector(|collector| {
        if let (Some(domain), Some(name)) = (collector.domain.if_enabled(), collector.string(name)) {
            call!(__itt_task_begin_ptr__3_0(domain, NO_ID, NO_ID, name.0));
        }
    });
}

/// Ends this thread's innermost task.
pub(crate) fn task_end() {
    with_collector(|collector| {
        if let Some(domain) = collector.domain.if_enabled() {
            call!(__itt_task_end_ptr__3_0(domain));
        }
    });
}

fn with_frame(id: u64, name: &str, send: impl FnOnce(*const sys::__itt_domain, &mut sys::__itt_id)) {
    with_collector(|collector| {
        let domain = collector.frame_domains.get(name, MAX_FRAME_DOMAINS, create_domain);
        if let Some(domain) = domain.as_ref().and_then(Handle::if_enabled) {
            // An id of all zeros would mean none.
            send(domain, &mut sys::__itt_id { d1: id, d2: 1, d3: 0 });
        }
    });
}

struct Collector {
    /// Of markers and tasks.
    domain: Handle<sys::__itt_domain>,
    frame_domains: Names<sys::__itt_domain>,
    strings: Names<sys::__itt_string_handle>,
    wants_calls: bool,
}

impl Collector {
    fn load() -> Option<Self> {
        // A set-uid program has no variables, and so loads no library that its caller names.
        variable(c"INTEL_LIBITTNOTIFY64")?;
        let domain = create_domain(c"flightline")?;
        // Making a domain only checks that a collector is named. Any other function loads it, and if that fails, sets
        // every pointer to null.
        call!(__itt_get_timestamp_ptr__3_0());
        // SAFETY: the loading is over, so nothing writes the pointer any more.
        unsafe { sys::__itt_string_handle_create_ptr__3_0 }?;
        let setting = variable(c"FLIGHTLINE_ITT").unwrap_or_default();
        let setting = setting.to_string_lossy();
        let wants_calls = setting.trim().eq_ignore_ascii_case("calls");
        if !wants_calls && !setting.trim().is_empty() && !setting.trim().eq_ignore_ascii_case("marks") {
            use std::io::Write;
            let _ = writeln!(
                std::io::stderr(),
                "flightline: FLIGHTLINE_ITT={setting:?}: expected marks or calls"
            );
        }
        let (frame_domains, strings) = (Names(RwLock::default()), Names(RwLock::default()));
        Some(Self { domain, frame_domains, strings, wants_calls })
    }

    fn string(&self, text: &str) -> Option<Handle<sys::__itt_string_handle>> {
        let create =
            |text: &CStr| call!(__itt_string_handle_create_ptr__3_0(text.as_ptr())).and_then(Handle::new);
        self.strings.get(text, MAX_STRINGS, create)
    }
}

/// Runs `action` if there is a collector, unless this thread is already in here.
///
/// That happens when the allocator or a signal handler is traced. Such a call also ends before the outer use does,
/// so both of its halves are left out and the tasks stay paired.
fn with_collector<R>(action: impl FnOnce(&Collector) -> R) -> Option<R> {
    static COLLECTOR: OnceLock<Option<Collector>> = OnceLock::new();
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

    if matches!(COLLECTOR.get(), Some(None)) || IS_INSIDE.replace(true) {
        return None;
    }
    let result = COLLECTOR.get_or_init(Collector::load).as_ref().map(action);
    IS_INSIDE.set(false);
    result
}

fn create_domain(name: &CStr) -> Option<Handle<sys::__itt_domain>> {
    call!(__itt_domain_create_ptr__3_0(name.as_ptr())).and_then(Handle::new)
}

/// Something that the collector made and never frees. Not null.
struct Handle<T>(*mut T);

// SAFETY: the API lets any thread use a domain or a string handle, whichever thread made it.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    fn new(pointer: *mut T) -> Option<Self> {
        (!pointer.is_null()).then_some(Self(pointer))
    }
}

impl Handle<sys::__itt_domain> {
    /// The domain, unless the collector has turned it off.
    fn if_enabled(&self) -> Option<*const sys::__itt_domain> {
        // SAFETY: the domain lives for ever. The field is volatile in C, whose macros read it in the same way.
        let flags = unsafe { (&raw const (*self.0).flags).read_volatile() };
        (flags != 0).then_some(self.0.cast_const())
    }
}

/// The handles that have been made, by name.
struct Names<T>(RwLock<HashMap<Box<str>, Handle<T>>>);

impl<T> Names<T> {
    fn get(
        &self,
        name: &str,
        limit: usize,
        create: impl Fn(&CStr) -> Option<Handle<T>>,
    ) -> Option<Handle<T>> {
        let name = Text::limited(name, TEXT_LIMIT).as_str();
        if let Some(handle) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return Some(Handle(handle.0));
        }
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= limit {
            return create(OVERFLOW);
        }
        let handle = create(&CString::new(name.replace('\0', "\u{fffd}")).ok()?)?;
        known.insert(name.into(), Handle(handle.0));
        Some(handle)
    }
}
