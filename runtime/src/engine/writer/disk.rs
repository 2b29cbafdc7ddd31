//! `FLIGHTLINE_MAX_SIZE`: deleting a recording's oldest files.

use super::path::TracePath;
use crate::engine::sys::SysResult;
use crate::engine::sys::file::{self, File, Status};
use crate::engine::sys::memory::PageVec;

/// What [`TracePath::of`] needs to name a file again.
#[derive(Clone, Copy)]
pub(super) struct Numbered {
    pub(super) attempt: u32,
    pub(super) number: u32,
}

/// The finished files of a recording, oldest first, and their sizes with their maps.
pub(super) struct Disk {
    limit: Option<u64>,
    files: PageVec<(Numbered, u64)>,
}

fn with_map(path: TracePath) -> impl Iterator<Item = TracePath> {
    path.map().into_iter().chain([path])
}

impl Disk {
    pub(super) fn new(limit: Option<u64>) -> SysResult<Self> {
        Ok(Self { limit, files: PageVec::new()? })
    }

    pub(super) fn add(&mut self, recording: &super::Recording, file: Numbered) {
        let regular = |path: TracePath| Status::of(&path.full).ok().filter(Status::is_regular);
        let sizes = || with_map(TracePath::of(recording, file.attempt, file.number)).filter_map(regular);
        if self.limit.is_some() {
            let _ = self.files.push((file, sizes().map(|status| status.size()).sum()));
        }
    }

    /// Deletes the oldest files until `wanted` more bytes fit, but spares the newest `kept`.
    pub(super) fn make_room(&mut self, recording: &super::Recording, wanted: u64, kept: usize) {
        let Some(limit) = self.limit else { return };
        let mut total = wanted + self.files.iter().map(|&(_, size)| size).sum::<u64>();
        let mut deletable = self.files.len().saturating_sub(kept);
        self.files.retain(|&mut (file, size)| {
            if total <= limit || deletable == 0 {
                return true;
            }
            with_map(TracePath::of(recording, file.attempt, file.number)).for_each(|path| delete(&path));
            (total, deletable) = (total - size, deletable - 1);
            false
        });
    }
}

fn delete(path: &TracePath) {
    if Status::of(&path.full).is_ok_and(|status| status.is_regular()) {
        // Removing a symbolic link would free nothing.
        if File::open(&path.full, libc::O_RDONLY | libc::O_NOFOLLOW).is_err() {
            drop(File::open(&path.full, libc::O_WRONLY | libc::O_TRUNC));
        }
        file::remove(&path.full);
    }
}
