//! Keeps the layer from enabling any site while recording is off.
//!
//! A filter that refused the sites would not do. It would turn those that other layers always want into ones that are
//! checked each time.

use std::any::TypeId;

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::placement::{FILTER_QUESTION, Placement};
use super::{SpanLayer, demand};

/// What [`layer`](crate::layer) gives.
pub(super) struct Gate<S> {
    /// Its filter refuses nothing. It is only there to tell the registry which sites we want.
    filtered: Filtered<SpanLayer, LevelFilter, S>,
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
}

macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $method(&self, $($name: $type,)* context: Context<'_, S>) {
            self.filtered.inner().$method($($name,)* context);
        }
    )*};
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Gate<S> {
    fn on_layer(&mut self, subscriber: &mut S) {
        self.placement.attach(subscriber);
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
        (!demand::is_wanted() && self.placement.has_own_level()).then_some(LevelFilter::OFF)
    }

    unsafe fn downcast_raw(&self, id: TypeId) -> Option<*const ()> {
        let is_answered = Some(id) == *FILTER_QUESTION && self.placement.claims_filter::<S>();
        // SAFETY: `filtered` lives as long as `self`, and gives a pointer only to a part of it that has the type `id`.
        is_answered.then(|| unsafe { self.filtered.downcast_raw(id) }).flatten()
    }

    pass_on! {
        on_new_span(attributes: &Attributes<'_>, id: &Id);
        on_record(id: &Id, values: &Record<'_>);
        on_enter(id: &Id);
        on_exit(id: &Id);
        on_close(id: Id);
        on_event(event: &Event<'_>);
    }
}
