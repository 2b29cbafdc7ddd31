//! Linking work that is handed to another thread or task to the call that handed it over.

use crate::engine;

/// Notes that the open call hands work over. Give the result to whoever does the work, to [follow](Flow::follow).
///
/// ```
/// # fn resize() {}
/// let flow = flightline::flow();
/// let worker = std::thread::spawn(move || {
///     let _following = flow.follow();
///     resize();
/// });
/// # worker.join().unwrap();
/// ```
#[inline]
#[must_use = "a flow links nothing until it is followed"]
pub fn flow() -> Flow {
    Flow(if engine::is_enabled() { engine::begin_flow() } else { NONE })
}

/// The id of a flow that began while recording was off.
const NONE: u64 = 0;

/// What [`flow`] gives. It may be followed any number of times, on any thread.
#[derive(Clone, Copy, Debug)]
pub struct Flow(u64);

impl Flow {
    /// Until the guard is dropped, the calls that are made here were caused by the call that made this flow.
    ///
    /// The guard may be held across an `.await` in a traced `async fn`. In other asynchronous code it may be held across
    /// the `.await` of one traced future, which it links, and across no other.
    #[inline]
    pub fn follow(self) -> Following {
        let is_recorded = self.0 != NONE && engine::is_enabled();
        if is_recorded {
            engine::follow(self.0);
        }
        Following(if is_recorded { self.0 } else { NONE })
    }
}

/// The guard that [`Flow::follow`] gives.
#[derive(Debug)]
#[must_use = "the link ends when this guard is dropped"]
pub struct Following(u64);

impl Drop for Following {
    #[inline]
    fn drop(&mut self) {
        if self.0 != NONE && engine::is_enabled() {
            engine::unfollow(self.0);
        }
    }
}
