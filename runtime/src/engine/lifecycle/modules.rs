//! Finding the loaded objects that have sleds, and letting go of one that is unloaded.
//!
//! Nothing is read until a recording starts or the program asks for patches. The runtime of an executable takes all
//! objects. That of a library takes only its own, and only if the executable has no runtime to hand it to.

use std::arch::global_asm;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::signals;
use crate::config::values::COUNTERS;
use crate::engine::entry::sleds::{handler, trampolines};
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::sleds::image::{self, Listed};
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{AtomicBool, AtomicI32, AtomicUsize};
use crate::engine::platform::text::Escaped;
use crate::engine::platform::{KeepErrno, OsResult, loaded, process};
use crate::engine::policy::{patching, word};
use crate::engine::recording::heap;
use crate::engine::registry::sleds::{Choice, Module, with_modules};

per_process! {
    /// Held while objects are read, so that none is unloaded meanwhile. The writer never waits for it.
    static READING: Lock<()> = Lock::new(());
}
// Relaxed: `READING` orders the first two, and the others are set while the loader runs constructors or destructors.
/// Objects have been read, and so each new one is at once.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
/// The choice with which the functions of a new object begin.
static CHOICE_FOR_ALL: AtomicU8 = AtomicU8::new(Choice::None as u8);
/// The executable's `flightline_sled_runtime`, if this library has handed its sleds to that, and the number that it got.
static HOST: AtomicUsize = AtomicUsize::new(0);
static NUMBER_IN_HOST: AtomicI32 = AtomicI32::new(-1);

fn is_in_executable() -> bool {
    let mut is_ours = false;
    loaded::each_object(|object| is_ours |= object.is_executable && object.is_ours());
    is_ours
}

pub(crate) fn has_host() -> bool {
    HOST.load(Relaxed) != 0
}

/// Adds the library at an address if the number is negative, and else removes the one with that number.
type Host = extern "C" fn(usize, i32) -> i32;

fn host() -> Option<Host> {
    // SAFETY: it is 0, or the address of `flightline_sled_runtime`, which is such a function.
    unsafe { std::mem::transmute::<usize, Option<Host>>(HOST.load(Relaxed)) }
}

pub(super) fn on_load() {
    if !is_in_executable() {
        HOST.store(image::exported(c"flightline_sled_runtime").unwrap_or(0), Relaxed);
        host().inspect(|host| NUMBER_IN_HOST.store(host(on_load as *const () as usize, -1), Relaxed));
        // The executable's constructors may not have run yet.
        let is_asked_for = process::variable(COUNTERS.variable).is_some();
        host_for_allocations().into_iter().for_each(|host| heap::hand_to(host, is_asked_for));
    }
}

fn host_for_allocations() -> Option<heap::Host> {
    let address =
        |name| image::exported(name).filter(|_| has_host()).map(std::ptr::with_exposed_provenance::<()>);
    // SAFETY: the executable's runtime exports these with these types, and is never unloaded.
    unsafe {
        Some(heap::Host {
            counting: &*address(c"flightline_counts_allocations")?.cast(),
            allocated: std::mem::transmute::<*const (), extern "C" fn(usize, usize)>(address(
                c"flightline_record_allocation",
            )?),
            freed: std::mem::transmute::<*const (), extern "C" fn(usize)>(address(
                c"flightline_record_free",
            )?),
        })
    }
}

pub(super) fn on_unload() {
    patching::note_exit();
    if let (Some(host), number @ 0..) = (host(), NUMBER_IN_HOST.load(Relaxed)) {
        host(0, number);
    }
}

pub(super) fn set_choice_for_new(choose: impl FnOnce(Choice) -> Choice) {
    let _reading = READING.lock();
    CHOICE_FOR_ALL.store(choose(Choice::from_code(CHOICE_FOR_ALL.load(Relaxed))) as u8, Relaxed);
}

/// Lets the trampolines take their hot path, if they can.
pub(super) fn review_hot_path() {
    trampolines::open_hot_path(is_in_executable() && !handler::is_set());
}

/// Reads the objects that have not been read. They are not patched yet.
pub(super) fn read_new() {
    if has_host() {
        return;
    }
    // A library that does not tell of its unloading is kept from it. That takes a lock of the loader's, which a
    // library that is waiting for `READING` would hold.
    for library in image::list().iter().filter(|it| !it.is_executable && is_in_executable()) {
        let is_known =
            || with_modules(|modules| modules.number_of(|address| library.holds(address))).is_some();
        if !is_known()
            && library.open().is_some_and(|image| image.has_sleds())
            && library.pin()
            && !is_known()
        {
            with_modules(|modules| modules.number_library(library.start()));
        }
    }
    let _reading = READING.lock();
    HAS_BEGUN.store(true, Relaxed);
    trampolines::measure_registers();
    review_hot_path();
    image::list().iter().try_for_each(read).unwrap_or_else(patching::report_refusal);
}

