//! Flightline's lock-free rings, and the one path from a ring to a trace file.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline), shared by the runtime and by
//! `flightline recover`. Its API is not stable.
//!
//! ```text
//! Producer ──► Ring ──► Tail (stream)                 ──► Track::write ──► TraceBuilder ──► Output
//!                   └─► capture (snapshot, recovery) ─┤
//!                       KernelStream ─────────────────┘
//! ```
//!
//! # Guarantees
//!
//! - One thread writes a ring, through its [`Producer`]. Any one other thread may read it at the same time.
//! - Nothing here allocates, locks, reads a clock or calls the system: callers bring the memory and the time.
//!   So it runs inside allocators and signal handlers, and under loom. The one exception is `recover`, a feature that
//!   only the command turns on.
//! - A full ring overwrites its oldest chunk, waits, or drops whole calls and counts them: see [`WhenFull`].
//! - A reader trusts nothing in a ring, which may come from a damaged file.

mod builder;
mod capture;
mod driver;
mod kernel;
mod layout;
mod loss;
mod producer;
#[cfg(feature = "recover")]
pub mod recover;
mod tail;
mod tally;
mod track;

pub use builder::{Output, Totals, TraceBuilder};
pub use capture::{Capture, capture};
pub use driver::{Batch, Records, Target};
pub use kernel::{KernelEvent, KernelStream};
pub use layout::{Geometry, Identity, LayoutError, MoreChunks, Position, Ring};
pub use loss::Losses;
pub use producer::{Draft, Exit, Halves, Host, HotFields, Keep, LeaveOut, Producer, Token, WhenFull};
pub use tail::{Piece, Tail, time_after};
pub use tally::Tally;
pub use track::{Damaged, Resume, Track};

/// The atomics of the rings: loom's when it models them, so that it runs the code that is shipped.
pub mod sync {
    #[cfg(not(loom_ring))]
    pub use std::sync::atomic::{AtomicU64, fence};

    #[cfg(loom_ring)]
    pub use loom::sync::atomic::{AtomicU64, fence};
}

/// The names in the directory of a persisted recording. `docs/format.md` describes the files.
pub mod persisted {
    /// The start of the directory's own name.
    pub const DIRECTORY_PREFIX: &str = "flightline-";
    /// The start of the name of the directory that `flightline record` gives all programs of one run.
    pub const RUN_PREFIX: &str = "flightline-record-";
    /// The start of the name of a symbolic link there, by which a recording takes the output that it points to.
    pub const CLAIM_PREFIX: &str = "output-";
    /// The extension of each thread's ring.
    pub const RING_EXTENSION: &str = "ring";
    /// The file of the process's events. It is locked while the process lives.
    pub const NAMES: &str = "names";
    /// The symbolic link to the stream's current file.
    pub const STREAM: &str = "stream";
    /// The symbolic link to the output that the recording has claimed, under `flightline record`.
    pub const OUTPUT: &str = "output";
    /// The symbolic link whose text repeats [`ORIGIN`], [`FREQUENCY`] and [`INVARIANT`], with spaces between.
    pub const CLOCK: &str = "clock";
    /// The key of whether the process did things that its rings neither hold nor count.
    pub const PARTIAL: &str = "partial";
    /// The key of the process's id in [`NAMES`].
    pub const PID: &str = "pid";
    /// The key of the ring time that is the first tick of a file.
    pub const ORIGIN: &str = "origin";
    /// The key of the ticks per second. A later one is better.
    pub const FREQUENCY: &str = "frequency";
    /// The key of whether the counter is invariant.
    pub const INVARIANT: &str = "invariant";
}

/// The bytes in a word of a ring.
pub const WORD: usize = 8;

/// The most bytes in one record of a ring, payload included.
const MAX_RECORD: usize = 1280;
