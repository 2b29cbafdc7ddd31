//! `FLIGHTLINE_PERSIST`: the directory in which a recording's rings and names outlive the process.
//!
//! `flightline_ring::persisted` names what is in it. Traced threads have the opener work on its files.

mod names;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use flightline_ring::{Ring, WORD, persisted};

pub(crate) use self::names::{append, append_number, mark_partial};
use super::outcome::Failure;
use super::settings::Persist;
use crate::engine::platform::file::{self, Access, Descriptor, File};
use crate::engine::platform::fork::per_process;
use crate::engine::platform::helper::OPENER;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::memory::Pages;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::AtomicBool;
use crate::engine::platform::text::{Buffer, Escaped, PathBuffer};
use crate::engine::platform::{OsError, OsResult, directory};

per_process! {
    static DIRECTORY: Lock<Option<(File, PathBuffer)>> = Lock::new(None);
    /// The same in the writer's table. It must not queue behind new threads for the opener while rings are filling.
    static WRITERS_DIRECTORY: Lock<Option<(File, PathBuffer)>> = Lock::new(None);
    /// SeqCst: see `Catalog::fill`.
    static IS_ON: AtomicBool = AtomicBool::new(false);
}
/// Relaxed: it guards no data.
static COMPLAINED: AtomicBool = AtomicBool::new(false);

type Name = Buffer<32>;

fn ring_name(id: u32) -> Name {
    Name::formatted(format_args!("{id}.{}", persisted::RING_EXTENSION))
}

/// Makes the directory of `recording` of process `pid`.
pub(crate) fn create(parent: &Persist, pid: u32, recording: u64) -> Result<(), Failure> {
    let mut path = PathBuffer::of(&parent.path.base);
    for part in parent.path.given.split_inclusive(|&byte| byte == b'/') {
        path.push(part);
        // If it matters that this failed, the step below says why.
        let _ = (!parent.is_shared_run).then(|| directory::make(&path));
    }
    write!(path, "/{}{pid}-{recording:x}", persisted::DIRECTORY_PREFIX);
    let open = || {
        directory::make(&path)?;
        let directory = File::open(&path, Access::Directory)?;
        names::create(directory.descriptor).inspect_err(|_| directory.descriptor.remove_all_in())?;
        *DIRECTORY.lock() = Some((directory, path.clone()));
        Ok(())
    };
    COMPLAINED.store(false, Relaxed);
    match OPENER.run(open).unwrap_or(Err(OsError::NO_THREAD)) {
        Ok(()) => {
            *WRITERS_DIRECTORY.lock() = File::open(&path, Access::Directory).ok().map(|it| (it, path));
            IS_ON.store(true, SeqCst);
        }
        Err(error) => {
            file::remove(&path);
            // `record` has ended, or has no room left. The user has asked for a trace, and not for this directory.
            if !parent.is_shared_run {
                return Err(Failure::Output(path, error));
            } else if error != OsError::NOT_FOUND {
                complain(&path, error, "the latest events");
            }
        }
    }
    Ok(())
}

pub(crate) fn is_on() -> bool {
    IS_ON.load(SeqCst)
}

fn complain(path: &PathBuffer, error: OsError, what: &str) {
    if !COMPLAINED.swap(true, Relaxed) {
        let remedy = if error == OsError::NO_SPACE {
            " (lower FLIGHTLINE_BUFFER, or name a larger place)"
        } else {
            ""
        };
        let path = Escaped(path.bytes());
        say(format_args!(
            "FLIGHTLINE_PERSIST: cannot write in {path}: {error}; {what} will not outlive SIGKILL{remedy}"
        ));
    }
}

/// Runs `work` on the directory, if there is one. If that fails, it says that `what` is at stake.
fn in_directory<T: Send>(what: &str, work: impl FnOnce(Descriptor) -> OsResult<T> + Send) -> Option<T> {
    is_on().then(|| OPENER.run(|| with_open(&mut DIRECTORY.lock(), what, work)))??
}

/// The same, for the writer to call.
fn in_writers_directory(what: &str, work: impl FnOnce(Descriptor) + Send) {
    let work = |directory| {
        work(directory);
        Ok(())
    };
    match &mut *WRITERS_DIRECTORY.lock() {
        None => in_directory(what, work),
        open => with_open(open, what, work),
    };
}

fn with_open<T>(
    open: &mut Option<(File, PathBuffer)>,
    what: &str,
    work: impl FnOnce(Descriptor) -> OsResult<T>,
) -> Option<T> {
    let (directory, path) = open.as_mut()?;
    let result = directory.reopen_if_closed(path, Access::Directory).and_then(|_| work(directory.descriptor));
    result.inspect_err(|&error| complain(path, error, what)).ok()
}

/// The memory of ring `id` in a file, or `None` if it has to be ordinary memory.
pub(crate) fn ring_memory(id: u32, words: usize) -> Option<Pages<AtomicU64>> {
    let memory = in_directory("some threads' events", |directory| {
        let file = directory.open_in(&ring_name(id))?;
        // In full: a write to a hole that a full disk cannot fill would be a SIGBUS.
        let memory =
            file.descriptor.allocate((words * WORD) as u64).and_then(|()| file.descriptor.map(words));
        memory.inspect_err(|_| directory.remove_in(&ring_name(id)))
    });
    if memory.is_none() {
        mark_partial();
    }
    memory
}

/// Gives back the room in its file that `ring` has not used, and says how many bytes it still takes.
///
/// # Safety
///
/// `ring` is the one in `words`, and no other copy of it is ever used again.
pub(crate) unsafe fn shrink_ring(words: &mut Pages<AtomicU64>, ring: &mut Ring<'_>) -> usize {
    let (shorter, unused) = ring.without_unused();
    let is_freed = unused.into_iter().try_for_each(|range| words.punch_hole(range)).is_ok();
    *ring = shorter;
    words.truncate(ring.own_words());
    if is_freed { ring.used_bytes() } else { ring.geometry().words() * WORD }
}

pub(crate) fn remove_ring(id: u32) {
    in_writers_directory("some threads' events", |directory| directory.remove_in(&ring_name(id)));
}

/// Points the symbolic link `link` at `target`, in one step.
pub(crate) fn set_link<const N: usize>(link: &str, target: &Buffer<N>) {
    in_writers_directory("the latest events", |directory| directory.set_link_in(&Name::of(link), target));
}

/// Stops persisting, and leaves the files for `flightline recover`.
pub(crate) fn close() {
    if IS_ON.swap(false, SeqCst) {
        OPENER.run(|| drop(DIRECTORY.lock().take()));
        WRITERS_DIRECTORY.lock().take();
        names::close();
    }
}

/// Stops persisting, and removes the directory with all that is in it.
pub(crate) fn remove() {
    let remove = || {
        if let Some((mut directory, path)) = DIRECTORY.lock().take() {
            let _ = directory.reopen_if_closed(&path, Access::Directory);
            directory.descriptor.remove_all_in();
            file::remove(&path);
        }
    };
    is_on().then(|| OPENER.run(remove));
    close();
}
