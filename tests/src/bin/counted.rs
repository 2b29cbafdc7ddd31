//! A program with our allocator around a plain counting one, whose totals it prints as late as it can.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use flightline::{Allocator, Clock, Config, frame, mark, traced};

struct Plain;

#[global_allocator]
static ALLOCATOR: Allocator<Plain> = Allocator::new(Plain);
static COUNT: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);

// SAFETY: the system's allocator does the work. The trait's other methods come down to these two.
unsafe impl GlobalAlloc for Plain {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let memory = unsafe { System.alloc(layout) };
        if !memory.is_null() {
            COUNT.fetch_add(1, Relaxed);
            BYTES.fetch_add(layout.size() as u64, Relaxed);
        }
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[used]
#[cfg_attr(unix, unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static CONSTRUCTOR: extern "C" fn() = before_main;

#[cfg(all(unix, not(flightline_posix)))]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = after_main;

extern "C" fn before_main() {
    allocate(3, 11);
    #[cfg(any(windows, flightline_posix))]
    // SAFETY: the function is this program's.
    assert_eq!(unsafe { libc::atexit(after_main) }, 0);
}

extern "C" fn after_main() {
    allocate(5, 13);
    // SAFETY: the format takes two such numbers.
    unsafe { libc::printf(c"count=%llu bytes=%llu\n".as_ptr(), COUNT.load(Relaxed), BYTES.load(Relaxed)) };
}

fn allocate(count: u64, size: usize) {
    (0..count).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(size))));
}

struct AllocatesWhenDropped;

impl Drop for AllocatesWhenDropped {
    fn drop(&mut self) {
        allocate(7, 17);
    }
}

thread_local! {
    static AT_THREADS_END: RefCell<Option<AllocatesWhenDropped>> = const { RefCell::new(None) };
}

#[traced]
fn inner() {
    allocate(10, 100);
}

/// It makes 6 allocations of 1,184 bytes itself.
#[traced]
fn outer() {
    allocate(2, 8);
    inner();
    allocate(1, 8);
    mark("between");
    let mut growing = black_box(Vec::<u8>::with_capacity(60));
    growing.reserve_exact(100);
    inner();
    black_box(vec![0u8; 1000]);
    assert!(black_box(Vec::<u8>::new().try_reserve_exact(1 << 60)).is_err());
}

#[traced]
fn frugal() {}

/// Four threads make 1,000 calls of `outer` each, and a fifth makes no traced call.
fn threads() {
    let work = |calls| {
        AT_THREADS_END.set(Some(AllocatesWhenDropped));
        (0..calls).for_each(|_| (outer(), frugal()).0);
    };
    let threads = [1000, 1000, 1000, 1000, 0].map(|calls| std::thread::spawn(move || work(calls)));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

/// Each frame makes 300 allocations, but for one, which also holds 64 MiB for a while.
fn frames() {
    #[traced]
    fn render(is_slow: bool) {
        let _held = is_slow.then(|| black_box(Vec::<u8>::with_capacity(64 << 20)));
        allocate(if is_slow { 1_199_999 } else { 300 }, 8);
    }
    for index in 0..40 {
        let _frame = frame("frame");
        render(index == 30);
    }
}

/// Short calls that each need a large buffer, inside one that never ends.
#[traced]
fn churns() {
    #[traced]
    fn brief() {
        allocate(1, 200 << 10);
    }
    std::thread::sleep(std::time::Duration::from_millis(250));
    (0..20_000).for_each(|_| brief());
    // On Windows an abort runs no handler.
    if cfg!(windows) { std::process::exit(0) } else { std::process::abort() }
}

/// Recordings end under a thread that allocates, with its tally at each place near the end of a chunk.
fn restarts() {
    static ROUND: AtomicU64 = AtomicU64::new(0);
    std::thread::spawn(|| {
        loop {
            let round = ROUND.load(Relaxed);
            (0..round % 300).for_each(|_| frugal());
            while ROUND.load(Relaxed) == round {
                allocate(1, 8);
            }
        }
    });
    for round in 0..600 {
        let clock = if round % 4 == 0 { Clock::Auto } else { Clock::Monotonic };
        let config = Config::new().output("t.xray").buffer(1024).clock(clock).quiet(true);
        flightline::start(config.counters("allocations")).unwrap();
        ROUND.store(round, Relaxed);
        std::thread::sleep(std::time::Duration::from_micros(500));
        flightline::stop().unwrap();
    }
}

#[traced]
fn last_words() {
    allocate(9, 10);
    // SAFETY: no arguments are pointers.
    unsafe { libc::raise(std::env::args().nth(2).map_or(0, |signal| signal.parse().unwrap())) };
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "threads" => threads(),
        "frames" => frames(),
        "dies" => last_words(),
        "churns" => churns(),
        "restarts" => restarts(),
        "waits" => {
            outer();
            println!("ready");
            std::io::stdin().lines().for_each(drop);
        }
        "late" => {
            let earlier = black_box(vec![1u8; 1 << 20]);
            flightline::start(Config::new().output("t.xray").counters("allocations")).unwrap();
            outer();
            drop(earlier);
            flightline::stop().unwrap();
            outer();
        }
        other => panic!("no such scene: {other}"),
    }
}
