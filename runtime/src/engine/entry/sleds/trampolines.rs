//! What a patched sled calls.
//!
//! Any register may be live at a sled, and the compiler would not keep Rust code to a few. So the hot path is in
//! assembly: `Local::borrow` and the producer's `try_enter` and `try_exit`, with six integer registers that it saves
//! under the stack pointer. It changes the flags, which mean nothing at either end of a function. The slow path saves
//! the registers and calls Rust. At an event that is all of them. At either end of a function, and while the upper halves
//! of the vectors are zero, the sixteen of SSE will do: no convention keeps more, and no code of ours uses the x87 stack.
//!
//! Every store of x86-64 is a release, so the order of the stores is all that the ring's readers need.

use std::arch::global_asm;
use std::arch::x86_64::__cpuid_count;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::CallKind;

use super::{on_custom_event, on_entry, on_entry_with_argument, on_exit, on_typed_event};
use crate::engine::platform::sleds::sled::Targets;
use crate::engine::platform::sync::AtomicUsize;
use crate::engine::policy::word::SLOW;
use crate::engine::registry::sleds::WORD_SHIFT;
use crate::engine::thread::sled_calls::SledCall;
use crate::engine::thread::{self, HOT_OFFSETS as AT};

/// What the trampolines read. Relaxed: each is set before a sled is on, or makes no difference but to the speed.
#[repr(C)]
struct Settings {
    /// Where a thread's `Local` is from its thread pointer. At 0 is a pointer, whose lowest bit reads as "in use".
    local: AtomicUsize,
    /// `Module::words_origin` of the object that holds this code.
    own_words: AtomicUsize,
    /// The bytes that `xsave` needs, or 0 if there is only `fxsave`.
    xsave_size: AtomicUsize,
    /// 1 if `xgetbv` can tell which registers are in use.
    tells_use: AtomicUsize,
}

/// x87, SSE, AVX and the three parts of AVX-512. AMX's tiles are large, and no code of ours or libc's touches them.
const SAVED_STATE: u32 = 0b1110_0111;
/// The parts of the first sixteen vectors beyond 128 bits.
const UPPER_HALVES: u32 = 0b0100_0100;

unsafe extern "C" {
    safe static flightline_trampoline_settings: Settings;
    fn flightline_enter_own();
    fn flightline_enter();
    fn flightline_enter_with_argument();
    fn flightline_leave();
}

/// What the slow path finds on its stack.
#[repr(C)]
pub(super) struct Saved {
    /// `rdi`, `rsi` and `rdx`.
    pub(super) arguments: [usize; 3],
    _others: [usize; 10],
    pub(super) return_address: usize,
}

impl Saved {
    /// As it was in the trampoline.
    pub(super) fn stack_pointer(&self) -> usize {
        (&raw const self.return_address).addr()
    }
}

/// The trampolines, for a relay to jump to.
pub(crate) fn far_targets() -> Targets {
    let [entry, entry_with_argument, exit] =
        [flightline_enter, flightline_enter_with_argument, flightline_leave]
            .map(|code| code as *const () as usize);
    Targets { entry, entry_with_argument, exit }
}

/// The trampolines for the object that holds them, whose words are found from `words_origin`.
pub(crate) fn own_targets(words_origin: usize) -> Targets {
    flightline_trampoline_settings.own_words.store(words_origin, Relaxed);
    Targets { entry: flightline_enter_own as *const () as usize, ..far_targets() }
}

/// Must come before any sled is on.
pub(crate) fn measure_registers() {
    const HEADER_END: u32 = 576;
    #[allow(unused_unsafe, reason = "it is safe only in later versions of Rust")]
    // SAFETY: every x86-64 CPU has the instruction.
    let leaf = |part| unsafe { __cpuid_count(0xd, part) };
    if is_x86_feature_detected!("xsave") && flightline_trampoline_settings.xsave_size.load(Relaxed) == 0 {
        let parts = (2..8).filter(|part| SAVED_STATE >> part & 1 != 0).map(leaf);
        let size = parts.map(|part| part.ebx + part.eax).fold(HEADER_END, u32::max);
        flightline_trampoline_settings.xsave_size.store(size as usize, Relaxed);
        flightline_trampoline_settings.tells_use.store(leaf(1).eax as usize >> 2 & 1, Relaxed);
    }
}

/// Only in an executable are thread-locals at the same distance from every thread's pointer.
pub(crate) fn open_hot_path(is_open: bool) {
    flightline_trampoline_settings.local.store(if is_open { thread::offset_of_local() } else { 0 }, Relaxed);
}

