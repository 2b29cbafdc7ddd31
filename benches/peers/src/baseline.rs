//! What a tracer is compared with: the same functions with nothing added, and with two reads of the counter.

use crate::clock::ticks;
use crate::{Kept, Load, Tracer, scoped_polls, tree, work};

/// Reads the counter when it is made, and when it is dropped.
struct TwoReads;

impl TwoReads {
    #[inline(always)]
    fn new() -> Self {
        ticks();
        Self
    }
}

impl Drop for TwoReads {
    #[inline(always)]
    fn drop(&mut self) {
        ticks();
    }
}

macro_rules! baseline {
    ($module:ident, $guard:expr) => {
        pub(crate) mod $module {
            use super::*;

            /// Generic, so that it is compiled beside the tracer `T`. From another crate it would be called through a
            /// pointer, which is slower than the direct call that the tracer gets.
            pub(crate) struct Baseline<T>(T);

            impl<T> Tracer for Baseline<T> {
                type Session = ();

                fn start(_load: Load) {}

                fn finish((): (), _load: Load, _made: u64) -> Kept {
                    Kept::All(0)
                }

                #[inline(never)]
                fn leaf(x: u64) -> u64 {
                    let _guard = $guard;
                    work(x)
                }

                #[inline(always)]
                fn mark(x: u64) -> u64 {
                    Self::leaf(x)
                }

                #[inline(always)]
                fn with_arguments(x: u64, _text: &str) -> u64 {
                    Self::leaf(x)
                }

                tree!({
                    let _guard = $guard;
                });

                fn future() -> impl Future<Output = u64> {
                    scoped_polls(|| $guard)
                }
            }
        }
    };
}

baseline!(plain, 0);
baseline!(floor, TwoReads::new());
