//! The first pass over a file in basic mode, where threads take turns with records of a fixed size.

use flightline_format::Header;

use super::contents::{Contents, ScannedBlock};
use super::error::Damage;
use super::layout::{BasicItem, BasicRecord};
use super::source::{Buffer, PIECE, Source};
use crate::trace::{Error, Problem};

/// Records of a thread that are this close form one block, and the walk passes over what lies between. Otherwise
/// threads that take turns with every record would need an index as large as the file.
const NEAR: u64 = 2048;

pub(super) fn scan(source: &Source, progress: &dyn Fn(u64)) -> Result<Contents, Error> {
    let (mut contents, mut buffer) = (Contents::default(), Buffer::default());
    let mut offset = Header::SIZE as u64;
    let mut damage: Option<(u64, Damage)> = None;
    let mut current = None;
    let mut latest_ticks: Vec<u64> = Vec::new();
    while source.size - offset >= BasicRecord::SIZE as u64 {
        for bytes in buffer.get(source, offset, source.size, BasicRecord::SIZE, PIECE)?.as_chunks().0 {
            let (start, end) = (offset, offset + BasicRecord::SIZE as u64);
            offset = end;
            let record = match BasicRecord::decode(bytes, source.header.version) {
                Ok(record) if *bytes != [0; BasicRecord::SIZE] => record,
                failed => {
                    damage.get_or_insert((start, failed.map_or_else(Damage::Record, |_| Damage::Zeros)));
                    continue;
                }
            };
            report(&mut contents, damage.take(), start);
            let index = match current {
                Some((pid, tid, index)) if (pid, tid) == (record.pid, record.tid) => index,
                _ => contents.thread(record.pid, record.tid),
            };
            current = Some((record.pid, record.tid, index));
            latest_ticks.resize(contents.threads.len(), 0);
            let (thread, epoch) = (&mut contents.threads[index], contents.epoch);
            if !thread.blocks.last().is_some_and(|block| block.epoch == epoch && start - block.end <= NEAR) {
                thread.blocks.push(ScannedBlock { start, epoch, ..ScannedBlock::default() });
            }
            let last = thread.blocks.len() - 1;
            thread.blocks[last].end = end;
            if let BasicItem::Call { function, ticks, .. } = record.item {
                thread.blocks[last].reach(ticks);
                thread.tally.events += 1;
                contents.called.insert(function);
                if ticks < std::mem::replace(&mut latest_ticks[index], ticks) {
                    contents.step_back(start);
                }
            }
        }
        progress(offset);
    }
    report(&mut contents, damage, offset);
    if offset < source.size {
        contents.damage(offset, Problem::Cut);
    }
    Ok(contents)
}

fn report(contents: &mut Contents, damage: Option<(u64, Damage)>, end: u64) {
    if let Some((start, cause)) = damage {
        contents.epoch = contents.epoch.wrapping_add(1);
        contents.damage(start, Problem::Damaged { cause, skipped: end - start });
    }
}
