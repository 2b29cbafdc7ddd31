//! The ends and fields of the calls that outlast their batch, kept from the lookahead for the walk that writes.
//!
//! A few do in every batch, so their number grows with the trace, and past a limit they go to temporary files.
//! They are put in order of exit and taken in order of entry, so each reserves its place while it is open.

use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use crate::export::fields::Field;

/// For each of the two files.
const IN_MEMORY: usize = 256 << 10;

/// A call's end, and the offset and the length of its fields.
type Slot = [[u8; 8]; 3];

/// A call's number among the long ones, in order of entry.
#[derive(Clone, Copy)]
pub(super) struct Place(u64);

pub(super) struct LongCalls {
    slots: SpooledTempFile,
    fields: SpooledTempFile,
    reserved: u64,
    taken: u64,
}

impl LongCalls {
    pub(super) fn new() -> Self {
        let file = || SpooledTempFile::new(IN_MEMORY);
        Self { slots: file(), fields: file(), reserved: 0, taken: 0 }
    }

    pub(super) fn reserve(&mut self) -> Place {
        self.reserved += 1;
        Place(self.reserved - 1)
    }

    pub(super) fn put(&mut self, place: Place, end: u64, fields: &[Field]) -> io::Result<()> {
        let (mut offset, mut length) = (0, 0);
        if !fields.is_empty() {
            let json = serde_json::to_vec(fields)?;
            (offset, length) = (self.fields.stream_position()?, json.len() as u64);
            self.fields.write_all(&json)?;
        }
        self.seek(place)?;
        self.slots.write_all([end, offset, length].map(u64::to_le_bytes).as_flattened())
    }

    /// The end and the fields of the next call. Every call must have been put.
    pub(super) fn take(&mut self) -> io::Result<(u64, Vec<Field>)> {
        let mut slot = Slot::default();
        self.seek(Place(self.taken))?;
        self.slots.read_exact(slot.as_flattened_mut())?;
        self.taken += 1;
        let [end, offset, length] = slot.map(u64::from_le_bytes);
        if length == 0 {
            return Ok((end, Vec::new()));
        }
        let mut json = vec![0; length as usize];
        self.fields.seek(SeekFrom::Start(offset))?;
        self.fields.read_exact(&mut json)?;
        Ok((end, serde_json::from_slice(&json)?))
    }

    fn seek(&mut self, place: Place) -> io::Result<u64> {
        self.slots.seek(SeekFrom::Start(place.0 * size_of::<Slot>() as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::fields::{Scalar, field};

    #[test]
    fn many_calls_leave_memory_and_come_back_in_order_of_entry() {
        let fields = |number: u64| {
            let values =
                [Scalar::Float(0.1 * number as f64), number.into(), Scalar::Bool(true), "\"\n".into()];
            values.into_iter().take(number as usize % 5).map(|value| field("key", value)).collect::<Vec<_>>()
        };
        let mut calls = LongCalls::new();
        let places: Vec<_> = (0..20_000).map(|number| (number, calls.reserve())).collect();
        for &(number, place) in places.chunks(7).flat_map(|nested| nested.iter().rev()) {
            calls.put(place, number, &fields(number)).unwrap();
        }
        assert!(calls.slots.is_rolled() && calls.fields.is_rolled());
        for (number, _) in places {
            assert_eq!(calls.take().unwrap(), (number, fields(number)));
        }
    }
}
