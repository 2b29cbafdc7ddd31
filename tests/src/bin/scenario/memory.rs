//! Programs that are short of memory, or that have many threads or names.

#![cfg_attr(windows, allow(unused_imports, reason = "some programs are for Unix only"))]

use std::sync::Barrier;

use flightline::Function;

use crate::{argument, leaves, number, pause, spawn, status};

crate::scenarios![
    allocates,
    #[cfg(unix)]
    starved,
    threads_in_turn,
    many_names,
];

/// Allocates 300 MiB while 16 threads that have each made a call are alive.
fn allocates() {
    let together = Barrier::new(17);
    std::thread::scope(|scope| {
        (0..16).for_each(|_| _ = scope.spawn(|| (leaves(1), together.wait(), together.wait())));
        together.wait();
        std::hint::black_box(Vec::<u8>::with_capacity(300 << 20));
        together.wait();
    });
}

/// A thread makes so many calls while the process may map nothing more. The second number is its limit otherwise.
#[cfg(unix)]
fn starved() {
    let (calls, rlim_max) = (number(0), number(1));
    leaves(1);
    flightline::flush().unwrap();
    let starve = move || {
        let size = status("VmSize").parse::<u64>().unwrap() << 10;
        // SAFETY: the pointer is to an `rlimit`.
        let set =
            |rlim_cur| unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, rlim_max }) };
        set(size);
        leaves(calls);
        set(rlim_max);
    };
    spawn("starved", starve).join().unwrap();
}

/// So many threads, one after another, make one call each.
fn threads_in_turn() {
    (0..number(0)).for_each(|_| spawn("short", || leaves(1)).join().unwrap());
    pause();
}

/// Registers so many functions, and makes so many calls of them in turn. If asked, it is then killed.
fn many_names() {
    let register = |index| Function::register(&format!("guest::module{}::f{index}", index % 100), "g.lua", 1);
    let functions: Vec<_> = (0..number(0)).map(register).collect();
    functions.iter().cycle().take(number(1) as usize).for_each(|function| drop(function.enter()));
    #[cfg(unix)]
    if argument(2) == "die" {
        crate::raise(libc::SIGKILL);
    }
}
