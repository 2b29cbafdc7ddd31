//! The memory of one ring: a file that is allocated in full, or ordinary memory that is mapped as the ring fills.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use flightline_ring::{Geometry, Identity, MoreChunks, Ring, WORD};

use crate::engine::platform::OsResult;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::memory::{Mapping, PageBox, Pages, page_size};
use crate::engine::platform::segments::Segments;
use crate::engine::recording::persist;
use crate::engine::recording::settings::Settings;

per_process! {
    /// The bytes by which all rings have grown. Relaxed, as each ring's share is: they guard no data.
    static GROWTH: AtomicUsize = AtomicUsize::new(0);
}

/// The chunks after a ring's first ones, which are left out of its first segment.
struct LaterChunks {
    words: Segments<AtomicU64>,
    chunk_words: usize,
    grown: AtomicUsize,
    most_growth: usize,
}

impl MoreChunks for LaterChunks {
    fn grow(&self, index: usize) -> Option<usize> {
        let first_word = index * self.chunk_words;
        let bytes = self.words.left_in_segment(first_word) * WORD;
        let add = |growth: usize| Some(growth + bytes).filter(|&growth| growth <= self.most_growth);
        GROWTH.fetch_update(Relaxed, Relaxed, add).ok()?;
        self.grown.fetch_add(bytes, Relaxed);
        Some(index + self.words.map(first_word, Pages::wipe_on_fork).ok()?.len() / self.chunk_words)
    }

    fn words(&self, index: usize) -> &[AtomicU64] {
        self.words.from(index * self.chunk_words).map_or(&[], |words| &words[..self.chunk_words])
    }
}

impl Drop for LaterChunks {
    fn drop(&mut self) {
        GROWTH.fetch_sub(self.grown.load(Relaxed), Relaxed);
    }
}

/// All that a thread needs.
pub(super) struct ThreadMemory {
    /// Two pages. A fork wipes the second.
    pub(super) for_state: Mapping,
    pub(super) ring: RingMemory,
}

impl ThreadMemory {
    /// For ring `id`.
    pub(super) fn new(settings: &Settings, id: u32) -> OsResult<Self> {
        Self::around(match persist::ring_memory(id, settings.geometry.words()) {
            Some(words) => RingMemory { words, later: None },
            None => RingMemory::growing(settings)?,
        })
    }

    /// For any ring that is not persisted, with the page faults of a first call behind it.
    pub(super) fn touched(settings: &Settings) -> OsResult<Self> {
        let memory = Self::around(RingMemory::growing(settings)?)?;
        settings
            .geometry
            .first_written_words()
            .into_iter()
            .for_each(|at| memory.ring.words[at].store(0, Relaxed));
        for offset in [0, 2 * page_size() - 1] {
            // SAFETY: the byte is in the mapping, which is new.
            unsafe { memory.for_state.start().add(offset).write_volatile(0) };
        }
        Ok(memory)
    }

    fn around(ring: RingMemory) -> OsResult<Self> {
        let for_state = Mapping::anonymous(2 * page_size())?;
        for_state.wipe_on_fork_from(page_size());
        Ok(Self { for_state, ring })
    }
}

pub(super) struct RingMemory {
    words: Pages<AtomicU64>,
    /// `None` if `words` is a file with the whole ring.
    later: Option<PageBox<LaterChunks>>,
}

impl RingMemory {
    fn growing(settings: &Settings) -> OsResult<Self> {
        let geometry @ Geometry { chunk_words, chunks, .. } = settings.geometry;
        let later = LaterChunks {
            words: Segments::new(Geometry::FIRST_CHUNKS * chunk_words, chunks * chunk_words),
            chunk_words,
            grown: AtomicUsize::new(0),
            most_growth: settings.most_growth,
        };
        let words = Pages::zeroed(geometry.first_words()).inspect(Pages::wipe_on_fork)?;
        Ok(Self { words, later: Some(PageBox::new(later)?) })
    }

    /// Sets the ring up. It borrows only mappings, which stay where they are when `self` is moved.
    pub(super) fn create_ring(&self, geometry: Geometry, identity: Identity) -> Ring<'_> {
        match &self.later {
            Some(later) => Ring::create_growing(&self.words, &**later, geometry, identity),
            None => Ring::create(&self.words, geometry, identity),
        }
    }

    /// Gives back the room in a file that `ring` has not used, and says how many bytes it still takes.
    ///
    /// # Safety
    ///
    /// `ring` is the one in this memory, and no other copy of it is ever used again.
    pub(super) unsafe fn shrink(&mut self, ring: &mut Ring<'_>) -> usize {
        if self.later.is_some() {
            return ring.used_bytes();
        }
        // SAFETY: the caller's promise.
        unsafe { persist::shrink_ring(&mut self.words, ring) }
    }

    /// Gives the memory back but keeps the addresses, for a thread that may still write there.
    pub(super) fn discard(&self) {
        self.words.discard();
        if let Some(later) = &self.later {
            later.words.discard();
            GROWTH.fetch_sub(later.grown.swap(0, Relaxed), Relaxed);
        }
    }
}
