//! Plain calls, on one thread and on many.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use flightline::{mark, traced};

use crate::{argument, leaf, leaves, number, numbered, pause, sleep_ms, spawn, status};

crate::scenarios![
    nothing,
    calls,
    control_flow,
    tree_on_threads,
    timed,
    idle,
    exit_while_running,
    stalled,
    #[cfg(unix)]
    inspect,
    #[cfg(unix)]
    sequence,
    live_threads,
    short_threads,
];

fn nothing() {}

fn calls() {
    leaves(number(0));
    println!("done");
}

struct Scene;

#[traced]
impl Scene {
    fn early(&self, leave: bool) -> u64 {
        if leave {
            return 0;
        }
        leaf(1)
    }

    fn question(text: &str) -> Result<u64, std::num::ParseIntError> {
        Ok(leaf(text.parse()?))
    }

    fn unwind(depth: u32) {
        if depth == 0 {
            std::panic::resume_unwind(Box::new(()));
        }
        Self::unwind(depth - 1);
    }
}

#[traced]
fn control_flow() {
    Scene.early(true);
    Scene.early(false);
    assert!(Scene::question("x").is_err() && Scene::question("1").is_ok());
    assert!(std::panic::catch_unwind(|| Scene::unwind(2)).is_err());
    mark("frame");
}

/// One round makes 1 call of this, 3 of `branch` and 6 of `leaf`.
#[traced]
fn round() {
    (0..3).for_each(|_| branch());
    mark("frame");
}

#[traced]
fn branch() {
    leaves(2);
}

/// Threads, and rounds on each.
fn tree_on_threads() {
    let (threads, rounds) = (number(0), number(1));
    let work = move || (0..rounds).for_each(|_| round());
    let workers: Vec<_> = (0..threads).map(|index| spawn(&format!("worker-{index}"), work)).collect();
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

/// Sleeps for so many milliseconds in a call, and prints bounds on that call's duration.
fn timed() {
    #[traced]
    fn sleeper() -> Duration {
        let began = Instant::now();
        sleep_ms(number(0));
        began.elapsed()
    }
    leaf(0);
    let began = Instant::now();
    let inside = sleeper();
    let outside = began.elapsed();
    mark("awake");
    println!("inside={} outside={}", inside.as_nanos(), outside.as_nanos());
}

fn idle() {
    spawn("idler", || {
        leaves(3);
        mark("idle");
        std::thread::park();
    });
    pause();
}

/// Leaves, by `exit` or by returning, with one thread ended, one blocked and one still calling.
fn exit_while_running() {
    static FINISHED_CALLS: AtomicU64 = AtomicU64::new(0);
    #[traced]
    fn blocked(barrier: &Barrier) {
        barrier.wait();
        sleep_ms(1_000_000);
    }
    spawn("ended", || leaves(1000)).join().unwrap();
    let barrier = Arc::new(Barrier::new(2));
    let other = barrier.clone();
    spawn("blocked", move || blocked(&other));
    spawn("running", || {
        for number in 0.. {
            numbered(number);
            FINISHED_CALLS.store(number + 1, Relaxed);
        }
    });
    barrier.wait();
    while FINISHED_CALLS.load(Relaxed) < 1000 {}
    println!("finished={}", FINISHED_CALLS.load(Relaxed));
    if argument(0) == "exit" {
        std::process::exit(0);
    }
}

/// Makes rounds twice over while nobody reads the output, and prints the memory after each half.
fn stalled() {
    for half in ["first", "second"] {
        (0..number(0)).for_each(|_| round());
        println!("{half}_kib={}", status("VmRSS"));
    }
    pause();
}

/// Prints what recording would have left in the process.
#[cfg(unix)]
fn inspect() {
    leaves(10);
    mark("frame");
    let open = |thread: std::fs::DirEntry| std::fs::read_dir(thread.path().join("fd")).unwrap().count();
    let descriptors: usize = std::fs::read_dir("/proc/self/task").unwrap().flatten().map(open).sum();
    let caught = u64::from_str_radix(&status("SigCgt"), 16).unwrap() & 0x7fff_ffff;
    let enabled = u8::from(flightline::is_enabled());
    println!("threads={} caught={caught} descriptors={descriptors} enabled={enabled}", status("Threads"));
    pause();
}

/// Makes numbered calls on so many threads for ever, and keeps the count of each in the file `progress`.
#[cfg(unix)]
fn sequence() {
    let file =
        std::fs::File::options().read(true).write(true).create(true).truncate(true).open("progress").unwrap();
    file.set_len(4096).unwrap();
    let fd = std::os::fd::AsRawFd::as_raw_fd(&file);
    // SAFETY: a new mapping of a page of the file, which is only ever used as atomics.
    let counts: &[AtomicU64; 512] = unsafe {
        &*libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, fd, 0)
            .cast()
    };
    #[traced]
    fn count_for_ever(count: &AtomicU64) {
        for number in 0.. {
            numbered(number);
            count.store(number + 1, Relaxed);
            leaves(number % 7);
        }
    }
    for index in 0..number(0) as usize {
        spawn(&format!("counter-{index}"), move || count_for_ever(&counts[8 * index]));
    }
    println!("ready");
    loop {
        sleep_ms(3);
        let _ = flightline::snapshot("snapshot.xray");
    }
}

/// Calls `work` while another thread takes snapshots, if there are any to take. They are `s0.xray` and up.
fn with_snapshots(work: impl FnOnce() + Send + 'static) {
    let worker = spawn("churn", work);
    for serial in 0.. {
        let taken = flightline::snapshot(format!("s{}.xray", serial % 8)).is_ok();
        if !taken || worker.is_finished() {
            break;
        }
        sleep_ms(20);
    }
    worker.join().unwrap();
}

/// So many threads, all alive at once, each of which makes 20 calls.
fn live_threads() {
    with_snapshots(|| {
        let barrier = Arc::new(Barrier::new(number(0) as usize));
        let start = |_| {
            let barrier = barrier.clone();
            spawn("live", move || {
                leaves(10);
                barrier.wait();
                leaves(10);
            })
        };
        (0..number(0)).map(start).collect::<Vec<_>>().into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// So many threads, one after another, each with one numbered call. It prints the peak memory along the way.
fn short_threads() {
    with_snapshots(|| {
        for serial in 0..number(0) {
            spawn("short", move || numbered(serial)).join().unwrap();
            if serial == number(0) / 4 {
                println!("early_kib={}", status("VmHWM"));
            }
        }
        println!("late_kib={}", status("VmHWM"));
    });
}
