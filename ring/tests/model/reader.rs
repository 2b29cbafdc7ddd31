//! The three ways from a ring to a file: a stream, its recovery, and a snapshot.

use flightline_format::event::{Ending, OffCpuState};
use flightline_ring::{
    Damaged, OffCpu, Piece, Position, Resume, Ring, Tail, TraceBuilder, Track, WORD, capture,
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

pub(crate) fn write_piece(
    track: &mut Track<Vec<u32>>,
    mut piece: Piece<'_>,
    file: &mut File,
) -> Result<(), Damaged> {
    loop {
        track.write_block(&mut piece, &mut std::iter::empty().peekable(), file)?;
        if piece.bytes.is_empty() {
            return Ok(());
        }
    }
}

/// A snapshot that passes over the first `eighths` of its window, and the places between which the window lies.
pub(crate) fn snapshot(
    ring: Ring<'_>,
    epoch: u64,
    eighths: usize,
) -> Result<(Vec<u8>, [Position; 2]), Damaged> {
    let (mut scratch, mut open) =
        (vec![0; ring.geometry().window_bytes()], vec![0; ring.geometry().max_depth]);
    let window = capture(ring, epoch, Position::START, &mut scratch, &mut open).ok_or(Damaged)?;
    let (mut track, mut file, mut piece) = (new_track(ring), new_file(), window.piece);
    track.start_at(&piece, window.open);
    track.skip(piece.bytes.len() / 8 * eighths, &mut piece)?;
    write_piece(&mut track, piece, &mut file)?;
    track.write_losses(&ring.losses(), &mut file);
    track.write_held_calls(ring, window.end, &mut file);
    Ok((finish(file), [window.piece.position, window.end]))
}

/// The consumer of a stream.
pub(crate) struct Follower<'a> {
    ring: Ring<'a>,
    tail: Tail<'a>,
    track: Track<Vec<u32>>,
    file: File,
    finished: Vec<Vec<u8>>,
    pub(crate) off_cpu: Vec<OffCpu>,
    off_cpu_written: usize,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(ring: Ring<'a>) -> Self {
        let (tail, track) = (Tail::new(ring, Position::START), new_track(ring));
        Self { ring, tail, track, file: new_file(), finished: vec![], off_cpu: vec![], off_cpu_written: 0 }
    }

    pub(crate) fn was_off_cpu(&mut self, from: u64, to: u64) {
        self.off_cpu.push(OffCpu { state: OffCpuState::Blocked, from, to });
    }

    pub(crate) fn drain(&mut self, release: bool) {
        let (losses, end) = (self.ring.losses(), self.ring.end());
        let mut scratch = vec![0; self.ring.geometry().chunk_words * WORD];
        let mut off_cpu = self.off_cpu[self.off_cpu_written..].iter().copied().peekable();
        while let Some(mut piece) = self.tail.next(end, &mut scratch) {
            while !piece.bytes.is_empty() {
                self.track.write_block(&mut piece, &mut off_cpu, &mut self.file).unwrap();
            }
        }
        assert_eq!(self.tail.position(), end);
        self.off_cpu_written = self.off_cpu.len() - off_cpu.count();
        self.track.write_losses(&losses, &mut self.file);
        if release {
            self.tail.release(end);
        }
    }

    pub(crate) fn rotate(&mut self) {
        self.finished.push(finish(std::mem::replace(&mut self.file, new_file())));
        self.track.next_file();
    }

    /// Ends the stream as the writer does, and gives its files.
    pub(crate) fn finish(mut self) -> Vec<Vec<u8>> {
        self.drain(true);
        self.close()
    }

    /// Ends the stream from nothing but the ring and the files, as `recover` does after a kill.
    pub(crate) fn recover(mut self) -> Vec<Vec<u8>> {
        self.file.flush();
        let so_far = Trace::decode(self.finished.iter().chain([&self.file.output]));
        let (ring, position) = (self.ring, so_far.position.max(self.ring.consumed()));
        let (mut scratch, mut open) =
            (vec![0; ring.geometry().window_bytes()], vec![0; ring.geometry().max_depth]);
        let window = capture(ring, 0, position, &mut scratch, &mut open).unwrap();
        let mut piece = window.piece;
        self.track = new_track(ring);
        self.track.start_at(&piece, window.open);
        self.track.skip(ring.words_between(piece.position, position) as usize * WORD, &mut piece).unwrap();
        self.track.resume(Resume { blocks: so_far.blocks, losses: so_far.losses });
        let mut off_cpu = self.off_cpu[self.off_cpu_written..].iter().copied().peekable();
        while !piece.bytes.is_empty() {
            self.track.write_block(&mut piece, &mut off_cpu, &mut self.file).unwrap();
        }
        self.off_cpu_written = self.off_cpu.len() - off_cpu.count();
        self.track.write_losses(&ring.losses(), &mut self.file);
        self.close()
    }

    fn close(mut self) -> Vec<Vec<u8>> {
        self.track.write_off_cpu(self.off_cpu[self.off_cpu_written..].iter().copied(), &mut self.file);
        self.track.write_held_calls(self.ring, self.ring.end(), &mut self.file);
        self.rotate();
        self.finished
    }
}
