//! What a traced call runs: a load and a branch in the function itself, and one short call at each end.
//!
//! The two ends are generic and never inlined. Being generic, they are compiled into the user's crate, where a
//! call is direct and a thread-local is one instruction even without LTO. Being `extern "C"`, they cannot unwind,
//! so a traced function needs no landing pad for them.
//!
//! Where the user's crate has sleds, so would whatever these call there. Then all that runs while the thread's state
//! is borrowed stays in this crate.

use std::marker::PhantomData;

use flightline_format::event::{Only, Payload, TaskOutcome, event_type};
use flightline_format::{Event, Text};
use flightline_ring::Token;

use super::slow;
use crate::details::{Details, Poll};
use crate::engine::policy::word::{ID_SHIFT, OFF, SLOW};
use crate::engine::registry::TracedFunction;
use crate::engine::thread;
use crate::value::{NAME_LIMIT, Value};

/// The guard of one call, from [`span!`](crate::span) or [`Function::enter`](crate::Function::enter). Dropping it
/// records the exit.
///
/// If it is forgotten, or outlives the guard of a call around it, its call is closed with that one and flagged,
/// so that no report takes its duration for true.
#[must_use = "the call ends when this guard is dropped"]
#[derive(Debug)]
pub struct Call {
    token: Token,
    /// The exit must be recorded on the thread of the entry.
    on_this_thread: PhantomData<*const ()>,
}

// SAFETY: nothing can be done with a shared reference to it.
unsafe impl Sync for Call {}

impl Call {
    #[inline(always)]
    pub(crate) fn new(token: Token) -> Self {
        Self { token, on_this_thread: PhantomData }
    }

    /// The guard of no call.
    #[doc(hidden)]
    #[inline(always)]
    pub fn none() -> Self {
        Self::new(0)
    }

    fn into_token(self) -> Token {
        std::mem::ManuallyDrop::new(self).token
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        if self.token != 0 {
            out_of_line();
            if IS_NEAR {
                record_exit_nearby(self.token)
            } else {
                record_exit::<()>(self.token)
            }
            not_a_tail_call();
        }
    }
}

/// A [`Call`] for this crate to hold. If it dropped a `Call`, users' crates would take its copy of `record_exit` and
/// compile none of their own, and in a library the thread-local costs five instructions more.
#[cfg(feature = "tracing")]
pub(crate) struct OwnCall(std::mem::ManuallyDrop<Call>);

#[cfg(feature = "tracing")]
impl From<Call> for OwnCall {
    #[inline(always)]
    fn from(call: Call) -> Self {
        Self(std::mem::ManuallyDrop::new(call))
    }
}

#[cfg(feature = "tracing")]
impl Drop for OwnCall {
    #[inline]
    fn drop(&mut self) {
        if self.0.token != 0 {
            if IS_NEAR { record_exit_nearby(self.0.token) } else { record_exit::<Self>(self.0.token) }
        }
    }
}

#[inline(always)]
pub(crate) fn enter<F: TracedFunction>(function: &'static F) -> Call {
    let word = function.peek();
    if word == OFF {
        return Call::none();
    }
    out_of_line();
    Call::new(record_entry(function, word.into()))
}

/// Has the compiler move its caller's branch aside, so that with recording off no jump is taken. Beside two reads of
/// the counter, the jumps that recording takes instead cannot be measured.
#[cold]
#[inline(always)]
pub(super) fn out_of_line() {}

/// Follows a call that records. As a tail call, it would come after the exit sled of the function that it belongs to.
#[inline(always)]
fn not_a_tail_call() {
    #[cfg(flightline_sleds)]
    crate::engine::platform::sleds::opaque::keep(&());
}

/// Whether code of the user's crate may have the short way to the thread's producer.
const IS_NEAR: bool = cfg!(all(has_near_local, not(flightline_sleds)));

/// The word is wide, which saves the instruction that would make it so.
#[inline(never)]
extern "C" fn record_entry<F: TracedFunction>(function: &'static F, word: u64) -> Token {
    // SAFETY: the one caller has made it from a `u32`.
    let word = unsafe { u32::try_from(word).unwrap_unchecked() };
    if word & SLOW != 0 {
        return enter_slowly(function);
    }
    if !IS_NEAR {
        return try_enter(word).unwrap_or_else(|| enter_slowly(function));
    }
    // SAFETY: `with_producer` gives the producer's current limit, or 0.
    let token = thread::near::with_producer(|producer, limit| unsafe { producer.try_enter(limit, word) });
    token.unwrap_or_else(|| {
        out_of_line();
        enter_in_library(function, word)
    })
}

