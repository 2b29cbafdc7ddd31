//! Writes the name map beside a trace.

use flightline_format::{Sink, map};

use super::file::NamesInFile;
use super::path::TracePath;
use crate::engine::platform::file::{Access, Descriptor, File};
use crate::engine::platform::{OsError, OsResult};
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::outcome::Failure;

/// Counts bytes, and writes them too if it has a file.
struct MapSink {
    file: Option<Descriptor>,
    buffer: [u8; 16 << 10],
    buffered: usize,
    size: u64,
    result: OsResult<()>,
}

impl MapSink {
    fn flush(&mut self) {
        let bytes = &self.buffer[..std::mem::take(&mut self.buffered)];
        if let (Some(file), Ok(())) = (self.file, self.result) {
            let count = file.write_at(bytes, self.size);
            self.result =
                count.and_then(|count| if count == bytes.len() { Ok(()) } else { Err(OsError::NO_SPACE) });
            MAILBOX.note_progress();
        }
        self.size += bytes.len() as u64;
    }
}

impl Sink for MapSink {
    fn put(&mut self, bytes: &[u8]) {
        if self.buffered + bytes.len() > self.buffer.len() {
            self.flush();
        }
        (&mut self.buffer[self.buffered..]).put(bytes);
        self.buffered += bytes.len();
    }
}

/// Writes a map to `file`, if there is one, and gives its size.
fn encode(file: Option<Descriptor>, names: &NamesInFile, placeholder: Option<u32>) -> OsResult<u64> {
    let name_of =
        |id| if Some(id) == placeholder { map::NO_CALLS } else { names.name_of(id).unwrap_or(map::UNUSED) };
    let mut sink = MapSink { file, buffer: [0; 16 << 10], buffered: 0, size: 0, result: Ok(()) };
    map::encode(placeholder.unwrap_or(names.last_id), name_of, &mut sink);
    sink.flush();
    sink.result.map(|()| sink.size)
}

/// Writes the map of `trace`, with the function `placeholder` if the trace has no calls.
pub(super) fn write(trace: &TracePath, names: &NamesInFile, placeholder: Option<u32>) -> Result<(), Failure> {
    let Some(path) = trace.map() else { return Ok(()) };
    let replace = || {
        let (file, size) =
            (File::open(&path.full, Access::WriteOrCreate)?, encode(None, names, placeholder)?);
        // The room first, so that a full disk leaves the last map as it was.
        file.descriptor.allocate(size)?;
        encode(Some(file.descriptor), names, placeholder)?;
        file.descriptor.truncate(size)
    };
    replace().map_err(|error| Failure::Output(path.shown(), error))
}
