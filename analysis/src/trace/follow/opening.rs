//! What the first bytes of a file say: whose it is, and which part.

use std::fs::File;

use flightline_format::event::Origin;
use flightline_format::{Event, Header, Record};

use crate::trace::clock::exact_ns;
use crate::trace::info::ClockSample;

/// Enough for the header, a preamble, the longest `Process` and a `Clock`.
const SIZE: usize = 1024;

/// A recording's pid, its start in nanoseconds since 1970, and its boot id.
pub(super) type RecordingId = (u32, u64, String);

#[derive(Clone, Debug)]
pub(super) struct Opening {
    pub(super) header: Header,
    pub(super) id: RecordingId,
    pub(super) origin: Origin,
    pub(super) part: u32,
    pub(super) clock: ClockSample,
}

impl Opening {
    /// `None` if `bytes` do not open a trace of Flightline's, or not yet.
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let header =
            Header::decode(bytes).ok().filter(|header| header.is_flightline() && header.frequency != 0)?;
        let (mut rest, mut pid, mut process) = (&bytes[Header::SIZE..bytes.len().min(SIZE)], 0, None);
        loop {
            let (record, size) = Record::decode(rest, header.version).ok()?;
            rest = &rest[size..];
            if let Record::Pid { pid: own } = record {
                pid = own;
            } else if let Record::Typed { event_type, payload, .. } = record {
                match Event::decode(event_type, payload).ok()? {
                    Some(Event::Process { origin, recording, part, boot_id, .. }) => {
                        process = Some(((pid, recording, boot_id.as_str().to_owned()), origin, part));
                    }
                    Some(Event::Clock { ticks, monotonic_ns, wall_ns }) => {
                        let ((id, origin, part), clock) =
                            (process?, ClockSample { ticks, monotonic_ns, wall_ns });
                        return Some(Self { header, id, origin, part, clock });
                    }
                    Some(_) | None => {}
                }
            }
        }
    }

    pub(super) fn read(file: &File) -> Option<Self> {
        let mut bytes = [0; SIZE];
        let count = crate::util::system::read_at(file, &mut bytes, 0).ok()?;
        Self::decode(&bytes[..count])
    }

    pub(super) fn is_of_same_part(&self, other: &Self) -> bool {
        (&self.id, self.part) == (&other.id, other.part)
    }

    /// The moment of its recording's tick 0.
    pub(super) fn recording_start(&self) -> ClockSample {
        let (ClockSample { ticks, monotonic_ns, wall_ns }, frequency) = (self.clock, self.header.frequency);
        let age = exact_ns(ticks, frequency);
        ClockSample {
            ticks: 0,
            monotonic_ns: monotonic_ns.saturating_sub(age),
            wall_ns: wall_ns.saturating_sub(age),
        }
    }
}
