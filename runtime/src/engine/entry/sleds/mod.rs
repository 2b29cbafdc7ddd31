//! What a thread does at a sled when the trampoline's hot path declines.

pub(crate) mod handler;
mod jumps;
pub(crate) mod trampolines;

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use flightline_ring::{Keep, Token};

use self::handler::Hit;
use self::trampolines::Saved;
use super::slow;
use crate::engine::platform::sleds::sled::{self, Kind};
use crate::engine::platform::text::Buffer;
use crate::engine::policy::word::{self, ID_SHIFT, OFF, ONLY_TO_ITT, TIMED};
use crate::engine::policy::{muting, patching, trigger};
use crate::engine::recording::losses::{self, Lost};
use crate::engine::recording::{self, mailbox::MAILBOX};
use crate::engine::registry::sleds::{self, SledFunction};
use crate::engine::registry::{TracedFunction, UNRESOLVED};
use crate::engine::thread::sled_calls::{SledCall, SledCalls};
use crate::engine::thread::{self, Recorder};
use crate::value::TEXT_LIMIT;

/// The function that a sled is in, with the numbers by which clang's runtime knows it.
#[derive(Clone, Copy)]
struct Place {
    object: u32,
    number: u32,
    function: &'static SledFunction,
}

impl Saved {
    fn place(&self) -> Option<Place> {
        // SAFETY: the trampoline returns there, and no caller keeps the result beyond that.
        let (object, module) = unsafe { sleds::running_at(self.return_address) }?;
        let (number, function) = module.function_at(self.return_address)?;
        Some(Place { object, number, function })
    }
}

extern "C" fn on_entry(saved: &Saved) {
    enter(saved, None);
}

extern "C" fn on_entry_with_argument(saved: &Saved) {
    enter(saved, Some(saved.arguments[0] as u64));
}

fn enter(saved: &Saved, argument: Option<u64>) {
    let Some(place @ Place { function, .. }) = saved.place() else { return };
    handler::at_sled(place, argument.map_or(Kind::Entry, |_| Kind::EntryWithArgument), argument.unwrap_or(0));
    if !recording::is_enabled() || !function.is_wanted() {
        return;
    }
    let here = saved.stack_pointer();
    thread::with_sled_calls(Lost::Call, here, |recorder, calls| {
        // A call that had this very stack pointer is over too.
        abandon(recorder, calls, calls.split_at(here + 1).1);
        let slot = recorder.producer.innermost_slot() + size_of::<Token>();
        let Some(call) = calls.push(here, slot, ptr::from_ref(function.word()).addr()) else { return };
        match word::resolve_for_sled(function) {
            UNRESOLVED => drop(slow::enter_nameless()),
            word if word == OFF || word & ONLY_TO_ITT != 0 => patching::note_stale(),
            word => {
                let (record_word, now) = (word >> ID_SHIFT << ID_SHIFT, recorder.now());
                let token =
                    recorder.producer.enter(record_word, now, argument, Keep::IfLong, word & TIMED != 0);
                call.slot.store(slot | token as usize & 1, Relaxed);
                let is_left_out = token == 0 || recorder.producer.holds_calls();
                if is_left_out && calls.left_out.as_ref().is_some_and(|it| it.note(word >> ID_SHIFT)) {
                    MAILBOX.wake_if_asleep();
                }
            }
        }
    });
}

extern "C" fn on_exit(saved: &Saved) {
    let here = saved.stack_pointer();
    thread::with_sled_calls(Lost::Nothing, here, |recorder, calls| match calls.split_at(here) {
        ([.., call], over) if call.stack_pointer() == here => {
            if over.is_empty() && call.slot() != recorder.producer.innermost_slot() {
                saved.place().inspect(|place| stop_cutting_guards_short(place.function));
            }
            end(recorder, call);
        }
        (open, []) if calls.has_too_many_lone_exits() => {
            saved.place().inspect(|place| give_up_recursion(recorder, calls, open, place.function));
        }
        (_, over) => abandon(recorder, calls, over),
    });
    if let Some(place) = handler::is_set().then(|| saved.place()).flatten() {
        // SAFETY: the address is the one that the sled's call has pushed.
        let kind =
            if unsafe { sled::is_tail_call(saved.return_address) } { Kind::TailCall } else { Kind::Exit };
        handler::at_sled(place, kind, 0);
    }
}

