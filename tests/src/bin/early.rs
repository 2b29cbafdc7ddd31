//! A program whose allocator is traced and holds a lock, and which records before `main`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use flightline::{mark, traced};

struct Locking;

#[global_allocator]
static ALLOCATOR: Locking = Locking;
static LOCKED: AtomicBool = AtomicBool::new(false);
static RECORDED: AtomicU64 = AtomicU64::new(0);
static CRASH_INSIDE: AtomicBool = AtomicBool::new(false);

#[traced]
fn under_lock() {
    RECORDED.fetch_add(flightline::is_enabled().into(), Relaxed);
    if CRASH_INSIDE.load(Relaxed) {
        mark("last");
        std::process::abort();
    }
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Locking {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // If recording allocated, or waited for a thread that does, it would spin here for ever.
        while LOCKED.swap(true, Acquire) {}
        under_lock();
        LOCKED.store(false, Release);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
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

extern "C" fn before_main() {
    drop(std::hint::black_box(Box::new(1)));
    mark("before main");
    if std::env::var_os("SLOW_CONSTRUCTOR").is_some() {
        std::thread::sleep(std::time::Duration::from_millis(2200));
        mark("still before main");
    }
}

fn overflow(depth: u64) -> u64 {
    let room = std::hint::black_box([depth; 64]);
    if std::hint::black_box(true) { overflow(depth + 1) + room[1] } else { 0 }
}

fn main() {
    let work = || (0..1000).map(|number| number.to_string().len()).sum::<usize>();
    [std::thread::spawn(work), std::thread::spawn(work)].into_iter().for_each(|thread| _ = thread.join());
    let how = std::env::args().nth(1).unwrap_or_default();
    println!("allocations:");
    println!("recorded={}", RECORDED.load(Relaxed));
    CRASH_INSIDE.store(how == "abort", Relaxed);
    match how.as_str() {
        "overflow" => _ = overflow(0),
        "abort" => drop(std::hint::black_box(Box::new(1))),
        _ => {}
    }
}
