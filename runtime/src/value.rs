//! The values that arguments, properties and counters can have.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use flightline_format as format;

/// The most bytes of a mark or a string value that are recorded.
pub(crate) const TEXT_LIMIT: usize = 1024;

/// The most bytes of the name of a frame, counter, argument or property that are recorded.
pub(crate) const NAME_LIMIT: usize = 128;

/// A borrowed value, ready to record.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(pub(crate) format::Value<'a>);

/// A type that [`annotate`](crate::annotate) and `#[traced(args(…))]` can record: an integer, a float, `bool`,
/// `char`, a string, or a reference to one. It is not for implementing.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded in a trace",
    note = "integers, floats, `bool`, `char` and strings can"
)]
pub trait Recordable {
    #[doc(hidden)]
    fn to_value(&self) -> Value<'_>;
}

/// A type that [`counter`](crate::counter) takes: a primitive number of up to 64 bits. It is not for
/// implementing.
pub trait Number: Recordable + Copy {}

macro_rules! recordable {
    ($($variant:ident as $wide:ty: $($type:ty),*;)*) => {$($(
        impl Recordable for $type {
            #[inline]
            fn to_value(&self) -> Value<'_> {
                Value(format::Value::$variant(*self as $wide))
            }
        }
    )*)*};
}

recordable! {
    Unsigned as u64: u8, u16, u32, u64, usize;
    Signed as i64: i8, i16, i32, i64, isize;
    WideUnsigned as u128: u128;
    WideSigned as i128: i128;
    Float as f64: f32, f64;
    Bool as bool: bool;
    Char as char: char;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(impl Number for $type {})*};
}

numbers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

macro_rules! strings {
    ($($type:ty),*) => {$(
        impl Recordable for $type {
            #[inline]
            fn to_value(&self) -> Value<'_> {
                Value(format::Value::Text(format::Text::limited(self, TEXT_LIMIT)))
            }
        }
    )*};
}

strings!(str, String, Cow<'_, str>, Box<str>, Rc<str>, Arc<str>);

impl<T: Recordable + ?Sized> Recordable for &T {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: Recordable + ?Sized> Recordable for &mut T {
    #[inline]
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}
