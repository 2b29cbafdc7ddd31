//! The block that the first pass is in: checks and counts its records.

use flightline_format::{DecodeError, Event, FunctionRecord, Header, Record};

use super::clock::RunningTime;
use super::contents::{Contents, IdSet, ScannedBlock};
use super::error::Damage;
use super::layout::words;

/// In a function record, the bit of a metadata record and the bit of an unknown kind are clear.
const NOT_A_CALL: u64 = 0b1001;

pub(super) struct OpenBlock {
    pub(super) thread: usize,
    /// It is thread 0 of a Flightline file.
    pub(super) of_process: bool,
    pub(super) block: ScannedBlock,
    time: RunningTime,
    pub(super) events: u64,
    /// Damage can begin inside a record, and a quarter of all random words pass for a function record. So if the
    /// last few calls are unlikely ones, this is the block and its event count without them.
    before_suspects: Option<(ScannedBlock, u64)>,
    /// The function ids that only those calls have.
    suspect_ids: Vec<u32>,
}

/// Why the records of a block stop.
pub(super) enum Stop {
    /// Another block may follow here.
    Boundary,
    /// The rest of the buffer is unused.
    Padding,
    Cut,
    Damage(Damage),
}

/// Few programs have so many functions, and random bytes nearly always give such an id.
const UNLIKELY_IDS: u32 = 1 << 18;

/// Whether zeros or random bytes may have overwritten the delta.
fn is_unlikely_delta(delta: u64) -> bool {
    !(1..1 << 24).contains(&delta)
}

impl OpenBlock {
    pub(super) fn new(thread: usize, of_process: bool, block: ScannedBlock) -> Self {
        let (time, suspect_ids) = Default::default();
        Self { thread, of_process, block, time, events: 0, before_suspects: None, suspect_ids }
    }

    /// Gives the offset of the first record that was taken back.
    pub(super) fn take_back_suspects(&mut self, called: &mut IdSet) -> Option<u64> {
        (self.block, self.events) = self.before_suspects?;
        self.suspect_ids.iter().for_each(|&id| called.remove(id));
        Some(self.block.end)
    }

    fn clear_suspects(&mut self) {
        self.before_suspects = None;
        self.suspect_ids.clear();
    }

    /// The hot loop: passes over calls of functions that were seen before, and gives their size.
    #[inline]
    pub(super) fn known_calls(&mut self, bytes: &[u8], known: &[bool]) -> usize {
        if self.block.span.is_none() || !self.time.is_caught_up() || self.of_process {
            return 0;
        }
        let (mut count, mut ticks) = (0usize, 0);
        for word in words(bytes) {
            if word & NOT_A_CALL != 0 || known.get((word as u32 >> 4) as usize) != Some(&true) {
                break;
            }
            count += 1;
            ticks += word >> 32;
        }
        let last_delta =
            words(&bytes[count.saturating_sub(1) * FunctionRecord::SIZE..]).next().map(|word| word >> 32);
        if let Some(delta) = last_delta.filter(|&delta| count > 0 && is_unlikely_delta(delta)) {
            (count, ticks) = (count - 1, ticks - delta);
        }
        if count > 0 {
            self.clear_suspects();
            self.time.call(ticks);
            self.block.reach(self.time.now);
            self.events += count as u64;
        }
        count * FunctionRecord::SIZE
    }

    pub(super) fn take(
        &mut self,
        record: Record<'_>,
        offset: u64,
        header: &Header,
        contents: &mut Contents,
    ) -> Result<(), Stop> {
        let in_preamble = |records: u64| offset < self.block.start + records * Record::METADATA_SIZE as u64;
        let mut event_at = None;
        match record {
            Record::Function(call) if call.to_word() == 0 => {
                return Err(if header.version < 3 { Stop::Padding } else { Stop::Damage(Damage::Zeros) });
            }
            Record::Function(_) if self.of_process => {}
            Record::Function(call) => {
                let has_unlikely_id = contents.called.insert(call.function) && call.function >= UNLIKELY_IDS;
                if has_unlikely_id || is_unlikely_delta(call.delta.into()) {
                    self.before_suspects.get_or_insert((self.block, self.events));
                    self.suspect_ids.extend(has_unlikely_id.then_some(call.function));
                } else {
                    self.clear_suspects();
                }
                if self.time.call(call.delta.into()) {
                    contents.step_back(offset);
                }
                event_at = Some(self.time.now);
            }
            Record::NewBuffer { .. } if in_preamble(1) => {}
            Record::WallTime { .. } | Record::Pid { .. } if in_preamble(3) => {}
            Record::NewBuffer { .. } | Record::BufferExtents { .. } => return Err(Stop::Boundary),
            Record::EndOfBuffer if header.version == 1 => return Err(Stop::Padding),
            Record::EndOfBuffer | Record::WallTime { .. } | Record::Pid { .. } => {
                return Err(Stop::Damage(Damage::Misplaced));
            }
            Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => self.time.set(ticks),
            Record::CallArgument { .. } => {}
            Record::CustomAt { ticks, .. } => {
                contents.threads[self.thread].tally.marks += 1;
                event_at = Some(ticks);
            }
            Record::Custom { delta, .. } => {
                self.clear_suspects();
                contents.threads[self.thread].tally.marks += 1;
                event_at = Some(self.time.event(delta));
            }
            Record::Typed { delta, event_type, payload } => {
                let now = self.time.event(delta);
                self.block.has_foreign_events |= !header.is_flightline();
                let event =
                    if header.is_flightline() { Event::decode(event_type, payload) } else { Ok(None) };
                let invalid = |error| {
                    if error == DecodeError::Incomplete { DecodeError::BadField("payload") } else { error }
                };
                if let Some(event) = event.map_err(|error| Stop::Damage(Damage::Record(invalid(error))))? {
                    self.clear_suspects();
                    contents.note(self.thread, event);
                    if let Event::TaskEnd { .. } = event {
                        contents.last_task_end = contents.last_task_end.max(now);
                    } else if let Event::Wake { .. }
                    | Event::Flow { .. }
                    | Event::Follow { .. }
                    | Event::Unfollow { .. } = event
                    {
                        // They are not counted, but may be all that a thread records.
                        self.block.reach(now);
                    }
                    event_at = event.is_counted().then_some(now);
                }
            }
        }
        if let Some(ticks) = event_at {
            self.events += 1;
            self.block.reach(ticks);
        }
        Ok(())
    }
}
