//! Puts a program under the limits and filters of a service manager or a container.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::Run;

/// What a seccomp filter does with a system call.
#[derive(Clone, Copy)]
pub enum Refusal {
    /// It ends the process with `SIGSYS`.
    Kill,
    /// The call fails with this error.
    Error(i32),
}

fn succeeded(result: i32) -> std::io::Result<()> {
    if result == 0 { Ok(()) } else { Err(std::io::Error::last_os_error()) }
}

/// Puts all threads of this process under a seccomp filter against the system call with this `number`.
pub fn forbid_now(number: libc::c_long, refusal: Refusal) -> std::io::Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let verdict = match refusal {
        Refusal::Kill => libc::SECCOMP_RET_KILL_PROCESS,
        Refusal::Error(errno) => libc::SECCOMP_RET_ERRNO | errno as u32,
    };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, number as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, verdict),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: the pointer is to a filter of the length that it states.
    unsafe {
        succeeded(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))?;
        succeeded(libc::syscall(libc::SYS_seccomp, mode, flags, &filter) as i32)
    }
}

impl Run {
    /// As `ulimit -v` does.
    pub fn limit_address_space(mut self, bytes: u64) -> Self {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
        // SAFETY: the pointer is to an `rlimit`, and the call may be made between `fork` and `exec`.
        unsafe { self.command.pre_exec(move || succeeded(libc::setrlimit(libc::RLIMIT_AS, &limit))) };
        self
    }

    /// Adds a seccomp filter against the system call with this `number`.
    pub fn forbid(mut self, number: libc::c_long, refusal: Refusal) -> Self {
        // SAFETY: it makes only system calls.
        unsafe { self.command.pre_exec(move || forbid_now(number, refusal)) };
        self
    }

    /// Compiles `tests/preloaded/<name>.c`, and has its functions stand in for libc's.
    pub fn preload(self, name: &str) -> Self {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("preloaded/{name}.c"));
        let library = self.path(&format!("../{name}.so"));
        let compiled =
            Command::new("cc").args(["-shared", "-fPIC", "-w", "-o"]).args([&library, &source]).status();
        assert!(compiled.unwrap().success());
        self.env("LD_PRELOAD", library)
    }
}
