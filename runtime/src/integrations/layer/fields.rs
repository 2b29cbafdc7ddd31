//! The fields of spans and events, as values and as text.

use std::cell::Cell;
use std::fmt::{self, Debug, Write};

use flightline_format as format;
use tracing_core::field::Visit;
use tracing_core::{Event, Field};

use crate::engine;
use crate::value::{TEXT_LIMIT, Value};

/// The most arguments that the engine records with an entry.
const MAX_ARGUMENTS: usize = 16;

/// A span's fields. `tracing` only lends them, and they must last until the span is entered.
#[derive(Default)]
pub(super) struct Fields(Vec<(&'static str, Owned)>);

enum Owned {
    Scalar(Value<'static>),
    Text(String),
}

impl Owned {
    fn to_value(&self) -> Value<'_> {
        match self {
            Self::Scalar(value) => *value,
            Self::Text(text) => Value::of_text(text),
        }
    }
}

impl Fields {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds `newer` in place of any fields with the same names, so that a long-lived span does not grow.
    pub(super) fn update(&mut self, newer: Self) {
        self.0.retain(|(name, _)| newer.0.iter().all(|(other, _)| other != name));
        self.0.extend(newer.0);
    }

    /// Removes as many fields as can be arguments, and lends them to `enter`.
    pub(super) fn take_arguments<R>(&mut self, enter: impl FnOnce(&[(&str, Value<'_>)]) -> R) -> R {
        let mut arguments = [("", Value::FILLER); MAX_ARGUMENTS];
        for (argument, (name, value)) in arguments.iter_mut().zip(&self.0) {
            *argument = (name, value.to_value());
        }
        let count = self.0.len().min(MAX_ARGUMENTS);
        let entered = enter(&arguments[..count]);
        self.0.drain(..count);
        entered
    }

    /// Removes the fields, and records them as properties of the innermost call.
    pub(super) fn annotate(&mut self) {
        for (name, value) in self.0.drain(..) {
            engine::annotate(name, value.to_value());
        }
    }
}

macro_rules! record_scalars {
    ($($method:ident: $type:ty => $variant:ident,)*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.0.push((field.name(), Owned::Scalar(Value(format::Value::$variant(value)))));
        }
    )*};
}

impl Visit for Fields {
    record_scalars! {
        record_u64: u64 => Unsigned,
        record_i64: i64 => Signed,
        record_u128: u128 => WideUnsigned,
        record_i128: i128 => WideSigned,
        record_f64: f64 => Float,
        record_bool: bool => Bool,
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((field.name(), Owned::Text(beginning(value, ROOM).to_owned())));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let mut text = Bounded(String::new());
        let _ = write!(text, "{value:?}");
        self.0.push((field.name(), Owned::Text(text.0)));
    }
}

/// Lends `event` as one line to `record`: its message, then its other fields as `name=value`.
pub(super) fn with_text(event: &Event<'_>, record: impl FnOnce(&str)) {
    thread_local!(static BUFFER: Cell<String> = const { Cell::new(String::new()) });

    // The buffer is taken out, because formatting a field may raise another event.
    let mut text = Bounded(BUFFER.try_with(Cell::take).unwrap_or_default());
    text.0.clear();
    for takes_message in [true, false] {
        event.record(&mut Line { text: &mut text, takes_message });
    }
    record(&text.0);
    let _ = BUFFER.try_with(|buffer| buffer.set(text.0));
}

/// Appends either an event's message or its other fields.
struct Line<'a> {
    text: &'a mut Bounded,
    takes_message: bool,
}

impl Visit for Line<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if self.takes_message {
            self.record_debug(field, &format_args!("{value}"));
        } else {
            self.record_debug(field, &value);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        let separator = if self.text.0.is_empty() { "" } else { " " };
        let _ = match (field.name(), self.takes_message) {
            ("message", true) => write!(self.text, "{separator}{value:?}"),
            ("message", false) | (_, true) => Ok(()),
            (name, false) => write!(self.text, "{separator}{name}={value:?}"),
        };
    }
}

/// One character more than the engine records, so that it sees and flags a text that was cut.
const ROOM: usize = TEXT_LIMIT + 4;

/// The whole characters of `text` that fit in `room` bytes.
fn beginning(text: &str, room: usize) -> &str {
    format::Text::limited(text, room).as_str()
}

/// Keeps the beginning of what is written. It never fails, since the user's `Debug` may not expect that.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(beginning(text, ROOM - self.0.len()));
        Ok(())
    }
}
