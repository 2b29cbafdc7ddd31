//! What `#[traced]` and `span!` expand to.
//!
//! Generated code names nothing but this module, so it works without `std` or a prelude, and among items that shadow
//! standard names.

mod caller;
mod entry;
mod task;

pub use std::any::type_name_of_val;
pub use std::future::Future;
pub use std::option::Option::None;
pub use std::panic::Location;
pub use std::pin::Pin;
pub use std::primitive::str as Str;
pub use std::{column, file, line};

pub use caller::known_site;
pub use entry::{enter_with, value};
pub use flightline_macros::{enclose_tail, traced_by_parent, traced_last};
pub use task::{Task, Traced, enter_first_poll};

#[cfg(all(flightline_sleds, not(feature = "off")))]
pub use crate::engine::keep;
pub use crate::engine::{Call, Probe};
pub use crate::{
    __flightline_pin_local as pin_local, __flightline_position as position, __flightline_probe as probe,
    __flightline_recorded as recorded,
};

/// What a traced `mod` imports.
pub mod prelude {
    pub use flightline_macros::traced;
}

/// Traces the rest of a block as if it were a function with this name.
///
/// ```
/// # fn load() {}
/// let _loading = flightline::span!("load level");
/// load();
/// ```
///
/// The name is a string literal. The guard ends the call when it is dropped, and is not `Send`. Do not hold it across
/// an `.await`: trace the `async fn` instead, which records each poll.
#[macro_export]
macro_rules! span {
    ($name:literal $(,)?) => {
        $crate::__flightline_span!($name)
    };
}

#[cfg(not(feature = "off"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_span {
    ($name:literal) => {
        $crate::__flightline_probe!(__FLIGHTLINE_SPAN = $name).enter()
    };
}

#[cfg(feature = "off")]
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_span {
    ($name:literal) => {{
        const _: &$crate::__private::Str = $name;
        $crate::__private::Call::none()
    }};
}

/// The `&'static Probe` of the enclosing function, under its own name or the given one.
///
/// `flightline-symbols` knows these items by their names. It keeps their own sleds off, and those of a function that
/// holds a `__FLIGHTLINE_TRACED`.
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_probe {
    () => {{
        // The compiler knows the enclosing function's path only as a part of the type of an item inside it.
        fn __flightline_path() -> &'static $crate::__private::Str {
            $crate::__private::type_name_of_val(&__flightline_path)
        }
        static __FLIGHTLINE_TRACED: $crate::__private::Probe = $crate::__private::Probe::of_item(
            __flightline_path,
            $crate::__private::file!(),
            $crate::__private::line!(),
        );
        &__FLIGHTLINE_TRACED
    }};
    (exported as $marker:ident $($name:literal)?) => {{
        $crate::__flightline_recorded!($marker);
        $crate::__flightline_probe!($($name)?)
    }};
    ($name:literal) => {
        $crate::__flightline_probe!(__FLIGHTLINE_TRACED = $name)
    };
    ($probe:ident = $name:literal) => {{
        static $probe: $crate::__private::Probe =
            $crate::__private::Probe::new(|| $name, $crate::__private::file!(), $crate::__private::line!());
        &$probe
    }};
}

/// Leaves a symbol which says that the enclosing closure or `async` block is the attribute's, and not the user's; or the
/// one that is given.
#[cfg(all(flightline_sleds, not(feature = "off")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_recorded {
    () => {
        $crate::__flightline_recorded!(__FLIGHTLINE_TRACED)
    };
    ($marker:ident) => {{
        static $marker: () = ();
        $crate::__private::keep(&$marker);
    }};
}

#[cfg(not(all(flightline_sleds, not(feature = "off"))))]
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_recorded {
    ($($marker:ident)?) => {};
}

/// Line, column and file of the invocation, in the order that tells two positions apart soonest.
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_position {
    () => {
        ($crate::__private::line!(), $crate::__private::column!(), $crate::__private::file!())
    };
}

/// Pins a `mut` variable where it is. `pin!` would move it, which in a debug build leaves a copy on the stack.
#[doc(hidden)]
#[macro_export]
macro_rules! __flightline_pin_local {
    ($variable:ident) => {
        // SAFETY: the attribute has just declared the variable, and this hides it for the rest of its scope.
        let $variable = unsafe { $crate::__private::Pin::new_unchecked(&mut $variable) };
    };
}

/// `!`, which stable Rust lets us write only as what a function returns.
pub type Never = <fn() -> ! as Returns>::Output;

/// Names a function's return type.
pub trait Returns {
    /// That type.
    type Output;
}

impl<T> Returns for fn() -> T {
    type Output = T;
}

/// The value of a branch that is never taken. Unlike a panic, it does not make the code after it unreachable.
pub fn never_taken<T>() -> T {
    unreachable!("the branch is never taken")
}

/// Calls `body`. The bound makes it `FnOnce`, so that it may return a borrow of what it captured.
#[inline(always)]
pub fn call_once<R>(body: impl FnOnce() -> R) -> R {
    body()
}
