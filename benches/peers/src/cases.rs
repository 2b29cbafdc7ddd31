//! The cases, and how each is timed.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::Barrier;
use std::task::{Context, Waker};
use std::thread;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use core_affinity::CoreId;

use crate::baseline::floor::Baseline as Floor;
use crate::baseline::plain::Baseline as Plain;
use crate::baseline::ticks;
use crate::tree::Walk;
use crate::{BATCH, TEXT, Tracer};

const USAGE: &str = "usage: leaf|tree|threads|marks|arguments|polls|tail|startup on|off CALLS REPEATS";

/// How often each future is polled.
const POLLS: u64 = 10;

/// The most calls that one timing of a baseline makes.
const BASELINE_CALLS: u64 = 1_000_000;

#[derive(Clone, Copy)]
enum Load {
    Leaf,
    Tree,
    Marks,
    Arguments,
    Polls,
}

/// Runs the case that the command line names.
pub fn main<T: Tracer>() {
    let arguments: Vec<String> = std::env::args().collect();
    let [.., case, mode, calls, repeats] = arguments.as_slice() else { panic!("{USAGE}") };
    let (calls, repeats): (u64, u64) = (calls.parse().expect(USAGE), repeats.parse().expect(USAGE));
    assert!(calls.is_multiple_of(BATCH), "CALLS must be a multiple of {BATCH}");

    // Before any pinning, which the tracer's own threads would inherit.
    let session = T::start(mode == "on");
    T::batch(|| _ = black_box(T::leaf(1)));
    if case == "startup" {
        println!("ready_ns={}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos());
        return;
    }

    let cores = core_affinity::get_core_ids().expect("the cores are known");
    let (load, threads) = match case.as_str() {
        "leaf" | "tail" => (Load::Leaf, 1),
        "threads" => (Load::Leaf, 2),
        "tree" => (Load::Tree, 1),
        "marks" => (Load::Marks, 1),
        "arguments" => (Load::Arguments, 1),
        "polls" => (Load::Polls, 1),
        _ => panic!("{USAGE}"),
    };
    assert!(cores.len() >= threads, "this case needs {threads} cores");
    if case == "tail" {
        tail::<Plain>("plain_", cores[0], calls * repeats);
        tail::<T>("", cores[0], calls * repeats);
    } else {
        compare::<T>(load, &cores[..threads], calls, repeats);
    }
    if let Some(dropped) = T::finish(session, 1 + calls * repeats * threads as u64) {
        println!("dropped={dropped}");
    }
}

fn pin_to(core: CoreId) {
    assert!(core_affinity::set_for_current(core), "cannot pin a thread to core {}", core.id);
}

/// Prints the medians, over repeats and threads, of what the floor and the tracer add to a call.
fn compare<T: Tracer>(load: Load, cores: &[CoreId], calls: u64, repeats: u64) {
    let together = Barrier::new(cores.len());
    let time = |run: fn(Load, u64), calls: u64| {
        together.wait();
        let start = Instant::now();
        run(load, calls);
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    let repeat = |_| {
        let few = calls.min(BASELINE_CALLS);
        let plain = time(run::<Plain>, few);
        let (before, traced, after) =
            (time(run::<Floor>, few), time(run::<T>, calls), time(run::<Floor>, few));
        ((before + after) / 2.0 - plain, traced - plain)
    };
    let samples: Vec<(f64, f64)> = thread::scope(|scope| {
        let measure = |&core| {
            scope.spawn(move || {
                pin_to(core);
                (0..repeats).map(repeat).collect::<Vec<_>>()
            })
        };
        let threads: Vec<_> = cores.iter().map(measure).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let median = |value: fn(&(f64, f64)) -> f64| {
        let mut values: Vec<f64> = samples.iter().map(value).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    println!("floor_ns={} added_ns={}", median(|sample| sample.0), median(|sample| sample.1));
    println!("ratio={}", median(|(floor, added)| added / floor));
}

#[inline(never)]
fn run<T: Tracer>(load: Load, calls: u64) {
    #[inline(always)]
    fn chain(call: impl Fn(u64) -> u64) {
        black_box((0..BATCH).fold(black_box(1), |x, _| call(x)));
    }
    for _ in 0..calls / BATCH {
        T::batch(|| match load {
            Load::Leaf => chain(T::leaf),
            Load::Marks => chain(T::mark),
            Load::Arguments => chain(|x| T::with_arguments(x, black_box(TEXT))),
            Load::Tree => Walk::run(T::TREE, BATCH),
            Load::Polls => {
                let mut context = Context::from_waker(Waker::noop());
                for _ in 0..BATCH / POLLS {
                    let future = pin!(T::future(POLLS).expect("this tracer does not trace futures"));
                    let mut future: Pin<&mut dyn Future<Output = u64>> = black_box(future);
                    while future.as_mut().poll(&mut context).is_pending() {}
                }
            }
        });
    }
}

/// Times each call of a new thread on its own. The times include one read of the counter.
fn tail<T: Tracer>(prefix: &'static str, core: CoreId, calls: u64) {
    let measure = move || {
        pin_to(core);
        // Not zero, so that every page is touched now.
        let mut durations = vec![u64::MAX; calls as usize];
        let (start, start_ticks) = (Instant::now(), ticks());
        for batch in durations.chunks_mut(BATCH as usize) {
            T::batch(|| {
                for duration in batch {
                    let before = ticks();
                    black_box(T::leaf(black_box(before)));
                    *duration = ticks() - before;
                }
            });
        }
        let ns_per_tick = start.elapsed().as_nanos() as f64 / (ticks() - start_ticks) as f64;
        let first = durations[0];
        let rest = &mut durations[1..];
        rest.sort_unstable();
        let at = |per_million: usize| rest[(rest.len() - 1) * per_million / 1_000_000];
        let figures = [
            ("first", first),
            ("p50", at(500_000)),
            ("p99.9", at(999_000)),
            ("p99.99", at(999_900)),
            ("worst", at(1_000_000)),
        ];
        for (name, duration) in figures {
            println!("{prefix}{name}={}", duration as f64 * ns_per_tick);
        }
    };
    thread::spawn(measure).join().unwrap();
}
