//! Writes the replies, without allocating.

use std::fmt;

use flightline_format::Sink;
use flightline_format::control::{MAGIC, put, reply};
use flightline_format::{Text, filter};

use super::DEFAULTS;
use super::desk::Letter;
use crate::Summary;
use crate::engine::platform::text::Buffer;
use crate::engine::platform::{clock, process};
use crate::engine::policy::filter::FILTER;
use crate::engine::policy::trigger;
use crate::engine::recording::status::STATUS;
use crate::engine::recording::{self, SETTINGS};

/// What a request has done, as far as the reply depends on it.
pub(super) enum Done {
    Started,
    Saved(Summary),
    Other,
}

fn begin(letter: &mut Letter) {
    letter.clear();
    letter.put(MAGIC);
}

fn put_shown(letter: &mut Letter, name: &str, value: impl fmt::Display) {
    put(letter, name, Buffer::<8192>::formatted(format_args!("{value}")).bytes());
}

fn put_cut(letter: &mut Letter, name: &str, text: Text<'_>) {
    put_shown(letter, name, format_args!("{}{}", text.as_str(), if text.is_cut() { "…" } else { "" }));
}

pub(super) fn refuse(letter: &mut Letter, cause: impl fmt::Display) {
    begin(letter);
    put_shown(letter, reply::ERROR, cause);
}

/// A mistyped glob or rule does nothing, and a server's message about that at its exit would come too late.
fn put_unmatched(letter: &mut Letter) {
    let (filter, settings) = (FILTER.read(), SETTINGS.read());
    let globs = filter.iter().flat_map(|filter| filter.unmatched());
    let rules = settings.iter().flat_map(|settings| trigger::unmatched(settings)).map(|rule| &*rule.text);
    let mut list = Buffer::<1024>::new();
    for (index, text) in globs.chain(rules).enumerate() {
        write!(list, "{}{text}", if index == 0 { "" } else { "," });
    }
    if !list.bytes().is_empty() {
        put_cut(letter, reply::UNMATCHED, list.as_text());
    }
}

/// The state of the process, with any file that the request has saved.
pub(super) fn describe(letter: &mut Letter, done: &Done) {
    begin(letter);
    put(letter, reply::PROGRAM, Buffer::<256>::of(process::program_name()).bytes());
    let is_flight = SETTINGS.read().filter(|_| recording::is_enabled()).map(|settings| settings.is_flight());
    put_shown(
        letter,
        reply::MODE,
        is_flight.map_or("off", |is_flight| if is_flight { "flight" } else { "stream" }),
    );
    let (in_force, defaults) = (FILTER.read(), DEFAULTS.read());
    let filter = match is_flight {
        Some(_) => in_force.as_ref().and_then(|filter| Some(&*filter.changes.last()?.text)),
        None => defaults.as_ref().and_then(|config| config.filter.as_deref()),
    };
    if let Some(text) = filter.filter(|text| !text.is_empty()) {
        put_cut(letter, reply::FILTER, Text::limited(text, filter::MAX_BYTES));
    }
    // Just after a start, nothing has had the time to match.
    if is_flight.is_some() && !matches!(done, Done::Started) {
        put_unmatched(letter);
    }
    let status = STATUS.lock();
    status.file.iter().for_each(|path| put(letter, reply::FILE, path.bytes()));
    status.failure.iter().for_each(|failure| put_shown(letter, reply::FAILURE, failure));
    if is_flight.is_some() {
        put_shown(letter, reply::AGE_NS, clock::since(status.began_ns).as_nanos());
        put_shown(letter, reply::THREADS, status.threads);
        if let Some([events, dropped_calls]) = status.totals {
            put_shown(letter, reply::EVENTS, events);
            put_shown(letter, reply::DROPPED_CALLS, dropped_calls);
        }
    }
    if let Done::Saved(saved) = done {
        put(letter, reply::SAVED, saved.path.as_os_str().as_encoded_bytes());
        put_shown(letter, reply::SAVED_EVENTS, saved.events);
        put_shown(letter, reply::SAVED_DROPPED_CALLS, saved.dropped_calls);
    }
}
