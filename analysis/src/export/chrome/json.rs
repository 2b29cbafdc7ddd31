//! The pieces of an event, written so that each importer takes them.

use std::io::Write;

use crate::export::fields::{Field, Scalar};

/// JavaScript rounds integers beyond this.
const LARGEST_EXACT_INTEGER: u64 = 1 << 53;

/// Firefox Profiler takes any event of such a name for Chrome's own, and then fails or drops it.
const RESERVED_NAMES: [&str; 9] = [
    "CpuProfile",
    "Profile",
    "ProfileChunk",
    "Screenshot",
    "process_labels",
    "process_name",
    "process_sort_index",
    "thread_name",
    "thread_sort_index",
];

/// Firefox Profiler fails unless the argument of this name is an object.
const RESERVED_KEY: &str = "data";

/// What goes before an event. `json` holds the opening of the list until there is an event to write out.
#[inline]
pub(super) fn separator(json: &[u8]) -> &'static str {
    if json.last() == Some(&b'[') { "\n" } else { ",\n" }
}

/// Adds the member `name`.
pub(super) fn put_name(json: &mut Vec<u8>, name: &str) {
    json.extend_from_slice(br#","name":"#);
    if RESERVED_NAMES.contains(&name) { put_text(json, &format!("{name} ")) } else { put_text(json, name) }
}

/// Ends an event with these `args`.
pub(super) fn end_with(json: &mut Vec<u8>, fields: &[Field]) {
    json.extend_from_slice(br#","args":{"#);
    put_fields(json, fields);
    json.extend_from_slice(b"}}");
}

/// Adds members to an open object.
#[inline]
pub(super) fn put_fields(json: &mut Vec<u8>, fields: &[Field]) {
    for (index, (key, value)) in fields.iter().enumerate() {
        if json.last() != Some(&b'{') {
            json.push(b',');
        }
        if key == RESERVED_KEY {
            put_text(json, &format!("{key} #{}", index + 1))
        } else {
            put_text(json, key)
        }
        json.push(b':');
        match value {
            Scalar::Text(text) => put_text(json, text),
            Scalar::Integer(integer) if integer.unsigned_abs() > LARGEST_EXACT_INTEGER => {
                put_text(json, &integer.to_string());
            }
            Scalar::Float(float) => _ = write!(json, "{float:?}"),
            Scalar::Integer(integer) => put_all(json, [itoa::Buffer::new().format(*integer)]),
            Scalar::Bool(truth) => _ = write!(json, "{truth}"),
        }
    }
}

/// Several times as fast as `write!`.
pub(super) fn put_all<const N: usize>(json: &mut Vec<u8>, pieces: [&str; N]) {
    pieces.into_iter().for_each(|piece| json.extend_from_slice(piece.as_bytes()));
}

pub(super) fn put_text(json: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(&mut *json, text).expect("a string can be written to memory");
    // Perfetto 52 takes a quote after any backslash for an escaped one.
    if text.ends_with('\\') {
        json.truncate(json.len() - br#"\""#.len());
        json.extend_from_slice(br#"u005c""#);
    }
}

/// Written from integers, so that every nanosecond is kept.
#[inline]
pub(super) fn put_microseconds(json: &mut Vec<u8>, ns: u64) {
    json.extend_from_slice(itoa::Buffer::new().format(ns / 1000).as_bytes());
    let digit = |place: u64| b'0' + (ns % 1000 / place % 10) as u8;
    json.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}
