//! Handlers that outlive a shared library.
//!
//! Whoever installs a handler over ours may call ours from it, even after our library is unloaded. So a library
//! installs one jump instruction per signal, in a page that is never unmapped, and re-aims it when it goes.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, Release};

use once_cell::race::OnceNonZeroUsize;

use super::memory::{Mapping, page_size};
use super::{OsError, OsResult};

const STUB_SIZE: usize = 8;
const STUBS: usize = 65;

/// A page of jumps, each to the address that stands one page after it.
#[derive(Clone, Copy)]
pub(crate) struct Trampolines(NonZeroUsize);

static PAGE: OnceNonZeroUsize = OnceNonZeroUsize::new();

impl Trampolines {
    pub(crate) fn get() -> Option<Self> {
        PAGE.get().map(Self)
    }

    pub(crate) fn get_or_make() -> OsResult<Self> {
        PAGE.get_or_try_init(Self::make_page).map(Self)
    }

    fn stub() -> u64 {
        let page = page_size() as u64;
        if cfg!(target_arch = "x86_64") {
            0xcccc_0000_0000_25ff | (page - 6) << 16 // jmp [rip + page - 6]
        } else {
            0xd61f_0200_5800_0010 | (page / 4) << 5 // ldr x16, . + page; br x16
        }
    }

    fn make_page() -> OsResult<NonZeroUsize> {
        let mut memory = Mapping::anonymous(2 * page_size())?;
        // SAFETY: the mapping is new and aligned, and its first page holds this many words.
        unsafe { std::slice::from_raw_parts_mut(memory.start().cast(), STUBS) }.fill(Self::stub());
        memory.protect(page_size(), libc::PROT_READ | libc::PROT_EXEC)?;
        NonZeroUsize::new(std::mem::ManuallyDrop::new(memory).start().expose_provenance())
            .ok_or(OsError::NOT_FOUND)
    }

    /// Aims the jump of `signal` at the function `target`, and gives the jump's address.
    pub(crate) fn aim(self, signal: i32, target: usize) -> usize {
        let stub = self.0.get() + (signal as usize).min(STUBS - 1) * STUB_SIZE;
        // SAFETY: the word is in the second page, which is writable and stays mapped.
        // Release: the jump may be taken on any thread as soon as it is installed.
        unsafe { &*std::ptr::with_exposed_provenance::<AtomicUsize>(stub + page_size()) }
            .store(target, Release);
        stub
    }

    /// Whether `handler`, which was installed for `signal`, is the jump of a library that had replaced the default
    /// action and has gone.
    pub(crate) fn is_left_over(mut handler: usize, signal: i32) -> bool {
        // Relaxed: the target is only compared.
        // SAFETY: the first address is in a function. If that is a jump of ours, the page after it is ours too.
        let word = |at| unsafe { &*std::ptr::with_exposed_provenance::<AtomicUsize>(at) }.load(Relaxed);
        let is_jump = |at| at % page_size() == signal as usize * STUB_SIZE && word(at) as u64 == Self::stub();
        while is_jump(handler) {
            handler = word(handler + page_size());
        }
        handler == Self::nothing()
    }

    /// A function of libc's that does nothing that matters.
    pub(crate) fn nothing() -> usize {
        libc::getpid as *const () as usize
    }
}
