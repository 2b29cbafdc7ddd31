//! puffin: one outer scope and one frame per batch, with a sink that counts and discards. It has no marks, so a mark
//! is a scope.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use peers::{Kept, Load, Tracer, scoped_polls, tree, work};
use puffin::GlobalProfiler;

// Relaxed: they are read after the measuring threads are joined.
static SCOPES: AtomicU64 = AtomicU64::new(0);
static BATCHES: AtomicU64 = AtomicU64::new(0);

struct Puffin;

impl Tracer for Puffin {
    type Session = ();

    fn start(_load: Load) {
        puffin::set_scopes_on(true);
        GlobalProfiler::lock().add_sink(Box::new(|frame| {
            SCOPES.fetch_add(frame.meta().num_scopes as u64, Relaxed);
        }));
    }

    fn finish((): (), _load: Load, _made: u64) -> Kept {
        Kept::All(SCOPES.load(Relaxed).saturating_sub(BATCHES.load(Relaxed)))
    }

    fn batch(calls: impl FnOnce()) {
        {
            // A thread takes the global lock whenever its outermost scope ends.
            puffin::profile_scope!("batch");
            calls();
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

    tree!({
        puffin::profile_function!();
    });

    fn future() -> impl Future<Output = u64> {
        scoped_polls(|| puffin::profile_scope_custom!("future"))
    }
}

pub(crate) fn main() {
    peers::main::<Puffin>();
}
