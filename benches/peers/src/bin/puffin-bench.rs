//! puffin: one outer scope and one frame per batch, with a sink that counts and discards. It has no instants, so a
//! mark is an empty scope.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use peers::{Tracer, tree, work};
use puffin::GlobalProfiler;

static SCOPES: AtomicU64 = AtomicU64::new(0);
static BATCHES: AtomicU64 = AtomicU64::new(0);

struct Puffin;

tree!({
    puffin::profile_function!();
});

impl Tracer for Puffin {
    type Session = ();
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) {
        puffin::set_scopes_on(on);
        GlobalProfiler::lock().add_sink(Box::new(|frame| {
            SCOPES.fetch_add(frame.meta().num_scopes as u64, Relaxed);
        }));
    }

    fn finish((): (), made: u64) -> Option<u64> {
        puffin::are_scopes_on().then(|| made + BATCHES.load(Relaxed) - SCOPES.load(Relaxed))
    }

    fn batch(events: impl FnOnce()) {
        {
            puffin::profile_scope!("batch");
            events();
        }
        BATCHES.fetch_add(1, Relaxed);
        GlobalProfiler::lock().new_frame();
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        puffin::profile_function!();
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        puffin::profile_scope!("frame");
        work(x)
    }

    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        puffin::profile_function!(format!("{x} {text}"));
        work(x)
    }
}

pub(crate) fn main() {
    peers::main::<Puffin>();
}
