//! Recordings that begin and end in every way.

use std::hint::black_box;

use flightline::Config;

use crate::go_on;
use crate::policy::{code_of, is_patched};
use crate::stacks::leaf;

#[inline(never)]
fn open_across(work: impl FnOnce()) {
    work();
    go_on();
}

fn leaf_is_patched() -> bool {
    is_patched(code_of(leaf as *const () as usize))
}

/// Makes one call for each line of its input.
pub(crate) fn serves() {
    for _ in std::io::stdin().lines() {
        leaf();
        println!("patched={} done", leaf_is_patched());
    }
}

pub(crate) fn start_and_stop() {
    for name in ["1.xray", "2.xray"] {
        assert!(!leaf_is_patched());
        open_across(|| flightline::start(Config::from_env().unwrap().output(name)).unwrap());
        assert!(leaf_is_patched());
        leaf();
        open_across(|| drop(flightline::stop().unwrap()));
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!leaf_is_patched() && !maps.contains("rwx"), "{maps}");
}

#[inline(never)]
fn in_child() {
    leaf();
    go_on();
}

#[inline(never)]
pub(crate) fn fork() {
    // SAFETY: the program has one thread, and the child only makes calls and exits.
    match unsafe { libc::fork() } {
        0 => in_child(),
        // SAFETY: the null pointer is optional.
        child => assert_eq!(unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) }, child),
    }
    leaf();
    go_on();
}

#[inline(never)]
pub(crate) fn die(signal: i32) {
    leaf();
    // SAFETY: the process is meant to end here.
    unsafe {
        match signal {
            0 => libc::exit(0),
            libc::SIGSEGV => black_box(std::ptr::null_mut::<u8>()).write_volatile(0),
            _ => _ = libc::raise(signal),
        }
    }
    go_on();
}

pub(crate) fn overflow() {
    let small = std::thread::Builder::new().stack_size(64 << 10).name("small".into());
    small.spawn(|| crate::stacks::deep(u64::MAX)).unwrap().join().unwrap();
}

/// As under systemd's `MemoryDenyWriteExecute`.
pub(crate) fn forbidden() {
    let step = |code, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let (load, both) =
        (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, (libc::PROT_WRITE | libc::PROT_EXEC) as u32);
    let mut filter = [
        step(load, 0, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, libc::SYS_mprotect as u32, 0, 4),
        step(load, 32, 0, 0),
        step(libc::BPF_ALU | libc::BPF_AND, both, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, both, 0, 1),
        step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0),
        step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the pointer is to a filter program.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
    flightline::start(Config::new().output("t.xray").quiet(true)).unwrap();
    flightline::set_filter("").unwrap();
    leaf();
    flightline::mark("still here");
}
