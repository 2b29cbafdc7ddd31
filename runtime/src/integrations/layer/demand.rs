//! Whether the layer wants spans and events, and telling `tracing`, which caches the answer, when that changes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, callsite};

use crate::engine;

// SeqCst, for both: a layer that is made during a `start` is either seen by it, or sees it.
static HAS_LAYER: AtomicBool = AtomicBool::new(false);
static STARTS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

pub(super) fn note_layer() {
    HAS_LAYER.store(true, SeqCst);
}

pub(super) fn is_wanted() -> bool {
    #[cfg(has_itt)]
    if crate::integrations::itt::has_collector() {
        return true;
    }
    STARTS_UNDER_WAY.load(SeqCst) != 0 || engine::is_enabled()
}

/// Runs `start` with the sites already enabled, so that no thread misses the beginning of the recording.
pub(crate) fn around_start<R>(start: impl FnOnce() -> R) -> R {
    STARTS_UNDER_WAY.fetch_add(1, SeqCst);
    reconsider_sites();
    let outcome = start();
    STARTS_UNDER_WAY.fetch_sub(1, SeqCst);
    // It may have failed, and a filter of the user's may depend on `is_enabled`.
    reconsider_sites();
    outcome
}

/// Has `tracing` ask its subscribers about each site again.
pub(crate) fn reconsider_sites() {
    if cfg!(feature = "off") || !HAS_LAYER.load(SeqCst) {
        return;
    }
    // While `tracing` knows of only one subscriber, it asks this thread's. If that one is another thread's, every site
    // would be disabled for all of its layers. Once it has seen a second, it asks all that exist.
    drop(Dispatch::new(NoSubscriber::new()));
    loop {
        let was_wanted = is_wanted();
        callsite::rebuild_interest_cache();
        // Another thread's newer answers may have been overwritten with ours.
        if is_wanted() == was_wanted {
            break;
        }
    }
}
