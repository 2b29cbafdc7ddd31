//! Where the layer stands in its subscriber, which decides how it can decline a site without harm to other layers.
//!
//! `tracing-subscriber` takes a layer to want every site, unless the layer answers yes when it is asked, by a
//! downcast, whether it has a filter of its own. It asks when the layer is attached, and again for each layer that is
//! put on top. Wherever a yes could change what other layers get, the answer is no.

use std::any::{TypeId, type_name};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{LazyLock, OnceLock};

use tracing_core::Subscriber;
use tracing_subscriber::layer::Identity;
use tracing_subscriber::{Layer, Registry};

/// The type whose downcast is that question. It is private, so a layer listens for it.
pub(super) static FILTER_QUESTION: LazyLock<Option<TypeId>> = LazyLock::new(|| {
    static HEARD: OnceLock<TypeId> = OnceLock::new();
    struct Listener;
    impl Layer<Registry> for Listener {
        unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
            HEARD.get_or_init(|| id);
            None
        }
    }
    let _ = Listener.and_then(Identity::new());
    HEARD.get().copied()
});

/// Relaxed, for its atomics: they are written only while one thread builds the subscriber.
#[derive(Default)]
pub(super) struct Placement {
    /// How often to answer yes, once the layer is attached.
    yes_answers: Option<usize>,
    questions: AtomicUsize,
    /// `and_then` asks before the layer is attached.
    is_paired: AtomicBool,
}

impl Placement {
    pub(super) fn attach<S: Subscriber>(&mut self, below: &S) {
        // SAFETY: the pointer is not used.
        let is_above_filter =
            || FILTER_QUESTION.is_some_and(|id| unsafe { below.downcast_raw(id) }.is_some());
        self.yes_answers = Some(if self.is_paired.load(Relaxed) || is_above_filter() {
            usize::MAX
        } else if TypeId::of::<S>() == TypeId::of::<Registry>() {
            // For this layer and the next. A further yes would hide a global filter's level from those above it.
            2
        } else {
            // The layers below have no filters of their own, so only a global one can have disabled a site.
            0
        });
    }

    /// Answers the question.
    pub(super) fn claims_filter<S>(&self) -> bool {
        match self.yes_answers {
            Some(yes_answers) => self.questions.fetch_add(1, Relaxed) < yes_answers,
            None => {
                self.is_paired.store(takes_filters::<S>(), Relaxed);
                takes_filters::<S>()
            }
        }
    }

    /// Whether the registry must be told of the sites that the layer wants.
    pub(super) fn is_known_as_filtered(&self) -> bool {
        self.yes_answers.is_some_and(|yes_answers| yes_answers != 0)
    }

    /// Whether a yes was followed by a no. Only wanting every site is then right for both who asked.
    pub(super) fn has_given_both_answers(&self) -> bool {
        self.is_known_as_filtered() && Some(self.questions.load(Relaxed)) > self.yes_answers
    }

    /// Whether a level would be taken as this layer's alone. A `reload::Layer` never asks, and a pair on the registry
    /// takes the level of one half for both.
    pub(super) fn has_own_level(&self) -> bool {
        self.is_known_as_filtered()
            && self.questions.load(Relaxed) != 0
            && !self.has_given_both_answers()
            && !self.is_paired.load(Relaxed)
    }
}

/// Whether `S` is a `Registry` with nothing but layers on it. Any other subscriber panics when it is given a filter,
/// and nothing but its name tells them apart.
fn takes_filters<S>() -> bool {
    type_name::<S>().trim_end_matches('>').rsplit(", ").next() == Some(type_name::<Registry>())
}
