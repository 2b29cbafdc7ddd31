//! The operating system and the processor. No `libc`, `errno` or Windows API is seen above this layer.
//!
//! Nothing here uses the global allocator, and all of it may run in a signal handler unless it says otherwise:
//! the traced program may be inside its allocator, or have crashed there.

// For all systems.
pub(crate) mod binary;
pub(crate) mod clock;
pub(crate) mod fork;
pub(crate) mod helper;
pub(crate) mod lock;
pub(crate) mod memory;
pub(crate) mod published;
pub(crate) mod segments;
pub(crate) mod stack;
#[cfg_attr(loom_engine, path = "../../../models/sync.rs")]
pub(crate) mod sync;
pub(crate) mod text;

// Each of these has the same job, and the same names, in `unix` and in `windows`.
#[cfg_attr(unix, path = "unix/alternate_stack.rs")]
#[cfg_attr(windows, path = "windows/alternate_stack.rs")]
mod alternate_stack;
#[cfg_attr(unix, path = "unix/error.rs")]
#[cfg_attr(windows, path = "windows/error.rs")]
mod error;
#[cfg_attr(unix, path = "unix/file.rs")]
#[cfg_attr(windows, path = "windows/file.rs")]
pub(crate) mod file;
#[cfg_attr(unix, path = "unix/mapping.rs")]
#[cfg_attr(windows, path = "windows/mapping.rs")]
mod mapping;
#[cfg_attr(unix, path = "unix/process.rs")]
#[cfg_attr(windows, path = "windows/process.rs")]
pub(crate) mod process;
#[cfg_attr(unix, path = "unix/signal.rs")]
#[cfg_attr(windows, path = "windows/signal.rs")]
pub(crate) mod signal;
#[cfg_attr(unix, path = "unix/stderr.rs")]
#[cfg_attr(windows, path = "windows/stderr.rs")]
pub(crate) mod stderr;
#[cfg_attr(unix, path = "unix/thread.rs")]
#[cfg_attr(windows, path = "windows/thread.rs")]
pub(crate) mod thread;
#[cfg_attr(unix, path = "unix/time.rs")]
#[cfg_attr(windows, path = "windows/time.rs")]
mod time;
#[cfg_attr(linux_features, path = "futex.rs")]
#[cfg_attr(all(unix, not(linux_features)), path = "unix/waiting.rs")]
#[cfg_attr(windows, path = "windows/waiting.rs")]
#[cfg_attr(loom_engine, allow(dead_code, reason = "the models have their own"))]
mod waiting;

// What POSIX leaves to each system.
#[cfg(unix)]
#[cfg_attr(target_os = "linux", path = "unix/linux.rs")]
#[cfg_attr(target_os = "macos", path = "unix/macos.rs")]
mod particular;

#[cfg(windows)]
#[path = "windows/exit.rs"]
pub(crate) mod exit;
#[cfg(windows)]
#[path = "windows/thread_names.rs"]
mod thread_names;
#[cfg(all(windows, target_env = "gnu"))]
#[path = "windows/thread_room.rs"]
pub(crate) mod thread_room;
#[cfg(unix)]
pub(crate) mod trampoline;

// What only Linux has.
#[cfg(linux_features)]
pub(crate) mod directory;
#[cfg(linux_features)]
pub(crate) mod elf;
#[cfg(target_os = "linux")]
pub(crate) mod loaded;
#[cfg(linux_features)]
pub(crate) mod maps;
#[cfg(has_near_local)]
pub(crate) mod near;
#[cfg(linux_features)]
pub(crate) mod perf;
#[cfg(linux_features)]
pub(crate) mod seccomp;
#[cfg(linux_features)]
mod shared_memory;
#[cfg(flightline_sleds)]
pub(crate) mod sleds;
#[cfg(linux_features)]
pub(crate) mod socket;

use self::error::check;
pub(crate) use self::error::{KeepErrno, OsError, OsResult};
