//! A fatal signal, and another way of ending that comes close behind it.

use std::sync::mpsc;
use std::time::Duration;

use crate::processes::Library;
use crate::{argument, field_of, leaves, number, raise, sleep_ms, spawn, spin, write_to};

crate::scenarios![race, race_unload, signal_during_stop, dies_with_a_backlog, overflows_with_a_backlog];

/// Enough that saving them takes a while.
const CALLS: u64 = 100_000;

fn die_of(signal: i32) {
    if signal == libc::SIGSEGV { write_to(8) } else { raise(signal) }
}

/// Has another thread die of `signal`, and returns once that sleeps in a handler. Without one, it never returns.
fn await_fatal(signal: i32, blocks_signals: bool) {
    let (send, receive) = mpsc::channel();
    spawn("victim", move || {
        leaves(1);
        // SAFETY: no arguments.
        send.send(unsafe { libc::gettid() }).unwrap();
        die_of(signal);
    });
    if blocks_signals {
        // SAFETY: the pointers are to a set, and the null one is optional.
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::sigdelset(&mut all, libc::SIGHUP);
            libc::sigdelset(&mut all, libc::SIGSEGV);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        }
    }
    let path = format!("/proc/self/task/{}/status", receive.recv().unwrap());
    let is_in_handler = |status: String| {
        let blocked = u64::from_str_radix(&field_of(&status, "SigBlk"), 16).unwrap();
        blocked >> (signal - 1) & 1 != 0 && field_of(&status, "State") == "S"
    };
    while !std::fs::read_to_string(&path).is_ok_and(is_in_handler) {}
}

/// Arguments: the signal, what `main` does next, whether it blocks signals, and the microseconds until it does it.
fn race() {
    leaves(CALLS);
    await_fatal(number(0) as i32, argument(2) == "blocking");
    spin(Duration::from_micros(number(3)));
    match argument(1).as_str() {
        "return" => {}
        "exit" => std::process::exit(3),
        "stop" => {
            _ = flightline::stop();
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(4) }
        }
        "hangup" => raise(libc::SIGHUP),
        "fault" => write_to(8),
        other => panic!("{other} is no way to end"),
    }
}

/// Arguments: the library that is unloaded, the signal, and whether `main` blocks signals.
fn race_unload() {
    let library = Library::load();
    library.work()(CALLS);
    await_fatal(number(1) as i32, argument(2) == "blocking");
    library.unload();
}

/// In each of so many children, `SIGTERM` arrives at about the moment at which `stop` removes our handler.
fn signal_during_stop() {
    let child = |round: u64| {
        let config = flightline::Config::new().output("/dev/null").buffer(64 << 10).quiet(true);
        if argument(1) == "on" {
            flightline::start(config).unwrap();
        }
        spawn("stopper", || (flightline::stop(), sleep_ms(60_000)));
        while flightline::is_enabled() {}
        spin(Duration::from_nanos(round * 3571 % 120_000));
        // SAFETY: no arguments are pointers.
        unsafe { libc::kill(libc::getpid(), libc::SIGTERM) };
        sleep_ms(10_000);
    };
    for round in 0..number(0) {
        let mut status = 0;
        // SAFETY: this process has one thread, and the pointer is to an integer.
        unsafe {
            match libc::fork() {
                0 => {
                    child(round);
                    libc::_exit(0)
                }
                pid => _ = libc::waitpid(pid, &mut status, 0),
            }
        }
        assert_eq!(status, libc::SIGTERM, "child {round} lived on");
    }
}

fn dies_with_a_backlog() {
    leaves(10 * CALLS);
    println!("ready");
    spawn("victim", || die_of(number(0) as i32)).join().unwrap();
}

fn overflows_with_a_backlog() {
    leaves(10 * CALLS);
    println!("ready");
    crate::endings::overflow(0);
}