#[inline(never)]
extern "C" fn enter_in_library<F: TracedFunction>(function: &'static F, word: u32) -> Token {
    try_enter(word).unwrap_or_else(|| enter_slowly(function))
}

#[cfg_attr(not(flightline_sleds), inline(always))]
#[cfg_attr(flightline_sleds, inline(never))]
fn try_enter(word: u32) -> Option<Token> {
    // SAFETY: `with_producer` gives the producer's current limit, or 0.
    thread::with_producer(|producer, limit| unsafe { producer.try_enter(limit, word) })
}

#[cold]
#[inline(never)]
extern "C" fn enter_slowly<F: TracedFunction>(function: &'static F) -> Token {
    slow::enter(function, &Details::default()).into_token()
}

/// It needs no thread-local, and in this crate it is one instruction nearer to what it does need.
#[inline(never)]
extern "C" fn record_exit_nearby(token: Token) {
    // SAFETY: `with_producer` gives the producer's current limit, or 0, and the guard has checked the token.
    if thread::near::with_producer(|producer, limit| unsafe { producer.try_exit(limit, token) }).is_none() {
        out_of_line();
        record_exit::<Call>(token);
    }
}

#[inline(never)]
#[allow(clippy::extra_unused_type_parameters, reason = "it has the function compiled into the user's crate")]
extern "C" fn record_exit<InCallersCrate>(token: Token) {
    exit(token);
}

#[cfg_attr(not(flightline_sleds), inline(always))]
#[cfg_attr(flightline_sleds, inline(never))]
fn exit(token: Token) {
    let recorded = thread::with_producer(|producer, limit| {
        // SAFETY: `with_producer` gives the producer's current limit, or 0, and the guard has checked the token.
        unsafe { producer.try_exit(limit, token) }
    });
    if recorded.is_none() {
        exit_slowly(token);
    }
}

#[cold]
#[inline(never)]
extern "C" fn exit_slowly(token: Token) {
    slow::exit(token);
}

#[inline(always)]
pub(crate) fn mark(text: &str) {
    record_mark::<()>(text);
    not_a_tail_call();
}

#[inline(never)]
#[allow(clippy::extra_unused_type_parameters, reason = "it has the function compiled into the user's crate")]
fn record_mark<InCallersCrate>(text: &str) {
    write_mark(text);
}

#[cfg_attr(not(flightline_sleds), inline(always))]
#[cfg_attr(flightline_sleds, inline(never))]
fn write_mark(text: &str) {
    #[cfg(has_itt)]
    crate::integrations::itt::mark(text);
    let recorded = thread::with_producer(|producer, limit| {
        let limit = if producer.host().marks_skip_slow_path { limit } else { 0 };
        // SAFETY: `with_producer` gives the producer's current limit, or 0.
        unsafe { producer.try_mark(limit, text.as_bytes()) }
    });
    if recorded.is_none() {
        slow::mark(text);
    }
}

/// Begins a call that has details.
#[inline]
pub(crate) fn enter_with(function: &'static impl TracedFunction, details: Details<'_>) -> Call {
    let word = function.peek();
    let token = match details {
        _ if word == OFF || word & SLOW != 0 => None,
        Details { poll: Some(poll), arguments: [], site } if site.get().is_none() => record_poll(word, poll),
        _ => record_details(word, &details),
    };
    token.map_or_else(|| slow::enter(function, &details), Call::new)
}

