//! Programs for Windows, and what the others need there.

use std::ffi::{CString, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use flightline::{Config, mark, traced};

use crate::{argument, leaves, number, numbered, sleep_ms, spawn, write_to};

crate::scenarios![
    own_id,
    handles_ctrl_c,
    starts_late,
    has_crash_filter,
    exits_during_crash,
    keeps_last_error,
    library_then_exit,
    library_then_hidden_exit,
    starts_on_a_small_stack,
    counts_ended_threads
];

unsafe extern "system" {
    fn LoadLibraryA(path: *const c_char) -> *mut c_void;
    fn GetProcAddress(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn FreeLibrary(library: *mut c_void) -> i32;
    fn K32GetProcessMemoryInfo(process: isize, counters: *mut [usize; 9], size: u32) -> i32;
    safe fn SetConsoleCtrlHandler(handler: extern "system" fn(u32) -> i32, add: i32) -> i32;
    safe fn SetUnhandledExceptionFilter(filter: extern "system" fn(*mut c_void) -> i32) -> usize;
    safe fn SetLastError(code: u32);
    safe fn FlsAlloc(destructor: extern "C" fn(*mut c_void)) -> u32;
    safe fn FlsSetValue(key: u32, value: usize) -> i32;
}

pub(crate) fn at_threads_end(destructor: extern "C" fn(*mut c_void)) {
    FlsSetValue(FlsAlloc(destructor), 1);
}

/// The peak or the present memory in KiB, by Linux's names for them.
pub(crate) fn status(field: &str) -> String {
    let mut counters = [0; 9];
    // SAFETY: the pointer and the size are the array's, and -1 is this process.
    assert_ne!(unsafe { K32GetProcessMemoryInfo(-1, &mut counters, size_of_val(&counters) as u32) }, 0);
    (counters[if field == "VmHWM" { 1 } else { 2 }] >> 10).to_string()
}

pub(crate) struct Library(*mut c_void);

impl Library {
    /// The one that the first argument names.
    pub(crate) fn load() -> Self {
        Self::open(&argument(0))
    }

    fn open(path: &str) -> Self {
        // SAFETY: the path ends in a zero, and the library is the tests' own or the system's.
        let library = unsafe { LoadLibraryA(CString::new(path).unwrap().as_ptr()) };
        assert!(!library.is_null());
        Self(library)
    }

    pub(crate) fn work(&self) -> extern "C" fn(u64) -> u64 {
        // SAFETY: the library has a function of this name and type.
        unsafe { std::mem::transmute(GetProcAddress(self.0, c"plugin_work".as_ptr())) }
    }

    pub(crate) fn unload(self) {
        // SAFETY: none of its functions is running.
        unsafe { FreeLibrary(self.0) };
    }
}

fn own_id() {
    leaves(1);
    println!("pid={}", std::process::id());
}

/// Shuts down in its own time, as programs with the `ctrlc` crate do.
fn handles_ctrl_c() {
    static ASKED: AtomicBool = AtomicBool::new(false);
    extern "system" fn handle(_: u32) -> i32 {
        ASKED.store(true, Relaxed);
        1
    }
    SetConsoleCtrlHandler(handle, 1);
    if argument(0) == "first" {
        flightline::start(Config::new().output("t.xray")).unwrap();
    }
    println!("ready");
    while !ASKED.load(Relaxed) {
        sleep_ms(1);
    }
    mark("shutting down");
}

fn starts_late() {
    flightline::start(Config::new().mode(flightline::Mode::Flight).output("t.xray")).unwrap();
    leaves(5);
    crate::pause();
}

/// Has a crash reporter before it records.
fn has_crash_filter() {
    extern "system" fn report(_: *mut c_void) -> i32 {
        std::process::exit(42)
    }
    SetUnhandledExceptionFilter(report);
    flightline::start(Config::new().output("t.xray")).unwrap();
    leaves(5);
    write_to(8);
}

/// One thread crashes, and the other exits as soon as it sees the recording end.
fn exits_during_crash() {
    (0..200_000).for_each(numbered);
    spawn("victim", || write_to(8));
    while flightline::is_enabled() {}
    std::process::exit(0);
}

fn keeps_last_error() {
    #[traced]
    fn fails() {
        SetLastError(1234);
        mark("a text that is too long for the hot path");
    }
    let check = || {
        (0..20_000)
            .for_each(|_| assert_eq!((fails(), std::io::Error::last_os_error().raw_os_error()).1, Some(1234)))
    };
    spawn("new", check).join().unwrap();
}

/// Exits while a thread keeps the library's writer busy.
fn library_then_exit() {
    let work = Library::load().work();
    work(number(1));
    spawn("busy", move || (0..).for_each(|_: u64| _ = work(0)));
    sleep_ms(20);
    std::process::exit(7);
}

/// Exits by a way that no import leads through.
fn library_then_hidden_exit() {
    Library::load().work()(10);
    // SAFETY: the system has a function of this name and type.
    let exit: extern "system" fn(u32) = unsafe {
        std::mem::transmute(GetProcAddress(Library::open("ntdll.dll").0, c"RtlExitUserProcess".as_ptr()))
    };
    exit(7);
}

fn starts_on_a_small_stack() {
    fn descend() {
        let room = std::hint::black_box([0u8; 16 << 10]);
        match flightline::start(Config::new().output("t.xray")) {
            Ok(()) => _ = (flightline::stop().unwrap(), descend(), std::hint::black_box(&room)),
            Err(error) => println!("{error}"),
        }
    }
    std::thread::Builder::new().stack_size(1 << 20).spawn(descend).unwrap().join().unwrap();
}

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static ENDED_THREADS: AtomicU32 = AtomicU32::new(0);

/// Windows calls it in each thread that begins or ends.
#[unsafe(link_section = ".CRT$XLC")]
#[used]
static COUNT_ENDED_THREAD: extern "system" fn(*mut c_void, u32, *mut c_void) = {
    extern "system" fn count(_: *mut c_void, reason: u32, _: *mut c_void) {
        const THREAD_DETACH: u32 = 3;
        if reason == THREAD_DETACH && IS_COUNTING.load(Relaxed) {
            sleep_ms(10);
            ENDED_THREADS.fetch_add(1, Relaxed);
        }
    }
    count
};

fn counts_ended_threads() {
    IS_COUNTING.store(true, Relaxed);
    flightline::start(Config::new().output("t.xray")).unwrap();
    flightline::stop().unwrap();
    println!("ended={}", ENDED_THREADS.load(Relaxed));
}
