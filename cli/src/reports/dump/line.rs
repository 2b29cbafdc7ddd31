//! One record, as each format of `dump` has it.

use std::fmt::Write;

use flightline_analysis::Thread;
use flightline_analysis::text::{printable, push_duration};
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::Value;

use crate::table::spaces;
use crate::units;

/// The table indents no further than this.
const MAX_INDENT: u32 = 40;

pub(super) type Fields<'a> = &'a [(&'static str, Value)];

pub(super) struct Line<'a> {
    pub(super) kind: &'static str,
    pub(super) name: &'a str,
    pub(super) thread: &'a Thread,
    pub(super) time: u64,
    pub(super) depth: u32,
    /// Those that are null or false are left out, unless they are a `value`.
    pub(super) fields: Fields<'a>,
}

impl Line<'_> {
    fn fields(&self) -> impl Iterator<Item = &(&'static str, Value)> {
        self.fields
            .iter()
            .filter(|(key, value)| !matches!(value, Value::Null | Value::Bool(false)) || *key == "value")
    }

    /// `tid` is that of its thread, laid out. Entries and exits do without `write!`, which would take most of their time.
    pub(super) fn write_text(&self, out: &mut String, tid: &str) {
        units::push_moment(out, self.time, 14);
        out.extend([tid, spaces(2 * self.depth.min(MAX_INDENT) as usize), self.kind]);
        out.push(' ');
        out.push_str(&printable(self.name));
        for (key, value) in self.fields() {
            // A string takes all.
            let _ = match (*key, value.as_u64()) {
                ("duration_ns", Some(ns)) => {
                    out.push_str("  ");
                    push_duration(out, ns);
                    continue;
                }
                ("from_ns" | "to_ns", Some(ns)) => {
                    write!(out, "  {} {}", &key[..key.len() - 3], units::moment(ns))
                }
                ("value", _) => write!(out, " = {}", printable(&value.to_string())),
                _ if value.is_boolean() => write!(out, "  ({key})"),
                _ => write!(out, "  {key} {}", printable(&value.to_string())),
            };
        }
        out.push('\n');
    }
}

impl Serialize for Line<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("kind", self.kind)?;
        map.serialize_entry("name", self.name)?;
        map.serialize_entry("pid", &self.thread.pid)?;
        map.serialize_entry("tid", &self.thread.tid)?;
        map.serialize_entry("time_ns", &self.time)?;
        map.serialize_entry("depth", &self.depth)?;
        self.fields().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}
