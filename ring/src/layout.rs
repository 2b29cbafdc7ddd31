//! Where everything is in a ring's memory. A persisted ring is this memory in a file: see `docs/format.md`.
//!
//! ```text
//! header | chunk heads | stack | held calls | frozen stack | padding | chunks
//! ```
//!
//! A chunk holds FDR records, each padded to whole words. Chunks are numbered from 1 in the order in which they
//! are filled, and each has a head that lets it be decoded alone.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::WORD;
use crate::sync::AtomicU64;
use crate::tally::TALLY_WORDS;

const MAGIC: u64 = u64::from_le_bytes(*b"FLTRING\0");
const VERSION: u64 = 1;

/// The words of the header.
#[derive(Clone, Copy)]
pub(crate) enum Field {
    Magic,
    Version,
    ChunkWords,
    Chunks,
    CapturedChunks,
    MaxDepth,
    Id,
    Tid,
    OsTid,
    Name,
    NameEnd,
    /// The number of the chunk that is being filled.
    Newest,
    /// The calls on the stack whose entries are in the ring, in the high half, and all of them, in the low half.
    /// It is kept up only while the two differ.
    Depths,
    FrozenEpoch,
    FrozenNewest,
    /// The consumer's [`Position`]. Chunks before its chunk are free.
    Consumed,
    GapFrom,
    GapTo,
    /// Lost calls and lost events, for each of three causes.
    Lost,
}

const HEADER_WORDS: usize = 24;
const HEAD_WORDS: usize = 6;
const PAGE_WORDS: usize = if cfg!(loom_ring) { 1 } else { 512 };

/// The sizes of a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// The words in a chunk.
    pub chunk_words: usize,
    /// The number of chunks.
    pub chunks: usize,
    /// The chunks that a snapshot takes. Any others replace those while they are frozen.
    pub captured_chunks: usize,
    /// The most open calls that are kept.
    pub max_depth: usize,
}

impl Geometry {
    /// The chunks with which a ring that grows begins. One is always whole while the other is being opened.
    pub const FIRST_CHUNKS: usize = 2;
    const MIN_CHUNK_BYTES: usize = 2 << 10;
    const MAX_CHUNK_BYTES: usize = 16 << 20;
    const MAX_DEPTH: usize = 1 << 20;

    /// A ring that holds about `bytes` of records, with as much again in `spare` chunks if asked.
    pub fn new(bytes: usize, max_depth: usize, spare: bool) -> Self {
        // Few enough chunks that finding one by its number is cheap, yet each is a small part of the history.
        let share = (bytes / 64).min((bytes / 256).max(256 << 10));
        let chunk_bytes = share.clamp(Self::MIN_CHUNK_BYTES, Self::MAX_CHUNK_BYTES) / 64 * 64;
        let captured_chunks = (bytes / chunk_bytes).max(4);
        Self {
            chunk_words: chunk_bytes / WORD,
            chunks: if spare { 2 * captured_chunks } else { captured_chunks },
            captured_chunks,
            max_depth,
        }
    }

    pub(crate) fn has_spares(&self) -> bool {
        self.chunks > self.captured_chunks
    }

    fn section_words(&self) -> [usize; 5] {
        let frozen = if self.has_spares() { self.max_depth } else { 0 };
        [HEADER_WORDS, HEAD_WORDS * self.chunks, self.max_depth + 1, 2 * self.max_depth, frozen]
    }

    /// The words before the first chunk.
    pub fn bookkeeping_words(&self) -> usize {
        self.section_words().iter().sum::<usize>().next_multiple_of(PAGE_WORDS)
    }

    /// The words in the whole ring.
    pub fn words(&self) -> usize {
        self.bookkeeping_words() + self.chunks * self.chunk_words
    }

    /// The words with which a ring that grows begins.
    pub fn first_words(&self) -> usize {
        self.bookkeeping_words() + Self::FIRST_CHUNKS * self.chunk_words
    }

    /// A word in each part of a ring that its first call writes to.
    pub fn first_written_words(&self) -> [usize; 4] {
        let [header, heads, stack, ..] = self.section_words();
        [0, header + heads, header + heads + stack, self.bookkeeping_words()]
    }

    /// The most bytes that [`capture`](crate::capture) copies.
    pub fn capture_bytes(&self) -> usize {
        self.captured_chunks * self.chunk_words * WORD
    }
}

