//! The clock, the scheduler and the kernel's counters.

use std::time::Duration;

use flightline::{frame, mark, traced};

use crate::{argument, leaves, number, sleep_ms, spawn, spin};

crate::scenarios![backward_step, sleeps_and_spins, sleeps_unwatched, naps, touches_pages];

/// Steps the counter back by so many ticks in the middle of a call. It makes `rdtsc` fault, and answers for it.
#[cfg(target_arch = "x86_64")]
fn backward_step() {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    extern "C" fn read_counter(_: i32, _: *mut libc::siginfo_t, context: *mut libc::c_void) {
        // SAFETY: it is the kernel's context of this signal.
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        let ticks = COUNTER.fetch_add(1000, Relaxed);
        registers[libc::REG_RAX as usize] = (ticks & 0xffff_ffff) as i64;
        registers[libc::REG_RDX as usize] = (ticks >> 32) as i64;
        // SAFETY: the instruction that faulted is `rdtsc`, or `rdtscp` with a third byte.
        let is_short = unsafe { *(registers[libc::REG_RIP as usize] as *const u8).add(1) } == 0x31;
        registers[libc::REG_RIP as usize] += if is_short { 2 } else { 3 };
    }
    #[traced]
    fn stepping(ticks: u64) {
        leaves(3);
        COUNTER.fetch_sub(ticks, Relaxed);
        leaves(3);
    }
    let ticks = number(0);
    leaves(1);
    // SAFETY: the handler only edits its context, and the counter is given back before anything else needs it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (read_counter as *const () as usize, libc::SA_SIGINFO);
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
        COUNTER.store(std::arch::x86_64::_rdtsc(), Relaxed);
        assert_eq!(libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_SIGSEGV), 0);
        stepping(ticks);
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn backward_step() {
    unreachable!(
        "only x86-64 lets a program answer for the counter, by {} ticks and {:?}",
        number(0),
        leaves(0)
    );
}

/// A sleep, then a spin, then two spins on one core.
fn sleeps_and_spins() {
    #[traced]
    fn sleeper() {
        (0..6).for_each(|_| sleep_ms(25));
    }
    #[traced]
    fn spinner() {
        spin(Duration::from_millis(60));
    }
    #[traced]
    fn rival() {
        spin(Duration::from_millis(200));
    }
    sleeper();
    spinner();
    // SAFETY: the set is of the size that is given, and the threads below inherit it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
    [spawn("rival", rival), spawn("rival", rival)].into_iter().for_each(|thread| thread.join().unwrap());
}

/// Two threads sleep. The second can open no descriptor at its first event.
fn sleeps_unwatched() {
    #[traced]
    fn watched() {
        sleep_ms(60);
    }
    #[traced]
    fn unwatched() {
        sleep_ms(60);
    }
    watched();
    let without_descriptors = || {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: each pointer is to an `rlimit`.
        unsafe {
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
            libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: 0, ..limit });
            leaves(1);
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
        unwatched();
    };
    spawn("second", without_descriptors).join().unwrap();
}

/// One call, and then so many short sleeps in which nothing is recorded. If asked, it then dies just after a sleep.
fn naps() {
    #[traced]
    fn last_nap() {
        sleep_ms(2);
    }
    leaves(1);
    (0..number(0)).for_each(|_| std::thread::sleep(Duration::from_micros(100)));
    if argument(1) == "die" {
        sleep_ms(100);
        last_nap();
        // SAFETY: no arguments are pointers.
        unsafe { libc::raise(libc::SIGKILL) };
    }
}

/// A frame that touches no new page, one that touches 500, and a sleep between two marks.
fn touches_pages() {
    const PAGE: usize = 64 << 10;
    for pages in [0, 500] {
        let _frame = frame("frame");
        (0..pages).for_each(|_| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            // SAFETY: a new mapping, of which one byte is written.
            unsafe {
                libc::mmap(std::ptr::null_mut(), PAGE, libc::PROT_WRITE, flags, -1, 0)
                    .cast::<u8>()
                    .write_volatile(1)
            };
        });
    }
    mark("tick");
    sleep_ms(5);
    mark("tick");
}
