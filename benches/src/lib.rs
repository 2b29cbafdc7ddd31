//! One leaf function several ways: plain, with two bare readings of the counter (the floor), and traced.
//!
//! They are in a library, as most traced code is.

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::asm;
use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

#[inline(always)]
fn work(number: u64) -> u64 {
    let mut number = number.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
    // SAFETY: no instruction at all. It only keeps the result, and so the call, from being optimised away.
    unsafe { asm!("/* {0} */", inout(reg) number, options(nomem, nostack, preserves_flags)) };
    number
}

#[inline(always)]
fn read_counter() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction writes these two registers and nothing else.
    unsafe {
        asm!("rdtsc", out("rax") _, out("rdx") _, options(nomem, nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction writes this register and nothing else.
    unsafe {
        asm!("mrs {}, cntvct_el0", out(reg) _, options(nomem, nostack, preserves_flags));
    }
}

/// The work alone.
#[inline(never)]
pub fn plain(number: u64) -> u64 {
    work(number)
}

/// The least that any tracer which times calls can add.
#[inline(never)]
pub fn floor(number: u64) -> u64 {
    read_counter();
    let number = work(number);
    read_counter();
    number
}

/// The work in a traced function.
#[flightline::traced]
#[inline(never)]
pub fn traced(number: u64) -> u64 {
    work(number)
}

/// The work and a mark.
#[inline(never)]
pub fn marked(number: u64) -> u64 {
    flightline::mark("frame");
    work(number)
}

/// The work in a frame.
#[inline(never)]
pub fn framed(number: u64) -> u64 {
    let _frame = flightline::frame("request");
    work(number)
}

/// The work and a sample of a counter.
#[inline(never)]
pub fn counted(number: u64) -> u64 {
    flightline::counter("queue", number);
    work(number)
}

/// The work in a function that records an integer and a string.
#[inline(never)]
pub fn with_arguments(number: u64) -> u64 {
    #[flightline::traced(args(number, path))]
    fn described(number: u64, path: &str) -> u64 {
        work(number)
    }
    described(number, black_box("textures/stone.png"))
}

/// The work in a traced future that is ready at its first poll.
#[inline(never)]
pub fn polled(number: u64) -> u64 {
    #[flightline::traced]
    async fn future(number: u64) -> u64 {
        work(number)
    }
    match pin!(future(number)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(number) => number,
        Poll::Pending => unreachable!("it awaits nothing"),
    }
}

/// The allocator is not inlined, as a program's global one is not.
#[inline(never)]
fn work_with_memory(allocator: &dyn GlobalAlloc, number: u64) -> u64 {
    let (allocator, layout) = (black_box(allocator), Layout::new::<[u64; 4]>());
    // SAFETY: the layout has a size, and the memory is freed with it, unless there was none.
    unsafe {
        let memory = black_box(allocator.alloc(layout));
        assert!(!memory.is_null());
        allocator.dealloc(memory, layout);
    }
    work(number)
}

/// The work, with an allocation and its release by the system's allocator.
#[inline(never)]
pub fn allocating(number: u64) -> u64 {
    work_with_memory(&System, number)
}

/// The same through ours.
#[inline(never)]
pub fn counting(number: u64) -> u64 {
    work_with_memory(&flightline::Allocator::new(System), number)
}
