//! The three ways from a ring to a file: a stream, its recovery, and a snapshot.

use flightline_format::event::{Ending, OffCpuState};
use flightline_ring::{
    Batch, Damaged, KernelEvent, Position, Records, Resume, Ring, Tail, TraceBuilder, Track, WORD, capture,
};

use crate::model::ORIGIN;
use crate::trace::Trace;

type File = TraceBuilder<Vec<u8>>;

pub(crate) const BUFFER: usize = File::MIN_BUFFER;

pub(crate) fn new_file() -> File {
    File::new(vec![0; BUFFER], Vec::new(), 1, ORIGIN)
}

pub(crate) fn new_track(ring: Ring<'_>) -> Track<Vec<u32>> {
    Track::new(ring.identity(), vec![0; ring.geometry().max_depth + 1], true)
}

fn finish(mut file: File) -> Vec<u8> {
    file.finish(Ending::Exit, 0, ORIGIN, 1 << 20);
    file.output
}

/// All that `ring` has now. If it is the last batch, the kernel's events need wait no longer.
pub(crate) fn batch<'a>(ring: Ring<'a>, records: Records<'a>, is_last: bool) -> Batch<'a> {
    let complete_until = if is_last { u64::MAX } else { 0 };
    Batch { ring, losses: ring.losses(), end: ring.end(), records, new_name: None, complete_until, is_last }
}

pub(crate) const NO_EVENTS: &[KernelEvent<'_>] = &[];

/// A snapshot that passes over the first `eighths` of its capture, and the places between which the capture lies.
pub(crate) fn snapshot(
    ring: Ring<'_>,
    epoch: u64,
    eighths: usize,
) -> Result<(Vec<u8>, [Position; 2]), Damaged> {
    let (mut scratch, mut open) =
        (vec![0; ring.geometry().capture_bytes()], vec![0; ring.geometry().max_depth]);
    let captured = capture(ring, epoch, Position::START, &mut scratch, &mut open).ok_or(Damaged)?;
    let mut track = Track::at_start_of(&captured, ring.identity(), vec![0; ring.geometry().max_depth + 1]);
    let (mut file, mut piece) = (new_file(), captured.piece);
    track.skip(piece.bytes.len() / 8 * eighths, &mut piece)?;
    let batch = Batch { end: captured.end, ..batch(ring, Records::Captured(piece), true) };
    track.write(batch, &mut { NO_EVENTS }, &mut file)?;
    Ok((finish(file), [captured.piece.position, captured.end]))
}

/// The consumer of a stream.
pub(crate) struct Follower<'a> {
    ring: Ring<'a>,
    track: Track<Vec<u32>>,
    file: File,
    finished: Vec<Vec<u8>>,
    pub(crate) off_cpu: Vec<KernelEvent<'static>>,
    off_cpu_written: usize,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(ring: Ring<'a>) -> Self {
        Self {
            ring,
            track: new_track(ring),
            file: new_file(),
            finished: vec![],
            off_cpu: vec![],
            off_cpu_written: 0,
        }
    }

    pub(crate) fn was_off_cpu(&mut self, from: u64, to: u64) {
        self.off_cpu.push(KernelEvent::OffCpu { state: OffCpuState::Blocked, from, to });
    }

    fn write(&mut self, records: Records<'_>, is_last: bool) {
        let mut unwritten = &self.off_cpu[self.off_cpu_written..];
        self.track.write(batch(self.ring, records, is_last), &mut unwritten, &mut self.file).unwrap();
        self.off_cpu_written = self.off_cpu.len() - unwritten.len();
    }

    fn write_unread(&mut self, is_last: bool) {
        self.write(Records::Unread(&mut vec![0; self.ring.geometry().chunk_words * WORD]), is_last);
        assert_eq!(self.track.position(), self.ring.end());
    }

    /// Unless it should `release` the records' place, it leaves the ring as a writer would that has not got that far.
    pub(crate) fn drain(&mut self, release: bool) {
        let before = self.ring.consumed();
        self.write_unread(false);
        if !release {
            Tail::new(self.ring, before).release(before);
        }
    }

    pub(crate) fn rotate(&mut self) {
        self.finished.push(finish(std::mem::replace(&mut self.file, new_file())));
        self.file.part = self.finished.len() as u32;
    }

    /// Ends the stream as the writer does, and gives its files.
    pub(crate) fn finish(mut self) -> Vec<Vec<u8>> {
        self.write_unread(true);
        self.rotate();
        self.finished
    }

    /// Ends the stream from nothing but the ring and the files, as `recover` does after a kill.
    pub(crate) fn recover(mut self) -> Vec<Vec<u8>> {
        self.file.flush();
        let so_far = Trace::decode(self.finished.iter().chain([&self.file.output]));
        let (ring, position) = (self.ring, so_far.position.max(self.ring.consumed()));
        let (mut scratch, mut open) =
            (vec![0; ring.geometry().capture_bytes()], vec![0; ring.geometry().max_depth]);
        let captured = capture(ring, 0, position, &mut scratch, &mut open).unwrap();
        let mut piece = captured.piece;
        self.track = Track::at_start_of(&captured, ring.identity(), vec![0; ring.geometry().max_depth + 1]);
        self.file.part = 0;
        self.track.skip(ring.words_between(piece.position, position) as usize * WORD, &mut piece).unwrap();
        self.track.resume(Resume { blocks: so_far.blocks, losses: so_far.losses });
        self.write(Records::Captured(piece), true);
        self.rotate();
        self.finished
    }
}
