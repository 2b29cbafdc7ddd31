//! What the writer has done in the latest recording, for `flightline control`.

use super::outcome::Failure;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::text::PathBuffer;

per_process! {
    /// Only threads of ours take it, and they run no signal handlers.
    pub(crate) static STATUS: Lock<Status> = Lock::new(Status::NEW);
}

pub(crate) struct Status {
    /// On `CLOCK_MONOTONIC`.
    pub(crate) began_ns: u64,
    /// The stream's present part, or the latest numbered snapshot.
    pub(crate) file: Option<PathBuffer>,
    pub(crate) threads: usize,
    /// The events that a stream has written, and the calls that it has dropped.
    pub(crate) totals: Option<[u64; 2]>,
    pub(crate) failure: Option<Failure>,
}

impl Status {
    pub(crate) const NEW: Self = Self { began_ns: 0, file: None, threads: 0, totals: None, failure: None };
}
