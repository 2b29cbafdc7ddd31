//! What a tracer is compared with: the same functions with nothing added, and with two reads of the counter.

use std::arch::asm;
use std::future::poll_fn;
use std::pin::pin;

use crate::{Tracer, polled, tree, work};

/// Reads the CPU's counter, without waiting for earlier instructions.
#[inline(always)]
pub(crate) fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    {
        let (low, high): (u64, u64);
        // SAFETY: `rdtsc` writes these two registers and nothing else.
        unsafe { asm!("rdtsc", out("rax") low, out("rdx") high, options(nomem, nostack, preserves_flags)) };
        high << 32 | low
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: Linux lets user code read the virtual counter, and only the output register changes.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
        ticks
    }
}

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

            pub(crate) struct Baseline;

            tree!({
                let _guard = $guard;
            });

            impl Tracer for Baseline {
                type Session = ();
                const TREE: &tree::Nodes = &NODES;

                fn start(_on: bool) {}

                fn finish((): (), _made: u64) -> Option<u64> {
                    None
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

                fn future(polls: u64) -> Option<impl Future<Output = u64>> {
                    Some(async move {
                        let mut future = pin!(polled(polls));
                        poll_fn(|context| {
                            let _guard = $guard;
                            future.as_mut().poll(context)
                        })
                        .await
                    })
                }
            }
        }
    };
}

baseline!(plain, 0);
baseline!(floor, TwoReads::new());
