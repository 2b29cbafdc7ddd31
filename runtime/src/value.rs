//! The values that arguments, properties and counters can have.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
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

impl<'a> Value<'a> {
    /// Fills the unused places of an array.
    pub(crate) const FILLER: Self = Self(format::Value::Unsigned(0));

    /// As XRay's own record holds it, if it is an integer that fits.
    #[inline(always)]
    pub(crate) fn as_integer(&self) -> Option<u64> {
        match self.0 {
            format::Value::Unsigned(number) => Some(number),
            format::Value::Signed(number) => Some(number as u64),
            format::Value::WideUnsigned(number) => number.try_into().ok(),
            format::Value::WideSigned(number) => i64::try_from(number).ok().map(|number| number as u64),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn as_argument(self, name: &'a str) -> format::Event<'a> {
        format::Event::Argument { name: format::Text::limited(name, NAME_LIMIT), value: self.0 }
    }

    #[inline]
    pub(crate) fn of_text(text: &'a str) -> Self {
        Self(format::Value::Text(format::Text::limited(text, TEXT_LIMIT)))
    }

    /// Cut where it stops being UTF-8, and flagged: with replacement characters it could pass for another path.
    fn of_os_text(text: &'a OsStr) -> Self {
        let bytes = text.as_encoded_bytes();
        let beginning = &bytes[..bytes.len().min(TEXT_LIMIT)];
        let valid = beginning.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Self(format::Value::Text(format::Text::new(valid).flagged(valid.len() < bytes.len())))
    }
}

/// A type that [`annotate`](crate::annotate) and `#[traced(args(…))]` can record: an integer, a float, `bool`,
/// `char`, a string, a path, an OS string, or a reference, `Box`, `Rc`, `Arc`, `Cow` or `Option` of one. It is not
/// for implementing.
///
/// `None` records nothing. A path or an OS string is cut, and flagged, before its first byte that is not UTF-8.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded in a trace",
    note = "integers, floats, `bool`, `char`, strings, paths and an `Option` of those can",
    note = "record something about it with `args(name = expression)`, or with `flightline::annotate` in the body"
)]
pub trait Recordable {
    #[doc(hidden)]
    fn to_value(&self) -> Option<Value<'_>>;
}

/// A type that [`counter`](crate::counter) takes: a primitive number of up to 64 bits. It is not for
/// implementing.
pub trait Number: Recordable + Copy {}

macro_rules! recordable {
    ($($variant:ident as $wide:ty: $($type:ty),*;)*) => {$($(
        impl Recordable for $type {
            #[inline]
            fn to_value(&self) -> Option<Value<'_>> {
                Some(Value(format::Value::$variant(*self as $wide)))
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

macro_rules! texts {
    ($($constructor:ident: $($type:ty),*;)*) => {$($(
        impl Recordable for $type {
            #[inline]
            fn to_value(&self) -> Option<Value<'_>> {
                Some(Value::$constructor(self.as_ref()))
            }
        }
    )*)*};
}

texts! {
    of_text: str, String;
    of_os_text: OsStr, OsString, Path, PathBuf;
}

macro_rules! pointers {
    ($($type:ty),*) => {$(
        impl<T: Recordable + ?Sized> Recordable for $type {
            #[inline]
            fn to_value(&self) -> Option<Value<'_>> {
                T::to_value(self)
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);

impl<T: Recordable + ToOwned + ?Sized> Recordable for Cow<'_, T> {
    #[inline]
    fn to_value(&self) -> Option<Value<'_>> {
        T::to_value(self)
    }
}

impl<T: Recordable> Recordable for Option<T> {
    #[inline]
    fn to_value(&self) -> Option<Value<'_>> {
        self.as_ref()?.to_value()
    }
}
