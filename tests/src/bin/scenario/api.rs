//! The recording API beyond plain calls.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Duration;

use flightline::{Config, Error, Function, Mode, Site, annotate, counter, frame, mark, span, traced};

use crate::{argument, leaf, leaves, number, numbered, pause, sleep_ms, spawn, spin};

crate::scenarios![
    everything,
    long_text,
    unruly_guards,
    filtered,
    short_and_long,
    recursion,
    control,
    restart_under_load,
    hung,
    slow_then_lap,
    slow_often,
    hot_leaf,
    registered_names,
];

#[traced(args(ratio, count, label), caller)]
fn described(ratio: f32, count: i32, label: &str) {
    annotate("cached", true);
}

#[traced]
async fn twice_polled() {
    let mut waited = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut waited, true) { ().into() } else { std::task::Poll::Pending }
    })
    .await;
}

/// One of everything that a program can record.
#[traced]
fn everything() {
    let outer = frame("frame");
    described(0.5, -3, "x");
    {
        let _span = span!("block");
        counter("queue", 7u8);
        counter("load", 0.25);
    }
    let guest = Function::register("guest", "main.lua", 3);
    drop(guest.enter_from(Site::register("main.lua", 9)));
    let inner = frame("frame");
    spawn("closer", move || drop(outer)).join().unwrap();
    drop(inner);
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let mut task = std::pin::pin!(twice_polled());
    while task.as_mut().poll(&mut context).is_pending() {}
    let (_forgotten, _) = (span!("around"), std::mem::forget(span!("forgotten")));
    mark("");
    mark("end");
}

fn long_text() {
    let long = "é".repeat(3000);
    mark(&format!("a{long}"));
    annotate(&long, &long);
    drop(frame(&long));
    drop(Function::register(&long, "file", 1).enter());
    (1..=40).for_each(|length| mark(&"0123456789abcdefghijklmnopqrstuvwxyzABCD"[..length]));
}

#[traced]
fn unruly_guards() {
    let (a, b) = (span!("a"), span!("b"));
    drop(a);
    let c = span!("c");
    let again = Function::register("b", "", 0).enter();
    drop(b);
    leaf(0);
    drop((again, c));
    std::mem::forget(span!("forgotten"));
}

#[traced]
mod math {
    pub(super) fn add() {
        crate::leaf(0);
    }

    pub(super) fn multiply() {
        add();
    }
}

#[traced]
fn filtered() {
    math::multiply();
    if !argument(0).is_empty() {
        assert!(matches!(flightline::set_filter("a,-"), Err(Error::Setting { .. })));
        for filter in std::env::args().skip(2) {
            flightline::set_filter(&filter).unwrap();
            math::multiply();
        }
    }
}

#[traced]
fn short_and_long() {
    #[traced(args(milliseconds))]
    fn wait(milliseconds: u64) {
        leaf(0);
        annotate("waited", true);
        sleep_ms(milliseconds);
    }
    #[traced]
    fn marked() {
        mark("kept");
    }
    wait(0);
    wait(250);
    marked();
    wait(0);
}

fn recursion() {
    #[traced]
    fn descend(depth: u64) {
        if depth > 1 {
            descend(depth - 1);
        } else if argument(1) == "snapshot" {
            leaves(100_000);
            flightline::snapshot("deep.xray").unwrap();
        }
    }
    let deep = std::thread::Builder::new().name("deep".into()).stack_size(256 << 20);
    deep.spawn(|| descend(number(0))).unwrap().join().unwrap();
}

/// Every rule of `start`, `stop`, `flush` and `snapshot`.
#[traced]
fn control() {
    let guest = Function::register("guest", "", 0);
    let config = |name: &str| Config::new().output(name).quiet(true);
    assert!(matches!(flightline::stop(), Err(Error::NotRecording)) && !flightline::is_enabled());
    assert!(matches!(flightline::start(config("a.xray").buffer(3)), Err(Error::Setting { .. })));
    assert!(matches!(flightline::start(config("no/a.xray")), Err(Error::Output { .. })));
    flightline::flush().unwrap();

    flightline::start(config("a.xray")).unwrap();
    assert!(matches!(flightline::start(config("b.xray")), Err(Error::AlreadyRecording)));
    assert!(matches!(flightline::snapshot("b.xray"), Err(Error::NotFlightMode)));
    let (send, receive) = mpsc::channel();
    spawn("other", move || {
        drop(guest.enter());
        send.send(()).unwrap();
        std::thread::park();
    });
    receive.recv().unwrap();
    let open = span!("open");
    flightline::flush().unwrap();
    std::fs::copy("a.xray", "flushed").unwrap();
    let summary = flightline::stop().unwrap();
    assert_eq!((summary.path.to_str(), summary.events, summary.dropped_calls), (Some("a.xray"), 3, 0));
    leaves(5);

    flightline::start(config("b.xray").mode(Mode::Flight)).unwrap();
    let inner = guest.enter();
    drop(open);
    leaf(0);
    drop(inner);
    assert!(matches!(flightline::snapshot("no/c.xray"), Err(Error::Output { .. })));
    assert_eq!(flightline::snapshot("c.xray").unwrap().events, 4);
    assert_eq!(flightline::stop().unwrap().path.to_str(), Some("b.1.xray"));
}

