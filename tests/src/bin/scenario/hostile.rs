//! Places in which it is hard to record, and programs that get in the way.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flightline::traced;

use crate::{argument, leaf, leaves, number, numbered, sleep_ms, spawn};

crate::scenarios![
    interrupted,
    destructors,
    closes_descriptors,
    limited,
    keeps_errno,
    small_stack,
    moves_away
];

/// Makes calls flat out while a traced handler interrupts it so many times.
fn interrupted() {
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    #[traced]
    extern "C" fn on_alarm(_: i32) {
        numbered(HANDLED.fetch_add(1, Relaxed));
    }
    let set_timer = |microseconds| {
        let every = libc::timeval { tv_sec: 0, tv_usec: microseconds };
        let timer = libc::itimerval { it_interval: every, it_value: every };
        // SAFETY: the pointer is to a timer.
        unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0) };
    };
    // SAFETY: the handler only records.
    unsafe { libc::signal(libc::SIGALRM, on_alarm as extern "C" fn(i32) as usize) };
    set_timer(200);
    let mut made = 0;
    while HANDLED.load(Relaxed) < number(0) {
        leaves(100);
        made += 100;
    }
    set_timer(0);
    println!("made={}", made + 2 * HANDLED.load(Relaxed));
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

    let mut key = 0;
    // SAFETY: both functions have the signatures that are asked for.
    unsafe {
        libc::pthread_key_create(&mut key, Some(drop_key));
        libc::atexit(at_exit);
    }
    for records_first in [false, true] {
        let work = move || {
            NOISY.with(|_| ());
            // SAFETY: the key was just made, and its value is never read.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
            leaves(records_first.into());
        };
        spawn("destructed", work).join().unwrap();
    }
    NOISY.with(|_| ());
}

/// Closes every descriptor, as a daemon does, and opens a file of its own on each number.
fn closes_descriptors() {
    leaves(10);
    flightline::flush().unwrap();
    let own = std::fs::File::create("own").unwrap();
    // The writer has nothing to do, so no write of its falls between a check and these calls.
    sleep_ms(2);
    for fd in 3..100 {
        // SAFETY: nothing in this program uses a descriptor that is replaced.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&own), fd) };
    }
    leaves(10);
    assert!(flightline::flush().is_err());
    // SAFETY: no arguments are pointers.
    assert!((3..100).all(|fd| unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0));
}

/// Runs `calls` with a limit on the size of files, and with SIGPIPE and SIGXFSZ fatal.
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
