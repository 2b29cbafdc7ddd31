//! The file of the process's events. It is mapped, so that a traced thread adds a name without any descriptor.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::{Event, Text, Value};
use flightline_ring::persisted;

use super::{Name, in_directory, is_on};
use crate::engine::platform::OsResult;
use crate::engine::platform::file::Descriptor;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::helper::OPENER;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::memory::Pages;

const FIRST_SIZE: usize = 16 << 10;

/// The file's first event. Its last byte is set in place, which needs no room.
fn partial() -> Event<'static> {
    Event::Property { key: Text::new(persisted::PARTIAL), value: Value::Bool(false) }
}

per_process! {
    static NAMES: Lock<Option<Names>> = Lock::new(None);
}

struct Names {
    /// The whole file. Zeros follow the events.
    bytes: Pages<AtomicU8>,
    used: usize,
    /// The file could not grow, and is not asked to again.
    is_full: bool,
    /// This mapping holds the file's lock, for as long as the process lives.
    _lock: Pages<AtomicU8>,
}

fn map(file: Descriptor, size: usize) -> OsResult<Pages<AtomicU8>> {
    file.allocate(size as u64)?;
    file.map(size).inspect(Pages::keep_from_children)
}

/// Makes the file, on the opener's thread.
pub(super) fn create(directory: Descriptor) -> OsResult<()> {
    let file = directory.open_in(&Name::of(persisted::NAMES))?;
    file.descriptor.try_lock();
    let (bytes, lock) = (map(file.descriptor, FIRST_SIZE)?, map(file.descriptor, 1)?);
    let mut names = Names { bytes, used: 0, is_full: false, _lock: lock };
    names.append(&partial());
    *NAMES.lock() = Some(names);
    Ok(())
}

impl Names {
    #[inline(never)]
    fn append(&mut self, event: &Event<'_>) {
        let mut room = [0; 2304];
        let Some(record) = room.get_mut(..event.encoded_size()) else { return };
        event.encode(0, &mut &mut *record);
        if self.used + record.len() > self.bytes.len() && !self.is_full {
            let size = self.bytes.len() + FIRST_SIZE.max(self.bytes.len() / 4);
            let grow =
                |directory: Descriptor| map(directory.open_in(&Name::of(persisted::NAMES))?.descriptor, size);
            match in_directory("some names", grow) {
                Some(bytes) => self.bytes = bytes,
                None => self.is_full = true,
            }
        }
        if let Some([first, rest @ ..]) = self.bytes.get(self.used..self.used + record.len()) {
            rest.iter().zip(&record[1..]).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
            // Release keeps this store last, so a process that is killed here leaves no half-made event.
            first.store(record[0], Release);
            self.used += record.len();
        }
    }
}

fn with_names(work: impl FnOnce(&mut Names)) {
    // A child that was made by a raw `clone` has neither the opener nor the mapping.
    if is_on() && OPENER.is_present() {
        NAMES.with(|names| names.as_mut().map(work));
    }
}

/// Adds `event` to the names.
pub(crate) fn append(event: &Event<'_>) {
    with_names(|names| names.append(event));
}

/// Adds one of the numbers that `flightline_ring::persisted` lists.
pub(crate) fn append_number(key: &str, number: u64) {
    append(&Event::Property { key: Text::new(key), value: Value::Unsigned(number) });
}

/// Notes that the rings do not hold or count all that the process does.
pub(crate) fn mark_partial() {
    // Relaxed: it is read only once the process is gone.
    with_names(|names| names.bytes[partial().encoded_size() - 1].store(1, Relaxed));
}

pub(super) fn close() {
    NAMES.with(Option::take);
}
