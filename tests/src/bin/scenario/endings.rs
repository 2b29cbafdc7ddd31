//! The ways in which a program ends, and programs with handlers of their own.

#![cfg_attr(windows, allow(unused_imports, reason = "some programs are for Unix only"))]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use flightline::{mark, traced};

use crate::{argument, leaves, number, numbered, pause, sleep_ms, spawn, write_to};

crate::scenarios![
    die,
    #[cfg(unix)]
    calls_then_dies,
    #[cfg(unix)]
    graceful,
    #[cfg(unix)]
    ignoring,
    #[cfg(unix)]
    recovering,
    #[cfg(unix)]
    own_handler_first,
    #[cfg(unix)]
    blocks_signals,
];

pub(crate) fn overflow(depth: u64) -> u64 {
    let room = std::hint::black_box([depth; 64]);
    if std::hint::black_box(true) { overflow(depth + 1) + room[1] } else { 0 }
}

#[traced]
fn traced_overflow(depth: u64) -> u64 {
    let room = std::hint::black_box([depth; 64]);
    if std::hint::black_box(true) { traced_overflow(depth + 1) + room[1] } else { 0 }
}

#[traced]
fn last_words(how: &str) {
    (0..1000).for_each(numbered);
    mark("last");
    match how {
        "panic" => panic!("on purpose"),
        "abort" => std::process::abort(),
        "segv" => write_to(8),
        // SAFETY: the instruction only raises a signal.
        "trap" => unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("int3");
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("brk #0");
        },
        "exit" => std::process::exit(3),
        "overflow" => _ = overflow(0),
        "traced-overflow" => _ = traced_overflow(0),
        // SAFETY: no arguments are pointers.
        #[cfg(unix)]
        "raise" => _ = unsafe { libc::raise(number(2) as i32) },
        _ => pause(),
    }
}

/// Ends in the way that the first argument names, on the thread that the second does.
fn die() {
    #[cfg(unix)]
    extern "C" fn foreign(_: *mut libc::c_void) -> *mut libc::c_void {
        last_words(&argument(0));
        std::ptr::null_mut()
    }
    match argument(1).as_str() {
        "spawned" => _ = spawn("victim", || last_words(&argument(0))).join(),
        "untraced" => {
            last_words("raise");
            _ = spawn("victim", || overflow(0)).join();
        }
        // SAFETY: the thread has the signature that is asked for, and is joined once.
        #[cfg(unix)]
        "foreign" => unsafe {
            let mut thread = std::mem::zeroed();
            libc::pthread_create(&mut thread, std::ptr::null(), foreign, std::ptr::null_mut());
            libc::pthread_join(thread, std::ptr::null_mut());
        },
        _ => last_words(&argument(0)),
    }
}

#[cfg(unix)]
fn calls_then_dies() {
    (0..number(0)).for_each(numbered);
    flightline::flush().unwrap();
    crate::raise(libc::SIGKILL);
}

/// Shuts down in its own time on SIGTERM, as tokio's programs do.
#[cfg(unix)]
fn graceful() {
    let asked = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(libc::SIGTERM, asked.clone()).unwrap();
    leaves(3);
    println!("ready");
    while !asked.load(Relaxed) {
        sleep_ms(1);
    }
    mark("shutting down");
}

/// Runs `die` with SIGINT and SIGUSR2 ignored from its start, as `nohup` would.
#[cfg(unix)]
fn ignoring() {
    use std::os::unix::process::CommandExt;
    for signal in [libc::SIGINT, libc::SIGUSR2] {
        // SAFETY: ignoring installs no function.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    let program = std::env::current_exe().unwrap();
    panic!(
        "{}",
        std::process::Command::new(program).args(["die", "wait"]).env("FLIGHTLINE", argument(0)).exec()
    );
}

#[cfg(unix)]
fn install(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: the handlers here make only calls that are safe in one.
    unsafe { libc::signal(signal, handler as usize) };
}

/// Faults on purpose, as a garbage collector does, with a handler that was there before recording.
#[cfg(unix)]
fn recovering() {
    static PAGE: AtomicUsize = AtomicUsize::new(0);
    fn protect(protection: i32) {
        // SAFETY: the page is ours, and nothing refers to it.
        unsafe { libc::mprotect(std::ptr::with_exposed_provenance_mut(PAGE.load(Relaxed)), 1, protection) };
    }
    extern "C" fn mend(_: i32) {
        protect(libc::PROT_READ | libc::PROT_WRITE);
    }
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping.
    PAGE.store(unsafe { libc::mmap(std::ptr::null_mut(), 1, 0, flags, -1, 0) }.expose_provenance(), Relaxed);
    install(libc::SIGSEGV, mend);
    flightline::start(flightline::Config::new().output("t.xray")).unwrap();
    for serial in 0..100 {
        protect(libc::PROT_NONE);
        write_to(PAGE.load(Relaxed));
        numbered(serial);
    }
}

/// Has a handler for SIGTERM before it records, which leaves at once.
#[cfg(unix)]
fn own_handler_first() {
    extern "C" fn leave(_: i32) {
        // SAFETY: it is safe in a handler.
        unsafe { libc::_exit(42) };
    }
    install(libc::SIGTERM, leave);
    flightline::start(flightline::Config::new().output("t.xray")).unwrap();
    last_words("raise");
}

/// Blocks SIGUSR1 and waits for it, which works only if no other thread takes it.
#[cfg(unix)]
fn blocks_signals() {
    leaves(1);
    // SAFETY: the pointers are to a set and an integer.
    unsafe {
        let (mut set, mut signal) = (std::mem::zeroed(), 0);
        libc::sigaddset(&mut set, libc::SIGUSR1);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
        libc::kill(libc::getpid(), libc::SIGUSR1);
        sleep_ms(50);
        libc::sigwait(&set, &mut signal);
    }
}
