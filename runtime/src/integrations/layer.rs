//! Records the spans and events of the `tracing` crate.
//!
//! A span may be entered many times and on any thread, and nothing says beforehand whether it will be. So each span
//! is recorded as an asynchronous call, and each time that it is entered as a poll.

pub(crate) mod demand;
mod fields;
mod placement;
mod table;

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Interest, LevelFilter, Metadata, Subscriber};
use tracing_subscriber::filter::Filtered;
use tracing_subscriber::layer::{Context, Identity, Layer};
use tracing_subscriber::registry::LookupSpan;

use self::fields::{Fields, with_text};
use self::placement::{FILTER_QUESTION, Placement};
use self::table::Table;
use crate::Function;
use crate::details::Details;
use crate::engine::{self, OwnCall};
use crate::value::Value;

/// A layer for `tracing-subscriber` that puts spans, events and their fields in the trace.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let subscriber = tracing_subscriber::registry().with(flightline::layer());
/// # let _ = subscriber.set_default();
/// ```
///
/// A span becomes one call under the span's name, with a poll for each time that it is entered. Its fields become
/// arguments, and those recorded later become properties. An event becomes a mark: its message, then its other fields
/// as `name=value`. A span that runs outside its parent, or follows from another, is linked to that as by a flow.
/// While recording is off the layer enables no span or event, and it never disables one for other
/// layers.
#[must_use]
pub fn layer<S>() -> impl Layer<S> + Send + Sync
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    demand::note_layer();
    SpanLayer {
        filtered: Filtered::new(Identity::new(), LevelFilter::TRACE),
        placement: Placement::default(),
        spans: Table::new(),
        has_late_fields: AtomicBool::new(false),
    }
}

struct SpanLayer<S> {
    /// It refuses nothing, and only tells the registry which sites we want: none while recording is off. A filter that
    /// refused the sites would turn those that other layers always want into ones that are checked each time.
    filtered: Filtered<Identity, LevelFilter, S>,
    placement: Placement,
    /// Those that were made while recording was on.
    spans: Table<State>,
    /// Whether any span was ever given a field after it was made. Until then an exit need not look its span up.
    ///
    /// Relaxed: the fields themselves are behind the table's lock. If an exit misses the flag, they wait for the
    /// span's next entry or its end.
    has_late_fields: AtomicBool,
}

/// What is kept with each span.
struct State {
    function: Function,
    /// Zero until it is first entered.
    task: u64,
    /// Those that are not yet in the trace.
    fields: Fields,
    /// The task of its parent or of the span that it follows from, until that link is in the trace; or zero.
    origin: u64,
}

/// A span that this thread is in.
struct Entered {
    span: Id,
    task: u64,
    _call: OwnCall,
}

impl State {
    /// Enters it on a thread whose innermost span is the task `around`. Its origin needs a link unless it is that.
    #[inline]
    fn enter_in(&mut self, around: u64) -> Option<OwnCall> {
        match std::mem::take(&mut self.origin) {
            origin if origin == 0 || origin == around || !self.function.0.is_live() => self.enter(),
            origin => self.enter_linked(origin),
        }
    }

    #[cold]
    fn enter_linked(&mut self, origin: u64) -> Option<OwnCall> {
        if self.task != 0 {
            return self.enter().inspect(|_| engine::follow(origin));
        }
        engine::follow(origin);
        let call = self.enter();
        engine::unfollow(origin);
        call
    }

    #[inline]
    fn enter(&mut self) -> Option<OwnCall> {
        let (first, is_live) = (self.task == 0, self.function.0.is_live());
        if first {
            self.task = self.function.0.begin_task();
        }
        if !is_live {
            return None;
        }
        Some(if self.fields.is_empty() {
            enter_poll(self.function, self.task, first, &[])
        } else {
            self.enter_with_fields(first)
        })
    }

