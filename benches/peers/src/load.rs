//! The kinds of work that are traced.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};

use crate::{POLLS, Tracer};

/// Which of a [`Tracer`]'s functions is called.
#[derive(Clone, Copy, PartialEq)]
pub enum Load {
    Leaf,
    Tree,
    Marks,
    Arguments,
    Polls,
    Frames,
    Counters,
}

impl Load {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name {
            "leaf" => Some(Self::Leaf),
            "tree" => Some(Self::Tree),
            "marks" => Some(Self::Marks),
            "arguments" => Some(Self::Arguments),
            "polls" => Some(Self::Polls),
            "frames" => Some(Self::Frames),
            "counters" => Some(Self::Counters),
            _ => None,
        }
    }

    /// Makes one batch of `count` calls, marks or polls. Polls come in whole futures.
    #[inline(never)]
    pub(crate) fn run<T: Tracer>(self, count: u64) {
        #[inline(always)]
        fn chain(count: u64, call: impl Fn(u64) -> u64) {
            black_box((0..count).fold(black_box(1), |x, _| call(x)));
        }
        T::batch(|| match self {
            Self::Leaf => chain(count, T::leaf),
            Self::Marks => chain(count, T::mark),
            Self::Frames => chain(count, T::frame),
            Self::Counters => chain(count, T::counter),
            Self::Arguments => chain(count, |x| T::with_arguments(x, black_box("textures/stone.png"))),
            Self::Tree => T::tree(count),
            Self::Polls => {
                let mut context = Context::from_waker(Waker::noop());
                for _ in 0..count / POLLS {
                    let future = pin!(T::future());
                    let mut future: Pin<&mut dyn Future<Output = u64>> = black_box(future);
                    while future.as_mut().poll(&mut context).is_pending() {}
                }
            }
        });
    }
}