/// Starts and stops so many times, in both modes, while other threads are deep in calls.
fn restart_under_load() {
    static DONE: AtomicBool = AtomicBool::new(false);
    static ROUNDS: AtomicU64 = AtomicU64::new(0);
    #[traced]
    fn nest(depth: u32) {
        let _frame = (depth == 2).then(|| frame("frame"));
        (0..depth.min(2)).for_each(|_| nest(depth - 1));
    }
    let work = || {
        while !DONE.load(Relaxed) {
            nest(6);
            ROUNDS.fetch_add(1, Relaxed);
        }
    };
    let workers = [spawn("a", work), spawn("b", work)];
    for serial in 0..number(0) {
        let config = Config::new().output(format!("r{serial}.xray")).buffer(16 << 10).quiet(true);
        let config = match serial % 4 {
            0 => config.mode(Mode::Flight),
            1 => config.on_full(flightline::OnFull::Wait),
            2 => config.persist("rings"),
            _ => config,
        };
        flightline::start(config).unwrap();
        let before = ROUNDS.load(Relaxed);
        while ROUNDS.load(Relaxed) < before + 4 {
            std::thread::yield_now();
        }
        flightline::stop().unwrap();
    }
    DONE.store(true, Relaxed);
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

/// Laps its ring inside `hung`, with one thread stuck and one ended, and then waits.
#[traced]
fn hung() {
    #[traced]
    fn serve(stuck: &mpsc::Sender<()>) {
        leaves(50_000);
        wait_for_ever(stuck);
    }
    #[traced]
    fn wait_for_ever(stuck: &mpsc::Sender<()>) {
        stuck.send(()).unwrap();
        sleep_ms(1_000_000);
    }
    let (send, receive) = mpsc::channel();
    spawn("stuck", move || serve(&send));
    spawn("ended", || numbered(7)).join().unwrap();
    receive.recv().unwrap();
    (0..50_000).for_each(numbered);
    pause();
}

/// One slow call, frame or gap between marks, after a lead-up and before many laps of the ring.
#[traced]
fn slow_then_lap() {
    #[traced]
    fn handle(slow: bool) {
        leaves(3);
        sleep_ms(if slow { 300 } else { 0 });
    }
    for serial in 0..=20 {
        numbered(serial);
        let _frame = frame("frame");
        handle(serial == 20);
        mark("tick");
    }
    leaves(1_000_000);
}

fn slow_often() {
    for _ in 0..20 {
        let _frame = frame("frame");
        sleep_ms(2);
    }
}

/// Outer calls that spend their time in very short ones, and then, if asked, a quiet time with a few of those.
fn hot_leaf() {
    #[traced]
    fn outer() {
        if crate::argument(2) == "numbered" {
            (0..20_000).for_each(crate::numbered)
        } else {
            leaves(20_000)
        }
        spin(Duration::from_micros(500));
    }
    (0..number(0)).for_each(|_| outer());
    for _ in 0..number(1) {
        sleep_ms(10);
        leaf(0);
    }
}

/// Several threads register the same names at once, and call each of them.
fn registered_names() {
    let register =
        || (0..number(0)).map(|serial| Function::register(&format!("f{serial} \"\\;\x1b"), "", 0)).collect();
    let threads: Vec<_> = (0..4).map(|_| spawn("registrar", register)).collect();
    let handles: Vec<Vec<Function>> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
    assert!(handles.iter().all(|of_one_thread| *of_one_thread == handles[0]));
    handles[0].iter().for_each(|function| drop(function.enter()));
}
