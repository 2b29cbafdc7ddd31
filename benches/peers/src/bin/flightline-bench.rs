//! Flightline. Its mode comes from the environment, as in a user's program.

use flightline::traced;
use peers::{Tracer, polled, tree, work};

struct Flightline;

tree!(
    #[traced]
    {}
);

#[traced]
async fn future(polls: u64) -> u64 {
    polled(polls).await
}

impl Tracer for Flightline {
    type Session = bool;
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) -> bool {
        assert_eq!(flightline::is_enabled(), on, "FLIGHTLINE does not agree with the mode");
        on
    }

    fn finish(on: bool, _made: u64) -> Option<u64> {
        on.then(|| flightline::stop().expect("the trace is written").dropped_calls)
    }

    #[traced]
    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        flightline::mark("frame");
        work(x)
    }

    #[traced(args(x, text))]
    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        work(x)
    }

    fn future(polls: u64) -> Option<impl Future<Output = u64>> {
        Some(future(polls))
    }
}

pub(crate) fn main() {
    peers::main::<Flightline>();
}
