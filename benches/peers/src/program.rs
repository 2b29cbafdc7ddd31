//! A benchmark program's command line, threads and output.

use std::hint::black_box;
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::baseline::plain::Baseline as Plain;
use crate::compare::{Plan, compare};
use crate::tail::tail;
use crate::{BATCH, Kept, Load, POLLS, Tracer};

const USAGE: &str = "usage: leaf|tree|marks|arguments|polls|frames|counters on|off compare|threads|sustained|tail|startup CALLS REPEATS";

/// The calls that set a tracer's process-wide state up before anything is timed.
const WARM_UP: u64 = POLLS;

/// Runs what the end of the command line asks for.
pub fn main<T: Tracer>() {
    let arguments: Vec<String> = std::env::args().collect();
    let [.., load, switch, method, calls, repeats] = arguments.as_slice() else { panic!("{USAGE}") };
    let load = Load::named(load).expect(USAGE);
    let (calls, repeats): (u64, u64) = (calls.parse().expect(USAGE), repeats.parse().expect(USAGE));

    let session = (switch == "on").then(|| T::start(load));
    if method == "startup" {
        black_box(T::leaf(1));
        let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is set");
        return println!("ready_ns={}", now.as_nanos());
    }
    load.run::<T>(WARM_UP);

    let plan = Plan { load, threads: 1, calls, repeats, turn: BATCH };
    let made = match method.as_str() {
        "compare" => compare::<T>(plan),
        "threads" => compare::<T>(Plan { threads: 2, ..plan }),
        "sustained" => compare::<T>(Plan { turn: 10 * BATCH, ..plan }),
        "tail" => {
            tail::<Plain<T>>("plain_", calls * repeats);
            tail::<T>("", calls * repeats);
            calls * repeats
        }
        _ => panic!("{USAGE}"),
    };
    if let Some(session) = session {
        print_losses(T::finish(session, load, WARM_UP + made), WARM_UP + made);
    }
}

fn print_losses(kept: Kept, made: u64) {
    let (Kept::All(count) | Kept::Recent { count, .. }) = kept;
    assert!(count <= made, "{count} are counted, but only {made} were made");
    println!("kept={count}");
    match kept {
        Kept::All(_) => println!("dropped={}", made - count),
        Kept::Recent { dropped: Some(dropped), .. } => println!("dropped={dropped}"),
        Kept::Recent { dropped: None, .. } => {}
    }
}

/// Runs `measure` on so many new threads at once, each pinned to a core. A tracer's own threads stay unpinned.
pub(crate) fn on_pinned_threads<R: Send>(count: usize, measure: impl Fn() -> R + Sync) -> Vec<R> {
    let cores = core_affinity::get_core_ids().expect("the cores are known");
    assert!(cores.len() >= count, "this case needs {count} cores");
    thread::scope(|scope| {
        let spawn = |&core| {
            let measure = &measure;
            scope.spawn(move || {
                assert!(core_affinity::set_for_current(core), "cannot pin a thread to {core:?}");
                measure()
            })
        };
        let threads: Vec<_> = cores[..count].iter().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().expect("the thread succeeds")).collect()
    })
}
