//! Files. Others may read, rename and delete ours while they are open, as on other systems.

use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::ptr;

use flightline_format::path;
use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE, HANDLE};
use windows_sys::Win32::Storage::FileSystem as win;
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::text::{self, Buffer};
use super::{OsError, OsResult, check, time};

/// A lock keeps readers out too, so ours is on a byte that no file has.
const LOCKED_BYTE: u64 = 1 << 62;

/// There are no numbers that a program closes wholesale, or counts on getting.
pub(crate) fn leave_shared_descriptors() {}

pub(crate) fn shares_descriptors() -> bool {
    false
}

/// Gives `call` the path as the system takes it: in UTF-16, and in the form that has no limit of 260 characters if need be.
fn with_wide<const N: usize, T>(path: &Buffer<N>, call: impl FnOnce(*const u16) -> T) -> OsResult<T> {
    const SHORT: usize = 240;
    const PREFIX_ROOM: usize = 8;
    let (mut given, mut room) = ([0; N], [0; 4096 + PREFIX_ROOM]);
    let given = text::to_utf16(path.as_path()?.to_str().map_err(|_| OsError::INVALID_NAME)?, &mut given);
    let full = &mut room[PREFIX_ROOM..];
    // SAFETY: a zero follows the path, and the second pointer and the length are a slice's.
    let length = check(unsafe {
        win::GetFullPathNameW(given.as_ptr(), full.len() as u32, full.as_mut_ptr(), ptr::null_mut())
    })? as usize;
    let starts_with = |text: &str| text.encode_utf16().eq(full[..text.len()].iter().copied());
    let (prefix, replaced) = match length {
        _ if length >= full.len() => return Err(OsError::NAME_TOO_LONG),
        _ if length < SHORT || starts_with(r"\\?\") || starts_with(r"\\.\") => ("", 0),
        _ if starts_with(r"\\") => (r"\\?\UNC\", 2),
        _ => (r"\\?\", 0),
    };
    let start = &mut room[PREFIX_ROOM + replaced - prefix.len()..];
    text::to_utf16(prefix, start);
    Ok(call(start.as_ptr()))
}

fn open<const N: usize>(
    path: &Buffer<N>,
    rights: u32,
    disposition: u32,
    flags: u32,
) -> OsResult<OwnedHandle> {
    let sharing = win::FILE_SHARE_READ | win::FILE_SHARE_WRITE | win::FILE_SHARE_DELETE;
    // SAFETY: the path ends in a zero, the other pointers are optional, and the handle is new.
    with_wide(path, |path| unsafe {
        let handle =
            win::CreateFileW(path, rights, sharing, ptr::null(), disposition, flags, ptr::null_mut());
        HandleOrInvalid::from_raw_handle(handle).try_into().map_err(|_| OsError::last())
    })?
}

/// Opens a file or a directory that is there already.
fn open_any<const N: usize>(path: &Buffer<N>, rights: u32) -> OsResult<OwnedHandle> {
    open(path, rights, win::OPEN_EXISTING, win::FILE_FLAG_BACKUP_SEMANTICS)
}

fn at(offset: u64) -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    (place.Anonymous.Anonymous.Offset, place.Anonymous.Anonymous.OffsetHigh) =
        (offset as u32, (offset >> 32) as u32);
    place
}

/// What the system says of a file.
#[derive(Clone, Copy)]
pub(crate) struct Status {
    kind: win::FILE_TYPE,
    facts: win::BY_HANDLE_FILE_INFORMATION,
}

impl Status {
    pub(crate) fn of<const N: usize>(path: &Buffer<N>) -> OsResult<Self> {
        open_any(path, 0).map(|handle| Self::of_handle(handle.as_raw_handle()))
    }

    fn of_handle(handle: HANDLE) -> Self {
        let mut facts = win::BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and the pointer is to room for the facts. A device has none.
        let kind =
            unsafe { (win::GetFileInformationByHandle(handle, &mut facts), win::GetFileType(handle)) }.1;
        Self { kind, facts }
    }

    pub(crate) fn is_regular(&self) -> bool {
        self.kind == win::FILE_TYPE_DISK && self.facts.dwFileAttributes & win::FILE_ATTRIBUTE_DIRECTORY == 0
    }

    pub(crate) fn is_pipe(&self) -> bool {
        self.kind == win::FILE_TYPE_PIPE
    }

    pub(crate) fn size(&self) -> u64 {
        u64::from(self.facts.nFileSizeHigh) << 32 | u64::from(self.facts.nFileSizeLow)
    }

    pub(crate) fn modified_ns(&self) -> u64 {
        time::unix_ns(self.facts.ftLastWriteTime)
    }
}

/// The handle of a [`File`], which must outlive its use.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor(HANDLE);

// SAFETY: any thread may use a handle.
unsafe impl Send for Descriptor {}

impl Descriptor {
    fn write_with(self, bytes: &[u8], place: *mut OVERLAPPED) -> OsResult<usize> {
        let (length, mut count) = (bytes.len().try_into().unwrap_or(u32::MAX), 0);
        // SAFETY: the pointer and the length are a slice's. The call waits, so `place` is used only until it returns.
        check(unsafe { win::WriteFile(self.0, bytes.as_ptr(), length, &mut count, place) })
            .map(|_| count as usize)
    }

    /// Writes some of `bytes`. It waits for a pipe's reader.
    pub(crate) fn write(self, bytes: &[u8]) -> OsResult<usize> {
        self.write_with(bytes, ptr::null_mut())
    }

    pub(crate) fn write_at(self, bytes: &[u8], offset: u64) -> OsResult<usize> {
        self.write_with(bytes, &mut at(offset))
    }

    /// A write does not come back for want of room, but for a lock that somebody has on that part of the file.
    pub(crate) fn wait_until_writable(self, milliseconds: i32) {
        super::sync::sleep(std::time::Duration::from_millis(milliseconds as u64));
    }

    pub(crate) fn truncate(self, size: u64) -> OsResult<()> {
        let end = win::FILE_END_OF_FILE_INFO { EndOfFile: size as i64 };
        // SAFETY: the pointer and the size are those of the struct that this class takes.
        check(unsafe {
            win::SetFileInformationByHandle(
                self.0,
                win::FileEndOfFileInfo,
                (&raw const end).cast(),
                size_of_val(&end) as u32,
            )
        })
        .map(drop)
    }

    /// Claims the disk space for the first `size` bytes, and makes the file at least that long.
    pub(crate) fn allocate(self, size: u64) -> OsResult<()> {
        if Status::of_handle(self.0).size() < size { self.truncate(size) } else { Ok(()) }
    }

    /// Takes the lock that says "a live process is writing this". `false` means that another holds it.
    pub(crate) fn try_lock(self) -> bool {
        let flags = win::LOCKFILE_EXCLUSIVE_LOCK | win::LOCKFILE_FAIL_IMMEDIATELY;
        // SAFETY: the call does not wait, and so uses the place only until it returns.
        check(unsafe { win::LockFileEx(self.0, flags, 0, 1, 0, &mut at(LOCKED_BYTE)) })
            != Err(OsError::WOULD_BLOCK)
    }

    /// Gives the lock back at once, which closing does not promise.
    pub(crate) fn unlock(self) {
        // SAFETY: as for the lock.
        unsafe { win::UnlockFileEx(self.0, 0, 1, 0, &mut at(LOCKED_BYTE)) };
    }
}

/// What a file is opened for.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Write,
    WriteOrCreate,
}

/// An open file, which no child inherits, and which is closed when this is dropped.
pub(crate) struct File {
    pub(crate) descriptor: Descriptor,
    /// As it was when the file was opened.
    pub(crate) status: Status,
    _handle: OwnedHandle,
}

impl File {
    /// A new file may be read by those whom its folder allows.
    pub(crate) fn open<const N: usize>(path: &Buffer<N>, access: Access) -> OsResult<Self> {
        let disposition = match access {
            Access::Write => win::OPEN_EXISTING,
            Access::WriteOrCreate => win::OPEN_ALWAYS,
        };
        let handle = open(path, GENERIC_WRITE | win::FILE_READ_ATTRIBUTES, disposition, 0)?;
        let raw = handle.as_raw_handle();
        Ok(Self { descriptor: Descriptor(raw), status: Status::of_handle(raw), _handle: handle })
    }

    /// The program does not close our handles.
    pub(crate) fn reopen_if_closed<const N: usize>(
        &mut self,
        _path: &Buffer<N>,
        _access: Access,
    ) -> OsResult<bool> {
        Ok(false)
    }
}

/// The start of the file at `path`, or nothing if it cannot be read.
pub(crate) fn read_start<'a, const N: usize>(path: &Buffer<N>, room: &'a mut [u8]) -> &'a [u8] {
    let mut count = 0;
    if let Ok(file) = open(path, GENERIC_READ, win::OPEN_EXISTING, 0) {
        // SAFETY: the handle is open, and the pointer and the length are a slice's.
        unsafe {
            win::ReadFile(
                file.as_raw_handle(),
                room.as_mut_ptr(),
                room.len() as u32,
                &mut count,
                ptr::null_mut(),
            )
        };
    }
    &room[..count as usize]
}

/// Whether a file could be made at `path`, found out without making one.
pub(crate) fn can_create<const N: usize>(path: &Buffer<N>) -> OsResult<()> {
    let mut directory = Buffer::<N>::of(&path.bytes()[..path::name_start(path.bytes())]);
    directory.push(b".");
    // For a directory, this right is that to add a file.
    open_any(if Status::of(path).is_ok() { path } else { &directory }, win::FILE_WRITE_DATA).map(drop)
}

pub(crate) fn remove<const N: usize>(path: &Buffer<N>) {
    // SAFETY: the path ends in a zero.
    let _ = with_wide(path, |path| unsafe { win::DeleteFileW(path) });
}

pub(crate) fn remove_regular<const N: usize>(path: &Buffer<N>) {
    if Status::of(path).is_ok_and(|status| status.is_regular()) {
        remove(path);
    }
}

/// Makes a file that holds `target`, unless there is anything at `path`. A symbolic link would need a privilege.
pub(crate) fn link<const N: usize>(path: &Buffer<N>, target: &Buffer<N>) -> OsResult<()> {
    let file = open(path, GENERIC_WRITE, win::CREATE_NEW, 0)?;
    Descriptor(file.as_raw_handle()).write(target.bytes()).map(drop)
}
