//! The harness that every tracer runs under.
//!
//! A program takes `LOAD on|off compare|threads|sustained|tail|startup CALLS REPEATS`, writes only to its working
//! directory, and prints `name=number` pairs.

mod baseline;
mod clock;
mod compare;
#[cfg(feature = "flightline")]
pub mod flightline;
#[cfg(feature = "instrumented")]
pub mod instrumented;
mod load;
mod program;
mod tail;
pub mod tree;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

pub use load::Load;
pub use program::main;
pub use seq_macro::seq;

/// How many calls make one frame or request, for tracers that need such a unit.
const BATCH: u64 = 10_000;

/// How often each future is polled.
const POLLS: u64 = 10;

/// One tracer, used as its documentation advises. Each traced function is `#[inline(never)]`, and does [`work`] once.
pub trait Tracer {
    /// What must be kept until the end.
    type Session;

    /// Turns the tracer on. Until then it must record nothing.
    fn start(load: Load) -> Self::Session;

    /// Flushes, and counts in the tracer's own output what is left of the `made` calls, marks or polls.
    fn finish(session: Self::Session, load: Load, made: u64) -> Kept;

    /// Surrounds one frame's worth of calls.
    fn batch(calls: impl FnOnce()) {
        calls();
    }

    /// One traced call.
    fn leaf(x: u64) -> u64;

    /// One mark named `frame`.
    fn mark(x: u64) -> u64;

    /// One frame named `request`, from its beginning to its end. Only Flightline's is measured.
    fn frame(x: u64) -> u64 {
        Self::leaf(x)
    }

    /// One sample of a counter. Likewise.
    fn counter(x: u64) -> u64 {
        Self::leaf(x)
    }

    /// One traced call that records an integer and a string.
    fn with_arguments(x: u64, text: &str) -> u64;

    /// So many traced calls in the deep tree: see [`tree!`].
    fn tree(calls: u64);

    /// [`polled`], with each of its polls traced.
    fn future() -> impl Future<Output = u64>;
}

/// The calls, marks or polls that are in a tracer's output.
pub enum Kept {
    /// The tracer means to keep everything, so what is missing was dropped.
    All(u64),
    /// The tracer overwrites its oldest records.
    Recent {
        count: u64,
        /// What it never recorded, if it can tell.
        dropped: Option<u64>,
    },
}

/// One multiplication and one addition, which the optimiser can neither drop nor merge with the next.
#[inline(always)]
pub fn work(x: u64) -> u64 {
    let mut x = x.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(reg) x, options(nomem, nostack, preserves_flags)) };
    x
}

/// A future that is ready at its tenth poll, and takes one `step` in each.
pub fn polled(step: impl Fn(u64) -> u64) -> impl Future<Output = u64> {
    let (mut x, mut polls_left) = (1, POLLS);
    poll_fn(move |_| {
        x = step(x);
        polls_left -= 1;
        if polls_left == 0 { Poll::Ready(x) } else { Poll::Pending }
    })
}

/// [`polled`] with a guard around each poll. A scope that belongs to a thread must not live across an `await`.
pub async fn scoped_polls<G>(enter: impl Fn() -> G) -> u64 {
    let mut future = pin!(polled(work));
    poll_fn(|context| {
        let _guard = enter();
        future.as_mut().poll(context)
    })
    .await
}

/// Exports the `main` of the program at `$path`, for a host to call.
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
