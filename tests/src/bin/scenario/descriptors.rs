//! Programs that count on having their descriptors to themselves.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flightline::{Config, Function, Mode};

use crate::{argument, leaves, number, spawn};

crate::scenarios![closes_descriptors, takes_the_lowest_descriptor, opens_sockets_after_stop, reuses_stderr];

/// Closes every descriptor, as a daemon does, and opens a file of its own on each number. If asked, it first moves
/// the trace away.
fn closes_descriptors() {
    // SAFETY: no arguments are pointers.
    let is_open = |fd: &i32| unsafe { libc::fcntl(*fd, libc::F_GETFD) } >= 0;
    leaves(10);
    flightline::flush().unwrap();
    let own = File::create("own").unwrap();
    // SAFETY: nothing in this program uses a descriptor that is replaced.
    let replace = |fd| _ = unsafe { libc::dup2(own.as_raw_fd(), fd) };
    // A writer that shares the table cannot defend a number that is replaced just as it opens or writes to it. So the free
    // numbers go first, which is slow since the table grows, and the writer's own while it has nothing to do.
    let (in_use, free): (Vec<_>, Vec<_>) = (3..100).partition(is_open);
    free.into_iter().for_each(replace);
    if argument(0) == "moved" {
        fs::rename("t.xray", "moved.xray").unwrap();
    }
    flightline::flush().unwrap();
    in_use.into_iter().for_each(replace);
    leaves(10);
    println!("flushed={}", u8::from(flightline::flush().is_ok()));
    assert!((3..100).all(|fd| is_open(&fd)));
}

/// Expects the lowest free number from each `open`, while another thread has a recording open all that it can.
fn takes_the_lowest_descriptor() {
    let open = || File::open("/dev/null").unwrap().as_raw_fd();
    let lowest = open();
    let recorder = spawn("recorder", || {
        for mode in [Mode::Stream, Mode::Flight].repeat(10) {
            flightline::start(Config::from_env().unwrap().mode(mode)).unwrap();
            (0..4).for_each(|_| spawn("short", || leaves(1)).join().unwrap());
            flightline::stop().unwrap();
        }
    });
    while !recorder.is_finished() {
        assert_eq!(open(), lowest);
    }
    recorder.join().unwrap();
}

#[track_caller]
fn assert_silent(mut socket: &UnixStream) {
    socket.set_nonblocking(true).unwrap();
    let mut bytes = Vec::new();
    _ = socket.read_to_end(&mut bytes);
    assert!(bytes.is_empty(), "a socket got {}", bytes.escape_ascii());
}

/// So many times, stops a persisted recording while threads name functions, and opens sockets that it never writes to.
fn opens_sockets_after_stop() {
    // As a server does, it has the low numbers in use.
    let _in_use: Vec<_> = (0..45).map(|_| File::open("/dev/null").unwrap()).collect();
    for round in 0..number(0) {
        flightline::start(Config::new().output("/dev/null").persist("rings").quiet(true)).unwrap();
        let is_over = &AtomicBool::new(false);
        let sockets = std::thread::scope(|scope| {
            for thread in 0..4 {
                let names = (0..100).take_while(|_| !is_over.load(Relaxed));
                scope.spawn(move || {
                    for name in names {
                        let _ = Function::register(&format!("f{round}_{thread}_{name}"), "", 1);
                        std::thread::yield_now();
                    }
                });
            }
            flightline::stop().unwrap();
            let sockets = [(); 3].map(|()| UnixStream::pair().unwrap());
            is_over.store(true, Relaxed);
            sockets
        });
        sockets.iter().flat_map(|(one, other)| [one, other]).for_each(assert_silent);
    }
}

/// Closes stderr, and gets its number for a socket.
fn reuses_stderr() {
    leaves(3);
    // SAFETY: nothing in this program prints there again, unless it fails.
    unsafe { libc::close(2) };
    let (near, far) = UnixStream::pair().unwrap();
    assert_eq!(near.as_raw_fd(), 2);
    flightline::stop().unwrap();
    assert_silent(&far);
}
