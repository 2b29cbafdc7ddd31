//! The program's own handlers for sleds.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int};
use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};

use flightline::__private::sleds::{self, Hit};

use super::ids::__xray_pack_id;

/// `XRayEntryType::LOG_ARGS_ENTRY`.
const ENTRY_WITH_ARGUMENT: u32 = 3;

// The program's side of these is C, but it promised clang's runtime that they take just these arguments.
pub(super) type FunctionHandler = extern "C" fn(id: u32, kind: u32);
type ArgumentHandler = extern "C" fn(id: u32, kind: u32, argument: u64);
type CustomHandler = extern "C" fn(event: *const u8, size: usize);
type TypedHandler = extern "C" fn(event_type: u64, event: *const u8, size: usize);

/// An atomic `Option<F>`, where `F` is one of those types. SeqCst: see [`update_engine`].
struct Slot<F>(AtomicUsize, PhantomData<F>);

static FUNCTION: Slot<FunctionHandler> = Slot::new();
static ARGUMENT: Slot<ArgumentHandler> = Slot::new();
static CUSTOM: Slot<CustomHandler> = Slot::new();
static TYPED: Slot<TypedHandler> = Slot::new();

impl<F> Slot<F> {
    const fn new() -> Self {
        assert!(size_of::<Option<F>>() == size_of::<usize>());
        Self(AtomicUsize::new(0), PhantomData)
    }

    fn get(&self) -> Option<F> {
        // SAFETY: the word is 0, which is `None` for a function pointer, or it came from `set`.
        unsafe { transmute_copy(&self.0.load(SeqCst)) }
    }

    /// Gives C's result for success.
    fn set(&self, handler: Option<F>) -> c_int {
        // SAFETY: `new` has checked the size, and a function pointer has no padding.
        self.0.store(unsafe { transmute_copy(&handler) }, SeqCst);
        update_engine();
        1
    }
}

/// Without any handler the engine keeps to its hot path. Whoever tells it last looks again afterwards, so it ends up
/// right without a lock, which a handler that removes itself could not take.
fn update_engine() {
    let has_any =
        || [&FUNCTION.0, &ARGUMENT.0, &CUSTOM.0, &TYPED.0].iter().any(|slot| slot.load(SeqCst) != 0);
    loop {
        let had_any = has_any();
        sleds::set_handler(had_any.then_some(dispatch));
        if has_any() == had_any {
            return;
        }
    }
}

fn dispatch(hit: Hit<'_>) {
    match hit {
        Hit::Function { object, function, kind, argument } => {
            let id = __xray_pack_id(function, object);
            if let Some(handler) = ARGUMENT.get().filter(|_| kind == ENTRY_WITH_ARGUMENT) {
                handler(id, kind, argument);
            } else if let Some(handler) = FUNCTION.get() {
                handler(id, kind);
            }
        }
        Hit::Custom(event) => {
            if let Some(handler) = CUSTOM.get() {
                handler(event.as_ptr(), event.len());
            }
        }
        Hit::Typed(event_type, event) => {
            if let Some(handler) = TYPED.get() {
                handler(event_type, event.as_ptr(), event.len());
            }
        }
    }
}

/// A built-in mode takes the place of all handlers when it begins.
pub(super) fn remove_all() {
    FUNCTION.set(None);
    ARGUMENT.set(None);
    CUSTOM.set(None);
    TYPED.set(None);
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn __xray_set_handler(handler: Option<FunctionHandler>) -> c_int {
    FUNCTION.set(handler)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_handler() -> c_int {
    FUNCTION.set(None)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_handler_arg1(handler: Option<ArgumentHandler>) -> c_int {
    ARGUMENT.set(handler)
}

#[unsafe(no_mangle)]
pub(super) extern "C" fn __xray_remove_handler_arg1() -> c_int {
    ARGUMENT.set(None)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_customevent_handler(handler: Option<CustomHandler>) -> c_int {
    CUSTOM.set(handler)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_customevent_handler() -> c_int {
    CUSTOM.set(None)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_set_typedevent_handler(handler: Option<TypedHandler>) -> c_int {
    TYPED.set(handler)
}

#[unsafe(no_mangle)]
extern "C" fn __xray_remove_typedevent_handler() -> c_int {
    TYPED.set(None)
}

/// Numbers descriptions from 0. Like clang's runtime, it tells them apart by their addresses.
#[unsafe(no_mangle)]
extern "C" fn __xray_register_event_type(description: *const c_char) -> u16 {
    static TYPES: Mutex<BTreeMap<usize, u16>> = Mutex::new(BTreeMap::new());
    let mut types = TYPES.lock().unwrap_or_else(PoisonError::into_inner);
    let next = types.len() as u16;
    *types.entry(description.addr()).or_insert(next)
}
