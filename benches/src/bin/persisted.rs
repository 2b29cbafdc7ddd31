//! `persisted DIR…`: what the kernel's write-back costs a thread whose ring is a file in each directory.
//!
//! The kernel would write a ring back about twice a minute. Here `sync` forces it four times a second.

use std::process::Command;
use std::time::{Duration, Instant};

use flightline::{Config, Mode};
use flightline_benches::traced;

/// Calls are timed in batches, so that reading the clock is a small part of the time.
const BATCH: u32 = 16;
const RUN: Duration = Duration::from_secs(2);

fn measure(directory: Option<&str>) -> flightline::Result<()> {
    let config = Config::new().mode(Mode::Flight).output("/dev/null").quiet(true);
    flightline::start(directory.into_iter().fold(config, Config::persist))?;
    // A first lap, which touches every page.
    let mut number = (0..1_000_000).fold(1, |number, _| traced(number));
    let (began, mut batches) = (Instant::now(), Vec::with_capacity(16 << 20));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while began.elapsed() < RUN {
                let synced =
                    Command::new("sync").args(["--file-system", directory.unwrap_or("/dev/shm")]).status();
                assert!(synced.is_ok_and(|status| status.success()));
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        while began.elapsed() < RUN {
            let before = Instant::now();
            number = (0..BATCH).fold(number, |number, _| traced(number));
            batches.push(before.elapsed());
        }
    });
    batches.sort_unstable();
    let at = |share: f64| batches[((batches.len() - 1) as f64 * share) as usize];
    let (place, mean) =
        (directory.unwrap_or("memory"), batches.iter().sum::<Duration>() / batches.len() as u32);
    println!(
        "{place}: {BATCH} calls take {mean:?} on average, {:?} at p99.9 and {:?} at worst",
        at(0.999),
        at(1.0)
    );
    flightline::stop().map(drop)
}

fn main() -> flightline::Result<()> {
    measure(None)?;
    std::env::args().skip(1).try_for_each(|directory| measure(Some(&directory)))
}