/// Whose ring it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Unique among the rings of a recording.
    pub id: u32,
    /// The thread's id in the file, unique in the recording.
    pub tid: u32,
    /// The kernel's id for the thread.
    pub os_tid: u32,
    /// The kernel's name for the thread, padded with zeros.
    pub name: [u8; 16],
}

impl Identity {
    /// The name, up to its end or to a character that the kernel cut in two.
    pub fn name(&self) -> &str {
        let bytes = self.name.split(|&byte| byte == 0).next().unwrap_or_default();
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

/// A place between two records of a ring. Later places compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

impl Position {
    const OFFSET_BITS: u32 = 22;
    /// Before the first record.
    pub const START: Self = Self::new(1, 0);

    pub(crate) const fn new(chunk: u64, offset: usize) -> Self {
        Self(chunk << Self::OFFSET_BITS | offset as u64)
    }

    pub(crate) fn chunk(self) -> u64 {
        self.0 >> Self::OFFSET_BITS
    }

    /// In words.
    pub(crate) fn offset(self) -> usize {
        (self.0 & ((1 << Self::OFFSET_BITS) - 1)) as usize
    }

    pub(crate) fn after_bytes(self, bytes: usize) -> Self {
        Self(self.0 + (bytes / WORD) as u64)
    }
}

const _: () = assert!(Geometry::MAX_CHUNK_BYTES / WORD < 1 << Position::OFFSET_BITS);

/// Why memory is not a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LayoutError {
    /// It was never set up as one.
    NotARing,
    /// A later release wrote it.
    NewerVersion(u64),
    /// Its sizes do not add up.
    Damaged,
}

impl fmt::Display for LayoutError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotARing => write!(f, "it is not a Flightline ring"),
            Self::NewerVersion(version) => {
                write!(
                    f,
                    "it has ring version {version}, and this release reads {VERSION}: upgrade flightline"
                )
            }
            Self::Damaged => write!(f, "it is cut or damaged: its size is not the one in its header"),
        }
    }
}

impl std::error::Error for LayoutError {}

/// A chunk and the words that describe it.
#[derive(Clone, Copy)]
pub(crate) struct Chunk<'a> {
    /// Its number, or 0 while it is unused or being set up.
    pub(crate) stamp: &'a AtomicU64,
    /// The address of its first word, in the producer's process.
    pub(crate) start: &'a AtomicU64,
    /// The address after its last published word. The hot path has an address at hand, and no index.
    pub(crate) end: &'a AtomicU64,
    /// The running time at its start.
    pub(crate) ticks: &'a AtomicU64,
    /// The calls that are open at its start.
    pub(crate) depth: &'a AtomicU64,
    pub(crate) cpu: &'a AtomicU64,
    pub(crate) words: &'a [AtomicU64],
}

impl Chunk<'_> {
    /// The number of published words.
    pub(crate) fn published(&self) -> usize {
        // Acquire: the words were stored before the release store of `end` that covers them.
        let bytes = self.end.load(Acquire).saturating_sub(self.start.load(Relaxed));
        (bytes as usize / size_of::<AtomicU64>()).min(self.words.len())
    }

    /// Fills `out` with the words from `offset` on.
    pub(crate) fn copy(&self, offset: usize, out: &mut [u8]) {
        for (bytes, word) in out.as_chunks_mut::<WORD>().0.iter_mut().zip(&self.words[offset..]) {
            *bytes = word.load(Relaxed).to_le_bytes();
        }
    }
}

/// Memory for the chunks after a ring's first ones, which is got only when the producer needs it.
pub trait MoreChunks: Sync {
    /// Gets memory for chunk `index`, and gives the number of chunks that have some then. `None` is for good.
    fn grow(&self, index: usize) -> Option<usize>;
    /// The zeroed words of chunk `index`, which is below a number that `grow` has given.
    fn words(&self, index: usize) -> &[AtomicU64];
}

/// A view of one ring's memory.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub(crate) geometry: Geometry,
    header: &'a [AtomicU64],
    heads: &'a [AtomicU64],
    /// The tokens of the open calls, from index 1. Index 0 matches no token.
    pub(crate) stack: &'a [AtomicU64],
    held: &'a [AtomicU64],
    pub(crate) frozen_stack: &'a [AtomicU64],
    /// The first chunks, or all.
    chunks: &'a [AtomicU64],
    pub(crate) more: Option<&'a dyn MoreChunks>,
}

