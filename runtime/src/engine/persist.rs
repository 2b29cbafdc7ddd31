//! `FLIGHTLINE_PERSIST`: the directory in which a recording's rings and names outlive the process.
//!
//! `flightline_ring::persisted` names what is in it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use flightline_format::{Event, Text};
use flightline_ring::{WORD, persisted};

use super::mailbox::Failure;
use super::settings::Anchored;
use super::shared::Lock;
use super::sys::file::{self, Descriptor, File};
use super::sys::memory::Pages;
use super::sys::text::{Buffer, PathBuffer, Shown, say};
use super::sys::{Errno, SysResult};

/// A [`Descriptor`] that any thread may read at any moment. One that is read half-changed fails its own check.
struct Slot([AtomicU64; 3]);

impl Slot {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 3])
    }

    // SeqCst: see `Catalog::fill`.
    fn get(&self) -> Option<Descriptor> {
        Descriptor::from_words(self.0.each_ref().map(|word| word.load(SeqCst)))
    }

    fn set(&self, descriptor: Option<Descriptor>) {
        let words = descriptor.map_or([0; 3], Descriptor::to_words);
        self.0.iter().zip(words).rev().for_each(|(word, value)| word.store(value, SeqCst));
    }
}

static DIRECTORY: Slot = Slot::new();
static NAMES: Slot = Slot::new();
/// What owns the two descriptors, and the directory's path.
static OPEN: Lock<Option<(File, File, PathBuffer)>> = Lock::new(None);
/// Relaxed: it guards no data.
static COMPLAINED: AtomicBool = AtomicBool::new(false);

type Name = Buffer<32>;

fn name(text: &str) -> Name {
    Name::formatted(format_args!("{text}"))
}

fn ring_name(id: u32) -> Name {
    Name::formatted(format_args!("{id}.{}", persisted::RING_EXTENSION))
}

/// Makes the directory of `recording` of process `pid` inside `parent`.
pub(super) fn create(parent: &Anchored, pid: u32, recording: u64) -> Result<(), Failure> {
    let mut path = PathBuffer::new();
    path.push(&parent.base);
    for part in parent.given.split_inclusive(|&byte| byte == b'/') {
        path.push(part);
        // If it matters that this failed, the step below says why.
        let _ = file::make_directory(&path);
    }
    path.push_formatted(format_args!("/{}{pid}-{recording:x}", persisted::DIRECTORY_PREFIX));
    let open = || {
        file::make_directory(&path)?;
        let directory = File::open(&path, libc::O_RDONLY | libc::O_DIRECTORY)?;
        let names = directory.descriptor.create_in(&name(persisted::NAMES), libc::O_APPEND)?;
        names.descriptor.try_lock();
        Ok((directory, names))
    };
    let (directory, names) = open().map_err(|error| {
        file::remove(&path);
        Failure::Output(path.clone(), error)
    })?;
    COMPLAINED.store(false, Relaxed);
    DIRECTORY.set(Some(directory.descriptor));
    NAMES.set(Some(names.descriptor));
    *OPEN.lock() = Some((directory, names, path));
    Ok(())
}

pub(super) fn is_on() -> bool {
    DIRECTORY.get().is_some()
}

fn complain(what: &str, error: Errno) {
    if !COMPLAINED.swap(true, Relaxed) {
        let open = OPEN.try_lock();
        let path = open.as_ref().and_then(|open| open.as_ref()).map_or(&[][..], |(_, _, path)| path.bytes());
        say(format_args!(
            "FLIGHTLINE_PERSIST: cannot write in {}: {error}; {what} will not outlive SIGKILL",
            Shown(path)
        ));
    }
}

/// The memory of ring `id` in a file, or `None` if it has to be ordinary memory.
pub(super) fn ring_memory(id: u32, words: usize) -> Option<Pages<AtomicU64>> {
    let directory = DIRECTORY.get()?;
    let create = || -> SysResult<_> {
        let file = directory.create_in(&ring_name(id), 0)?;
        // In full: a write to a hole that a full disk cannot fill would be a SIGBUS.
        file.descriptor.allocate((words * WORD) as u64)?;
        file.descriptor.map(words)
    };
    let memory = create().inspect_err(|&error| complain("some threads' events", error)).ok();
    // If the recording ended meanwhile, nobody else would remove the file.
    if memory.is_none() || !is_on() {
        directory.remove_in(&ring_name(id));
    }
    memory
}

pub(super) fn remove_ring(id: u32) {
    if let Some(directory) = DIRECTORY.get() {
        directory.remove_in(&ring_name(id));
    }
}

/// Adds `event` to the names, in one write, so that threads need no lock.
pub(super) fn append(event: &Event<'_>) {
    #[inline(never)]
    fn write(names: Descriptor, event: &Event<'_>) {
        let mut room = [0; 2304];
        let Some(record) = room.get_mut(..event.encoded_size()) else { return };
        event.encode(0, &mut &mut *record);
        match names.write(record) {
            Ok(count) if count == record.len() => {}
            result if is_on() => complain("some names", result.err().unwrap_or(Errno(libc::ENOSPC))),
            _ => {}
        }
    }
    if let Some(names) = NAMES.get() {
        write(names, event);
    }
}

/// Adds one of the numbers that `flightline_ring::persisted` lists.
pub(super) fn append_number(key: &str, number: u64) {
    append(&Event::Property { key: Text::new(key), value: flightline_format::Value::Unsigned(number) });
}

/// Notes which file the stream is being written to.
pub(super) fn link_stream(path: &PathBuffer) {
    if let Some(directory) = DIRECTORY.get() {
        // In one step: with no link at all, `recover` would repeat what the previous part holds.
        directory.link_in(&name("next"), path);
        directory.rename_in(&name("next"), &name(persisted::STREAM));
    }
}

/// Stops persisting, and leaves the files for `flightline recover`.
pub(super) fn close() -> Option<(File, File, PathBuffer)> {
    DIRECTORY.set(None);
    NAMES.set(None);
    OPEN.lock().take()
}

/// Stops persisting, and removes the directory with all that is in it.
pub(super) fn remove() {
    if let Some((directory, _names, path)) = close() {
        directory.descriptor.remove_all_in();
        file::remove(&path);
    }
}

/// # Safety
///
/// The process was just forked.
pub(super) unsafe fn after_fork() {
    for slot in [&DIRECTORY, &NAMES] {
        slot.get().inspect(|descriptor| descriptor.close());
        slot.set(None);
    }
    // SAFETY: the caller's promise. The files must not be dropped, which would unlock the parent's.
    unsafe { OPEN.reset(None) };
}
