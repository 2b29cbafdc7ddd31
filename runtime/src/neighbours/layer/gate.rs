//! Keeps the layer from enabling any site while recording is off.
//!
//! A filter that refused the sites would not do. It would turn those that other layers always want into ones that are
//! checked each time, and a filter of the user's around it would enable them again.

use std::any::TypeId;
use std::ops::{Deref, DerefMut};

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Filter, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::placement::{FILTER_QUESTION, Placement};
use super::{SpanLayer, demand};

/// What [`layer`](crate::layer) gives. Without a filter of the user's, `F` only tells the registry of our interest.
pub struct Gate<S, F = LevelFilter, const HAS_FILTER: bool = false> {
    filtered: Filtered<SpanLayer, F, S>,
    placement: Placement,
}

impl<S> Gate<S> {
    pub(super) fn new() -> Self {
        demand::note_layer();
        Self {
            filtered: Filtered::new(SpanLayer::new(), LevelFilter::TRACE),
            placement: Placement::default(),
        }
    }

    /// As `Layer::with_filter`, but `filter` enables its sites only while recording is on.
    pub fn with_filter<F: Filter<S>>(self, filter: F) -> Gate<S, F, true> {
        Gate { filtered: Filtered::new(SpanLayer::new(), filter), placement: self.placement }
    }
}

// For `filter` and `filter_mut`, which a reload handle is used with.
impl<S, F> Deref for Gate<S, F, true> {
    type Target = Filtered<SpanLayer, F, S>;

    fn deref(&self) -> &Self::Target {
        &self.filtered
    }
}

impl<S, F> DerefMut for Gate<S, F, true> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.filtered
    }
}

macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*) $(-> $output:ty)?;)*) => {$(
        #[inline]
        fn $method(&self, $($name: $type,)* context: Context<'_, S>) $(-> $output)? {
            match HAS_FILTER {
                true => self.filtered.$method($($name,)* context),
                false => self.filtered.inner().$method($($name,)* context),
            }
        }
    )*};
}

impl<S, F, const HAS_FILTER: bool> Layer<S> for Gate<S, F, HAS_FILTER>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    F: Filter<S> + 'static,
{
    fn on_layer(&mut self, subscriber: &mut S) {
        self.placement.attach(subscriber, HAS_FILTER);
        if self.placement.is_known_as_filtered() {
            self.filtered.on_layer(subscriber);
        }
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        let is_wanted = demand::is_wanted() || self.placement.has_given_both_answers();
        if is_wanted && self.placement.is_known_as_filtered() {
            self.filtered.register_callsite(metadata);
        }
        Interest::always()
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        if !demand::is_wanted() && self.placement.has_own_level() {
            Some(LevelFilter::OFF)
        } else {
            self.filtered.max_level_hint().filter(|_| HAS_FILTER)
        }
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        let is_answered =
            if Some(id) == *FILTER_QUESTION { self.placement.claims_filter::<S>() } else { HAS_FILTER };
        // SAFETY: `filtered` lives as long as `self`, and gives a pointer only to a part of it that has the type `id`.
        is_answered.then(|| unsafe { self.filtered.downcast_raw(id) }).flatten()
    }

    pass_on! {
        enabled(metadata: &Metadata<'_>) -> bool;
        event_enabled(event: &Event<'_>) -> bool;
        on_new_span(attributes: &Attributes<'_>, id: &Id);
        on_record(id: &Id, values: &Record<'_>);
        on_enter(id: &Id);
        on_exit(id: &Id);
        on_close(id: Id);
        on_event(event: &Event<'_>);
    }
}
