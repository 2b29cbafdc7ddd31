//! What was recorded in the kept files. Between them, the scenes bring out every field of the reports.

use std::hint::black_box;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use flightline::{Function, Site, annotate, counter, frame, mark, span, traced};

fn sleep(milliseconds: u64) {
    thread::sleep(Duration::from_millis(milliseconds));
}

fn on_thread(name: &str, work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).expect("a thread can be started")
}

#[traced]
fn spin(microseconds: u64) {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(microseconds) {}
}

#[traced(args(path, size, ratio, is_cached), caller)]
fn load(path: &str, size: usize, ratio: f64, is_cached: bool) {
    annotate("touched", black_box(vec![1u8; size]).len());
    sleep(if is_cached { 0 } else { 8 });
}

#[traced]
fn repack() {
    spin(0);
    sleep(12);
}

#[traced(args(depth))]
fn descend(depth: u32) {
    if depth > 0 {
        descend(depth - 1);
    }
}

/// Frames between marks. One is slow because of a load, and one because of other threads.
#[traced]
pub(crate) fn game() {
    for index in 0..7 {
        mark("frame");
        counter("entities", index * 10);
        spin(200);
        load("level.map", if index == 2 { 1 << 20 } else { 1 }, 0.5, index != 2);
        if index == 4 {
            let loaders = ["loader", "loader-2"].map(|name| on_thread(name, repack));
            loaders.into_iter().for_each(|loader| loader.join().expect("it does not panic"));
        }
    }
    descend(2);
    let _guest = Function::register("script", "main.lua", 1).enter_from(Site::register("main.lua", 7));
    let _outer = span!("outer");
    std::mem::forget(span!("forgotten"));
    mark(&"long ".repeat(1 << 15));
}

#[traced]
async fn fetch(panics: bool) {
    let mut is_ready = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut is_ready, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    if panics {
        std::panic::resume_unwind(Box::new(()));
    }
}

#[traced(args(user))]
async fn handle(user: u32) {
    let _request = frame("request");
    fetch(user == 5).await;
}

/// Requests that complete, one of them late; one is cancelled, one panics, and one never ends.
pub(crate) fn server() {
    let poll = |future: std::pin::Pin<&mut dyn Future<Output = ()>>| {
        future.poll(&mut Context::from_waker(Waker::noop())).is_ready()
    };
    for user in 0..6 {
        let _ = std::panic::catch_unwind(|| {
            let mut request = pin!(handle(user));
            while !poll(request.as_mut()) && user != 4 {
                sleep(if user == 2 { 10 } else { 1 });
            }
        });
    }
    let mut stuck = Box::pin(handle(6));
    poll(stuck.as_mut());
    std::mem::forget(stuck);
    sleep(30);
    spin(0);
}

/// More calls than a small ring holds, on two threads, inside a call that is still open at the slow frame.
#[traced]
pub(crate) fn busy(calls: u32) {
    let (done, finished) = mpsc::channel();
    on_thread("worker", move || {
        (0..calls).for_each(|_| spin(0));
        let _waiting = span!("waiting");
        done.send(()).expect("main waits for it");
        sleep(60_000);
    });
    finished.recv().expect("the worker sends");
    mark("frame");
    (0..calls).for_each(|_| spin(0));
    mark("frame");
    sleep(60);
    mark("frame");
    sleep(100);
}
