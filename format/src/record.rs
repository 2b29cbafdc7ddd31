//! FDR records (LLVM's `llvm/XRay/FDRRecords.h`; `RecordInitializer.cpp` there reads their fields).

use crate::DecodeError;
use crate::bytes::{Input, Sink};
use crate::field::Field;

/// What a function record stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    /// A call began.
    Enter = 0,
    /// A call returned or unwound.
    Exit = 1,
    /// A call ended in a tail call.
    TailExit = 2,
    /// A call began, and [`Record::CallArgument`]s follow.
    EnterWithArguments = 3,
}

impl CallKind {
    /// The kind with this number in a function record of either mode.
    #[inline]
    pub fn from_number(number: u8) -> Result<Self, DecodeError> {
        match number {
            0 => Ok(Self::Enter),
            1 => Ok(Self::Exit),
            2 => Ok(Self::TailExit),
            3 => Ok(Self::EnterWithArguments),
            other => Err(DecodeError::UnknownCallKind(other)),
        }
    }

    /// Whether a call begins here.
    #[inline]
    pub fn is_entry(self) -> bool {
        matches!(self, Self::Enter | Self::EnterWithArguments)
    }
}

/// An entry or an exit: one little-endian word.
///
/// ```text
/// 63        32 31         4 3    1   0
/// |   delta   |  function  | kind | 0 |
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionRecord {
    /// Entry or exit.
    pub kind: CallKind,
    /// The function's id, at most [`FunctionRecord::MAX_ID`].
    pub function: u32,
    /// Ticks since the thread's previous record.
    pub delta: u32,
}

impl FunctionRecord {
    /// The size of an encoded function record.
    pub const SIZE: usize = 8;
    /// The largest function id.
    pub const MAX_ID: u32 = (1 << 28) - 1;

    /// Whether a record that starts with `word` is a function record.
    #[inline]
    pub const fn starts(word: u64) -> bool {
        word & 1 == 0
    }

    /// The record as a word.
    #[inline]
    pub const fn to_word(self) -> u64 {
        (self.delta as u64) << 32 | (self.function << 4) as u64 | (self.kind as u64) << 1
    }

    /// The record in `word`, for which [`FunctionRecord::starts`] holds.
    #[inline]
    pub fn from_word(word: u64) -> Result<Self, DecodeError> {
        let kind = CallKind::from_number(word as u8 >> 1 & 7)?;
        Ok(Self { kind, function: word as u32 >> 4, delta: (word >> 32) as u32 })
    }
}

