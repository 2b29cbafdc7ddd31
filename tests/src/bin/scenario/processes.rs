//! Forks, child processes and shared libraries.

#![cfg_attr(windows, allow(unused_imports, reason = "some programs are for Unix only"))]

use std::ffi::CString;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flightline::{mark, traced};

#[cfg(windows)]
use crate::windows::Library;
use crate::{argument, leaves, number, numbered, pause, sleep_ms, spawn};

crate::scenarios![
    #[cfg(unix)]
    forks,
    #[cfg(unix)]
    forks_threads,
    child_process,
    children_in_turn,
    plugin,
    #[cfg(unix)]
    plugin_then_signal,
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    plugin_in_a_namespace,
    plugin_then_wait,
];

/// Forks so many children, while another thread records flat out. `raw` forks without libc's knowledge.
#[traced]
#[cfg(unix)]
fn forks() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let is_raw = argument(1) == "raw";
    let busy = (!is_raw).then(|| {
        spawn("busy", || {
            while !DONE.load(Relaxed) {
                numbered(0);
                std::thread::yield_now();
            }
        })
    });
    for _ in 0..number(0) {
        leaves(10);
        // SAFETY: the child makes traced calls and exits.
        let child = unsafe {
            if is_raw {
                libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as i32
            } else {
                libc::fork()
            }
        };
        if child == 0 {
            mark("child");
            leaves(7);
            std::process::exit(0);
        }
        await_child(child);
    }
    DONE.store(true, Relaxed);
    busy.into_iter().for_each(|busy| busy.join().unwrap());
}

/// Forks a child in which four threads race to make its first event.
#[cfg(unix)]
fn forks_threads() {
    in_child(|| {
        let together = std::sync::Barrier::new(4);
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| (together.wait(), leaves(5)))));
    });
}

/// Runs `work` in a forked child, which must succeed.
#[cfg(unix)]
pub(crate) fn in_child(work: impl FnOnce()) {
    // SAFETY: the child starts threads, makes traced calls and exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        work();
        std::process::exit(0);
    }
    await_child(child);
}

#[cfg(unix)]
fn await_child(child: i32) {
    let mut status = 0;
    // SAFETY: the pointer is to an integer.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
    println!("child={child}");
}

/// Runs a child for each argument, with so many calls.
fn children_in_turn() {
    for calls in std::env::args().skip(2) {
        assert!(
            Command::new(std::env::current_exe().unwrap())
                .args(["calls", &calls])
                .status()
                .unwrap()
                .success()
        );
    }
}

fn child_process() {
    leaves(10);
    let mut child = Command::new(std::env::current_exe().unwrap()).args(["calls", "7"]).spawn().unwrap();
    assert!(child.wait().unwrap().success());
    println!("child={}", child.id());
    if cfg!(unix) {
        let descriptors = Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout;
        println!("inherited={}", descriptors.split(|&byte| byte == b'\n').count());
    }
}

#[cfg(unix)]
pub(crate) struct Library(*mut libc::c_void);

#[cfg(unix)]
impl Library {
    /// The one that the first argument names.
    pub(crate) fn load() -> Self {
        Self::open(&argument(0))
    }

    pub(crate) fn open(path: &str) -> Self {
        // SAFETY: the path ends in a zero, and the library is the tests' own.
        let library = unsafe { libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_NOW) };
        assert!(!library.is_null());
        Self(library)
    }

    pub(crate) fn work(&self) -> extern "C" fn(u64) -> u64 {
        // SAFETY: the library has a function of this name and type.
        unsafe { std::mem::transmute(libc::dlsym(self.0, c"plugin_work".as_ptr())) }
    }

    pub(crate) fn unload(self) {
        // SAFETY: none of its functions is running.
        unsafe { libc::dlclose(self.0) };
        let is_loaded = std::fs::read_to_string("/proc/self/maps").unwrap().contains("test_plugin");
        assert_eq!(is_loaded, cfg!(flightline_posix), "whether it is still loaded");
    }
}

/// Loads, uses and unloads the library so many times, with a thread that outlives each load.
fn plugin() {
    let (send, receive) =
        std::sync::mpsc::channel::<(extern "C" fn(u64) -> u64, std::sync::mpsc::Sender<u64>)>();
    let user = spawn("user", move || receive.iter().for_each(|(work, done)| done.send(work(5)).unwrap()));
    for _ in 0..number(1) {
        let (library, (done, result)) = (Library::load(), std::sync::mpsc::channel());
        leaves(3);
        library.work()(10);
        send.send((library.work(), done)).unwrap();
        result.recv().unwrap();
        library.unload();
    }
    drop(send);
    user.join().unwrap();
}

/// Loads the library into a namespace of its own, and uses it on several threads.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn plugin_in_a_namespace() {
    let path = CString::new(argument(0)).unwrap();
    // SAFETY: the path ends in a zero, and the library is the tests' own.
    let library = Library(unsafe { libc::dlmopen(libc::LM_ID_NEWLM, path.as_ptr(), libc::RTLD_NOW) });
    let work = library.work();
    work(10);
    (0..4).for_each(|_| _ = spawn("user", move || work(10)).join().unwrap());
    work(10);
    library.unload();
}

/// Puts a handler over the library's, which calls that one, and gets the signal after the library has gone.
#[cfg(unix)]
fn plugin_then_signal() {
    let (library, asked) = (Library::load(), Arc::new(AtomicBool::new(false)));
    library.work()(10);
    signal_hook::flag::register(libc::SIGTERM, asked.clone()).unwrap();
    library.unload();
    signal_hook::low_level::raise(libc::SIGTERM).unwrap();
    sleep_ms(1);
    assert!(asked.load(Relaxed));
}

fn plugin_then_wait() {
    leaves(3);
    Library::load().work()(10);
    pause();
}