    fn enter_with_fields(&mut self, first: bool) -> OwnCall {
        let enter = |arguments: &[(&str, Value<'_>)]| enter_poll(self.function, self.task, first, arguments);
        let call = if first { self.fields.take_arguments(enter) } else { enter(&[]) };
        self.fields.annotate();
        call
    }
}

#[inline(always)]
#[allow(clippy::useless_conversion, reason = "the two types are one only in a build that records nothing")]
fn enter_poll(function: Function, task: u64, first: bool, arguments: &[(&str, Value<'_>)]) -> OwnCall {
    function.0.enter_with(Details::of_poll(task, first, arguments)).into()
}

thread_local! {
    /// The spans that this thread is in, outermost first.
    static ENTERED: RefCell<Vec<Entered>> = const { RefCell::new(Vec::new()) };
}

/// The task of the innermost of those, or zero.
#[inline]
fn innermost_task() -> u64 {
    ENTERED.try_with(|entered| entered.borrow().last().map_or(0, |it| it.task)).unwrap_or(0)
}

impl<S> SpanLayer<S> {
    /// The task that work which `span` causes is linked to. A span that was never entered is no call, and passes that on.
    fn as_origin(&self, span: &Id) -> u64 {
        self.spans.with(span, |state| if state.task == 0 { state.origin } else { state.task }).unwrap_or(0)
    }
}

impl<S> Layer<S> for SpanLayer<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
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

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, _context: Context<'_, S>) {
        if !engine::is_enabled() {
            return;
        }
        let function = function_of(attributes.metadata());
        if function.0.is_live() {
            let mut fields = Fields::default();
            if !attributes.fields().is_empty() {
                attributes.record(&mut fields);
            }
            let origin = match attributes.parent() {
                Some(parent) => self.as_origin(parent),
                None if attributes.is_contextual() => innermost_task(),
                None => 0,
            };
            self.spans.insert(id, State { function, task: 0, fields, origin });
        }
    }

    fn on_follows_from(&self, id: &Id, cause: &Id, _context: Context<'_, S>) {
        let origin @ 1.. = self.as_origin(cause) else { return };
        let around = innermost_task();
        self.spans.with(id, |state| match state.task {
            task if task != 0 && task == around && engine::is_enabled() => engine::follow(origin),
            _ => state.origin = origin,
        });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _context: Context<'_, S>) {
        if engine::is_enabled() {
            // Formatting runs the user's code, which may use this span, so it comes before the table's lock.
            let mut fields = Fields::default();
            values.record(&mut fields);
            self.has_late_fields.store(true, Relaxed);
            self.spans.with(id, |state| state.fields.update(fields));
        }
    }

    fn on_enter(&self, id: &Id, _context: Context<'_, S>) {
        let enter = |state: &mut State| {
            let around = if state.origin == 0 { 0 } else { innermost_task() };
            state.enter_in(around).map(|call| Entered { span: id.clone(), task: state.task, _call: call })
        };
        if let Some(span) = self.spans.with(id, enter).flatten() {
            // On a thread that is being torn down, the call ends here.
            let _ = ENTERED.try_with(|entered| entered.borrow_mut().push(span));
        }
    }

    fn on_exit(&self, id: &Id, _context: Context<'_, S>) {
        let left = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            let index = entered.iter().rposition(|each| each.span == *id)?;
            let is_innermost = index + 1 == entered.len();
            Some((is_innermost, if is_innermost { entered.pop()? } else { entered.remove(index) }))
        });
        // Properties go to the innermost call. If that is another span's, they wait.
        if let Ok(Some((true, _call))) = left
            && self.has_late_fields.load(Relaxed)
            && engine::is_enabled()
        {
            self.spans.with(id, |state| state.fields.annotate());
        }
    }

    fn on_close(&self, id: Id, _context: Context<'_, S>) {
        if let Some(mut state) = self.spans.remove(&id).filter(|state| state.task != 0) {
            let last_poll = if state.fields.is_empty() { None } else { state.enter() };
            state.function.0.end_task(state.task, last_poll);
        }
    }

    fn on_event(&self, event: &Event<'_>, _context: Context<'_, S>) {
        if engine::takes_marks() {
            with_text(event, engine::mark);
        }
    }
}

/// Registering hashes names and may lock, so each thread remembers the functions of the spans it met lately.
#[inline]
fn function_of(metadata: &'static Metadata<'static>) -> Function {
    const SLOTS: usize = 128;
    type Slot = Cell<Option<(&'static Metadata<'static>, Function)>>;
    thread_local!(static RECENT: [Slot; SLOTS] = const { [const { Cell::new(None) }; SLOTS] });

    RECENT.with(|recent| {
        let slot = &recent[ptr::from_ref(metadata).addr() / size_of::<Metadata<'_>>() % SLOTS];
        match slot.get() {
            Some((known, function)) if ptr::eq(known, metadata) => function,
            _ => {
                let (file, line) = (metadata.file().unwrap_or_default(), metadata.line().unwrap_or_default());
                let function = Function::register(metadata.name(), file, line);
                slot.set(Some((metadata, function)));
                function
            }
        }
    })
}
