//! Writes records into blocks that follow the rules of `docs/format.md`.

use std::io::{self, Write};

use flightline_format::block::{self, ANCHOR_TICKS, PROCESS_TID, Preamble};
use flightline_format::{CallKind, Event, FunctionRecord, Header, Record};

use crate::export::output::Output;
use crate::trace::MAX_PAYLOAD;

/// A block ends at the first record after this size that does not describe the entry before it.
const BLOCK_SIZE: usize = 64 << 10;
/// A block always ends after this size.
const HARD_BLOCK_SIZE: usize = 2 * BLOCK_SIZE;
/// The hard size, plus the largest record and what may precede it.
pub(super) const MAX_BLOCK_SIZE: u64 = (HARD_BLOCK_SIZE + MAX_PAYLOAD + 4 * Record::METADATA_SIZE) as u64;

/// The last entry, while only its details have followed it.
struct LastEntry {
    /// Where its record is in the block.
    at: usize,
    arguments: usize,
}

pub(super) struct Blocks<'a> {
    /// Holds the block that is being filled.
    out: Output<&'a mut dyn Write>,
    /// For the next block. Its `ticks` are the running time.
    preamble: Preamble,
    entered: Option<LastEntry>,
    /// The thread has records since its last `Covered` event.
    pub(super) has_records: bool,
    /// As the end record counts them.
    pub(super) events: u64,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(header: Header, out: &'a mut dyn Write) -> Self {
        let mut out = Output::new(out);
        out.put(header.encode());
        out.write();
        let preamble =
            Preamble { pid: 0, tid: PROCESS_TID, sequence: 0, cpu: 0, ticks: ANCHOR_TICKS, first: true };
        Self { out, preamble, entered: None, has_records: false, events: 0 }
    }

    /// Sends the records that follow to another thread. A thread without records gets no block.
    pub(super) fn switch(&mut self, pid: u32, tid: u32, first: bool) {
        self.end_block();
        self.has_records = false;
        self.preamble = Preamble { pid, tid, first, ticks: ANCHOR_TICKS, ..self.preamble };
    }

    /// Whether the thread has no block yet.
    pub(super) fn is_fresh(&self) -> bool {
        self.preamble.first
    }

    pub(super) fn now(&self) -> u64 {
        self.preamble.ticks
    }

    /// Ends the block with a `Covered` event.
    pub(super) fn end_span(&mut self, covered: Event<'_>) {
        self.event(self.now(), covered);
        self.end_block();
        self.has_records = false;
    }

    fn end_block(&mut self) {
        self.entered = None;
        if !self.out.bytes.is_empty() {
            block::seal(&mut self.out.bytes);
            self.out.write();
        }
    }

    /// Makes room for a record at `ticks`, or at the running time if that is later, and gives its delta.
    #[inline]
    fn advance(&mut self, ticks: u64, is_detail: bool) -> i32 {
        if self.out.bytes.len() >= if is_detail { HARD_BLOCK_SIZE } else { BLOCK_SIZE } {
            self.end_block();
        }
        self.has_records = true;
        self.entered = self.entered.take().filter(|_| is_detail);
        let ticks = ticks.max(self.now());
        let delta = ticks - std::mem::replace(&mut self.preamble.ticks, ticks);
        if self.out.bytes.is_empty() {
            self.preamble.sequence += 1;
            self.preamble.encode(&mut self.out.bytes);
            self.preamble.first = false;
            return 0;
        }
        i32::try_from(delta).unwrap_or_else(|_| {
            Record::TscWrap { ticks }.encode(&mut self.out.bytes);
            0
        })
    }

    #[inline]
    pub(super) fn call(&mut self, kind: CallKind, function: u32, ticks: u64) {
        let delta = self.advance(ticks, false) as u32;
        self.entered = kind.is_entry().then_some(LastEntry { at: self.out.bytes.len(), arguments: 0 });
        self.out.put(FunctionRecord { kind, function, delta }.to_word().to_le_bytes());
        self.events += u64::from(self.preamble.tid != PROCESS_TID);
    }

    /// Gives the last entry one more of the arguments that `llvm-xray` shows, if it has just `index` of them.
    pub(super) fn call_argument(&mut self, index: usize, value: u64) {
        let Some(entered) = self.entered.as_mut().filter(|entered| entered.arguments == index) else {
            return;
        };
        self.out.bytes[entered.at] |= (CallKind::EnterWithArguments as u8) << 1;
        let mut record = Vec::new();
        Record::CallArgument { value }.encode(&mut record);
        let at = entered.at + FunctionRecord::SIZE + index * Record::METADATA_SIZE;
        self.out.bytes.splice(at..at, record);
        entered.arguments += 1;
    }

    pub(super) fn event(&mut self, ticks: u64, event: Event<'_>) {
        let is_detail = matches!(event, Event::Caller { .. } | Event::Poll { .. } | Event::Argument { .. });
        let delta = self.advance(ticks, is_detail);
        event.encode(delta, &mut self.out.bytes);
        self.events += u64::from(event.is_counted());
    }

    pub(super) fn mark(&mut self, ticks: u64, payload: &[u8], cut: bool) {
        let empty = payload.is_empty();
        if cut || empty {
            self.event(ticks, Event::MarkNote { cut, empty });
        }
        let delta = self.advance(ticks, false);
        Record::Custom { delta, payload: if empty { b" " } else { payload } }.encode(&mut self.out.bytes);
        self.events += 1;
    }

    /// A typed event that is not Flightline's.
    pub(super) fn typed(&mut self, ticks: u64, event_type: u16, payload: &[u8]) {
        let delta = self.advance(ticks, false);
        Record::Typed { delta, event_type, payload }.encode(&mut self.out.bytes);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.out.has_failed()
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.end_block();
        self.out.finish().map(drop)
    }
}
