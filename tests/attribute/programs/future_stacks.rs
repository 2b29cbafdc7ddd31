//! Prints how many bytes of stack each chain of futures takes: three of large ones, one with a large output, and
//! last a recursion of small ones.

use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Waker};

macro_rules! chain {
    ($module:ident: $(#[$other:meta])?) => {
        mod $module {
            chain!($(#[$other])? => outermost e d c b a);
        }
    };
    ($(#[$other:meta])? => $innermost:ident) => {
        #[flightline::traced]
        $(#[$other])?
        async fn $innermost(number: u8) {
            let buffer = [number; 64 << 10];
            std::future::ready(()).await;
            std::hint::black_box(&buffer);
        }
    };
    ($(#[$other:meta])? => $outer:ident $inner:ident $($rest:ident)*) => {
        #[flightline::traced(args(number))]
        $(#[$other])?
        pub async fn $outer(number: u8) {
            $inner(number).await;
        }
        chain!($(#[$other])? => $inner $($rest)*);
    };
}

chain!(alone:);
chain!(built_in: #[must_use]);
chain!(beside_macro: #[other_macros::idle]);

#[flightline::traced]
mod large_output {
    type Page = [u8; 64 << 10];

    async fn make() -> Page {
        [0; 64 << 10]
    }

    async fn pass_on() -> Page {
        make().await
    }

    pub async fn outermost() {
        std::hint::black_box(pass_on().await);
    }
}

#[async_recursion::async_recursion]
#[flightline::traced]
async fn recurse(levels: u32) {
    if levels > 1 {
        recurse(levels - 1).await;
    }
}

const PAINTED: usize = 4 << 20;
const PAINT: u8 = 0xa5;

/// Fills the stack below the caller's frame, and gives the lowest address.
#[inline(never)]
fn paint() -> usize {
    let area = [PAINT; PAINTED];
    black_box(&area).as_ptr() as usize
}

fn stack_taken(mut future: Pin<Box<dyn Future<Output = ()>>>) -> usize {
    let lowest = paint();
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
    (lowest..).take_while(|&address| unsafe { (address as *const u8).read_volatile() } == PAINT).fold(PAINTED, |left, _| left - 1)
}

fn main() {
    println!("{}", stack_taken(Box::pin(alone::outermost(1))));
    println!("{}", stack_taken(Box::pin(built_in::outermost(1))));
    println!("{}", stack_taken(Box::pin(beside_macro::outermost(1))));
    println!("{}", stack_taken(Box::pin(large_output::outermost())));
    println!("{}", stack_taken(recurse(4000)));
}