impl<'a> Ring<'a> {
    fn over(memory: &'a [AtomicU64], geometry: Geometry) -> Self {
        let (mut rest, chunks) = memory.split_at(geometry.bookkeeping_words());
        let [header, heads, stack, held, frozen_stack] = geometry.section_words().map(|words| {
            let section;
            (section, rest) = rest.split_at(words);
            section
        });
        Self { geometry, header, heads, stack, held, frozen_stack, chunks, more: None }
    }

    /// Sets a ring up in zeroed `memory` of exactly [`Geometry::words`].
    pub fn create(memory: &'a [AtomicU64], geometry: Geometry, identity: Identity) -> Self {
        assert_eq!(memory.len(), geometry.words());
        Self::over(memory, geometry).set_up(identity)
    }

    /// Sets a ring up in zeroed `memory` of exactly [`Geometry::first_words`]. It takes the rest from `more`.
    pub fn create_growing(
        memory: &'a [AtomicU64],
        more: &'a dyn MoreChunks,
        geometry: Geometry,
        identity: Identity,
    ) -> Self {
        assert_eq!(memory.len(), geometry.first_words());
        Self { more: Some(more), ..Self::over(memory, geometry) }.set_up(identity)
    }

    fn set_up(self, identity: Identity) -> Self {
        let geometry = self.geometry;
        let fields = [
            (Field::Version, VERSION),
            (Field::ChunkWords, geometry.chunk_words as u64),
            (Field::Chunks, geometry.chunks as u64),
            (Field::CapturedChunks, geometry.captured_chunks as u64),
            (Field::MaxDepth, geometry.max_depth as u64),
            (Field::Id, identity.id.into()),
            (Field::Tid, identity.tid.into()),
            (Field::OsTid, identity.os_tid.into()),
            (Field::Consumed, Position::START.0),
        ];
        for (field, value) in fields {
            self.field(field).store(value, Relaxed);
        }
        self.rename(identity.name);
        // Release keeps this store last, so a process that is killed here leaves no half-made ring.
        self.field(Field::Magic).store(MAGIC, Release);
        self
    }

    /// The ring that [`Ring::create`] set up in `memory`, perhaps in another process.
    pub fn open(memory: &'a [AtomicU64]) -> Result<Self, LayoutError> {
        let header = memory.get(..HEADER_WORDS).ok_or(LayoutError::NotARing)?;
        let read = |field: Field| header[field as usize].load(Relaxed);
        if read(Field::Magic) != MAGIC {
            return Err(LayoutError::NotARing);
        }
        if read(Field::Version) > VERSION {
            return Err(LayoutError::NewerVersion(read(Field::Version)));
        }
        let size = |field, most: usize| {
            usize::try_from(read(field))
                .ok()
                .filter(|size| (1..=most).contains(size))
                .ok_or(LayoutError::Damaged)
        };
        let chunks = size(Field::Chunks, 1 << 10)?;
        let geometry = Geometry {
            chunk_words: size(Field::ChunkWords, Geometry::MAX_CHUNK_BYTES / WORD)?,
            chunks,
            captured_chunks: size(Field::CapturedChunks, chunks)?,
            max_depth: size(Field::MaxDepth, Geometry::MAX_DEPTH)?,
        };
        if geometry.words() == memory.len() {
            Ok(Self::over(memory, geometry))
        } else {
            Err(LayoutError::Damaged)
        }
    }

    /// Its sizes.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Whose ring it is.
    pub fn identity(&self) -> Identity {
        let read = |field| self.field(field).load(Relaxed);
        Identity {
            id: read(Field::Id) as u32,
            tid: read(Field::Tid) as u32,
            os_tid: read(Field::OsTid) as u32,
            name: (u128::from(read(Field::NameEnd)) << 64 | u128::from(read(Field::Name))).to_le_bytes(),
        }
    }

    /// Changes the thread's name. Once the ring is shared, only its consumer may.
    pub fn rename(&self, name: [u8; 16]) {
        let name = u128::from_le_bytes(name);
        self.field(Field::Name).store(name as u64, Relaxed);
        self.field(Field::NameEnd).store((name >> 64) as u64, Relaxed);
    }

    /// The place after the last published record.
    pub fn end(&self) -> Position {
        let newest = self.newest();
        self.find(newest)
            .map_or(Position::new(newest.max(1), 0), |chunk| Position::new(newest, chunk.published()))
    }

    /// The place up to which a [`Tail`](crate::Tail) has released the ring.
    pub fn consumed(&self) -> Position {
        // Acquire: the consumer's reads of a chunk come before its release, and so before the chunk's reuse.
        Position(self.field(Field::Consumed).load(Acquire))
    }

