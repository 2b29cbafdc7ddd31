//! Keeps lines until no other thread can have an earlier one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

/// The lines of one turn of one thread.
#[derive(Default)]
struct Turn {
    text: Vec<u8>,
    /// Each with its time. Once the turn is over, the next to be written is last.
    lines: Vec<(u64, Range<usize>)>,
}

#[derive(Default)]
pub(super) struct HeldLines {
    current: Turn,
    /// By the time of their next line, and then by their number.
    earlier: BTreeMap<(u64, u64), Turn>,
    turns: u64,
}

impl HeldLines {
    /// Adds the line that `write` appends.
    pub(super) fn add(&mut self, time: u64, write: impl FnOnce(&mut Vec<u8>)) {
        let Turn { text, lines } = &mut self.current;
        let start = text.len();
        write(text);
        lines.push((time, start..text.len()));
    }

    /// Ends a turn, and writes the lines up to the time `until`. Those of one time stay in the order in which they came.
    pub(super) fn write(&mut self, until: u64, out: &mut impl Write) -> io::Result<()> {
        let mut turn = std::mem::take(&mut self.current);
        turn.lines.sort_unstable_by_key(|(time, place)| Reverse((*time, place.start)));
        self.turns += 1;
        if !turn.lines.is_empty() {
            // Else each idle thread would keep the room that a busy one has left.
            turn.text.shrink_to(turn.text.len() * 4);
            turn.lines.shrink_to(turn.lines.len() * 4);
        }
        self.keep(self.turns, turn);
        while let Some(first) = self.earlier.first_entry().filter(|first| first.key().0 <= until) {
            let ((_, number), mut turn) = first.remove_entry();
            let other = self.earlier.keys().next().copied().unwrap_or((u64::MAX, u64::MAX));
            while let Some((_, place)) =
                turn.lines.pop_if(|(time, _)| *time <= until && (*time, number) < other)
            {
                out.write_all(&turn.text[place])?;
            }
            self.keep(number, turn);
        }
        Ok(())
    }

    fn keep(&mut self, number: u64, mut turn: Turn) {
        if let Some(&(time, _)) = turn.lines.last() {
            self.earlier.insert((time, number), turn);
        } else {
            // For its memory.
            turn.text.clear();
            self.current = turn;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_threads_hold_little_more_than_their_lines() {
        let (mut held, mut out) = (HeldLines::default(), Vec::new());
        for time in 0..100 {
            (0..256).for_each(|_| held.add(time, |text| text.extend(b"a busy thread\n")));
            held.write(time, &mut out).unwrap();
            held.add(1000, |text| text.extend(b"an idle one\n"));
            held.write(time, &mut out).unwrap();
        }
        assert_eq!((out.len(), held.earlier.len()), (100 * 256 * 14, 100));
        assert!(held.earlier.values().all(|turn| turn.text.capacity() < 100 && turn.lines.capacity() < 10));
    }
}
