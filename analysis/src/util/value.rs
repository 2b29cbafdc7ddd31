//! Arguments, properties and counter samples, for people and for JSON.

use flightline_format::Value;

/// Arguments or properties by name. A name that is set again has the later value.
pub type Values = serde_json::Map<String, serde_json::Value>;

/// The value as text. A string that was cut ends in `…`.
pub(crate) fn value_text(value: Value<'_>) -> String {
    match value {
        Value::Unsigned(number) => number.to_string(),
        Value::Signed(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}"),
        Value::Bool(truth) => truth.to_string(),
        Value::Char(character) => character.to_string(),
        Value::Text(text) if text.is_cut() => format!("{}…", text.as_str()),
        Value::Text(text) => text.as_str().to_owned(),
        Value::WideUnsigned(number) => number.to_string(),
        Value::WideSigned(number) => number.to_string(),
    }
}

/// The value in JSON. What is not finite, or needs more than 64 bits, becomes a string.
pub fn value_json(value: Value<'_>) -> serde_json::Value {
    let number = match value {
        Value::Unsigned(number) => Some(number.into()),
        Value::Signed(number) => Some(number.into()),
        Value::Float(number) => serde_json::Number::from_f64(number),
        Value::WideUnsigned(number) => serde_json::Number::from_u128(number),
        Value::WideSigned(number) => serde_json::Number::from_i128(number),
        Value::Bool(truth) => return truth.into(),
        Value::Char(_) | Value::Text(_) => None,
    };
    number.map_or_else(|| value_text(value).into(), Into::into)
}

/// A counter's value as a point on its track, if it can be one.
pub(crate) fn plotted(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Unsigned(value) => Some(value as f64),
        Value::Signed(value) => Some(value as f64),
        Value::WideUnsigned(value) => Some(value as f64),
        Value::WideSigned(value) => Some(value as f64),
        Value::Float(value) => value.is_finite().then_some(value),
        Value::Bool(_) | Value::Char(_) | Value::Text(_) => None,
    }
}
