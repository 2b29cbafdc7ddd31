//! The 32 bytes that open every trace (`XRayFileHeader` in LLVM's `llvm/XRay/XRayRecord.h`).

use crate::DecodeError;
use crate::bytes::Input;
use crate::field::Field;

/// How the records after the header are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Mode {
    /// Fixed records of 32 bytes.
    Basic,
    /// Flight data recorder: per-thread blocks of 8-byte and 16-byte records.
    Fdr,
}

/// A trace's header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Header {
    /// 1 to 3 in basic mode, 1 to 5 in FDR mode.
    pub version: u16,
    /// The layout of the records.
    pub mode: Mode,
    /// The counter runs at one rate, whatever the CPU's frequency.
    pub constant_tsc: bool,
    /// The counter keeps running in low-power states.
    pub nonstop_tsc: bool,
    /// Ticks per second.
    pub frequency: u64,
    /// In FDR mode, the size of a buffer and then 8 bytes of the writer's choice.
    pub free_form: [u8; 16],
}

impl Header {
    /// The size of an encoded header.
    pub const SIZE: usize = 32;
    /// The FDR version that Flightline writes.
    pub const FDR_VERSION: u16 = 5;
    const SIGNATURE: [u8; 8] = *b"FLTLINE\0";

    /// The header of a Flightline trace, none of whose blocks is larger than `block_size`.
    pub fn flightline(frequency: u64, constant_tsc: bool, nonstop_tsc: bool, block_size: u64) -> Self {
        let mut free_form = [0; 16];
        free_form[..8].copy_from_slice(&block_size.to_le_bytes());
        free_form[8..].copy_from_slice(&Self::SIGNATURE);
        Self { version: Self::FDR_VERSION, mode: Mode::Fdr, constant_tsc, nonstop_tsc, frequency, free_form }
    }

    /// Whether Flightline wrote the file, so that typed events in its range are Flightline's.
    pub fn is_flightline(&self) -> bool {
        self.mode == Mode::Fdr && self.free_form[8..] == Self::SIGNATURE
    }

    /// The header's bytes.
    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..2].copy_from_slice(&self.version.to_le_bytes());
        bytes[2] = u8::from(self.mode == Mode::Fdr);
        bytes[4] = u8::from(self.constant_tsc) | u8::from(self.nonstop_tsc) << 1;
        bytes[8..16].copy_from_slice(&self.frequency.to_le_bytes());
        bytes[16..].copy_from_slice(&self.free_form);
        bytes
    }

    /// Reads the header at the start of `bytes`.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let input = &mut Input(Input(bytes).take(Self::SIZE)?);
        let version = u16::take(input)?;
        let (mode, newest) = match u16::take(input)? {
            0 => (Mode::Basic, 3),
            1 => (Mode::Fdr, Self::FDR_VERSION),
            other => return Err(DecodeError::UnknownMode(other)),
        };
        if !(1..=newest).contains(&version) {
            return Err(DecodeError::UnknownVersion(version));
        }
        // clang's runtime leaves garbage in the other 30 bits.
        let flags = u32::take(input)?;
        Ok(Self {
            version,
            mode,
            constant_tsc: flags & 1 != 0,
            nonstop_tsc: flags & 2 != 0,
            frequency: u64::take(input)?,
            free_form: input.array()?,
        })
    }
}
