//! What one persisted ring adds to a recovered trace.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, anyhow};
use flightline_format::block::ANCHOR_TICKS;
use flightline_format::event::OffCpuState;
use flightline_format::{Event, Record};
use flightline_ring::{
    Damaged, LayoutError, OffCpu, Output, Position, Ring, TraceBuilder, Track, WORD, capture,
};

use super::streamed::Streamed;
use crate::terminal::warn;

/// Writes what the ring at `path` holds and the stream does not, and gives the time of its last record.
pub(super) fn write(
    path: &Path,
    streamed: &Streamed,
    origin: u64,
    blocks: &mut TraceBuilder<impl Output>,
) -> Result<u64> {
    let bytes = fs::read(path)?;
    let words: Vec<_> =
        bytes.as_chunks::<WORD>().0.iter().map(|&word| AtomicU64::new(u64::from_le_bytes(word))).collect();
    let ring = match Ring::open(&words) {
        // The process was killed while it made the ring.
        Err(LayoutError::NotARing) if bytes.iter().take(WORD).all(|&byte| byte == 0) => return Ok(0),
        ring => ring?,
    };
    drop(bytes);
    if ring.end() == Position::START && ring.losses() == Default::default() && !ring.holds_calls() {
        return Ok(0);
    }
    let progress = streamed.threads.get(&ring.identity().tid).copied().unwrap_or_default();
    // What was released but is not in this file is in an earlier part.
    let from =
        progress.position.unwrap_or(if streamed.size == 0 { Position::START } else { ring.consumed() });
    let damaged = |Damaged| anyhow!("it is damaged");
    let geometry = ring.geometry();
    let (mut room, mut open) = (vec![0; geometry.window_bytes()], vec![0; geometry.max_depth + 1]);
    let window = capture(ring, 0, from, &mut room, &mut open).ok_or(Damaged).map_err(damaged)?;
    let track_after = |bytes: usize| {
        let (mut track, mut piece) =
            (Track::new(ring.identity(), vec![0; geometry.max_depth + 1], false), window.piece);
        track.start_at(&piece, window.open);
        track.skip(bytes, &mut piece).map(|()| (track, piece))
    };
    let (mut track, mut piece) =
        track_after((from.0.saturating_sub(window.piece.position.0) as usize).saturating_mul(WORD))
            .map_err(damaged)?;
    track.resume(progress.resume);
    if piece.records().any(|(_, record)| is_undecodable(record)) {
        warn(format_args!("{}: some of its events are damaged", path.display()));
    }

    // Context switches are not persisted. Without a stretch, the rest of the thread would be taken for running.
    let watched_until = origin.saturating_add(progress.off_cpu_until.saturating_sub(ANCHOR_TICKS));
    let unwatched = streamed.has_off_cpu.then(|| OffCpu {
        state: OffCpuState::Unknown,
        from: track.ticks().max(watched_until),
        to: track_after(window.piece.bytes.len()).map_or(0, |(end, _)| end.ticks()),
    });
    let mut unwatched = unwatched.into_iter().filter(|stretch| stretch.from < stretch.to).peekable();
    loop {
        track.write_block(&mut piece, &mut unwatched, blocks).map_err(damaged)?;
        if piece.bytes.is_empty() {
            break;
        }
    }
    track.write_losses(&ring.losses(), blocks);
    if !progress.is_closed {
        track.write_held_calls(ring, window.end, blocks);
    }
    Ok(track.ticks())
}

fn is_undecodable(record: Record<'_>) -> bool {
    matches!(record, Record::Typed { event_type, payload, .. } if Event::decode(event_type, payload).is_err())
}
