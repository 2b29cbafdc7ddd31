//! Overlapping requests of known lengths, with snapshots at random. It prints what its own clock says of each.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use flightline::{Frame, frame, traced};

use crate::{leaves, number, spawn};

crate::scenarios![planted];

static SEED: AtomicU64 = AtomicU64::new(0);
static NEXT_ID: AtomicU64 = AtomicU64::new(0);
static HAS_WORKED: AtomicBool = AtomicBool::new(false);
static HAS_POLLED: AtomicBool = AtomicBool::new(false);
static IS_OVER: AtomicBool = AtomicBool::new(false);

fn random(below: u64) -> u64 {
    let state = SEED.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed);
    ((state ^ state >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) % below
}

/// Mostly short, and now and then long enough for the trigger.
fn some_time() -> Duration {
    Duration::from_micros(if random(12) == 0 { 8000 + random(8000) } else { 200 + random(2000) })
}

/// Times a request from outside: nothing that the trace says of it can be longer.
struct Stopwatch(u64, Instant);

impl Stopwatch {
    fn start() -> Self {
        Self(NEXT_ID.fetch_add(1, Relaxed), Instant::now())
    }

    fn stop(self, at_least: Duration) {
        println!("{} {} {}", self.0, at_least.as_nanos(), self.1.elapsed().as_nanos());
    }
}

#[traced(args(id))]
fn work(id: u64, time: Duration) {
    leaves(random(300));
    std::thread::sleep(time);
}

#[traced(args(id))]
fn accept(id: u64) -> Frame {
    frame("request")
}

#[traced(args(id))]
async fn serve(id: u64, time: Duration) {
    let (_request, began) = (frame("request"), Instant::now());
    std::future::poll_fn(|_| if began.elapsed() < time { Poll::Pending } else { Poll::Ready(()) }).await;
}

type Task = (Stopwatch, Duration, Pin<Box<dyn Future<Output = ()> + Send>>);

/// Polls the tasks that all such threads share, and in between overwrites some of its ring.
fn poll_tasks(queue: &Mutex<Vec<Task>>) {
    loop {
        let next = queue.lock().unwrap().pop();
        let (watch, time, mut task) = match next {
            Some(task) if random(4) > 0 || IS_OVER.load(Relaxed) => task,
            None if IS_OVER.load(Relaxed) => return,
            _ => {
                queue.lock().unwrap().extend(next);
                let (watch, time) = (Stopwatch::start(), some_time());
                let task = Box::pin(serve(watch.0, time));
                (watch, time, task as _)
            }
        };
        match task.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(()) => watch.stop(time),
            Poll::Pending => queue.lock().unwrap().insert(0, (watch, time, task)),
        }
        HAS_POLLED.store(true, Relaxed);
        leaves(random(40) * random(40));
        std::thread::sleep(Duration::from_micros(300));
    }
}

/// Arguments: a seed, and whether there are tasks.
fn planted() {
    static QUEUE: Mutex<Vec<Task>> = Mutex::new(Vec::new());
    SEED.store(number(0), Relaxed);
    let (hand_over, handed) = mpsc::channel::<(Stopwatch, Frame)>();
    let worker = |hand_over: mpsc::Sender<_>| {
        while !IS_OVER.load(Relaxed) {
            let (watch, time) = (Stopwatch::start(), some_time());
            let request = accept(watch.0);
            work(watch.0, time);
            HAS_WORKED.store(true, Relaxed);
            if random(4) == 0 {
                hand_over.send((watch, request)).unwrap();
            } else {
                drop(request);
                watch.stop(time);
            }
        }
    };
    let mut threads = Vec::from([hand_over.clone(), hand_over].map(|it| spawn("worker", move || worker(it))));
    // It soon overwrites every sign that it ends the frames of others.
    threads.push(spawn("closer", move || {
        for (watch, request) in handed {
            drop(request);
            watch.stop(Duration::ZERO);
            leaves(random(3000));
        }
    }));
    threads.push(spawn("busy", || {
        while !IS_OVER.load(Relaxed) {
            leaves(2000);
            std::thread::sleep(Duration::from_micros(100));
        }
    }));
    threads.extend((0..2 * number(1)).map(|_| spawn("poller", || poll_tasks(&QUEUE))));
    // A busy machine may start the threads late, and a snapshot from before then has nothing to report on.
    while !HAS_WORKED.load(Relaxed) || number(1) > 0 && !HAS_POLLED.load(Relaxed) {
        std::thread::sleep(Duration::from_millis(1));
    }
    for round in 0..4 {
        std::thread::sleep(Duration::from_millis(1 + random(40)));
        #[cfg(unix)]
        if random(2) == 0 {
            crate::raise(libc::SIGUSR2);
            continue;
        }
        flightline::snapshot(format!("s{round}.xray")).unwrap();
    }
    IS_OVER.store(true, Relaxed);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}
