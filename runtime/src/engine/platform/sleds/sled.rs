//! The compiler's sleds, and their bytes.
//!
//! | Sled | As compiled | Off | On |
//! |---|---|---|---|
//! | entry, tail call | `eb 09 66 0f 1f 84 00 ....` | `66 2e 66 0f 1f 84 e8 <target>` | `66 2e 66 0f 1f c0 e8 <target>` |
//! | exit | `c3 ..........` | `c3 <target> c3` | `e8 <target> c3` |
//! | event | `eb <size> <a call>` | the same | `66 90 <a call>` |
//!
//! Off, an entry is one no-op with a call hidden in its operand. On, it is a shorter no-op and that call. Arming
//! writes only bytes whose value makes no difference, and from then on a switch is one store: a byte, or for an event
//! an aligned pair. So whatever mix
//! of old and new bytes another core fetches is one of the two states, and a thread may stand at any instruction.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16};

use flightline_format::sled::{JUMP, PREFIXES};

use super::code::Writable;

/// The bytes of an entry sled, at whose end its call returns.
pub(crate) const SIZE: usize = 11;

const CALL: u8 = 0xe8;
const RETURN: u8 = 0xc3;
const SHORT_JUMP: u8 = 0xeb;
const SHORT_NO_OP: [u8; 2] = [0x66, 0x90];
/// The byte that gives the no-op its length, and its values.
const OPERAND_AT: usize = 5;
const LONG_OPERAND: u8 = 0x84;
const SHORT_OPERAND: u8 = 0xc0;

/// What a sled stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Entry,
    Exit,
    TailCall,
    EntryWithArgument,
    CustomEvent,
    TypedEvent,
}

impl Kind {
    /// The jump with which the compiler begins such a sled.
    fn jump_over(self) -> [u8; 2] {
        match self {
            Self::CustomEvent => [SHORT_JUMP, 15],
            Self::TypedEvent => [SHORT_JUMP, 20],
            _ => JUMP,
        }
    }
}

/// What armed sleds call. Each must be within 2 GiB of them.
#[derive(Clone, Copy)]
pub(crate) struct Targets {
    pub(crate) entry: usize,
    pub(crate) entry_with_argument: usize,
    pub(crate) exit: usize,
}

/// An entry of `xray_instr_map`, where the loader has put it.
#[repr(C, packed)]
pub(crate) struct Sled {
    /// Each is relative to itself.
    address: isize,
    function: isize,
    kind: u8,
    _is_forced: u8,
    version: u8,
    _padding: [u8; 13],
}

impl Sled {
    pub(crate) fn address(&self) -> usize {
        ptr::from_ref(self).addr().wrapping_add_signed(self.address)
    }

    /// Where its function begins.
    pub(crate) fn function(&self) -> usize {
        (ptr::from_ref(self).addr() + size_of::<isize>()).wrapping_add_signed(self.function)
    }

    pub(crate) fn kind(&self) -> Option<Kind> {
        use Kind::*;
        let kinds = [Entry, Exit, TailCall, EntryWithArgument, CustomEvent, TypedEvent];
        kinds.get(usize::from(self.kind)).copied().filter(|_| self.version == 2)
    }

    /// Relaxed, for all of these: no order of stores binds the fetching of instructions, and none is relied on.
    fn bytes<'a>(&self, code: &'a Writable<'_>) -> Option<&'a [AtomicU8; SIZE + 2]> {
        code.bytes_at(self.address())
    }

    /// Makes it ready for [`Sled::switch`], and leaves it off. `false` means that it is not in a form that we know.
    pub(crate) fn arm(&self, code: &Writable<'_>, targets: Targets) -> bool {
        let (Some(kind), Some(bytes)) = (self.kind(), self.bytes(code)) else { return false };
        let found = bytes.each_ref().map(|byte| byte.load(Relaxed));
        let put = |at: usize, new: &[u8]| {
            bytes[at..].iter().zip(new).for_each(|(byte, &new)| byte.store(new, Relaxed))
        };
        let aim = |at: usize, target: usize| {
            let distance = i32::try_from(target.wrapping_sub(self.address() + at + 4) as isize);
            distance.map(|distance| put(at, &distance.to_le_bytes())).is_ok()
        };
        let target = match kind {
            Kind::CustomEvent | Kind::TypedEvent => return found[..2] == kind.jump_over(),
            Kind::Exit if found[0] != RETURN => return false,
            Kind::Exit => {
                put(5, &[RETURN]);
                return aim(1, targets.exit);
            }
            // Older compilers put a sled before a conditional tail call, whether that is then made or not.
            Kind::TailCall if matches!(found[SIZE..], [0x70..=0x7f, _] | [0x0f, 0x80..=0x8f]) => {
                return false;
            }
            Kind::TailCall => targets.exit,
            Kind::Entry => targets.entry,
            Kind::EntryWithArgument => targets.entry_with_argument,
        };
        let is_known = found[2..=OPERAND_AT] == [0x66, 0x0f, 0x1f, LONG_OPERAND]
            && replace_head(bytes, kind.jump_over(), PREFIXES);
        if is_known {
            put(OPERAND_AT + 1, &[CALL]);
        }
        is_known && aim(OPERAND_AT + 2, target)
    }

    /// Turns an armed sled on or off.
    pub(crate) fn switch(&self, code: &Writable<'_>, on: bool) {
        let (Some(kind), Some(bytes)) = (self.kind(), self.bytes(code)) else { return };
        let [old, new] = [!on, on].map(usize::from);
        let (byte, states) = match kind {
            Kind::Entry | Kind::EntryWithArgument | Kind::TailCall => {
                (&bytes[OPERAND_AT], [LONG_OPERAND, SHORT_OPERAND])
            }
            Kind::Exit => (&bytes[0], [RETURN, CALL]),
            Kind::CustomEvent | Kind::TypedEvent => {
                let states = [kind.jump_over(), SHORT_NO_OP];
                replace_head(bytes, states[old], states[new]);
                return;
            }
        };
        // Any other value is a debugger's breakpoint.
        if byte.load(Relaxed) == states[old] {
            byte.store(states[new], Relaxed);
        }
    }
}

/// Changes the first two of `bytes` from `old` to `new` in one store, and says whether they are `new` now.
fn replace_head(bytes: &[AtomicU8; SIZE + 2], old: [u8; 2], new: [u8; 2]) -> bool {
    let (head, [old, new]) = (bytes.as_ptr().cast::<u16>().cast_mut(), [old, new].map(u16::from_le_bytes));
    // SAFETY: the pair is aligned and writable, and only the one thread that has opened the code touches it as data.
    let Some(head) = head.is_aligned().then(|| unsafe { AtomicU16::from_ptr(head) }) else { return false };
    if head.load(Relaxed) == old {
        head.store(new, Relaxed);
    }
    head.load(Relaxed) == new
}

/// Whether the exit sled whose call returns to `address` is that of a tail call.
///
/// # Safety
///
/// A sled's call returns there.
pub(crate) unsafe fn is_tail_call(address: usize) -> bool {
    // SAFETY: the caller's promise makes it an instruction of loaded code, which no patch changes.
    unsafe { ptr::with_exposed_provenance::<u8>(address).read() != RETURN }
}
