//! Stands in for the runtime's `platform::file`. Every path names the same bytes.

use std::cell::RefCell;
use std::io::Read;

thread_local!(pub(crate) static CONTENT: RefCell<Vec<u8>> = RefCell::default());

pub(crate) struct OsError;
pub(crate) type OsResult<T> = Result<T, OsError>;

impl OsError {
    pub(crate) const NAME_TOO_LONG: Self = Self;
    pub(crate) const INVALID_NAME: Self = Self;
}

pub(crate) enum Access {
    Read,
}

#[derive(Clone, Copy)]
pub(crate) struct Status;

impl Status {
    pub(crate) fn of<Path>(_: Path) -> OsResult<Self> {
        Ok(Self)
    }

    pub(crate) fn is_regular(&self) -> bool {
        true
    }

    pub(crate) fn size(&self) -> u64 {
        CONTENT.with_borrow(Vec::len) as u64
    }
}

pub(crate) struct Descriptor;

impl Descriptor {
    pub(crate) fn read_at(&self, room: &mut [u8], offset: u64) -> std::io::Result<usize> {
        CONTENT.with_borrow(|bytes| bytes.get(offset as usize..).unwrap_or_default().read(room))
    }
}

pub(crate) struct File {
    pub(crate) descriptor: Descriptor,
    pub(crate) status: Status,
}

impl File {
    pub(crate) fn open<Path>(_: Path, _: Access) -> OsResult<Self> {
        Ok(Self { descriptor: Descriptor, status: Status })
    }
}
