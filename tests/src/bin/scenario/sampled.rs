//! Programs whose time on the CPU is planted in functions that are not traced.

use std::ffi::CString;
use std::hint::black_box;
use std::io::Read;
use std::sync::mpsc::channel;
use std::time::Duration;

use flightline::{frame, traced};

use crate::processes::in_child;
use crate::{argument, leaves, number, pause, sleep_ms, spawn, status};

crate::scenarios![
    planted_shares,
    burns,
    burns_and_sleeps,
    burns_in_a_child,
    burns_behind_a_full_pipe,
    burns_without_its_file,
    burns_and_measures_memory,
    one_frame_burns,
    calls_libraries,
    reloads_for_a_worker,
    reloads_on_two_threads,
    generates_code,
];

fn time_on_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Repeats `work` for so many milliseconds on the CPU, however busy the machine is.
#[inline(always)]
fn on_cpu_for(milliseconds: u64, mut work: impl FnMut()) {
    let end = time_on_cpu() + Duration::from_millis(milliseconds);
    while time_on_cpu() < end {
        work();
    }
}

/// The rest of a longer round is a virtual machine standing still, which the kernel may count as the thread's time.
const LONGEST_ROUND: Duration = Duration::from_millis(2);

/// Runs for so many milliseconds in the code of the function that it stands in, also without optimisation.
macro_rules! burn {
    ($milliseconds:expr) => {{
        let (mut left, mut noise) = (Duration::from_millis($milliseconds), black_box(1u64));
        let mut then = time_on_cpu();
        while !left.is_zero() {
            let mut rounds = 50_000;
            while rounds > 0 {
                (noise, rounds) = (noise ^ (noise << 7) ^ (noise >> 9), rounds - 1);
            }
            let began = std::mem::replace(&mut then, time_on_cpu());
            left = left.saturating_sub((then - began).min(LONGEST_ROUND));
        }
        black_box(noise);
    }};
}

#[inline(never)]
fn heavy(milliseconds: u64) {
    burn!(milliseconds);
}

#[inline(never)]
fn light(milliseconds: u64) {
    burn!(milliseconds);
}

#[traced]
fn burning(milliseconds: u64) {
    heavy(milliseconds);
}

/// Each of two threads has 100 ms in `heavy`, and 50 each in `light`, in `outer` itself, in `memcmp` and in the kernel.
fn planted_shares() {
    #[traced]
    fn inner() {
        light(50);
    }
    #[traced]
    #[inline(never)]
    fn outer() {
        heavy(100);
        inner();
        burn!(50);
    }
    #[traced]
    fn compares(a: &[u8], b: &[u8]) {
        on_cpu_for(50, || assert!(black_box(a) == black_box(b)));
    }
    #[traced]
    fn reads(room: &mut [u8]) {
        let mut random = std::fs::File::open("/dev/urandom").unwrap();
        on_cpu_for(50, || random.read_exact(room).unwrap());
    }
    #[traced]
    fn sleeps() {
        sleep_ms(100);
    }
    let work = || {
        let (a, mut b) = (vec![1; 1 << 20], vec![1; 1 << 20]);
        outer();
        compares(&a, &b);
        sleeps();
        reads(&mut b);
    };
    [spawn("first", work), spawn("second", work)].into_iter().for_each(|thread| thread.join().unwrap());
}

/// So many milliseconds in `heavy`, in calls of 10.
fn burns() {
    (0..number(0) / 10).for_each(|_| burning(10));
}

#[traced]
fn burns_and_sleeps() {
    heavy(50);
    sleep_ms(1000);
}

fn burns_in_a_child() {
    #[traced]
    fn child() {
        light(100);
    }
    burning(50);
    in_child(child);
    burning(50);
}

/// The writer is stuck until the test reads the output.
fn burns_behind_a_full_pipe() {
    leaves(100_000);
    burning(600);
    pause();
    burning(50);
}