/// As [`read_new`], but only if nothing has been read yet, since a program may ask about each of its functions.
pub(super) fn read_once() {
    if !HAS_BEGUN.load(Relaxed) {
        read_new();
    }
}

/// Reads `object` and arms its sleds, if it is ours to take. The caller holds `READING`.
fn read(object: &Listed) -> OsResult<()> {
    let number = with_modules(|modules| {
        let number =
            if object.is_ours { Some(0) } else { modules.number_of(|address| object.holds(address)) };
        number.filter(|&number| modules.get(number).is_none())
    });
    let Some(number) = number else { return Ok(()) };
    let name = Escaped(object.file_name());
    let Some(image) = object.open() else {
        say(format_args!(
            "cannot read the file of {name}, or it has been replaced, so its functions are not traced"
        ));
        return Ok(());
    };
    // SAFETY: it is our own object, or is pinned, or calls `remove` before it is unloaded.
    let sleds = unsafe { image.sleds() };
    if cfg!(flightline_standalone) && object.is_executable && !Module::has_own_names(&image) {
        signals::note_that_main_is_not_rusts();
    }
    // Another tool has linked it, such as rustdoc. Without the names, nothing says which of the sleds are our own.
    let is_unprepared = !cfg!(flightline_standalone) && object.is_ours && !Module::has_own_names(&image);
    let Some(sleds) = sleds.filter(|_| !is_unprepared) else { return Ok(()) };
    let aim = |mut module: Module| {
        let own = object.is_ours.then(|| trampolines::own_targets(module.words_origin()));
        Ok((own.map_or_else(|| module.relay_to(trampolines::far_targets()), Ok)?, module))
    };
    let choice = Choice::from_code(CHOICE_FOR_ALL.load(Relaxed));
    let aimed: OsResult<_> = Module::new((object, &image), sleds, choice).and_then(aim);
    let (targets, mut module) = match aimed {
        Ok(aimed) => aimed,
        Err(error) if error.is_refusal() => return Err(error),
        Err(error) => {
            say(format_args!("cannot trace the functions of {name}: {error}"));
            return Ok(());
        }
    };
    let unknown = module.arm(targets)?;
    if unknown != 0 {
        say(format_args!(
            "the sleds of {unknown} of the functions of {name} are in an unknown form, so those are not traced"
        ));
    }
    let module = Box::new(module);
    with_modules(|modules| {
        patching::apply_filter_to(&module);
        modules.insert(number, module);
    });
    Ok(())
}

/// A library at `address` has been loaded, and will call [`remove`] with the result.
extern "C" fn add(address: usize) -> i32 {
    let (_errno, _reading) = (KeepErrno::new(), READING.lock());
    let Some(number) = with_modules(|modules| modules.number_library(address)) else { return -1 };
    if HAS_BEGUN.load(Relaxed) {
        // One that has both clang's constructor and ours has two numbers, of which only the first gets the module.
        let library = image::list().into_iter().find(|library| library.holds(address));
        library.as_ref().map_or(Ok(()), read).unwrap_or_else(patching::report_refusal);
        word::invalidate();
    }
    number as i32
}

extern "C" fn remove(number: i32) -> bool {
    // At exit, libraries are not unloaded, and other threads may still be running them.
    let Some(number) = u32::try_from(number).ok().filter(|&number| number != 0 && !patching::is_exiting())
    else {
        return number > 0;
    };
    let (_errno, _reading) = (KeepErrno::new(), READING.lock());
    let (is_unpatched, module) = with_modules(|modules| {
        let is_unpatched = modules.get(number).is_none_or(patching::unpatch);
        // SAFETY: a library is unloaded only when no other thread is in it, and what its last destructors need is kept below.
        (is_unpatched, unsafe { modules.remove(number) })
    });
    if !is_unpatched {
        std::mem::forget(module);
    }
    true
}

extern "C" fn serve(address: usize, number: i32) -> i32 {
    if number < 0 { add(address) } else { remove(number).into() }
}

// In assembly, because link-time optimisation would hide Rust's own names. The linker is told to look for the first,
// and takes the standalone runtime only if the program has none. clang's -fxray-shared calls the last two.
global_asm!(
    r#"
    .macro flightline_export name, function
    .globl \name
    .type \name, @function
\name:
    jmp [rip + \function@GOTPCREL]
    .endm

    .pushsection .text.flightline_sled_runtime, "ax", @progbits
    .cfi_startproc
    .hidden flightline_sled_engine
    flightline_export flightline_sled_engine, {serve}
    flightline_export flightline_sled_runtime, {serve}
    flightline_export __xray_register_dso, {add}
    flightline_export __xray_deregister_dso, {remove}
    .cfi_endproc
    .popsection
    .purgem flightline_export
    "#,
    serve = sym serve,
    add = sym add,
    remove = sym remove,
);
