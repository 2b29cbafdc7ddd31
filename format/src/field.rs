//! The field types that records and events are made of.

use crate::DecodeError;
use crate::bytes::{Input, Sink};

pub(crate) trait Field<'a>: Sized {
    /// Inlined, so that a sink on the hot path stays in registers, but not in a debug build: there it would make
    /// frames too large for a small stack.
    fn put(&self, out: &mut impl Sink);
    fn take(input: &mut Input<'a>) -> Result<Self, DecodeError>;
}

macro_rules! little_endian {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn put(&self, out: &mut impl Sink) {
                out.put(&self.to_le_bytes());
            }

            #[inline]
            fn take(input: &mut Input<'_>) -> Result<Self, DecodeError> {
                input.array().map(Self::from_le_bytes)
            }
        }
    )*};
}

little_endian!(u8, u16, u32, u64, i32, i64, f64);

impl Field<'_> for bool {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&self, out: &mut impl Sink) {
        u8::from(*self).put(out);
    }

    fn take(input: &mut Input<'_>) -> Result<Self, DecodeError> {
        Ok(u8::take(input)? != 0)
    }
}

/// A field that was added to the end of an event, and that earlier files lack.
impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&self, out: &mut impl Sink) {
        // A closure that is not inlined would keep `out` in memory, in the hot path's events too.
        if let Some(field) = self {
            field.put(out);
        }
    }

    fn take(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        (!input.0.is_empty()).then(|| T::take(input)).transpose()
    }
}

/// UTF-8 text that remembers whether it was cut to fit a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    text: &'a str,
    cut: bool,
}

impl<'a> Text<'a> {
    /// The most bytes that the format can hold in one text.
    pub const MAX: usize = 0x7fff;
    const CUT_BIT: u16 = 0x8000;

    /// `text`, cut to [`Text::MAX`] bytes.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self::limited(text, Self::MAX)
    }

    /// `text`, cut at a character boundary to at most `limit` bytes.
    #[inline]
    pub fn limited(text: &'a str, limit: usize) -> Self {
        let mut end = limit.min(Self::MAX);
        if text.len() <= end {
            return Self { text, cut: false };
        }
        while !text.is_char_boundary(end) {
            end -= 1;
        }
        Self { text: &text[..end], cut: true }
    }

    /// The same text, also flagged as cut if `cut` is set.
    #[inline]
    pub fn flagged(self, cut: bool) -> Self {
        Self { cut: self.cut || cut, ..self }
    }

    /// What is left of the text.
    #[inline]
    pub fn as_str(self) -> &'a str {
        self.text
    }

    /// Whether the original was longer.
    #[inline]
    pub fn is_cut(self) -> bool {
        self.cut
    }
}

impl<'a> Field<'a> for Text<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&self, out: &mut impl Sink) {
        (self.text.len() as u16 | if self.cut { Self::CUT_BIT } else { 0 }).put(out);
        out.put(self.text.as_bytes());
    }

    fn take(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        let prefix = u16::take(input)?;
        let bytes = input.take(usize::from(prefix & !Self::CUT_BIT))?;
        let text = str::from_utf8(bytes).map_err(|_| DecodeError::BadField("UTF-8 text"))?;
        Ok(Self { text, cut: prefix & Self::CUT_BIT != 0 })
    }
}

/// A list of up to 255 ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ids<'a>(&'a [[u8; 4]]);

impl<'a> Ids<'a> {
    /// The first 255 of `ids`, each in little-endian bytes.
    pub fn new(ids: &'a [[u8; 4]]) -> Self {
        Self(&ids[..ids.len().min(u8::MAX.into())])
    }

    /// The ids, in order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = u32> {
        self.0.iter().map(|&id| u32::from_le_bytes(id))
    }
}

impl<'a> Field<'a> for Ids<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&self, out: &mut impl Sink) {
        (self.0.len() as u8).put(out);
        out.put(self.0.as_flattened());
    }

    fn take(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        let count = usize::from(u8::take(input)?);
        Ok(Self(input.take(4 * count)?.as_chunks().0))
    }
}

/// The value of an argument, a property or a counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
    /// A truth value.
    Bool(bool),
    /// One character.
    Char(char),
    /// A string.
    Text(Text<'a>),
    /// A 128-bit unsigned integer.
    WideUnsigned(u128),
    /// A 128-bit signed integer.
    WideSigned(i128),
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn put_tagged<const N: usize>(tag: u8, bytes: [u8; N], out: &mut impl Sink) {
    out.put(&[tag]);
    out.put(&bytes);
}

impl<'a> Field<'a> for Value<'a> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&self, out: &mut impl Sink) {
        match *self {
            Self::Unsigned(value) => put_tagged(0, value.to_le_bytes(), out),
            Self::Signed(value) => put_tagged(1, value.to_le_bytes(), out),
            Self::Float(value) => put_tagged(2, value.to_le_bytes(), out),
            Self::Bool(value) => put_tagged(3, [u8::from(value)], out),
            Self::Char(value) => put_tagged(4, u32::from(value).to_le_bytes(), out),
            Self::Text(text) => {
                out.put(&[5]);
                text.put(out);
            }
            Self::WideUnsigned(value) => put_tagged(6, value.to_le_bytes(), out),
            Self::WideSigned(value) => put_tagged(7, value.to_le_bytes(), out),
        }
    }

    fn take(input: &mut Input<'a>) -> Result<Self, DecodeError> {
        Ok(match u8::take(input)? {
            0 => Self::Unsigned(Field::take(input)?),
            1 => Self::Signed(Field::take(input)?),
            2 => Self::Float(Field::take(input)?),
            3 => Self::Bool(Field::take(input)?),
            4 => Self::Char(char::from_u32(Field::take(input)?).ok_or(DecodeError::BadField("character"))?),
            5 => Self::Text(Field::take(input)?),
            6 => Self::WideUnsigned(u128::from_le_bytes(input.array()?)),
            7 => Self::WideSigned(i128::from_le_bytes(input.array()?)),
            _ => return Err(DecodeError::BadField("value type")),
        })
    }
}