/// Any FDR record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Record<'a> {
    /// An entry or an exit.
    Function(FunctionRecord),
    /// Opens a block of thread `tid`.
    NewBuffer { tid: u32 },
    /// Closes a block, in version 1 only.
    EndOfBuffer,
    /// Names the CPU, and sets the running time.
    NewCpu { cpu: u16, ticks: u64 },
    /// Sets the running time.
    TscWrap { ticks: u64 },
    /// The key by which a thread's blocks are sorted.
    WallTime { seconds: u64, microseconds: u32 },
    /// A custom event of versions 1 to 4. It leaves the running time alone.
    CustomAt { ticks: u64, payload: &'a [u8] },
    /// A custom event of version 5. It moves the running time by `delta`.
    Custom { delta: i32, payload: &'a [u8] },
    /// An argument of the preceding entry.
    CallArgument { value: u64 },
    /// The number of bytes in the block that follows.
    BufferExtents { size: u64 },
    /// A typed event. It moves the running time by `delta`.
    Typed { delta: i32, event_type: u16, payload: &'a [u8] },
    /// The block's process.
    Pid { pid: u32 },
}

/// The first byte of each metadata record: its kind, shifted over a set bit.
mod tag {
    pub(super) const NEW_BUFFER: u8 = 0x01;
    pub(super) const END_OF_BUFFER: u8 = 0x03;
    pub(super) const NEW_CPU: u8 = 0x05;
    pub(super) const TSC_WRAP: u8 = 0x07;
    pub(super) const WALL_TIME: u8 = 0x09;
    pub(super) const CUSTOM: u8 = 0x0b;
    pub(super) const CALL_ARGUMENT: u8 = 0x0d;
    pub(super) const BUFFER_EXTENTS: u8 = 0x0f;
    pub(super) const TYPED: u8 = 0x11;
    pub(super) const PID: u8 = 0x13;
}

/// A metadata record: the tag, then each field at its byte offset.
#[inline]
fn metadata<const N: usize>(tag: u8, fields: [(u32, u64); N]) -> [u8; Record::METADATA_SIZE] {
    let bits = fields.iter().fold(u128::from(tag), |bits, &(at, field)| bits | u128::from(field) << (8 * at));
    bits.to_le_bytes()
}

impl<'a> Record<'a> {
    /// The size of a metadata record without its payload.
    pub const METADATA_SIZE: usize = 16;

    /// The 16 bytes that precede a custom event's payload in version 5.
    #[inline]
    pub fn custom_head(delta: i32, size: usize) -> [u8; Record::METADATA_SIZE] {
        metadata(tag::CUSTOM, [(1, size as u64), (5, u64::from(delta as u32))])
    }

    /// The 16 bytes that precede a typed event's payload.
    #[inline]
    pub fn typed_head(delta: i32, event_type: u16, size: usize) -> [u8; Record::METADATA_SIZE] {
        metadata(tag::TYPED, [(1, size as u64), (5, u64::from(delta as u32)), (9, event_type.into())])
    }

    /// Appends the record. A payload must hold between 1 and `i32::MAX` bytes.
    #[inline]
    pub fn encode(&self, out: &mut impl Sink) {
        let (head, payload): (_, &[u8]) = match *self {
            Self::Function(record) => return record.to_word().put(out),
            Self::NewBuffer { tid } => (metadata(tag::NEW_BUFFER, [(1, tid.into())]), &[]),
            Self::EndOfBuffer => (metadata(tag::END_OF_BUFFER, []), &[]),
            Self::NewCpu { cpu, ticks } => (metadata(tag::NEW_CPU, [(1, cpu.into()), (3, ticks)]), &[]),
            Self::TscWrap { ticks } => (metadata(tag::TSC_WRAP, [(1, ticks)]), &[]),
            Self::WallTime { seconds, microseconds } => {
                (metadata(tag::WALL_TIME, [(1, seconds), (9, microseconds.into())]), &[])
            }
            Self::CustomAt { ticks, payload } => {
                (metadata(tag::CUSTOM, [(1, payload.len() as u64), (5, ticks)]), payload)
            }
            Self::Custom { delta, payload } => (Self::custom_head(delta, payload.len()), payload),
            Self::CallArgument { value } => (metadata(tag::CALL_ARGUMENT, [(1, value)]), &[]),
            Self::BufferExtents { size } => (metadata(tag::BUFFER_EXTENTS, [(1, size)]), &[]),
            Self::Typed { delta, event_type, payload } => {
                (Self::typed_head(delta, event_type, payload.len()), payload)
            }
            Self::Pid { pid } => (metadata(tag::PID, [(1, pid.into())]), &[]),
        };
        out.put(&head);
        if !payload.is_empty() {
            out.put(payload);
        }
    }

    /// Reads the record at the start of `bytes` in a file of FDR `version`, and gives its size with it.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8], version: u16) -> Result<(Self, usize), DecodeError> {
        let word = u64::take(&mut Input(bytes))?;
        if FunctionRecord::starts(word) {
            return Ok((Self::Function(FunctionRecord::from_word(word)?), FunctionRecord::SIZE));
        }
        Self::decode_metadata(bytes, version)
    }

    #[inline(always)]
    fn decode_metadata(bytes: &'a [u8], version: u16) -> Result<(Self, usize), DecodeError> {
        let mut rest = Input(bytes);
        let head = &mut Input(rest.take(Self::METADATA_SIZE)?);
        let mut payload = |head: &mut Input<'_>| match i32::take(head)? {
            size @ 1.. => rest.take(size as usize),
            size => Err(DecodeError::BadPayloadSize(size)),
        };
        let record = match u8::take(head)? {
            tag::NEW_BUFFER => Self::NewBuffer { tid: Field::take(head)? },
            tag::END_OF_BUFFER => Self::EndOfBuffer,
            tag::NEW_CPU => Self::NewCpu { cpu: Field::take(head)?, ticks: Field::take(head)? },
            tag::TSC_WRAP => Self::TscWrap { ticks: Field::take(head)? },
            tag::WALL_TIME => {
                Self::WallTime { seconds: Field::take(head)?, microseconds: Field::take(head)? }
            }
            tag::CUSTOM if version < 5 => {
                Self::CustomAt { payload: payload(head)?, ticks: Field::take(head)? }
            }
            tag::CUSTOM => Self::Custom { payload: payload(head)?, delta: Field::take(head)? },
            tag::CALL_ARGUMENT => Self::CallArgument { value: Field::take(head)? },
            tag::BUFFER_EXTENTS => Self::BufferExtents { size: Field::take(head)? },
            tag::TYPED => Self::Typed {
                payload: payload(head)?,
                delta: Field::take(head)?,
                event_type: Field::take(head)?,
            },
            tag::PID => Self::Pid { pid: Field::take(head)? },
            other => return Err(DecodeError::UnknownRecordKind(other >> 1)),
        };
        Ok((record, bytes.len() - rest.0.len()))
    }
}
