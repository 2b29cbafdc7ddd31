//! Tracy with no viewer attached: it queues events in memory without bound, and drops none. It has no switch at run
//! time, so off is a flag in front of each span.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use peers::{Tracer, tree, work};
use tracy_client::{Client, span};

static ON: AtomicBool = AtomicBool::new(false);

struct Tracy;

tree!({
    let _span = ON.load(Relaxed).then(|| span!());
});

impl Tracer for Tracy {
    type Session = Client;
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) -> Client {
        ON.store(on, Relaxed);
        Client::start()
    }

    fn finish(_client: Client, _made: u64) -> Option<u64> {
        None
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
}

pub(crate) fn main() {
    peers::main::<Tracy>();
}
