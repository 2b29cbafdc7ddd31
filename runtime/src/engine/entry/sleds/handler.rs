//! A handler of the program's own, as clang's runtime lets it have.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::Place;
use crate::engine::platform::KeepErrno;
use crate::engine::platform::sleds::sled::Kind;
use crate::engine::platform::sync::AtomicPtr;
use crate::engine::registry::sleds::Choice;

/// A sled that a thread has come to.
#[derive(Clone, Copy, Debug)]
pub enum Hit<'a> {
    /// Either end of a call.
    Function {
        /// 0 is the executable.
        object: u32,
        /// From 1 in each object.
        function: u32,
        /// An `XRayEntryType`.
        kind: u32,
        /// The first one, if the function logs it.
        argument: u64,
    },
    /// A custom event.
    Custom(&'a [u8]),
    /// An event with a type.
    Typed(u64, &'a [u8]),
}

/// Null, or a `fn(Hit<'_>)`. Release and acquire: what the program has prepared for its handler comes before its first call.
static HANDLER: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) fn set(handler: Option<fn(Hit<'_>)>) {
    HANDLER.store(handler.map_or(std::ptr::null_mut(), |handler| handler as *mut ()), Release);
}

pub(crate) fn is_set() -> bool {
    !HANDLER.load(Acquire).is_null()
}

pub(super) fn at_event(hit: Hit<'_>) {
    // SAFETY: `set` has stored such a function or null, which is how an `Option` of one is laid out.
    let handler = unsafe { std::mem::transmute::<*mut (), Option<fn(Hit<'_>)>>(HANDLER.load(Acquire)) };
    if let Some(handler) = handler {
        let _errno = KeepErrno::new();
        handler(hit);
    }
}

pub(super) fn at_sled(Place { object, number, function }: Place, kind: Kind, argument: u64) {
    if function.choice() == Choice::Patched {
        at_event(Hit::Function { object, function: number, kind: kind as u32, argument });
    }
}
