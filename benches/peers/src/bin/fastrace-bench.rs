//! fastrace: local spans under one root per batch, with a reporter that counts and discards.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrace::collector::{Config, Reporter, SpanRecord};
use fastrace::prelude::*;
use peers::{Kept, Load, Tracer, polled, tree, work};

/// With the default of a second, a whole run's spans would wait in fresh memory, and cost a page fault each few dozen.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);

// Relaxed: `ON` is set before the measuring threads are spawned, and `REPORTED` is read after `flush` has joined.
static ON: AtomicBool = AtomicBool::new(false);
static REPORTED: AtomicU64 = AtomicU64::new(0);

struct Fastrace;

impl Reporter for Fastrace {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        let events = |span: &SpanRecord| span.events.len() as u64 + u64::from(span.name != "batch");
        REPORTED.fetch_add(spans.iter().map(events).sum(), Relaxed);
    }
}

impl Tracer for Fastrace {
    type Session = ();

    fn start(_load: Load) {
        ON.store(true, Relaxed);
        fastrace::set_reporter(Fastrace, Config::default().report_interval(REPORT_INTERVAL));
    }

    fn finish((): (), _load: Load, _made: u64) -> Kept {
        fastrace::flush();
        Kept::All(REPORTED.load(Relaxed))
    }

    fn batch(calls: impl FnOnce()) {
        let root = ON.load(Relaxed).then(|| Span::root("batch", SpanContext::random()));
        let _parent = root.as_ref().map(Span::set_local_parent);
        calls();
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

    tree!(
        #[fastrace::trace]
        {}
    );

    fn future() -> impl Future<Output = u64> {
        polled(work).enter_on_poll("future")
    }
}

pub(crate) fn main() {
    peers::main::<Fastrace>();
}