/// The same with the encoding compiled in, so that what is known of the details costs nothing. `None` leaves it to [`enter_with`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn try_enter_inline<const COUNT: usize>(
    function: &'static impl TracedFunction,
    details: Details<'_>,
    arguments: &[(&str, Option<Value<'_>>); COUNT],
) -> Option<Call> {
    let word = function.peek();
    if word == OFF || word & SLOW != 0 {
        None
    } else {
        record_inline(word, details, arguments).map(Call::new)
    }
}

/// It writes what [`Details::describe`] gives, with `arguments` for those of `details`.
#[cfg_attr(not(debug_assertions), inline(always))]
fn record_inline<const COUNT: usize>(
    word: u32,
    details: Details<'_>,
    arguments: &[(&str, Option<Value<'_>>); COUNT],
) -> Option<Token> {
    let argument = arguments.iter().find_map(|(_, value)| value.as_ref()?.as_integer());
    thread::with_producer(
        #[inline(always)]
        // SAFETY: `with_producer` gives the producer's current limit, or 0.
        |producer, limit| unsafe {
            producer.try_enter_with(
                limit,
                word,
                argument,
                #[inline(always)]
                |draft| {
                    if let Some(site) = details.site.get() {
                        draft.detail(&Only::<{ event_type::Caller }>(Event::Caller { site }));
                    }
                    if let Some(Poll { task, first }) = details.poll {
                        draft.detail(&Only::<{ event_type::Poll }>(Event::Poll { task, first }));
                    }
                    // The compiler would not unroll a loop with so large a body.
                    macro_rules! describe {
                    ($($index:literal)*) => {$(
                        if $index < COUNT && let (name, Some(value)) = arguments[$index] {
                            draft.detail(&Only::<{ event_type::Argument }>(value.as_argument(name)));
                        }
                    )*};
                }
                    describe!(0 1 2 3 4 5);
                },
            )
        },
    )
}

/// The most arguments for [`try_enter_inline`]. There are none where it would get sleds.
pub(crate) const INLINE_ARGUMENTS: Option<usize> = if cfg!(flightline_sleds) { None } else { Some(6) };

/// As [`enter_with`] for a poll, whose details are put together only for the slow path.
#[inline]
pub(crate) fn enter_poll(function: &'static impl TracedFunction, task: u64, first: bool) -> Call {
    let word = function.peek();
    let token = if word == OFF || word & SLOW != 0 { None } else { record_poll(word, Poll { task, first }) };
    token.map_or_else(|| slow::enter(function, &Details::of_poll(task, first, &[])), Call::new)
}

#[inline(never)]
fn record_details(word: u32, details: &Details<'_>) -> Option<Token> {
    thread::with_producer(
        #[inline(always)]
        |producer, limit| {
            // SAFETY: `with_producer` gives the producer's current limit, or 0.
            unsafe {
                producer.try_enter_with(
                    limit,
                    word,
                    details.first_integer(),
                    #[inline(always)]
                    |draft| {
                        details.describe(
                            #[inline(always)]
                            |event| draft.detail(event),
                        );
                    },
                )
            }
        },
    )
}

/// The same, compiled for a poll alone, whose layout is then known.
#[inline(never)]
fn record_poll(word: u32, poll: Poll) -> Option<Token> {
    record_inline(word, Details::of_poll(poll.task, poll.first, &[]), &[])
}

/// Records the end of an asynchronous call.
#[inline(always)]
pub(crate) fn end_task(function: &'static impl TracedFunction, task: u64, outcome: TaskOutcome) {
    let word = function.peek();
    if word != OFF && (word & SLOW != 0 || try_end_task(task, word >> ID_SHIFT, outcome).is_none()) {
        slow::end_task(function, task, outcome);
    }
}

#[cfg_attr(not(flightline_sleds), inline(always))]
#[cfg_attr(flightline_sleds, inline(never))]
fn try_end_task(task: u64, function: u32, outcome: TaskOutcome) -> Option<()> {
    try_event(Only::<{ event_type::TaskEnd }>(Event::TaskEnd { task, function, outcome }))
}

pub(crate) fn counter(name: &str, value: Value<'_>) {
    event(|| Event::Counter { name: Text::limited(name, NAME_LIMIT), value: value.0 });
}

pub(crate) fn annotate(key: &str, value: Value<'_>) {
    detail(|| Event::Property { key: Text::limited(key, NAME_LIMIT), value: value.0 });
}

/// Records an event that has a time of its own. Each path makes it anew, so that the hot one keeps it in registers.
#[inline(always)]
pub(super) fn event<'a>(make: impl Fn() -> Event<'a>) {
    if try_event(make()).is_none() {
        slow::event(&make());
    }
}

/// The same for one that has none.
#[inline(always)]
pub(super) fn detail<'a>(make: impl Fn() -> Event<'a>) {
    // SAFETY: `with_producer` gives the producer's current limit, or 0.
    if thread::with_producer(|producer, limit| unsafe { producer.try_detail(limit, &make()) }).is_none() {
        slow::detail(&make());
    }
}

#[inline(always)]
fn try_event(event: impl Payload) -> Option<()> {
    thread::with_producer(
        #[inline(always)]
        // SAFETY: `with_producer` gives the producer's current limit, or 0.
        |producer, limit| unsafe { producer.try_event(limit, |_| event) }.map(drop),
    )
}
