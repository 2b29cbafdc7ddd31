//! Calls through sleds among those of the attribute, `span!` and `tracing`.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use flightline::{Call, mark, span, traced};
use tracing_subscriber::prelude::*;

use crate::go_on;
use crate::stacks::leaf;

#[traced(args(number))]
#[inline(never)]
fn attributed(number: u64) {
    between();
    go_on();
}

#[inline(never)]
fn between() {
    let _span = span!("spanned");
    inlined();
    mark("here");
}

#[traced]
#[inline(always)]
fn inlined() {
    leaf();
}

#[traced(name = "renamed")]
#[inline(never)]
fn generic<T: Default>() -> T {
    leaf();
    T::default()
}

#[traced]
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn unmangled() {
    go_on();
}

#[traced]
#[unsafe(export_name = "exported.name")]
#[inline(never)]
extern "C" fn exported() {
    go_on();
}

#[inline(never)]
pub(crate) fn own_symbols() {
    unmangled();
    exported();
    go_on();
}

#[traced]
async fn task() {
    let mut is_ready = false;
    std::future::poll_fn(move |_| {
        if std::mem::replace(&mut is_ready, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    leaf();
}

#[inline(never)]
pub(crate) fn mixed() {
    let _frame = flightline::frame("work");
    attributed(7);
    std::hint::black_box(generic::<u8>());
    let mut future = pin!(task());
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}

#[inline(never)]
fn in_span() {
    let _entered = tracing::info_span!("request", id = 3).entered();
    leaf();
}

pub(crate) fn spans() {
    tracing_subscriber::registry().with(flightline::layer()).init();
    in_span();
    in_span();
}

#[inline(never)]
fn begin() -> Call {
    let phase = span!("phase");
    go_on();
    phase
}

#[inline(never)]
pub(crate) fn returned_guard() {
    for _ in 0..3 {
        let _phase = begin();
        leaf();
    }
}
