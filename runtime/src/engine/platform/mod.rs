//! The operating system and the processor. No `libc` and no `errno` is seen above this layer.
//!
//! Nothing here uses the global allocator, and all of it may run in a signal handler unless it says otherwise:
//! the traced program may be inside its allocator, or have crashed there.

pub(crate) mod clock;
pub(crate) mod elf;
mod error;
pub(crate) mod file;
pub(crate) mod fork;
pub(crate) mod helper;
pub(crate) mod loaded;
pub(crate) mod lock;
pub(crate) mod maps;
pub(crate) mod memory;
pub(crate) mod perf;
pub(crate) mod process;
pub(crate) mod published;
pub(crate) mod seccomp;
pub(crate) mod segments;
pub(crate) mod signal;
#[cfg(flightline_sleds)]
pub(crate) mod sleds;
pub(crate) mod socket;
pub(crate) mod stack;
pub(crate) mod stderr;
#[cfg_attr(loom_engine, path = "../../../models/sync.rs")]
pub(crate) mod sync;
pub(crate) mod text;
pub(crate) mod thread;
pub(crate) mod trampoline;

use self::error::check;
pub(crate) use self::error::{KeepErrno, OsError, OsResult};
