//! Calls as many functions as its argument says, each as often whatever their number, for timing the readers.

use flightline::{Function, mark};

const ROUNDS: usize = 10;
const CALLEES: usize = 4;
const CALLERS_PER_FRAME: usize = 500;

fn main() {
    let count: usize =
        std::env::args().nth(1).and_then(|it| it.parse().ok()).expect("usage: functions COUNT");
    let register = |number: usize| {
        let name = format!("crate{}::module{}::Table<Key{number}>::insert", number % 300, number % 41);
        Function::register(&name, "src/lib.rs", number as u32)
    };
    let functions = Vec::from_iter((0..count).map(register));
    for _ in 0..ROUNDS {
        for frame in functions.chunks(CALLERS_PER_FRAME * (1 + CALLEES)) {
            for family in frame.chunks(1 + CALLEES) {
                let _caller = family[0].enter();
                family[1..].iter().for_each(|callee| drop(callee.enter()));
            }
            mark("frame");
        }
    }
}
