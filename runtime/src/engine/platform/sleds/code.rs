//! Writing to the program's code, and a page of jumps for code that is too far from ours to call it.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use super::sled::Targets;
use crate::engine::platform::mapping::{ANONYMOUS, Mapping, READ_WRITE, page_size};
use crate::engine::platform::shared_memory::populate;
use crate::engine::platform::{OsError, OsResult, check};

const EXECUTABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;

/// The pages of one object that hold instructions.
pub(crate) struct Code {
    /// Each segment's pages, and their protection.
    segments: Vec<(Range<usize>, i32)>,
    /// Relaxed: it is for a child that is forked meanwhile, and a system call lies between each store and the change.
    is_open: AtomicBool,
}

impl Code {
    /// # Safety
    ///
    /// `segments` are the executable ones of an object, which is still loaded whenever [`Code::open`] is called.
    pub(super) unsafe fn new(segments: impl Iterator<Item = (Range<usize>, bool)>) -> Self {
        let pages = |bytes: Range<usize>| {
            bytes.start / page_size() * page_size()..bytes.end.next_multiple_of(page_size())
        };
        let protection = |is_writable| if is_writable { EXECUTABLE | READ_WRITE } else { EXECUTABLE };
        Self {
            segments: segments.map(|(bytes, is_writable)| (pages(bytes), protection(is_writable))).collect(),
            is_open: AtomicBool::new(false),
        }
    }

    /// From its first page to its last.
    pub(crate) fn addresses(&self) -> Range<usize> {
        let pages = || self.segments.iter().map(|(pages, _)| pages);
        pages().map(|it| it.start).min().unwrap_or(0)..pages().map(|it| it.end).max().unwrap_or(0)
    }

    fn protect(&self, more: i32) -> OsResult<()> {
        self.segments.iter().try_for_each(|(pages, protection)| {
            // SAFETY: the pages are loaded, and keep every right that their file gives them.
            check(unsafe { libc::mprotect(pages.start as _, pages.len(), protection | more) }).map(drop)
        })
    }

    /// Lets it be written, while it goes on running. Only one thread at a time may do so.
    pub(crate) fn open(&self) -> OsResult<Writable<'_>> {
        let writable = Writable(self);
        self.is_open.store(true, Relaxed);
        self.protect(libc::PROT_WRITE).map(|()| writable)
    }

    /// For a forked child, whose parent may have had it open on another thread.
    pub(crate) fn close_if_open(&self) {
        if self.is_open.load(Relaxed) {
            drop(Writable(self));
        }
    }
}

/// Code that can be written until this is dropped.
pub(crate) struct Writable<'a>(&'a Code);

impl Writable<'_> {
    pub(super) fn bytes_at<const N: usize>(&self, address: usize) -> Option<&[AtomicU8; N]> {
        let is_inside =
            |(pages, _): &(Range<usize>, i32)| pages.contains(&address) && pages.end - address >= N;
        // SAFETY: the bytes are mapped and writable while `self` lives, and no Rust reference covers code.
        self.0.segments.iter().any(is_inside).then(|| unsafe { &*ptr::with_exposed_provenance(address) })
    }

    /// Has the kernel copy the pages of `addresses` in one go, which is faster than a fault for each.
    pub(crate) fn prepare(&self, addresses: Range<usize>) {
        populate(addresses);
    }
}

impl Drop for Writable<'_> {
    fn drop(&mut self) {
        let _ = self.0.protect(0);
        self.0.is_open.store(false, Relaxed);
    }
}

/// A page near a library, with a jump to each of our trampolines.
pub(crate) struct Relay(Mapping);

impl Relay {
    const STRIDE: usize = 32;

    /// The jump to `far.entry` first saves `r11` under the stack pointer, and sets it to `for_entry`.
    pub(crate) fn near(code: &Code, far: Targets, for_entry: usize) -> OsResult<Self> {
        const STEP: usize = 16 << 20;
        let Range { start, end } = code.addresses();
        let place = |step| {
            Mapping::placed(start.saturating_sub(step * STEP), page_size(), READ_WRITE, ANONYMOUS, (-1, 0))
        };
        let is_near =
            |page: &Mapping| [start, end].iter().all(|at| at.abs_diff(page.start().addr()) < 127 * STEP);
        let mut page =
            (0..127).filter_map(|step| place(step).ok()).find(is_near).ok_or(OsError(libc::ENOMEM))?;

        let jump = |target: usize| [&[0xff, 0x25, 0, 0, 0, 0][..], &target.to_le_bytes()].concat();
        let entry =
            [&[0x4c, 0x89, 0x5c, 0x24, 0xf8, 0x49, 0xbb][..], &for_entry.to_le_bytes(), &jump(far.entry)]
                .concat();
        // SAFETY: the page is new, and nothing else refers to it.
        let bytes = unsafe { std::slice::from_raw_parts_mut(page.start(), page_size()) };
        for (room, stub) in
            bytes.chunks_mut(Self::STRIDE).zip([entry, jump(far.entry_with_argument), jump(far.exit)])
        {
            room[..stub.len()].copy_from_slice(&stub);
        }
        page.protect(page_size(), EXECUTABLE).map(|()| Self(page))
    }

    pub(crate) fn targets(&self) -> Targets {
        let stub = |index| self.0.start().addr() + index * Self::STRIDE;
        Targets { entry: stub(0), entry_with_argument: stub(1), exit: stub(2) }
    }
}