fn burns_without_its_file() {
    std::fs::remove_file(std::env::current_exe().unwrap()).unwrap();
    burning(100);
}

fn burns_and_measures_memory() {
    for name in ["early", "late"] {
        burning(500);
        println!("{name}={}", status("RssAnon"));
    }
}

/// Sixty frames of 2 ms in `light`. One has 80 ms in `heavy` too.
fn one_frame_burns() {
    #[traced]
    fn update(is_slow: bool) {
        light(2);
        if is_slow {
            heavy(80);
        }
    }
    for index in 0..60 {
        let _frame = frame("frame");
        update(index == 50);
    }
}

/// Loads the library at `path`, gives its function `work` to `then`, and unloads it.
fn with_library<T>(path: &str, then: impl FnOnce(extern "C" fn()) -> T) -> T {
    // SAFETY: the test has built the library, whose `work` has that type.
    unsafe {
        let library = libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        let work = libc::dlsym(library, c"work".as_ptr());
        let result = then(std::mem::transmute::<*mut libc::c_void, extern "C" fn()>(work));
        libc::dlclose(library);
        result
    }
}

/// Has each library that is named run for 60 ms.
fn calls_libraries() {
    #[traced]
    fn calling(work: extern "C" fn()) {
        on_cpu_for(60, || work());
    }
    leaves(1);
    (0..).map(argument).take_while(|path| !path.is_empty()).for_each(|path| with_library(&path, calling));
}

#[traced]
fn first_turn(work: extern "C" fn()) {
    on_cpu_for(5, || work());
}

#[traced]
fn second_turn(work: extern "C" fn()) {
    on_cpu_for(5, || work());
}

const TURNS: [fn(extern "C" fn()); 2] = [first_turn, second_turn];
/// Fewer than the writer remembers, so it does not matter how far it falls behind.
const TURNS_TAKEN: usize = 30;

/// Starts a thread, and gives a function that waits while that does `work`.
fn worker<T: Send + 'static>(work: impl Fn(T) + Send + 'static) -> impl Fn(T) {
    let ((ask, asked), (answer, answered)) = (channel(), channel());
    spawn("worker", move || {
        leaves(1);
        answer.send(()).unwrap();
        for task in asked {
            work(task);
            answer.send(()).unwrap();
        }
    });
    answered.recv().unwrap();
    move |task| {
        ask.send(task).unwrap();
        answered.recv().unwrap();
    }
}

/// Two libraries take turns at one address. One thread loads them, and another runs them.
fn reloads_for_a_worker() {
    let run = with_library(&argument(0), |_| {
        // They come before the libraries in the kernel's list, so turns pass while the writer reads that.
        map_pages_of_code(3000);
        leaves(1);
        worker(|(index, work): (usize, _)| TURNS[index](work))
    });
    for index in (0..2).cycle().take(TURNS_TAKEN) {
        with_library(&argument(index), |work| run((index, work)));
    }
}

/// The same, but each has a thread of its own that loads and runs it.
fn reloads_on_two_threads() {
    let workers = [0, 1].map(|index| worker(move |()| with_library(&argument(index), TURNS[index])));
    workers.iter().cycle().take(TURNS_TAKEN).for_each(|run| run(()));
}

/// Maps separate pages of code, as a host of WebAssembly may.
fn map_pages_of_code(count: usize) {
    const PAGE: usize = 64 << 10;
    for _ in 0..count {
        // SAFETY: a new mapping, of which half is made executable.
        unsafe {
            let pages =
                libc::mmap(std::ptr::null_mut(), 2 * PAGE, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
            assert_eq!(libc::mprotect(pages, PAGE, libc::PROT_READ | libc::PROT_EXEC), 0);
        }
    }
}

fn generates_code() {
    leaves(1);
    map_pages_of_code(30_000);
    // A debug build's writer may be over 100 ms behind by now, and samples are lost until it catches up.
    burning(600);
}
