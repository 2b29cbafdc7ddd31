//! Tracy with a viewer attached, as it is meant to run: without one, its queue grows without bound, and the page
//! faults would be charged to it. It has no switch at run time, so off is a flag in front of each span.

mod viewer;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use peers::{Kept, Load, Tracer, scoped_polls, tree, work};
use tracy_client::{Client, span};

use self::viewer::Viewer;

/// Relaxed: it is set before the measuring threads are spawned.
static ON: AtomicBool = AtomicBool::new(false);

struct Tracy;

impl Tracer for Tracy {
    type Session = (Client, Viewer);

    fn start(_load: Load) -> (Client, Viewer) {
        ON.store(true, Relaxed);
        (Client::start(), Viewer::attach().expect("Tracy takes a viewer"))
    }

    fn finish((_client, viewer): (Client, Viewer), _load: Load, made: u64) -> Kept {
        Kept::All(viewer.count_up_to(made))
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        let _span = ON.load(Relaxed).then(|| span!("leaf"));
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        tracy_client::frame_mark();
        work(x)
    }

    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        let span = span!("leaf");
        span.emit_value(x);
        span.emit_text(text);
        work(x)
    }

    tree!({
        let _span = ON.load(Relaxed).then(|| span!());
    });

    fn future() -> impl Future<Output = u64> {
        scoped_polls(|| span!("future"))
    }
}

pub(crate) fn main() {
    peers::main::<Tracy>();
}
