//! fastrace: local spans under one root per batch, with a reporter that counts and discards.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fastrace::collector::{Config, Reporter, SpanRecord};
use fastrace::prelude::*;
use peers::{Tracer, polled, tree, work};

static ON: AtomicBool = AtomicBool::new(false);
static REPORTED: AtomicU64 = AtomicU64::new(0);

struct Fastrace;

impl Reporter for Fastrace {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        let events = |span: &SpanRecord| span.events.len() as u64 + u64::from(span.name != "batch");
        REPORTED.fetch_add(spans.iter().map(events).sum(), Relaxed);
    }
}

tree!(
    #[fastrace::trace]
    {}
);

impl Tracer for Fastrace {
    type Session = ();
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) {
        ON.store(on, Relaxed);
        if on {
            fastrace::set_reporter(Fastrace, Config::default());
        }
    }

    fn finish((): (), made: u64) -> Option<u64> {
        fastrace::flush();
        ON.load(Relaxed).then(|| made - REPORTED.load(Relaxed))
    }

    fn batch(events: impl FnOnce()) {
        let root = ON.load(Relaxed).then(|| Span::root("batch", SpanContext::random()));
        let _parent = root.as_ref().map(Span::set_local_parent);
        events();
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        let _span = LocalSpan::enter_with_local_parent("leaf");
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        LocalSpan::add_event(Event::new("frame"));
        work(x)
    }

    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        let _span = LocalSpan::enter_with_local_parent("leaf")
            .with_properties(|| [("x", x.to_string()), ("text", text.to_owned())]);
        work(x)
    }

    fn future(polls: u64) -> Option<impl Future<Output = u64>> {
        Some(polled(polls).enter_on_poll("future"))
    }
}

pub(crate) fn main() {
    peers::main::<Fastrace>();
}
