//! What the first pass and the walk must agree on about records.

use flightline_format::{CallKind, DecodeError, Record};
use rustc_hash::FxHashMap;

use crate::trace::FunctionId;

/// The words at the start of `bytes`.
#[inline]
pub(crate) fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The size of the FDR record at the start of `bytes`, as its first bytes give it. It is not checked.
#[inline]
pub(crate) fn claimed_size(bytes: &[u8]) -> usize {
    const CUSTOM: u8 = 0x0b;
    const TYPED: u8 = 0x11;
    match *bytes {
        [CUSTOM | TYPED, a, b, c, d, ..] => {
            Record::METADATA_SIZE + usize::try_from(i32::from_le_bytes([a, b, c, d])).unwrap_or(0)
        }
        [first, ..] if first & 1 == 0 => 8,
        _ => Record::METADATA_SIZE,
    }
}

/// A record of basic mode (`XRayRecord` and `XRayArgPayload` in compiler-rt's `xray/xray_records.h`).
#[derive(Clone, Copy, Debug)]
pub(crate) struct BasicRecord {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) item: BasicItem,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum BasicItem {
    Call { kind: CallKind, function: u32, ticks: u64 },
    Argument(u64),
}

impl BasicRecord {
    pub(crate) const SIZE: usize = 32;

    #[inline]
    pub(crate) fn decode(bytes: &[u8; Self::SIZE], version: u16) -> Result<Self, DecodeError> {
        let half = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at / 4]);
        let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at / 8]);
        let (tid, pid, item) = match half(0) as u16 {
            0 => {
                let kind = CallKind::from_number(bytes[3])?;
                (half(16), half(20), BasicItem::Call { kind, function: half(4), ticks: word(8) })
            }
            1 => (half(8), half(12), BasicItem::Argument(word(16))),
            _ => return Err(DecodeError::UnknownRecordKind(bytes[0])),
        };
        Ok(Self { pid: if version >= 3 { pid } else { 0 }, tid, item })
    }
}

/// From the function ids of a file to the trace's. A damaged id can be huge, so large ones go in a hash map.
#[derive(Clone, Debug, Default)]
pub(crate) struct IdMap {
    /// An unused id holds [`Self::UNUSED`].
    small: Vec<FunctionId>,
    large: FxHashMap<u32, FunctionId>,
}

impl IdMap {
    /// Ids from here up are rare: those of clang's shared objects, or damage.
    pub(crate) const LARGE: u32 = flightline_format::map::MAX_ID + 1;
    const UNUSED: FunctionId = FunctionId(u32::MAX);

    #[inline]
    pub(crate) fn get(&self, id: u32) -> Option<FunctionId> {
        match self.small.get(id as usize) {
            Some(&found) => (found != Self::UNUSED).then_some(found),
            None => self.get_large(id),
        }
    }

    #[cold]
    fn get_large(&self, id: u32) -> Option<FunctionId> {
        self.large.get(&id).copied()
    }

    pub(crate) fn insert(&mut self, id: u32, function: FunctionId) {
        if id >= Self::LARGE {
            self.large.insert(id, function);
            return;
        }
        if self.small.len() <= id as usize {
            self.small.resize(id as usize + 1, Self::UNUSED);
        }
        self.small[id as usize] = function;
    }

    /// The same ids, each for what `change` makes of its function.
    pub(crate) fn mapped(&self, change: impl Fn(FunctionId) -> FunctionId) -> Self {
        let mut mapped = self.clone();
        let functions = mapped.small.iter_mut().chain(mapped.large.values_mut());
        functions.filter(|function| **function != Self::UNUSED).for_each(|it| *it = change(*it));
        mapped
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = FunctionId> {
        self.small.iter().chain(self.large.values()).copied().filter(|&function| function != Self::UNUSED)
    }
}

/// A range of a file whose records are valid and, in FDR mode, all of one thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The index of its file.
    pub(crate) file: u32,
    pub(crate) seam: Seam,
}

/// What lies between a block and the thread's block before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seam {
    Nothing,
    /// The next part of a stream begins, and repeats the open calls.
    NextPart,
    /// Records may have been lost to damage.
    Damage,
    /// A time that the trace does not cover. The thread's next span begins.
    Uncovered,
}
