//! `inside allocations|computing|switching|shares`: what counting allocations and sampling cost, for `cargo xtask bench`,
//! and the planted shares of `cargo xtask proof samples`.

#[path = "../../peers/whole_program/turns.rs"]
mod turns;

use std::hint::black_box;
use std::sync::mpsc::sync_channel;
use std::time::Instant;

use flightline::traced;
use flightline_benches::{allocating, counting, floor, plain};

use self::turns::take_turns;

type Leaf = fn(u64) -> u64;

#[traced]
#[inline(never)]
fn allocating_call(number: u64) -> u64 {
    allocating(number)
}

#[traced]
#[inline(never)]
fn counting_call(number: u64) -> u64 {
    counting(number)
}

#[traced]
fn repeat(leaf: Leaf, count: u64) {
    black_box((0..count).fold(1, |number, _| black_box(leaf)(number)));
}

/// Prints what counting adds to each allocation of a run of them, and to the only one of a call.
fn allocations() {
    const CALLS: u64 = 10_000;
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let time = |leaf| {
        let began = Instant::now();
        repeat(leaf, CALLS);
        began.elapsed().as_secs_f64() * 1e9 / CALLS as f64
    };
    let pairs: [[Leaf; 2]; 3] = [[plain, floor], [allocating, counting], [allocating_call, counting_call]];
    let rounds: Vec<_> = (0..301).map(|_| pairs.map(|[without, with]| time(with) - time(without))).collect();
    for (index, name) in ["floor_ns", "run_ns", "single_ns"].into_iter().enumerate() {
        let mut added: Vec<f64> = rounds.iter().map(|round| round[index]).collect();
        added.sort_by(f64::total_cmp);
        println!("{name}={}", added[added.len() / 2]);
    }
}

/// Two threads on one core hand a turn back and forth, so each pass has two context switches.
fn switching() {
    let ((ask, asked), (answer, answered)) = (sync_channel(1), sync_channel(1));
    let mut partner =
        Some(move || asked.into_iter().inspect(|()| repeat(plain, 1)).try_for_each(|()| answer.send(())));
    take_turns(1, || {
        // It starts here, to inherit the core.
        partner.take().map(std::thread::spawn);
        repeat(plain, 1);
        ask.send(()).unwrap();
        answered.recv().unwrap();
    });
}

macro_rules! spinners {
    ($($name:ident $factor:literal),*) => {$(
        #[inline(never)]
        fn $name(rounds: u64) {
            black_box((0..rounds).fold(black_box(3u64), |number, _| number.wrapping_mul(number | $factor)));
        }
    )*};
}

spinners!(first 11, second 13, third 19, fourth 21);

/// Each step waits for the one before, so its speed does not depend on where the code is.
#[traced]
fn computing() {
    first(30_000);
}

/// Four functions have their time as 8 : 4 : 2 : 1, beside `memcmp` and the kernel.
fn shares() {
    #[traced]
    fn round(scale: u64, a: &[u8], b: &[u8]) {
        first(8 * scale);
        second(4 * scale);
        third(2 * scale);
        fourth(scale);
        (0..scale / 2000).for_each(|_| assert!(black_box(a) == black_box(b)));
        black_box(std::fs::read("/proc/self/smaps").unwrap());
    }
    let (a, b, began) = (vec![1; 1 << 18], vec![1; 1 << 18], Instant::now());
    // Rounds differ in length, so that no timer can keep step with them.
    for scale in
        (0..).map(|index| 10_000 + index * 7919 % 40_000).take_while(|_| began.elapsed().as_secs() < 11)
    {
        round(scale, &a, &b);
    }
}

fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "allocations" => allocations(),
        "computing" => take_turns(1, computing),
        "switching" => switching(),
        "shares" => shares(),
        other => panic!("nothing is called {other}"),
    }
}