/// A muted function keeps its exits patched while a call of it is `open`, and if it is recursive, every inner call pays for
/// that. So this abandons those calls, unless that would cut short one of a function that is not muted.
#[cold]
fn give_up_recursion(recorder: &mut Recorder, calls: &SledCalls, open: &[SledCall], function: &SledFunction) {
    let id_of = |call: &SledCall| token_of(recorder, call) as u32 >> ID_SHIFT;
    let slots =
        (0..).map(|depth| recorder.producer.innermost_slot().wrapping_sub(depth * size_of::<Token>()));
    let is_muted = |&(call, slot): &(&SledCall, usize)| call.slot() == slot && muting::is_muted(id_of(call));
    let muted = &open[open.len() - open.iter().rev().zip(slots).take_while(is_muted).count()..];
    if let Some(outermost) = muted.iter().position(|call| Some(id_of(call)) == function.id()) {
        abandon(recorder, calls, &muted[outermost..]);
        patching::note_stale();
        MAILBOX.wake_if_asleep();
    }
}

/// A function that returns a guard has a call that overlaps the guard's. The one that the user asked for wins.
#[cold]
fn stop_cutting_guards_short(function: &SledFunction) {
    function.returns_guards.store(true, SeqCst);
    function.word().store(OFF, SeqCst);
    patching::note_stale();
    MAILBOX.wake_if_asleep();
}

fn token_of(recorder: &Recorder, call: &SledCall) -> Token {
    recorder.producer.token_in(call.slot()) | (call.slot.load(Relaxed) & 1) as Token
}

/// Records the exit of `call`. Any that are open inside it are closed as abandoned.
fn end(recorder: &mut Recorder, call: &SledCall) {
    if let Some(exit) = recorder.producer.exit(token_of(recorder, call), recorder.now()) {
        trigger::call_ended(recorder, exit);
    }
}

/// Closes the calls that are `over`, which nobody saw end.
fn abandon(recorder: &mut Recorder, calls: &SledCalls, over: &[SledCall]) {
    if let Some(outermost) = over.first() {
        recorder.producer.abandon(token_of(recorder, outermost), recorder.now());
        calls.forget_beyond(recorder.producer.innermost_slot());
    }
}

extern "C" fn on_custom_event(saved: &Saved) {
    let [address, size, _] = saved.arguments;
    // LLVM can mix up the registers of an event. clang's runtime drops one whose size then makes no sense.
    if size > i32::MAX as usize || (size != 0 && (address == 0 || address == size)) {
        return losses::count(Lost::Event);
    }
    // SAFETY: the program has passed these bytes to `__xray_customevent`. Only none can be at address 0.
    let bytes = unsafe { std::slice::from_raw_parts(address.max(1) as *const u8, size) };
    handler::at_event(Hit::Custom(bytes));
    if recording::is_enabled() {
        // A C string's zero is no part of its text.
        with_escaped(bytes.strip_suffix(b"\0").unwrap_or(bytes), slow::mark);
    }
}

/// Gives `take` as much of `bytes` as a mark can hold, with an escape such as `\xff` for each that is not UTF-8.
#[inline(never)]
pub fn with_escaped(bytes: &[u8], take: impl FnOnce(&str)) {
    // More than the limit, so that the mark is flagged as cut.
    let mut text = Buffer::<{ TEXT_LIMIT + 8 }>::new();
    for chunk in bytes[..bytes.len().min(TEXT_LIMIT + 8)].utf8_chunks() {
        write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    take(text.as_str());
}

extern "C" fn on_typed_event(saved: &Saved) {
    let [event_type, address, size] = saved.arguments;
    if handler::is_set() && address != 0 && size <= i32::MAX as usize {
        // SAFETY: the program has passed these bytes to `__xray_typedevent`, for its own handler to read.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, size) };
        handler::at_event(Hit::Typed(event_type as u64, bytes));
    }
    // The payload is not read: LLVM 22 can pass the type in its place, which is harmless until somebody does.
    slow::mark(Buffer::<40>::formatted(format_args!("typed event {event_type}")).as_str());
}
