//! Programs with signal handlers of their own, under ours or over it. Each records only if its last argument is a mode.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use flightline::{Config, Mode};

use crate::processes::Library;
use crate::{leaves, raise, spawn, write_to};

crate::scenarios![
    mends_once,
    passes_a_fault_on,
    passes_only_the_number_on,
    terminated_in_ppoll,
    aborts_in_handler,
    faults_together,
    unloads_in_order_of_loading
];

type FullHandler = extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void);

/// The handler that was there before the program's own.
static PREVIOUS: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

fn record() {
    let mode = match std::env::args().next_back().unwrap().as_str() {
        "stream" => Mode::Stream,
        "flight" => Mode::Flight,
        _ => Mode::Off,
    };
    flightline::start(Config::new().output("t.xray").mode(mode)).unwrap();
    leaves(100_000);
}

fn install(signal: i32, handler: usize, flags: i32) {
    // SAFETY: the pointers are to actions, and the handlers here make only calls that are safe in one.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (new.sa_sigaction, new.sa_flags) = (handler, flags);
        libc::sigaction(signal, &new, &mut old);
        PREVIOUS.store(old.sa_sigaction, Relaxed);
    }
}

/// Recovers from one fault with a handler that is good for one, and then faults again if the first argument says so.
fn mends_once() {
    static PAGE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn mend(_: i32) {
        // SAFETY: the page is ours, and nothing refers to it.
        unsafe {
            libc::mprotect(std::ptr::with_exposed_provenance_mut(PAGE.load(Relaxed)), 1, libc::PROT_WRITE)
        };
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping.
    PAGE.store(unsafe { libc::mmap(std::ptr::null_mut(), 1, 0, flags, -1, 0) }.expose_provenance(), Relaxed);
    install(libc::SIGSEGV, mend as *const () as usize, libc::SA_RESETHAND);
    record();
    write_to(PAGE.load(Relaxed));
    leaves(1);
    if crate::argument(0) == "again" {
        write_to(8);
    }
}

/// Has a handler over ours that takes no fault for its own, as a virtual machine's does with those of other code.
fn passes_a_fault_on() {
    extern "C" fn decline(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
        match PREVIOUS.load(Relaxed) {
            libc::SIG_DFL => install(signal, libc::SIG_DFL, 0),
            // SAFETY: it was installed as a handler.
            handler => unsafe { std::mem::transmute::<usize, FullHandler>(handler)(signal, info, context) },
        }
    }
    record();
    install(libc::SIGILL, decline as *const () as usize, libc::SA_SIGINFO);
    // SAFETY: the instruction only raises a signal.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ud2");
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("udf #0");
    }
}

/// Calls the handler that `signal` gave it as C programs do, with whatever is left in the other two registers.
fn passes_only_the_number_on() {
    extern "C" fn first(_: i32) {}
    extern "C" fn second(signal: i32) {
        let left_over = std::ptr::without_provenance_mut::<c_void>(8);
        // SAFETY: it was installed as a handler, and `signal` says that it takes one argument.
        unsafe {
            std::mem::transmute::<usize, FullHandler>(PREVIOUS.load(Relaxed))(
                signal,
                left_over.cast(),
                left_over,
            )
        }
    }
    install(libc::SIGINT, first as *const () as usize, 0);
    record();
    install(libc::SIGINT, second as *const () as usize, 0);
    raise(libc::SIGINT);
}

/// Takes `SIGTERM` only while it waits.
fn terminated_in_ppoll() {
    record();
    // SAFETY: the pointers are to sets, and the null ones are optional.
    unsafe {
        let (mut blocked, none) = std::mem::zeroed();
        libc::sigaddset(&mut blocked, libc::SIGTERM);
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, std::ptr::null_mut());
        raise(libc::SIGTERM);
        libc::ppoll(std::ptr::null_mut(), 0, std::ptr::null(), &none);
        libc::_exit(0);
    }
}

fn aborts_in_handler() {
    extern "C" fn abort(_: i32) {
        std::process::abort();
    }
    install(libc::SIGSEGV, abort as *const () as usize, 0);
    record();
    leaves(900_000);
    println!("ready");
    write_to(8);
}

fn faults_together() {
    record();
    let barrier = Arc::new(Barrier::new(4));
    let threads = [(); 4].map(|()| {
        let barrier = barrier.clone();
        spawn("victim", move || (leaves(50_000), barrier.wait(), write_to(8)))
    });
    threads.into_iter().for_each(|thread| _ = thread.join());
}

/// The second library's handler lies over the first one's, which is gone by the time that it is put back.
fn unloads_in_order_of_loading() {
    std::fs::copy(crate::argument(0), "copy.so").unwrap();
    // Only the libraries record.
    _ = flightline::stop();
    let (first, second) = (Library::load(), Library::open("./copy.so"));
    first.unload();
    if crate::argument(1) == "both" {
        second.unload();
    }
    raise(libc::SIGTERM);
}
