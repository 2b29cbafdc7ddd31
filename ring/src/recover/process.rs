//! What the directory of a persisted recording says of its process, as far as that is undamaged.

use std::io::Read;

use flightline_format::event::{ClockSource, Origin, SAMPLE_SETTING};
use flightline_format::{Event, Header, Record, Text, Value, block};

use super::{Streamed, words_in};
use crate::{Ring, persisted};

/// The runtime writes no larger event, so one that is larger is damage.
const MAX_EVENT_SIZE: usize = 4 << 10;

/// A process that has left its rings.
pub struct Process {
    /// Its id, or 0 if nothing says.
    pub pid: u32,
    /// The id of its recording, which is the time at which that began.
    pub recording: u64,
    /// Its program's name, or nothing.
    pub program: String,
    /// The ring time that is the first tick of its files.
    pub(super) origin: Option<u64>,
    frequency: Option<u64>,
    is_invariant: bool,
    pub(super) is_partial: bool,
    names: Vec<u8>,
}

/// The events in `bytes`. Whatever else stands between them is passed over: no text looks like an event's head.
fn events(mut bytes: &[u8]) -> impl Iterator<Item = Event<'_>> {
    std::iter::from_fn(move || {
        while !bytes.is_empty() {
            if let Ok((Record::Typed { delta: 0, event_type, payload }, size @ ..=MAX_EVENT_SIZE)) =
                Record::decode(bytes, Header::FDR_VERSION)
                && let Ok(Some(event)) = Event::decode(event_type, payload)
            {
                bytes = &bytes[size..];
                return Some(event);
            }
            bytes = &bytes[1..];
        }
        None
    })
}

impl Process {
    /// Reads the file of `names`. The `directory`'s own name and the text of its `clock` link fill in what that lacks.
    pub fn read(names: Vec<u8>, directory: &str, clock: &str) -> Self {
        let (pid, recording) = directory
            .strip_prefix(persisted::DIRECTORY_PREFIX)
            .and_then(|ids| ids.split_once('-'))
            .unwrap_or_default();
        let linked = |index| clock.split(' ').nth(index)?.parse::<u64>().ok();
        let mut process = Self {
            pid: pid.parse().unwrap_or(0),
            recording: u64::from_str_radix(recording, 16).unwrap_or(0),
            program: String::new(),
            origin: linked(0),
            frequency: None,
            is_invariant: linked(2) == Some(1),
            is_partial: false,
            names: Vec::new(),
        };
        for event in events(&names) {
            match event {
                Event::Process { recording, program, .. } => {
                    (process.recording, process.program) = (recording, program.as_str().to_owned());
                }
                Event::Property { key, value } => match (key.as_str(), value) {
                    (persisted::PID, Value::Unsigned(pid)) => process.pid = pid as u32,
                    (persisted::ORIGIN, Value::Unsigned(ticks)) => process.origin = Some(ticks),
                    (persisted::FREQUENCY, Value::Unsigned(rate)) => process.frequency = Some(rate),
                    (persisted::INVARIANT, Value::Unsigned(flag)) => process.is_invariant = flag != 0,
                    (persisted::PARTIAL, Value::Bool(flag)) => process.is_partial = flag,
                    _ => {}
                },
                _ => {}
            }
        }
        // The link has the latest rate, which is the best, also when the end of the names is lost.
        Self { frequency: linked(1).or(process.frequency), names, ..process }
    }

    /// Whether it lived to measure its clock, which it does before it records anything.
    pub fn has_begun(&self) -> bool {
        self.frequency.is_some()
    }

    /// How much of `stream`, its stream's file, can be carried on with the `rings` that have these bytes.
    pub fn streamed(&self, stream: impl Read, mut rings: impl Iterator<Item = Vec<u8>>) -> Streamed {
        // Without the origin, the times in the rings cannot be joined to those in the file.
        let Some(origin) = self.origin else { return Streamed::default() };
        let streamed = Streamed::read(stream, self.recording);
        let is_reached = |bytes: Vec<u8>| {
            Ring::open(&words_in(&bytes)).ok().is_none_or(|ring| streamed.reaches(ring, origin))
        };
        if rings.all(is_reached) { streamed } else { Streamed::default() }
    }

    /// The header of the recovered trace. A rate that nothing gives is 0, of which readers warn.
    pub fn header(&self, streamed: &Streamed) -> Header {
        let frequency = self.frequency.unwrap_or(streamed.frequency);
        Header::flightline(frequency, self.is_invariant, self.is_invariant, block::MAX_SIZE as u64)
    }

    pub(super) fn was_sampled(&self) -> bool {
        self.events()
            .any(|event| matches!(event, Event::Setting { name, .. } if name.as_str() == SAMPLE_SETTING))
    }

    pub(super) fn events(&self) -> impl Iterator<Item = Event<'_>> {
        events(&self.names)
    }

    /// The event that opens a file.
    pub(super) fn description(&self) -> Event<'_> {
        let nothing = Text::default();
        self.events().find(|event| matches!(event, Event::Process { .. })).unwrap_or(Event::Process {
            origin: Origin::Recovered,
            clock: ClockSource::Other,
            recording: self.recording,
            part: 0,
            program: nothing,
            build_id: nothing,
            boot_id: nothing,
            host: None,
        })
    }
}
