//! Seeing an exception land when C++'s personality routine is in a shared library, out of the reach of `--wrap`.
//!
//! That routine calls `_Unwind_SetIP` just before each `catch` and each destructor, so ours stands in front of the
//! unwinder's. It is weak: an unwinder that is linked statically replaces it, and is wrapped.

use std::arch::global_asm;
use std::ffi::c_void;
use std::mem::transmute;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

type SetIp = unsafe extern "C" fn(context: *mut c_void, address: usize);

/// The unwinder's function, or null. Relaxed: it leads only to code that is loaded already.
static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// `dlsym` takes a lock of the loader's, which a thread that throws should not have to wait for.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static ON_LOAD: extern "C" fn() = find_next;

extern "C" fn find_next() {
    // The unwinder may come before a library in the loader's order.
    let found = [libc::RTLD_NEXT, libc::RTLD_DEFAULT].into_iter().find_map(|scope| {
        // SAFETY: the name ends in a zero.
        let address = unsafe { libc::dlsym(scope, c"_Unwind_SetIP".as_ptr()) };
        if address.is_null() {
            // SAFETY: no arguments. The program must not take our failure for its own.
            unsafe { libc::dlerror() };
        }
        (!address.is_null()).then_some(address)
    });
    NEXT.store(found.unwrap_or(ptr::null_mut()), Relaxed);
}

unsafe extern "C" fn set_ip(context: *mut c_void, address: usize) {
    unsafe extern "C" {
        fn flightline_before_landing(context: *mut c_void, caller: usize);
    }
    // A library's constructor may throw before ours has run.
    if NEXT.load(Relaxed).is_null() {
        find_next();
    }
    // SAFETY: it is null, or the address of `_Unwind_SetIP`.
    let next = unsafe { transmute::<*mut c_void, Option<SetIp>>(NEXT.load(Relaxed)) };
    let next = next.expect("the unwinder that made the context is loaded");
    // SAFETY: a personality routine has passed the context. The hook does not use its second argument.
    unsafe { flightline_before_landing(context, 0) };
    // SAFETY: these are the arguments that the routine meant for it.
    unsafe { next(context, address) };
}

global_asm!(
    r#"
    .pushsection .text._Unwind_SetIP, "ax", @progbits
    .weak _Unwind_SetIP
    .type _Unwind_SetIP, @function
_Unwind_SetIP:
    .cfi_startproc
    jmp [rip + {set_ip}@GOTPCREL]
    .cfi_endproc
    .popsection
    "#,
    set_ip = sym set_ip,
);
