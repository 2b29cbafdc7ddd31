//! The harness that every tracer runs under.
//!
//! A program takes `CASE MODE CALLS REPEATS`, writes only to its working directory, and prints `name=number` pairs.
//! Each case is timed in turns without a tracer, with two bare reads of the CPU's counter (the floor), and with the
//! tracer, so that changes in the machine's speed fall on all three alike.

mod baseline;
mod cases;
#[cfg(feature = "instrumented")]
pub mod instrumented;
pub mod tree;

use std::future::poll_fn;
use std::task::Poll;

pub use cases::main;
pub use seq_macro::seq;

/// How many calls make one frame or request, for tracers that need such a unit.
pub const BATCH: u64 = 10_000;

/// The string argument of [`Tracer::with_arguments`].
pub const TEXT: &str = "textures/stone.png";

/// One tracer, used as its documentation advises. Each function is `#[inline(never)]`, and does [`work`] once.
pub trait Tracer {
    /// What must be kept until the end.
    type Session;

    /// The nodes of the deep tree: see [`tree!`].
    const TREE: &tree::Nodes;

    /// Sets the tracer up. If `on` is false it must record nothing.
    fn start(on: bool) -> Self::Session;

    /// Flushes, and gives how many of the events that were `made` are missing, if that can be known.
    fn finish(session: Self::Session, made: u64) -> Option<u64>;

    /// Surrounds at most [`BATCH`] events.
    fn batch(events: impl FnOnce()) {
        events();
    }

    /// One traced call.
    fn leaf(x: u64) -> u64;

    /// One instant named `frame`.
    fn mark(x: u64) -> u64;

    /// One traced call that records an integer and a string.
    fn with_arguments(x: u64, text: &str) -> u64;

    /// A traced future that awaits [`polled`], if the tracer has such a thing.
    fn future(polls: u64) -> Option<impl Future<Output = u64>> {
        let _ = polls;
        None::<std::future::Ready<u64>>
    }
}

/// One multiplication and one addition, which the optimiser can neither drop nor merge with the next.
#[inline(always)]
pub fn work(x: u64) -> u64 {
    let mut x = x.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) x, options(nomem, nostack, preserves_flags)) };
    x
}

/// A future that is ready at its poll number `polls`, and does [`work`] in each.
pub fn polled(mut polls: u64) -> impl Future<Output = u64> {
    let mut x = 1;
    poll_fn(move |_| {
        x = work(x);
        polls -= 1;
        if polls == 0 { Poll::Ready(x) } else { Poll::Pending }
    })
}

/// Exports the `main` of the program at `$path`, for `host` to call.
#[macro_export]
macro_rules! plugin {
    ($path:literal) => {
        #[path = $path]
        mod program;

        #[unsafe(no_mangle)]
        extern "C" fn run_benchmark() {
            program::main();
        }
    };
}
