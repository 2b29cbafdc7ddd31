//! Flightline's attribute.

use flightline::traced;
use peers::{Kept, Load, Tracer, polled, tree, work};

struct Flightline;

#[traced]
async fn future() -> u64 {
    polled(work).await
}

impl Tracer for Flightline {
    type Session = ();

    fn start(_load: Load) {
        peers::flightline::start();
    }

    fn finish((): (), load: Load, _made: u64) -> Kept {
        peers::flightline::finish(load)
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

    #[inline(never)]
    fn frame(x: u64) -> u64 {
        let _frame = flightline::frame("request");
        work(x)
    }

    #[inline(never)]
    fn counter(x: u64) -> u64 {
        flightline::counter("queue", x);
        work(x)
    }

    #[traced(args(x, text))]
    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        work(x)
    }

    tree!(
        #[traced]
        {}
    );

    fn future() -> impl Future<Output = u64> {
        future()
    }
}

pub(crate) fn main() {
    peers::main::<Flightline>();
}
