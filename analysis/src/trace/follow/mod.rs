//! Following streams while they are written, in bounded memory.
//!
//! A [`Follower`] reads each block once and keeps the newest in memory, where neither rotation nor a restart can take
//! them away. Any number of those make a [`Tail`]: files like the later parts of a stream, which open with the names and
//! with the calls that were open. So the rest of the reader treats a live trace as any other.

mod block;
mod history;
mod opening;
mod search;
mod stream;
mod tail;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use self::history::History;
use self::opening::Opening;
use self::search::Search;
use self::stream::Stream;
pub use self::tail::Tail;
use super::Error;
use super::info::ClockSample;

/// The time between two looks for new files, unless a stream is known to have one.
const BETWEEN_SEARCHES: Duration = Duration::from_millis(200);

/// A writer adds a sample of the clocks every ten seconds, however idle its program is.
const LONGEST_SILENCE: Duration = Duration::from_secs(12);

/// The most recordings that are read at one time. Each takes a descriptor.
const MAX_STREAMS: usize = 128;

/// How the streams stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Pulse {
    /// There has been none yet.
    Waiting,
    /// Some are being written.
    Growing,
    /// More has been written than is read.
    Behind,
    /// All are finished.
    Ended,
    /// Some are not finished, and none is being written.
    Silent,
}

/// Reads the streams at some paths as they grow.
pub struct Follower {
    search: Search,
    searched_at: Option<Instant>,
    streams: Vec<Stream>,
    history: History,
    /// Time 0 of every tail: the start of the first recording that was met.
    origin: Option<ClockSample>,
    is_behind: bool,
}

impl Follower {
    /// It keeps about so many bytes of records.
    pub fn new(kept_bytes: usize) -> Self {
        let (search, history) = (Search::new(), History::new(kept_bytes));
        Self { search, searched_at: None, streams: Vec::new(), history, origin: None, is_behind: false }
    }

    /// Follows the stream at `path` with its parts, and those that its program and its children begin later. For a
    /// directory that is every stream in it which is still written. The file need not exist yet.
    pub fn watch(&mut self, path: &Path) -> Result<(), Error> {
        self.search.watch(path)
    }

    /// Follows the one recording that the file at `path` is a part of, beside any that it has begun to read.
    pub fn watch_only(&mut self, path: &Path) {
        self.search.watch_only(path);
        self.searched_at = None;
    }

    /// Reads a bounded amount of what is new, and says whether there is more.
    pub fn read(&mut self) -> bool {
        let is_due = self.searched_at.is_none_or(|then| then.elapsed() >= BETWEEN_SEARCHES);
        if is_due || self.streams.iter().any(Stream::expects_part) {
            self.searched_at = Some(Instant::now());
            self.add_new_parts();
        }
        self.is_behind =
            self.streams.iter_mut().fold(false, |has_more, stream| stream.read(&mut self.history) | has_more);
        self.streams.retain(|stream| !stream.is_over());
        self.history.forget_oldest(|id| self.streams.iter().any(|stream| stream.id == *id));
        self.is_behind
    }

    fn add_new_parts(&mut self) {
        let (streams, history) = (&self.streams, &self.history);
        for part in self.search.new_parts(|id| streams.iter().any(|it| it.id == *id) || history.knows(id)) {
            self.origin.get_or_insert(part.opening.recording_start());
            if let Some(stream) = self.streams.iter_mut().find(|stream| stream.id == part.opening.id) {
                stream.add(part, self.history.kept_bytes);
                continue;
            }
            if self.streams.len() == MAX_STREAMS {
                // Those that were killed never end by themselves.
                let Some(at) = self.streams.iter().position(Stream::is_silent) else {
                    self.history.leave_out(
                        part.path,
                        format!("left out, since at most {MAX_STREAMS} processes are followed at once"),
                    );
                    continue;
                };
                self.streams.remove(at);
            }
            self.streams.push(Stream::new(part));
        }
    }

    /// Changes whenever a tail would.
    pub fn revision(&self) -> (u64, Pulse) {
        (self.history.revision, self.pulse())
    }

    fn pulse(&self) -> Pulse {
        if self.is_behind {
            Pulse::Behind
        } else if self.streams.iter().any(|stream| !stream.is_silent()) {
            Pulse::Growing
        } else {
            self.history
                .is_latest_finished()
                .map_or(Pulse::Waiting, |is| if is { Pulse::Ended } else { Pulse::Silent })
        }
    }

    /// The newest records, of about so many bytes.
    pub fn tail(&self, bytes: usize) -> Tail {
        let is_growing = |id: &_| self.streams.iter().any(|stream| stream.id == *id && !stream.is_silent());
        Tail::of(&self.history, bytes, self.origin, is_growing)
    }

    /// The snapshot in `bytes`, on the same axis.
    pub fn tail_of_snapshot(&mut self, name: PathBuf, bytes: Vec<u8>) -> Result<Tail, Error> {
        self.origin = self.origin.or_else(|| Some(Opening::decode(&bytes)?.recording_start()));
        Tail::of_snapshot(name, bytes, self.origin)
    }
}

#[cfg(test)]
impl Follower {
    /// Has the next read look for new files.
    pub(crate) fn search_at_once(&mut self) {
        self.searched_at = None;
    }

    /// Makes it older than every recording.
    pub(crate) fn backdate(&mut self) {
        self.search.began_ns = 0;
    }
}
