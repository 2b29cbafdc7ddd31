//! The writer stands still after it has listed the threads. Meanwhile a new one enters a function, which is filtered out.

use std::sync::Barrier;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use flightline::Config;

#[inline(never)]
fn waits(barrier: &Barrier) {
    barrier.wait();
    barrier.wait();
    std::hint::black_box(());
}

pub(crate) fn run() {
    // SAFETY: the name ends in a zero.
    let symbol = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"hold_writer".as_ptr()) };
    // SAFETY: it is null, or an `atomic_int` of a library that stays loaded.
    let hold = unsafe { symbol.cast::<AtomicI32>().as_ref() }.expect("hold_writer.c is preloaded");
    flightline::start(Config::new().output("t.xray").no_budget().filter("scenes::unlisted::waits")).unwrap();
    flightline::flush().unwrap();

    // Once it has listed a new thread, the writer maps memory for the next.
    hold.store(1, SeqCst);
    flightline::mark("first");
    while hold.load(SeqCst) != 2 {}
    let barrier = Barrier::new(2);
    std::thread::scope(|scope| {
        scope.spawn(|| waits(&barrier));
        barrier.wait();
        flightline::set_filter("-*").unwrap();
        // After this the exits are due to be unpatched.
        std::thread::sleep(Duration::from_millis(1));
        hold.store(0, SeqCst);
        flightline::flush().unwrap();
        barrier.wait();
    });
}
