//! Users' values and text, as the formats need them.

use std::borrow::Cow;
use std::fmt;

use flightline_format::Value;

use crate::model::counting::Uncounted;
use crate::trace::Trace;
use crate::util::value::{plotted, value_text};
use crate::walk::Detail;

/// A value of a kind that every format has.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) enum Scalar {
    Integer(i64),
    /// Never infinite or NaN, which JSON lacks.
    Float(f64),
    Bool(bool),
    Text(Cow<'static, str>),
}

impl From<u64> for Scalar {
    fn from(value: u64) -> Self {
        Self::wide(value)
    }
}

impl From<&'static str> for Scalar {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Scalar {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<Value<'_>> for Scalar {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Unsigned(value) => Self::wide(value),
            Value::Signed(value) => Self::Integer(value),
            Value::WideUnsigned(value) => Self::wide(value),
            Value::WideSigned(value) => Self::wide(value),
            Value::Float(value) if value.is_finite() => Self::Float(value),
            Value::Bool(value) => Self::Bool(value),
            Value::Float(_) | Value::Char(_) | Value::Text(_) => value_text(value).into(),
        }
    }
}

impl Scalar {
    /// Viewers would round or wrap an integer beyond 63 bits, so it becomes its digits.
    fn wide<T: TryInto<i64> + ToString + Copy>(value: T) -> Self {
        value.try_into().map_or_else(|_| value.to_string().into(), Self::Integer)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Bool(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// A point on a counter's track.
#[derive(Clone, Copy)]
pub(super) enum CounterValue {
    Integer(i64),
    Float(f64),
}

impl CounterValue {
    /// `None` if the value cannot be plotted.
    pub(super) fn new(value: Value<'_>) -> Option<Self> {
        if let Scalar::Integer(value) = value.into() {
            Some(Self::Integer(value))
        } else {
            plotted(value).map(Self::Float)
        }
    }
}

pub(super) type Field = (Cow<'static, str>, Scalar);

pub(super) fn field(key: &'static str, value: impl Into<Scalar>) -> Field {
    (key.into(), value.into())
}

pub(super) fn detail_field(trace: &Trace, detail: Detail<'_>) -> Field {
    match detail {
        Detail::Caller(site) => field("caller", trace.site(site).to_string()),
        Detail::Poll(poll) => field("task", poll.task),
        Detail::Argument { name, value } | Detail::Property { name, value } => {
            (name.to_owned().into(), value.into())
        }
    }
}

/// Why the drawn length of a call, a task or a frame is not its duration.
pub(super) fn incompleteness(Uncounted { clipped, abandoned, open }: Uncounted) -> Option<&'static str> {
    match (clipped > 0, abandoned > 0, open > 0) {
        (true, true, _) => Some("clipped, abandoned"),
        (true, false, true) => Some("clipped, open"),
        (true, false, false) => Some("clipped"),
        (false, true, _) => Some("abandoned"),
        (false, false, true) => Some("open"),
        (false, false, false) => None,
    }
}

pub(super) fn incomplete_field(uncounted: Uncounted) -> Option<Field> {
    incompleteness(uncounted).map(|reason| field("incomplete", reason))
}

/// `text`, with a sign of it if it was `cut`.
pub(super) fn with_ellipsis(text: &str, cut: bool) -> Cow<'_, str> {
    if cut { format!("{text}…").into() } else { text.into() }
}
