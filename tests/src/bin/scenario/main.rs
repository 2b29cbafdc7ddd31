//! The programs that the tests record, one for each first argument. Further arguments are theirs.

mod api;
mod basics;
mod endings;
mod hostile;
mod machine;
mod processes;

use std::hint::black_box;
use std::io::Read;
use std::time::{Duration, Instant};

use flightline::traced;

#[traced]
fn leaf(number: u64) -> u64 {
    black_box(number)
}

/// A call whose argument lets a test see which calls are missing.
#[traced(args(number))]
fn numbered(number: u64) {
    black_box(number);
}

fn leaves(count: u64) {
    (0..count).for_each(|number| _ = leaf(number));
}

fn argument(index: usize) -> String {
    std::env::args().nth(index + 2).unwrap_or_default()
}

fn number(index: usize) -> u64 {
    argument(index).parse().unwrap()
}

/// Says `ready`, and waits until the test closes standard input.
fn pause() {
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

fn sleep_ms(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

fn spin(duration: Duration) {
    let began = Instant::now();
    while began.elapsed() < duration {}
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::thread::JoinHandle<T> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).unwrap()
}

/// A field of `/proc/self/status`.
fn status(field: &str) -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().to_owned()
}

fn main() {
    let name = std::env::args().nth(1).unwrap();
    let all = [api::ALL, basics::ALL, endings::ALL, hostile::ALL, machine::ALL, processes::ALL].concat();
    all.iter().find(|(known, _)| *known == name).expect("a scenario of that name").1();
}

/// Lists functions under their own names.
macro_rules! scenarios {
    ($($name:ident),* $(,)?) => {
        pub(crate) const ALL: &[(&str, fn())] = &[$((stringify!($name), $name)),*];
    };
}
use scenarios;