global_asm!(
    r#"
    .pushsection .bss.flightline_trampoline_settings, "aw", @nobits
    .p2align 7
    .globl flightline_trampoline_settings
    .hidden flightline_trampoline_settings
flightline_trampoline_settings:
    .zero 128
    .popsection

    .macro flightline_label name
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .endm

    .macro flightline_save
    mov [rsp - 16], rax
    mov [rsp - 24], rdx
    mov [rsp - 32], rsi
    mov [rsp - 40], rdi
    .endm

    .macro flightline_restore
    mov r11, [rsp - 8]
    mov rax, [rsp - 16]
    mov rdx, [rsp - 24]
    mov rsi, [rsp - 32]
    mov rdi, [rsp - 40]
    .endm

    // Leaves the offset of the thread's Local in r11, its state in rsi, and its innermost sled call in rdi.
    .macro flightline_borrow otherwise
    mov r11, [rip + flightline_trampoline_settings + {local}]
    test byte ptr fs:[r11], 1
    jz \otherwise
    mov fs:[r11], rsp
    mov rsi, fs:[r11 + {state}]
    mov rdi, [rsi + {innermost}]
    .endm

    // Leaves the cursor in rdi, the counter's low half in edx and the ticks since the last record in eax.
    .macro flightline_read_counter otherwise
    mov rdi, [rsi + {cursor}]
    cmp rdi, [rsi + {limit}]
    jae \otherwise
    rdtsc
    cmp edx, [rsi + {last} + 4]
    jne \otherwise
    mov edx, eax
    sub eax, [rsi + {last}]
    jb \otherwise
    mov [rsi + {last}], edx
    .endm

    .macro flightline_publish
    add rdi, 8
    mov [rsi + {cursor}], rdi
    mov rax, [rsi + {published}]
    mov [rax], rdi
    .endm

    .macro flightline_slowly function, saves_all=0
    push qword ptr [rip + \function@GOTPCREL]
    .cfi_adjust_cfa_offset 8
    push \saves_all
    .cfi_adjust_cfa_offset 8
    jmp flightline_save_and_call
    .cfi_adjust_cfa_offset -16
    .endm

    .pushsection .text.flightline_trampolines, "ax", @progbits
    .p2align 6
    .cfi_startproc
    flightline_label flightline_enter_own
    mov [rsp - 8], r11
    mov r11, [rip + flightline_trampoline_settings + {own_words}]
    flightline_label flightline_enter
    flightline_save
    mov [rsp - 48], rcx
    mov rcx, [rsp]
    shr rcx, {word_shift}
    lea rcx, [r11 + 4 * rcx]
    flightline_borrow 4f
    cmp rsp, [rdi + {stack_pointer}]
    jge 3f
    mov rdx, [rsi + {top}]
    cmp rdx, [rsi + {top_limit}]
    jae 3f
    // The call is listed before the word is read: see `policy::patching`.
    add rdx, 8
    add rdi, {call_size}
    mov [rdi + {stack_pointer}], rsp
    mov [rdi + {slot}], rdx
    mov [rdi + {word}], rcx
    mov [rsi + {innermost}], rdi
    mov ecx, [rcx]
    test ecx, ecx
    jz 2f
    test cl, {slow}
    jnz 2f
    flightline_read_counter 2f
    prefetchw [rdi + 1024]
    mov [rdi], ecx
    mov [rdi + 4], eax
    mov rdx, [rsi + {top}]
    add rdx, 8
    mov [rsi + {top}], rdx
    mov rax, rdi
    shl rax, 32
    or rax, rcx
    mov [rdx], rax
    flightline_publish
    mov qword ptr fs:[r11], 1
    mov rcx, [rsp - 48]
    flightline_restore
    ret
2:  sub qword ptr [rsi + {innermost}], {call_size}
3:  mov qword ptr fs:[r11], 1
4:  mov rcx, [rsp - 48]
    flightline_restore
    flightline_slowly {on_entry}
    // Samples are named only after symbols that have a size.
    .size flightline_enter_own, flightline_enter - flightline_enter_own
    .size flightline_enter, . - flightline_enter

    .p2align 6
    flightline_label flightline_leave
    mov [rsp - 8], r11
    flightline_save
    flightline_borrow 4f
    cmp rsp, [rdi + {stack_pointer}]
    jne 5f
    mov rdi, [rdi + {slot}]
    cmp rdi, [rsi + {top}]
    jne 3f
    flightline_read_counter 3f
    mov [rdi + 4], eax
    mov rax, [rsi + {top}]
    mov edx, [rax]
    or edx, {exit_bit}
    mov [rdi], edx
    sub rax, 8
    mov [rsi + {top}], rax
    flightline_publish
    sub qword ptr [rsi + {innermost}], {call_size}
2:  mov qword ptr fs:[r11], 1
    flightline_restore
    ret
    // An exit below the innermost call is that of a call whose entry was not recorded.
5:  jg 3f
    sub qword ptr [rsi + {exits_until_review}], 1
    jg 2b
    mov qword ptr [rsi + {exits_until_review}], 0
3:  mov qword ptr fs:[r11], 1
4:  flightline_restore
    flightline_slowly {on_exit}
    .size flightline_leave, . - flightline_leave

    flightline_label flightline_enter_with_argument
    flightline_slowly {on_entry_with_argument}

    // clang compiles a call of each into the sleds of events.
    .weak __xray_CustomEvent, __xray_TypedEvent
    .type __xray_CustomEvent, @function
    .type __xray_TypedEvent, @function
__xray_CustomEvent:
    flightline_label flightline_custom_event
    flightline_slowly {on_custom_event}, 1
__xray_TypedEvent:
    flightline_label flightline_typed_event
    flightline_slowly {on_typed_event}, 1
    .cfi_endproc

    // Calls the function that was pushed, with the address of a `Saved`.
    .cfi_startproc
    .cfi_def_cfa_offset 24
    flightline_label flightline_save_and_call
    pushfq
    .cfi_adjust_cfa_offset 8
    push rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset rbp, -40
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    .irp register, r11, r10, r9, r8, rcx, rax, rdx, rsi, rdi
    push \register
    .endr
    mov rdi, rsp
    mov rcx, [rip + flightline_trampoline_settings + {tells_use}]
    cmp rcx, [rbp + 16]
    jbe 4f
    xgetbv
    test al, {upper_halves}
    jnz 4f
    sub rsp, 272
    and rsp, -16
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps [rsp + 16 * \n], xmm\n
    .endr
    stmxcsr [rsp + 256]
    call [rbp + 24]
    ldmxcsr [rsp + 256]
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps xmm\n, [rsp + 16 * \n]
    .endr
    jmp 2f
4:  mov rcx, [rip + flightline_trampoline_settings + {xsave_size}]
    jrcxz 3f
    sub rsp, rcx
    and rsp, -64
    // xsave leaves most of its header as it finds it, and xrstor refuses anything but zeros there.
    xor edx, edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov [rsp + \offset], rdx
    .endr
    mov eax, {saved_state}
    xsave64 [rsp]
    call [rbp + 24]
    xor edx, edx
    mov eax, {saved_state}
    xrstor64 [rsp]
2:  lea rsp, [rbp - 72]
    .irp register, rdi, rsi, rdx, rax, rcx, r8, r9, r10, r11
    pop \register
    .endr
    .cfi_remember_state
    pop rbp
    .cfi_def_cfa rsp, 32
    .cfi_restore rbp
    popfq
    .cfi_def_cfa_offset 24
    lea rsp, [rsp + 16]
    .cfi_def_cfa_offset 8
    ret
    .cfi_restore_state
3:  sub rsp, 512
    and rsp, -16
    fxsave64 [rsp]
    call [rbp + 24]
    fxrstor64 [rsp]
    jmp 2b
    .size flightline_save_and_call, . - flightline_save_and_call
    .cfi_endproc
    .popsection

    // A library that was built with -fxray-shared has trampolines of clang's, which call what these point to. Only those
    // for events are ever reached.
    .pushsection .data.flightline_clang_handlers, "aw", @progbits
    .p2align 3
    .macro flightline_handler name, value
    .weak \name
    .type \name, @object
    .size \name, 8
\name:
    .quad \value
    .endm
    flightline_handler _ZN6__xray19XRayPatchedFunctionE, 0
    flightline_handler _ZN6__xray13XRayArgLoggerE, 0
    flightline_handler _ZN6__xray22XRayPatchedCustomEventE, flightline_custom_event
    flightline_handler _ZN6__xray21XRayPatchedTypedEventE, flightline_typed_event
    .popsection

    .irp name, label, save, restore, borrow, read_counter, publish, slowly, handler
    .purgem flightline_\name
    .endr
    "#,
    local = const offset_of!(Settings, local),
    own_words = const offset_of!(Settings, own_words),
    xsave_size = const offset_of!(Settings, xsave_size),
    tells_use = const offset_of!(Settings, tells_use),
    upper_halves = const UPPER_HALVES,
    saved_state = const SAVED_STATE,
    word_shift = const WORD_SHIFT,
    slow = const SLOW,
    exit_bit = const (CallKind::Exit as u32) << 1,
    state = const AT.state,
    limit = const AT.limit,
    innermost = const AT.innermost_sled_call,
    exits_until_review = const AT.exits_until_review,
    cursor = const AT.producer.cursor,
    top = const AT.producer.top,
    top_limit = const AT.producer.top_limit,
    last = const AT.producer.last,
    published = const AT.producer.published,
    call_size = const size_of::<SledCall>(),
    stack_pointer = const offset_of!(SledCall, stack_pointer),
    slot = const offset_of!(SledCall, slot),
    word = const offset_of!(SledCall, word),
    on_entry = sym on_entry,
    on_entry_with_argument = sym on_entry_with_argument,
    on_exit = sym on_exit,
    on_custom_event = sym on_custom_event,
    on_typed_event = sym on_typed_event,
);
