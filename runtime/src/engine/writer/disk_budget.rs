//! `FLIGHTLINE_MAX_SIZE`: how much of it is left for events, and deleting a recording's oldest files.

use super::context::Context;
use super::path::TracePath;
use crate::engine::platform::OsResult;
use crate::engine::platform::file::{self, Status};
use crate::engine::platform::memory::PageVec;
use crate::engine::platform::stderr::say;
use crate::engine::registry::catalog::{FUNCTIONS, SITES};

/// What [`TracePath::of`] needs to name a file again.
#[derive(Clone, Copy)]
pub(super) struct FileNumber {
    pub(super) attempt: u32,
    pub(super) number: u32,
}

/// The finished files of a recording, oldest first, and their sizes with their maps.
pub(super) struct DiskBudget {
    limit: Option<u64>,
    files: PageVec<(FileNumber, u64)>,
    said: NamePressure,
}

/// How hard the names press on the budget.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum NamePressure {
    None,
    LittleLeft,
    Passed,
}

/// What a file takes whatever its threads did, apart from names: its header, and the events of the process.
const FIXED_BYTES: u64 = 3 << 10;
/// The least room for events that is worth a file.
const LEAST_ROOM: u64 = 4 << 10;

/// What `definitions` bytes of names take in a file, with their share of the blocks' own records.
pub(super) fn in_blocks(definitions: u64) -> u64 {
    definitions + definitions / 32
}

pub(super) fn definition_bytes() -> u64 {
    FUNCTIONS.definition_bytes() + SITES.definition_bytes()
}

/// What a trace and its map take without any event of a thread.
pub(super) fn overhead() -> u64 {
    FIXED_BYTES + in_blocks(definition_bytes()) + FUNCTIONS.map_bytes()
}

fn with_map(path: TracePath) -> impl Iterator<Item = TracePath> {
    path.map().into_iter().chain([path])
}

impl DiskBudget {
    pub(super) fn new(limit: Option<u64>) -> OsResult<Self> {
        Ok(Self { limit, files: PageVec::new()?, said: NamePressure::None })
    }

    /// The most that a snapshot may take with its map. It is more than the budget only if the names alone pass that.
    pub(super) fn snapshot_size(&mut self) -> Option<u64> {
        let (limit, names) = (self.limit?, overhead());
        let (squeeze, size, consequence) = match names {
            // Fewer events than this would have a stream spend its time on writing the names again.
            _ if names + LEAST_ROOM > limit => {
                (NamePressure::Passed, names + names / 4, "so each file passes it")
            }
            _ if names > limit / 2 => (NamePressure::LittleLeft, limit, "which leaves little for events"),
            _ => return Some(limit),
        };
        if squeeze > self.said {
            self.said = squeeze;
            let (names, limit) = (names >> 10, limit >> 10);
            say(format_args!(
                "FLIGHTLINE_MAX_SIZE: the names alone take {names} KiB of the {limit} KiB, {consequence}: raise it"
            ));
        }
        Some(size)
    }

    /// The same for a part of a stream. Each part has all the names, and one is always being filled, so the number
    /// of parts is the one that keeps the most events.
    pub(super) fn part_size(&mut self) -> Option<u64> {
        let (whole, names) = (self.snapshot_size()?, overhead());
        let parts = match whole / names {
            12.. => 4,
            6.. => 3,
            3.. => 2,
            _ => 1,
        };
        Some(whole / parts)
    }

    pub(super) fn add(&mut self, context: &Context, file: FileNumber) {
        let regular = |path: TracePath| Status::of(&path.full).ok().filter(Status::is_regular);
        let sizes = || with_map(TracePath::of(context, file.attempt, file.number)).filter_map(regular);
        if self.limit.is_some() {
            let _ = self.files.push((file, sizes().map(|status| status.size()).sum()));
        }
    }

    /// Deletes the oldest files until `wanted` more bytes fit, but spares the newest `kept`.
    pub(super) fn make_room(&mut self, context: &Context, wanted: u64, kept: usize) {
        let Some(limit) = self.limit else { return };
        let mut total = wanted + self.files.iter().map(|&(_, size)| size).sum::<u64>();
        let mut deletable = self.files.len().saturating_sub(kept);
        self.files.retain(|&mut (file, size)| {
            if total <= limit || deletable == 0 {
                return true;
            }
            with_map(TracePath::of(context, file.attempt, file.number))
                .for_each(|path| file::remove_regular(&path.full));
            (total, deletable) = (total - size, deletable - 1);
            false
        });
    }
}