    /// About how many words were written between two places.
    pub fn words_between(&self, from: Position, to: Position) -> u64 {
        let words = |at: Position| {
            at.chunk().saturating_mul(self.geometry.chunk_words as u64).saturating_add(at.offset() as u64)
        };
        words(to).saturating_sub(words(from))
    }

    /// An upper bound on the bytes of chunks that were ever written to.
    pub fn used_bytes(&self) -> usize {
        let all = self.geometry.chunks * self.geometry.chunk_words;
        (self.words_between(Position::START, self.end()) as usize).min(all) * WORD
    }

    /// For a ring that does not grow and whose producer is gone: the same ring without the chunks that were never
    /// used, and the ranges of its words that no reader will touch. The last range is what was cut off, and more.
    pub fn without_unused(self) -> (Self, [Range<usize>; 4]) {
        let [header, heads, stack, held, _] = self.geometry.section_words();
        let (stack_at, chunks_at) = (header + heads, self.geometry.bookkeeping_words());
        let (held_at, frozen_at) = (stack_at + stack, stack_at + stack + held);
        // A slot keeps its token when the call ends.
        let deepest = self.stack[1..].iter().take_while(|slot| slot.load(Relaxed) != 0).count();
        let chunk_words = self.geometry.chunk_words;
        let opened = self.stamps(self.geometry.chunks).filter(|stamp| stamp.load(Relaxed) != 0).count();
        let is_first_lap = self.newest() == opened as u64;
        // A reader looks for an open tally and its seal beyond the end.
        let used = if is_first_lap { self.used_bytes() / WORD + TALLY_WORDS } else { usize::MAX };
        let used = used.min(opened * chunk_words);
        let unused = [
            stack_at + 1 + deepest..held_at,
            held_at + 2 * deepest..frozen_at,
            (frozen_at + deepest).min(chunks_at)..chunks_at,
            chunks_at + used..self.geometry.words(),
        ];
        (Self { chunks: &self.chunks[..opened * chunk_words], ..self }, unused)
    }

    /// The words of the memory that the ring was made in.
    pub fn own_words(&self) -> usize {
        self.geometry.bookkeeping_words() + self.chunks.len()
    }

    /// The chunks that need nothing from [`MoreChunks`].
    pub(crate) fn own_chunks(&self) -> usize {
        self.chunks.len() / self.geometry.chunk_words
    }

    pub(crate) fn field(&self, field: Field) -> &'a AtomicU64 {
        &self.header[field as usize]
    }

    pub(crate) fn lost(&self, cause: usize) -> [&'a AtomicU64; 2] {
        [0, 1].map(|which| &self.header[Field::Lost as usize + 2 * cause + which])
    }

    /// When the call at `depth`, from 0, was entered, and a word of the producer's. Only the slow path sets them.
    pub(crate) fn held(&self, depth: usize) -> [&'a AtomicU64; 2] {
        [&self.held[2 * depth], &self.held[2 * depth + 1]]
    }

    pub(crate) fn newest(&self) -> u64 {
        // Acquire: that chunk's head, and all of the chunks before it, were stored before its number.
        self.field(Field::Newest).load(Acquire)
    }

    /// The stamps of the first `chunks`.
    pub(crate) fn stamps(&self, chunks: usize) -> impl Iterator<Item = &'a AtomicU64> {
        self.heads.as_chunks::<HEAD_WORDS>().0[..chunks].iter().map(|[stamp, ..]| stamp)
    }

    pub(crate) fn chunk(&self, index: usize) -> Chunk<'a> {
        let [stamp, start, end, ticks, depth, cpu] =
            std::array::from_fn(|at| &self.heads[index * HEAD_WORDS + at]);
        let words = match self.more {
            Some(more) if index >= Geometry::FIRST_CHUNKS => more.words(index),
            _ => &self.chunks[index * self.geometry.chunk_words..][..self.geometry.chunk_words],
        };
        Chunk { stamp, start, end, ticks, depth, cpu, words }
    }

    /// The chunk with this number, if the ring still holds it.
    pub(crate) fn find(&self, number: u64) -> Option<Chunk<'a>> {
        // Acquire: the chunk has its memory, and the rest of its head is stored, before its stamp is.
        let index = self.stamps(self.geometry.chunks).position(|stamp| stamp.load(Acquire) == number)?;
        (number != 0).then(|| self.chunk(index))
    }
}
