//! The messages of `flightline control`. They are internal, but the command and the program may be of different versions.
//!
//! The client connects to an abstract Unix socket, sends one request and shuts down its side. The program sends one reply
//! and closes. Both are [`MAGIC`] and then fields, each `name=value` and a zero. A reply may have fields that the
//! client does not know.

use crate::Sink;

/// A socket's name goes on with the process's id as it knows that itself, a slash, and a word that makes it unique.
pub const SOCKET_PREFIX: &str = "flightline-control/";

/// Opens each message.
pub const MAGIC: &[u8] = b"flightline-control-1\0";

/// The most bytes in a message.
pub const MAX_MESSAGE: usize = 64 << 10;

/// The fields of a request. `start` and `filter` take settings under the names of their variables.
pub mod request {
    /// One of the five words below.
    pub const ACTION: &str = "action";
    /// Changes nothing.
    pub const STATUS: &str = "status";
    /// Starts a recording.
    pub const START: &str = "start";
    /// Stops it.
    pub const STOP: &str = "stop";
    /// Takes a snapshot, to [`PATH`] or else to the recording's next numbered file.
    pub const SNAPSHOT: &str = "snapshot";
    /// Replaces the filter.
    pub const FILTER: &str = "filter";

    /// Where a snapshot goes.
    pub const PATH: &str = "path";
    /// About how many bytes a snapshot to [`PATH`] may take.
    pub const SIZE: &str = "size";
}

/// The fields of a reply. One without an [`ERROR`](reply::ERROR) describes the process as the request has left it.
pub mod reply {
    /// Why the request was not carried out.
    pub const ERROR: &str = "error";
    /// The program's name.
    pub const PROGRAM: &str = "program";
    /// `off`, `stream` or `flight`.
    pub const MODE: &str = "mode";
    /// The filter that is in force, or that the next recording begins with.
    pub const FILTER: &str = "filter";
    /// The globs of that filter, and the rules of the trigger, that have matched nothing so far, with commas between.
    pub const UNMATCHED: &str = "unmatched";
    /// The newest file of the latest recording.
    pub const FILE: &str = "file";
    /// Why the latest recording has ended, if it has failed.
    pub const FAILURE: &str = "failure";
    /// For how long the recording has run.
    pub const AGE_NS: &str = "age_ns";
    /// The threads that have a ring.
    pub const THREADS: &str = "threads";
    /// What a stream has written so far.
    pub const EVENTS: &str = "events";
    /// What it has dropped.
    pub const DROPPED_CALLS: &str = "dropped_calls";
    /// The file that the request has finished.
    pub const SAVED: &str = "saved";
    /// The events in it, or in all parts of its stream.
    pub const SAVED_EVENTS: &str = "saved_events";
    /// The calls that it lacks.
    pub const SAVED_DROPPED_CALLS: &str = "saved_dropped_calls";
}

/// Appends a field. `value` must hold no zero.
pub fn put(out: &mut impl Sink, name: &str, value: &[u8]) {
    [name.as_bytes(), b"=", value, b"\0"].into_iter().for_each(|piece| out.put(piece));
}

/// A message that is well formed.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a>(&'a [u8]);

impl<'a> Message<'a> {
    /// `None` if `bytes` are no message, or only the beginning of one.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let message = Self(bytes.strip_prefix(MAGIC)?.strip_suffix(b"\0")?);
        message.0.split(|&byte| byte == 0).all(|field| field.contains(&b'=')).then_some(message)
    }

    /// The name and the value of each field.
    pub fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.0.split(|&byte| byte == 0).filter_map(|field| {
            let (name, rest) = field.split_at(field.iter().position(|&byte| byte == b'=')?);
            Some((name, &rest[1..]))
        })
    }

    /// The value of the first field with this name.
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.fields().find(|&(known, _)| known == name.as_bytes()).map(|(_, value)| value)
    }

    /// The same, as a number.
    pub fn number(self, name: &str) -> Option<u64> {
        str::from_utf8(self.get(name)?).ok()?.parse().ok()
    }
}
