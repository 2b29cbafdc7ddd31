//! How a block must open for `llvm-xray` to accept it. `docs/format.md` gives the reason for each rule.

use crate::event::EXTENSION_VERSION;
use crate::{Event, Record, Sink};

/// The thread id of blocks that speak of the whole process.
pub const PROCESS_TID: u32 = 0;

/// The time of every anchor. No record of a file is earlier.
pub const ANCHOR_TICKS: u64 = 1;

/// The most bytes in a block that Flightline writes: enough that a write's fixed cost vanishes, and few enough to
/// stay in the second-level cache.
pub const MAX_SIZE: usize = 256 << 10;

/// The opening records of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preamble {
    /// The process.
    pub pid: u32,
    /// The thread, unique in the file.
    pub tid: u32,
    /// Larger than that of the thread's previous block.
    pub sequence: u32,
    /// The CPU that the thread was last seen on.
    pub cpu: u16,
    /// The running time at the start of the block, at least [`ANCHOR_TICKS`].
    pub ticks: u64,
    /// This is the thread's first block in the file, so it opens with an anchor.
    pub first: bool,
}

impl Preamble {
    /// Appends the preamble. Once the block's records follow it, [`seal`] fills in its size.
    pub fn encode(&self, out: &mut impl Sink) {
        Record::BufferExtents { size: 0 }.encode(out);
        Record::NewBuffer { tid: self.tid }.encode(out);
        Record::WallTime { seconds: self.sequence.into(), microseconds: self.sequence }.encode(out);
        Record::Pid { pid: self.pid }.encode(out);
        if self.first {
            Record::NewCpu { cpu: self.cpu, ticks: ANCHOR_TICKS }.encode(out);
            Event::Anchor { version: EXTENSION_VERSION }.encode(0, out);
            Record::TscWrap { ticks: self.ticks }.encode(out);
        } else {
            Record::NewCpu { cpu: self.cpu, ticks: self.ticks }.encode(out);
        }
    }
}

/// Writes the size of `block`, which starts with an encoded [`Preamble`], into its first record.
pub fn seal(block: &mut [u8]) {
    let size = (block.len() - Record::METADATA_SIZE) as u64;
    block[1..9].copy_from_slice(&size.to_le_bytes());
}
