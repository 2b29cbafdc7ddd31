//! A thread's samples as a stream of events, with the symbols that the file lacks before each.

use flightline_format::event::UnsampledCause;
use flightline_ring::{KernelEvent, KernelStream};

use super::samples::{Place, SampleLog};
use super::symbols::Symbols;
use super::timer::Missed;

pub(in crate::engine::writer) struct SampleEvents<'a> {
    log: &'a SampleLog,
    symbols: &'a mut Symbols,
    place: Place,
    missing: Option<KernelEvent<'static>>,
    overdue: Missed,
    /// The part in which the next sample got its first symbol, and how many of its symbols were looked at.
    naming: Option<(u32, usize)>,
    /// They were begun again in a later part. A second time, a disk budget that is too small for them might never end.
    has_renamed: bool,
}

impl<'a> SampleEvents<'a> {
    /// Those that a stream has not had, whose track has reached the time `since`.
    pub(super) fn unwritten(log: &'a SampleLog, symbols: &'a mut Symbols, since: u64) -> Self {
        let (missing, place) = (log.missing(since), Place { slot: log.oldest, ..Place::default() });
        Self { log, symbols, place, missing, overdue: log.overdue(), naming: None, has_renamed: false }
    }

    /// Those for a snapshot that begins at the time `since`, and has room for the slots from number `first` on.
    pub(super) fn since(log: &'a SampleLog, symbols: &'a mut Symbols, first: u64, since: u64) -> Self {
        let needed = (log.oldest..log.end).find(|&slot| end_of(log.event(slot)) > since).unwrap_or(log.end);
        let slot = needed.max(first.min(log.end));
        let missing = match log.missing(since) {
            refusal @ Some(KernelEvent::Unsampled { cause: UnsampledCause::Refused, .. }) => refusal,
            overwritten if first > needed || overwritten.is_some() && slot == log.oldest => {
                let to = if slot < log.end { log.event(slot).start() } else { log.read_at };
                Some(KernelEvent::Unsampled { cause: UnsampledCause::NotKept, samples: 0, from: since, to })
            }
            _ => None,
        };
        let overdue = if first <= log.end { log.overdue() } else { Missed::default() };
        Self {
            place: Place { slot, ..Place::default() },
            missing,
            overdue,
            ..Self::unwritten(log, symbols, since)
        }
    }

    pub(super) fn into_place(self) -> Place {
        self.place
    }

    fn peek(&self) -> Option<KernelEvent<'a>> {
        let Place { slot, overdue, .. } = self.place;
        match self.missing {
            Some(missing) => Some(missing),
            None if slot < self.log.end => Some(self.log.event(slot)),
            None => (overdue < self.overdue.count).then(|| self.log.in_kernel(self.overdue.time(overdue))),
        }
    }

    /// The next of `event`'s symbols that `part` lacks.
    fn next_unwritten_symbol(&mut self, event: KernelEvent<'_>, part: u32) -> Option<u32> {
        let KernelEvent::Sample { symbols, .. } = event else { return None };
        let (first_part, seen) = self.naming.get_or_insert((part, 0));
        if *first_part != part && !std::mem::replace(&mut self.has_renamed, true) {
            *seen = 0;
        }
        symbols.iter().skip(*seen).inspect(|_| *seen += 1).find(|&id| self.symbols.note_written(id, part))
    }
}

fn end_of(event: KernelEvent<'_>) -> u64 {
    if let KernelEvent::Unsampled { to, .. } = event { to } else { event.start() }
}

impl KernelStream for SampleEvents<'_> {
    fn next_start(&self) -> u64 {
        self.peek().map_or(u64::MAX, KernelEvent::start)
    }

    fn take_next(&mut self, part: u32) -> Option<KernelEvent<'_>> {
        let event = self.peek()?;
        if let Some(id) = self.next_unwritten_symbol(event, part) {
            return Some(self.symbols.event(id, event.start()));
        }
        (self.naming, self.has_renamed) = (None, false);
        match self.missing.take() {
            Some(_) => self.place.has_missing = true,
            None if self.place.slot < self.log.end => self.place.slot += 1,
            None => self.place.overdue += 1,
        }
        Some(event)
    }
}

/// The first of the latest slots after the time `since` that fit in `room` with their symbols, and the bytes that they take.
/// It is beyond the end if not even the overdue ticks fit.
pub(super) fn latest_within(log: &SampleLog, symbols: &mut Symbols, room: usize, since: u64) -> (u64, usize) {
    symbols.begin_measuring();
    let mut size_of = |event: KernelEvent<'_>| match event {
        KernelEvent::Sample { symbols: ids, .. } => {
            event.encoded_size() + ids.iter().map(|id| symbols.measure_once(id)).sum::<usize>()
        }
        _ => event.encoded_size(),
    };
    let overdue = (0..log.overdue().count).map(|_| size_of(log.in_kernel(0))).sum();
    let (mut first, mut bytes) = (log.end, overdue);
    if bytes > room {
        return (log.end + 1, 0);
    }
    for event in (log.oldest..log.end).rev().map(|slot| log.event(slot)).take_while(|&it| end_of(it) > since)
    {
        let more = size_of(event);
        if bytes + more > room {
            break;
        }
        (first, bytes) = (first - 1, bytes + more);
    }
    (first, bytes)
}
