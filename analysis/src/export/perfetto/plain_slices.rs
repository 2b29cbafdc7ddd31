//! The two packets of a call without fields, which are most of an export. All but their time is encoded once.

use prost::Message;

use super::Track;
use super::proto::{self, TrackEvent};
use crate::trace::FunctionId;

/// A packet's fields after its time. Three ids and the rest take at most 34 bytes.
#[derive(Clone, Copy)]
struct Tail {
    track: Track,
    bytes: [u8; 39],
    length: u8,
}

impl Tail {
    /// No track has the number 0.
    const NONE: Self = Self { track: 0, bytes: [0; 39], length: 0 };

    fn of(event: TrackEvent) -> Self {
        let (mut tail, packet) = (Self { track: event.track_uuid, ..Self::NONE }, event.into_packet());
        packet.encode_raw(&mut &mut tail.bytes[..]);
        Self { length: packet.encoded_len() as u8, ..tail }
    }

    #[inline]
    fn write(&self, time: u64, out: &mut Vec<u8>) {
        const HEAD: usize = 3;
        // One copy of a fixed size is quicker than three of the true ones.
        let start = out.len();
        out.extend_from_slice(&[0; 64]);
        let (packet, mut time, mut at) = (&mut out[start..][..64], proto::timestamp(time), HEAD);
        while time >= 0x80 {
            (packet[at], time, at) = (time as u8 | 0x80, time >> 7, at + 1);
        }
        packet[at] = time as u8;
        packet[at + 1..][..self.bytes.len()].copy_from_slice(&self.bytes);
        let size = at + 1 + usize::from(self.length);
        packet[..HEAD].copy_from_slice(&[proto::PACKET_KEY, size as u8 - 2, proto::TIMESTAMP_KEY]);
        out.truncate(start + size);
    }
}

pub(super) struct PlainSlices {
    /// By function, for the latest track that has had it.
    beginnings: Vec<Tail>,
    end: Tail,
}

impl PlainSlices {
    pub(super) fn new(functions: usize) -> Self {
        Self { beginnings: vec![Tail::NONE; functions], end: Tail::NONE }
    }

    pub(super) fn begin_track(&mut self, track_uuid: Track) {
        self.end = Tail::of(TrackEvent { kind: proto::SLICE_END, track_uuid, ..TrackEvent::default() });
    }

    /// Begins the first slice of `function` on this track with `event`, which has only ids.
    pub(super) fn begin_first(
        &mut self,
        function: FunctionId,
        event: TrackEvent,
        time: u64,
        out: &mut Vec<u8>,
    ) {
        self.beginnings[function.index()] = Tail::of(event);
        self.beginnings[function.index()].write(time, out);
    }

    /// Begins another, and says so, unless there has been no first.
    #[inline]
    pub(super) fn begin_again(&self, function: FunctionId, time: u64, out: &mut Vec<u8>) -> bool {
        let tail = Some(&self.beginnings[function.index()]).filter(|tail| tail.track == self.end.track);
        tail.inspect(|tail| tail.write(time, out)).is_some()
    }

    #[inline]
    pub(super) fn end(&self, time: u64, out: &mut Vec<u8>) {
        self.end.write(time, out);
    }
}
