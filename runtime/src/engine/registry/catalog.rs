//! The names of functions and call sites: append-only tables that take no lock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use flightline_format::{Event, Text, glob_matches, map};

use super::UNRESOLVED;
use crate::engine::platform::memory::Zeroable;
use crate::engine::platform::segments::Segments;
use crate::engine::platform::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use crate::engine::recording::losses::Shortage;

pub(crate) static FUNCTIONS: Catalog = Catalog::new(Kind::Function);
pub(crate) static SITES: Catalog = Catalog::new(Kind::Site);

const MAX_DEFINITIONS: usize = map::MAX_ID as usize;
const MAX_TEXT: usize = 96 << 20;

/// Definitions are found through a trie on their hashes, which unlike a table never has to be rebuilt as it fills.
/// The first bits of a hash choose a root, and each two after them a child.
const ROOT_BITS: u32 = 12;
const CHILDREN: usize = 4;

#[derive(Clone, Copy)]
enum Kind {
    Function,
    Site,
}

/// One function or site. The fields from `line` to `cut` are set once, before `id`.
pub(crate) struct Definition {
    /// As in a `Probe`, for a function that was registered at run time.
    pub(crate) word: AtomicU32,
    /// It has been called through a sled.
    pub(crate) has_sleds: AtomicBool,
    /// Zero until the definition is complete.
    id: AtomicU32,
    /// The ids of the definitions below it in the trie.
    children: [AtomicU32; CHILDREN],
    line: AtomicU32,
    text: AtomicPtr<u8>,
    lengths: [AtomicU32; 2],
    cut: [AtomicBool; 2],
}

// SAFETY: it holds only atomics.
unsafe impl Zeroable for Definition {}

impl Definition {
    pub(crate) fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    fn texts(&self) -> [Text<'static>; 2] {
        let [name, file] = self.lengths.each_ref().map(|length| length.load(Relaxed) as usize);
        // SAFETY: a definition is only reached once it is complete. `fill` copied two strings of these lengths there,
        // into a table that is never freed, and nothing writes those bytes again.
        let both = unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts(self.text.load(Relaxed), name + file))
        };
        let (name, file) = both.split_at(name);
        [
            Text::new(name).flagged(self.cut[0].load(Relaxed)),
            Text::new(file).flagged(self.cut[1].load(Relaxed)),
        ]
    }

    pub(crate) fn name(&self) -> &'static str {
        self.texts()[0].as_str()
    }
}

pub(crate) struct Catalog {
    kind: Kind,
    roots: Segments<AtomicU32>,
    definitions: Segments<Definition>,
    text: Segments<AtomicU8>,
    /// The ids that have been handed out. Some may not be complete yet.
    ids: AtomicUsize,
    text_used: AtomicUsize,
    /// The definitions that are complete.
    revision: AtomicU64,
    // Relaxed: the rest guard no data.
    /// The bytes of their names, and of their events.
    name_bytes: AtomicU64,
    definition_bytes: AtomicU64,
    is_full: AtomicBool,
    /// Memory was refused, and is not asked for again until the next recording.
    lacks_memory: AtomicBool,
}

impl Catalog {
    const fn new(kind: Kind) -> Self {
        Self {
            kind,
            roots: Segments::new(1 << ROOT_BITS, 1 << ROOT_BITS),
            definitions: Segments::new(512, MAX_DEFINITIONS),
            text: Segments::new(32 << 10, MAX_TEXT),
            ids: AtomicUsize::new(0),
            text_used: AtomicUsize::new(0),
            revision: AtomicU64::new(0),
            name_bytes: AtomicU64::new(0),
            definition_bytes: AtomicU64::new(0),
            is_full: AtomicBool::new(false),
            lacks_memory: AtomicBool::new(false),
        }
    }

    /// Why it takes no more definitions, if it does not.
    pub(crate) fn shortage(&self) -> Option<Shortage> {
        let ids = self.is_full.load(Relaxed).then_some(Shortage::Ids);
        ids.or(self.lacks_memory.load(Relaxed).then_some(Shortage::Memory))
    }

    pub(crate) fn ask_for_memory_again(&self) {
        self.lacks_memory.store(false, Relaxed);
    }

