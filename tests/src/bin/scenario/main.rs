//! The programs that the tests record, one for each first argument. Further arguments are theirs.

mod api;
mod basics;
#[cfg(unix)]
mod descriptors;
mod endings;
mod fleet;
#[cfg(unix)]
mod handlers;
mod hostile;
#[cfg(unix)]
mod jumps;
#[cfg(unix)]
mod machine;
mod memory;
mod planted;
mod processes;
#[cfg(unix)]
mod races;
#[cfg(unix)]
mod sampled;
#[cfg(unix)]
mod service;
#[cfg(windows)]
mod windows;

use std::hint::black_box;
use std::io::Read;
use std::time::{Duration, Instant};

use flightline::traced;

#[cfg(windows)]
use self::windows::status;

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

/// Sends `signal` to the calling thread. Unlike libc's `raise`, it never blocks signals for a moment.
#[cfg(unix)]
fn raise(signal: i32) {
    // SAFETY: no arguments are pointers.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), libc::gettid(), signal) };
}

fn write_to(address: usize) {
    // SAFETY: none, on purpose: the fault is what is tested.
    unsafe { std::ptr::with_exposed_provenance_mut::<u8>(address).write_volatile(1) };
}

/// Has `handler` called for `SIGALRM` after so many microseconds, and then again and again. Zero stops that.
#[cfg(unix)]
fn set_timer(microseconds: i64, handler: extern "C" fn(i32)) {
    let every = libc::timeval { tv_sec: 0, tv_usec: microseconds };
    let timer = libc::itimerval { it_interval: every, it_value: every };
    // SAFETY: the pointer is to a timer, and the handlers here make only calls that are safe in one.
    unsafe {
        libc::signal(libc::SIGALRM, handler as usize);
        libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0);
    }
}

/// A field of `/proc/self/status`.
#[cfg(unix)]
fn status(field: &str) -> String {
    field_of(&std::fs::read_to_string("/proc/self/status").unwrap(), field)
}

#[cfg(unix)]
fn field_of(status: &str, field: &str) -> String {
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().to_owned()
}

fn main() {
    let name = std::env::args().nth(1).unwrap();
    let all = [
        api::ALL,
        basics::ALL,
        #[cfg(unix)]
        descriptors::ALL,
        endings::ALL,
        fleet::ALL,
        #[cfg(unix)]
        handlers::ALL,
        hostile::ALL,
        #[cfg(unix)]
        jumps::ALL,
        #[cfg(unix)]
        machine::ALL,
        memory::ALL,
        planted::ALL,
        processes::ALL,
        #[cfg(unix)]
        races::ALL,
        #[cfg(unix)]
        sampled::ALL,
        #[cfg(unix)]
        service::ALL,
        #[cfg(windows)]
        windows::ALL,
    ]
    .concat();
    all.iter().find(|(known, _)| *known == name).expect("a scenario of that name").1();
}

/// Lists functions under their own names.
macro_rules! scenarios {
    ($($(#[$only:meta])? $name:ident),* $(,)?) => {
        pub(crate) const ALL: &[(&str, fn())] = &[$($(#[$only])? (stringify!($name), $name)),*];
    };
}
use scenarios;
