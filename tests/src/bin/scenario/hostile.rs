//! Places in which it is hard to record, and programs that get in the way.

#![cfg_attr(windows, allow(unused_imports, reason = "some programs are for Unix only"))]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flightline::traced;

#[cfg(windows)]
use crate::windows::at_threads_end;
use crate::{argument, leaf, leaves, number, numbered, spawn};

crate::scenarios![
    #[cfg(unix)]
    fails_in_a_locale,
    #[cfg(unix)]
    interrupted,
    destructors,
    #[cfg(unix)]
    limited,
    #[cfg(unix)]
    keeps_errno,
    small_stack,
    moves_away,
    #[cfg(unix)]
    changes_user
];

/// Makes calls flat out while a traced handler interrupts it so many times.
#[cfg(unix)]
fn interrupted() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    #[traced]
    extern "C" fn on_alarm(_: i32) {
        numbered(HANDLED.fetch_add(1, Relaxed));
    }
    crate::set_timer(200, on_alarm);
    let mut made = 0;
    while HANDLED.load(Relaxed) < number(0) {
        leaves(100);
        made += 100;
    }
    crate::set_timer(0, on_alarm);
    println!("made={}", made + 2 * HANDLED.load(Relaxed));
}

#[cfg(unix)]
fn at_threads_end(destructor: extern "C" fn(*mut libc::c_void)) {
    let mut key = 0;
    // SAFETY: the pointer is to room for a key, whose value is never read.
    unsafe {
        libc::pthread_key_create(&mut key, Some(destructor));
        libc::pthread_setspecific(key, std::ptr::dangling());
    }
}

/// Makes calls in destructors of Rust's and of libc's, as the first and the last thing that threads record.
fn destructors() {
    struct Noisy;
    #[traced]
    impl Drop for Noisy {
        fn drop(&mut self) {
            leaf(0);
        }
    }
    #[traced]
    extern "C" fn drop_key(_: *mut libc::c_void) {}
    #[traced]
    extern "C" fn at_exit() {}
    thread_local!(static NOISY: Noisy = const { Noisy });

    // SAFETY: the function has the signature that is asked for.
    unsafe { libc::atexit(at_exit) };
    for records_first in [false, true] {
        let work = move || {
            NOISY.with(|_| ());
            at_threads_end(drop_key);
            leaves(records_first.into());
        };
        spawn("destructed", work).join().unwrap();
    }
    NOISY.with(|_| ());
}

/// Runs `calls` with a limit on the size of files, and with SIGPIPE and SIGXFSZ fatal.
#[cfg(unix)]
fn limited() {
    let limit = libc::rlimit { rlim_cur: number(0), rlim_max: number(0) };
    // SAFETY: the pointer is to an `rlimit`, and the default action is no function.
    unsafe {
        libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
    }
    if argument(2) == "pause" {
        crate::pause();
    }
    leaves(number(1));
    println!("done");
}

#[cfg(unix)]
fn keeps_errno() {
    for serial in 0..20_000 {
        assert!(std::fs::metadata("/nonexistent").is_err());
        numbered(serial);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
    }
}

/// Records the first events of a thread with the smallest stack there is.
fn small_stack() {
    let work = || {
        numbered(1);
        flightline::mark("fits");
    };
    std::thread::Builder::new()
        .name("small".into())
        .stack_size(16 << 10)
        .spawn(work)
        .unwrap()
        .join()
        .unwrap();
}

fn moves_away() {
    std::env::set_current_dir("/").unwrap();
    leaves(3);
}

/// Sets its user id, for which libc has every thread take a signal. It does so in a forked child too.
#[cfg(unix)]
fn changes_user() {
    flightline::start(flightline::Config::from_env().unwrap().mode(flightline::Mode::Flight)).unwrap();
    // SAFETY: no arguments are pointers.
    let change = || (leaves(1), assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0));
    change();
    crate::processes::in_child(|| _ = change());
}

/// Prints by how much glibc's heaps grow while the writer reports an error. A thread's first `malloc` makes a new one.
#[cfg(unix)]
fn fails_in_a_locale() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the name ends in a zero, and there is no other thread yet.
    unsafe {
        assert!(!libc::setlocale(libc::LC_ALL, c"C.UTF-8".as_ptr()).is_null());
        let before = libc::mallinfo2().arena;
        // The map cannot be written over a directory.
        std::fs::create_dir("t.xray.map").unwrap();
        flightline::start(flightline::Config::new().output("t.xray")).unwrap();
        _ = flightline::stop();
        println!("grown={}", libc::mallinfo2().arena - before);
    }
}
