//! Spans, events and fields of `tracing`, mixed with Flightline's own calls.

use std::fmt;

use tracing::field::Empty;
use tracing::{info, info_span};
use tracing_subscriber::prelude::*;

#[flightline::traced]
fn native(span: &tracing::Span) {
    span.record("status", 200);
    let _inner = info_span!("inner").entered();
}

/// Uses `tracing` while it is being formatted.
struct Talkative;

impl fmt::Debug for Talkative {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let _formatting = info_span!("formatting").entered();
        f.write_str("talkative")
    }
}

pub(crate) fn for_each_line() {
    tracing_subscriber::registry().with(flightline::layer()).init();
    std::io::stdin().lines().for_each(|_| info_span!("line").in_scope(|| println!("done")));
}

pub(crate) fn main() {
    tracing_subscriber::registry().with(flightline::layer()).init();

    let outer = info_span!("outer", id = 7_u64, path = "/a", ratio = 0.5, list = ?[1, 2], status = Empty, late = Empty);
    outer.in_scope(|| {
        info!(bytes = 12, user = "ann", "sent {}", "reply");
        native(&outer);
    });
    outer.in_scope(|| info!("frame"));
    outer.record("late", tracing::field::debug(Talkative));
    drop(outer);

    drop(info_span!("never entered"));
    info!("{}", "é".repeat(2000));
}

pub(crate) fn messages() {
    tracing_subscriber::registry().with(flightline::layer()).init();
    info!(message = "frame");
    info!(message = String::from("say \"owned\""));
    info!(user = "ann", message = "last");
    info!(message = ?"debug");
}