    /// The elements of `array` from `index` on, in a segment that is mapped if need be.
    fn room<T: Zeroable>(&self, array: &'static Segments<T>, index: usize) -> Option<&'static [T]> {
        array.from(index).or_else(|| {
            self.is_full.fetch_or(array.left_in_segment(index) == 0, Relaxed);
            let mapped = self.shortage().is_none().then(|| array.map(index, |_| ()))?;
            mapped.inspect_err(|_| self.lacks_memory.store(true, Relaxed)).ok()
        })
    }

    /// The definition with this name and place, or `None` if there is a [`Catalog::shortage`]. `added` is told of a new
    /// definition before any other thread can find it.
    pub(crate) fn intern(
        &'static self,
        name: Text<'_>,
        file: Text<'_>,
        line: u32,
        added: impl Fn(&Event<'_>),
    ) -> Option<&'static Definition> {
        let mut hasher = DefaultHasher::new();
        (name.as_str(), file.as_str(), line).hash(&mut hasher);
        let mut hash = hasher.finish();
        let (mut link, mut new) = (&self.room(&self.roots, hash as usize % (1 << ROOT_BITS))?[0], None);
        hash >>= ROOT_BITS;
        loop {
            // Acquire and release: `added` has returned before another thread finds the definition.
            match self.get(link.load(Acquire)) {
                // If another thread has just added the same one, ours stays as an id that nothing uses.
                Some(definition)
                    if definition.line.load(Relaxed) == line && definition.texts() == [name, file] =>
                {
                    return Some(definition);
                }
                Some(definition) => {
                    link = &definition.children[hash as usize % CHILDREN];
                    hash /= CHILDREN as u64;
                }
                None => {
                    let fill = || {
                        self.fill([name, file], line).inspect(|definition| added(&self.event_for(definition)))
                    };
                    let definition = *new.insert(new.or_else(fill)?);
                    if link.compare_exchange(0, definition.id(), Release, Relaxed).is_ok() {
                        return Some(definition);
                    }
                }
            }
        }
    }

    /// Room for `size` bytes in one piece.
    fn take_text(&'static self, size: usize) -> Option<&'static [AtomicU8]> {
        loop {
            // Relaxed: the counter only shares out room.
            if let Some(room) = self.room(&self.text, self.text_used.fetch_add(size, Relaxed))?.get(..size) {
                return Some(room);
            }
        }
    }

    fn fill(&'static self, texts: [Text<'_>; 2], line: u32) -> Option<&'static Definition> {
        if self.shortage().is_some() {
            return None;
        }
        let room = self.take_text(texts[0].as_str().len() + texts[1].as_str().len())?;
        let index = self.ids.fetch_add(1, SeqCst);
        let definition = &self.room(&self.definitions, index)?[0];
        for (slot, byte) in room.iter().zip(texts.iter().flat_map(|text| text.as_str().bytes())) {
            slot.store(byte, Relaxed);
        }
        for (which, text) in texts.into_iter().enumerate() {
            definition.lengths[which].store(text.as_str().len() as u32, Relaxed);
            definition.cut[which].store(text.is_cut(), Relaxed);
        }
        definition.text.store(room.as_ptr().cast_mut().cast(), Relaxed);
        definition.line.store(line, Relaxed);
        definition.word.store(UNRESOLVED, Relaxed);
        self.name_bytes.fetch_add(texts[0].as_str().len() as u64, Relaxed);
        self.definition_bytes.fetch_add(self.event_for(definition).encoded_size() as u64, Relaxed);
        // SeqCst, with `ids`: a recording that starts now either lists this definition, or is seen by `added` and by
        // whoever resolves the word. As a release, it publishes the fields above.
        definition.id.store(index as u32 + 1, SeqCst);
        // Release: whoever sees the new revision sees the definition.
        self.revision.fetch_add(1, Release);
        Some(definition)
    }

    /// The definition `id`, if it is complete.
    pub(crate) fn get(&'static self, id: u32) -> Option<&'static Definition> {
        self.definitions
            .from((id as usize).wrapping_sub(1))?
            .first()
            .filter(|definition| definition.id.load(SeqCst) != 0)
    }

    /// The bytes that all definitions take in a trace.
    pub(crate) fn definition_bytes(&self) -> u64 {
        self.definition_bytes.load(Relaxed)
    }

    /// The bytes that a map of all definitions takes.
    pub(crate) fn map_bytes(&self) -> u64 {
        let unused = u64::from(self.len()).saturating_sub(self.revision()) * map::UNUSED.len() as u64;
        map::size(self.len(), self.name_bytes.load(Relaxed) + unused)
    }

    /// The highest id so far.
    pub(crate) fn len(&self) -> u32 {
        self.ids.load(SeqCst).min(MAX_DEFINITIONS) as u32
    }

    pub(crate) fn definitions(&'static self) -> impl Iterator<Item = &'static Definition> {
        (1..=self.len()).filter_map(|id| self.get(id))
    }

    /// A name of which `pattern` matches the last segments, as it would on the command line.
    pub(crate) fn perhaps_meant_by(&'static self, pattern: &str) -> Option<&'static str> {
        let ends_so =
            |name: &&str| name.match_indices("::").any(|(at, _)| glob_matches(pattern, &name[at + 2..]));
        self.definitions().map(Definition::name).find(ends_so)
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision.load(Acquire)
    }

    /// The event that names `definition` in a file.
    pub(crate) fn event_for(&self, definition: &Definition) -> Event<'static> {
        let ([name, file], id, line) = (definition.texts(), definition.id(), definition.line.load(Relaxed));
        match self.kind {
            Kind::Function => Event::Function { id, line, name, file },
            Kind::Site => Event::Site { id, line, file },
        }
    }
}
