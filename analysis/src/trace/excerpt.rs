//! What one file holds of a thread, in runs of blocks that each lack nothing.

use super::contents::{ScannedBlock, ThreadContents, span_of};
use super::coverage::{Inferred, Span};

/// Blocks of one file that hold all that a thread recorded in a span.
pub(super) struct Excerpt {
    pub(super) file: u32,
    pub(super) blocks: Vec<ScannedBlock>,
    pub(super) span: Span,
    /// Its file is a part of a stream. Parts with nothing missing between them have the same number.
    pub(super) chain: Option<u32>,
    /// Damage may have taken the records just before it.
    pub(super) follows_damage: bool,
    /// Its file says where it begins.
    pub(super) is_stated: bool,
}

impl Excerpt {
    /// An excerpt ends at each `Covered` event, at damage, and at the end of the file.
    pub(super) fn all_of(
        mut thread: ThreadContents,
        file: u32,
        chain: Option<u32>,
        inferred: &Inferred,
    ) -> Vec<Self> {
        let (mut excerpts, mut taken) = (Vec::new(), 0);
        let whole =
            |blocks, span, is_stated| Self { file, blocks, span, chain, follows_damage: false, is_stated };
        for (end, span) in std::mem::take(&mut thread.covered) {
            let Some(blocks) = thread.blocks.get(taken..end).filter(|blocks| !blocks.is_empty()) else {
                continue;
            };
            // Whatever the event says, its blocks cover the time of their own events.
            let (first, last) = span_of(blocks).unwrap_or((span.from, span.to));
            let span = Span { from: span.from.min(first), to: span.to.max(last), ..span };
            whole(blocks.to_vec(), span, true).split_at_damage(&mut excerpts);
            taken = end;
        }
        thread.blocks.drain(..taken);
        thread.has_clipped_calls |= taken > 0;
        if !thread.blocks.is_empty() {
            let span = inferred.span(&thread);
            whole(thread.blocks, span, false).split_at_damage(&mut excerpts);
        }
        excerpts
    }

    /// Adds its undamaged runs to the thread's `excerpts` of this file.
    fn split_at_damage(self, excerpts: &mut Vec<Self>) {
        let is_damage =
            |before: &ScannedBlock, block: &ScannedBlock| before.lost_tail || block.epoch != before.epoch;
        let mut runs = self.blocks.chunk_by(|before, block| !is_damage(before, block)).peekable();
        let (mut reached, mut is_first) = (self.span.from, true);
        while let Some(blocks) = runs.next() {
            let before = excerpts.last().and_then(|it| it.blocks.last()).copied().unwrap_or_default();
            let follows_damage = is_damage(&before, &blocks[0]);
            let (first, last) = span_of(blocks).unwrap_or((reached, reached));
            let keeps_start = std::mem::take(&mut is_first) && !(follows_damage && self.is_stated);
            let from = if keeps_start { self.span.from } else { first };
            let end =
                if runs.peek().is_none() { self.span } else { Span { from, to: last, has_ended: false } };
            let (span, is_stated) = (Span { from, ..end }, self.is_stated && keeps_start);
            excerpts.push(Self { blocks: blocks.to_vec(), span, follows_damage, is_stated, ..self });
            reached = last;
        }
    }

    /// The tick after which it has every record. Where that is only inferred to be 0, it is the time of its first.
    pub(super) fn meeting(&self) -> u64 {
        match self.span.from {
            0 if !self.is_stated => span_of(&self.blocks).map_or(0, |(first, _)| first),
            from => from,
        }
    }
}
