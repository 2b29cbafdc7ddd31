//! What a file is, told from its first bytes.

use std::fmt;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;
use flightline_format::map;

/// How many bytes the functions here look at. A tar's signature lies furthest in.
pub(crate) const LENGTH: usize = 512;

pub(crate) const ELF_MAGIC: &[u8] = b"\x7fELF";

/// The largest window that `zstd --long` writes and this machine can address, as a power of two.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS > 32 { 31 } else { 30 };

/// A compression in which traces are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which `pzstd` begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(crate) fn decoder<'a>(self, input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(input)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        })
    }
}

/// An archive or a compressed file, and the command that unpacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    pub(crate) kind: &'static str,
    pub(crate) command: &'static str,
}

impl Packing {
    pub(crate) fn of(start: &[u8]) -> Option<Self> {
        let (kind, command) = match (Compression::of(start), start) {
            _ if start.get(257..262) == Some(b"ustar") => ("a tar archive", "tar -xf"),
            (Some(Compression::Gzip), _) => ("gzipped", "gunzip"),
            (Some(Compression::Zstd), _) => ("compressed with zstd", "unzstd"),
            (_, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..]) => ("a zip archive", "unzip"),
            (_, [b'7', b'z', 0xbc, 0xaf, ..]) => ("a 7z archive", "7z x"),
            (_, [0xfd, b'7', b'z', b'X', b'Z', ..]) => ("compressed with xz", "unxz"),
            (_, [b'B', b'Z', b'h', b'1'..=b'9', ..]) => ("compressed with bzip2", "bunzip2"),
            (_, [0x04, 0x22, 0x4d, 0x18, ..]) => ("compressed with lz4", "unlz4"),
            _ => return None,
        };
        Some(Self { kind, command })
    }
}

/// Whether this is a map that Flightline wrote. Their ELF headers differ only in where the section table is.
pub(crate) fn is_name_map(start: &[u8]) -> bool {
    let mut empty = Vec::new();
    map::encode(0, |_| "", &mut empty);
    [0..40, 48..64].into_iter().all(|fields| start.get(fields.clone()) == empty.get(fields))
}
