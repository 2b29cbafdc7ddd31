//! Only Linux's kernel keeps a log of each thread, so here the side stream of a track is empty.

use flightline_ring::KernelEvent;

use self::symbols::Symbols;
use super::context::Context;
use crate::engine::thread::ThreadState;

pub(super) mod symbols {
    pub(crate) struct Symbols;

    impl Symbols {
        pub(crate) fn new() -> crate::engine::platform::OsResult<Self> {
            Ok(Self)
        }

        pub(crate) fn begin_snapshot(&mut self) {}
    }
}

type KernelEvents = &'static [KernelEvent<'static>];

#[derive(Clone, Copy)]
pub(super) struct KernelBytes;

impl KernelBytes {
    pub(super) fn total(self) -> usize {
        0
    }
}

pub(super) struct KernelLog {
    pub(super) latest: u64,
}

impl KernelLog {
    pub(super) fn new(thread: &ThreadState, _: &Context) -> Self {
        Self { latest: thread.began }
    }

    pub(super) fn has_off_cpu(&self) -> bool {
        false
    }

    pub(super) fn read<'a>(&mut self, _: &Context, _: impl Iterator<Item = &'a Self>) {}
    pub(super) fn cover<'a>(
        &mut self,
        _: &Context,
        _: impl Iterator<Item = &'a Self>,
        _now: u64,
        _last: bool,
    ) {
    }
    pub(super) fn close(&mut self) {}

    pub(super) fn used_bytes(&self) -> usize {
        0
    }

    pub(super) fn stream<T>(
        &mut self,
        _: &Context,
        _since: u64,
        _now: Option<u64>,
        write: impl FnOnce(&mut KernelEvents) -> T,
    ) -> T {
        write(&mut &[][..])
    }

    pub(super) fn bytes_within(&self, _: &Context, _room: usize, _since: u64) -> KernelBytes {
        KernelBytes
    }

    pub(super) fn latest_events(
        &self,
        _: Option<&mut Symbols>,
        _: KernelBytes,
        _since: u64,
        _now: Option<u64>,
    ) -> KernelEvents {
        &[]
    }
}
