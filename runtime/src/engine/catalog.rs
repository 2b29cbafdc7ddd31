//! The names of functions and call sites: append-only tables that take no lock.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use flightline_format::{Event, Text, glob_matches, map};

use super::sys::SysResult;
use super::sys::memory::{PageBox, Pages, Zeroable};

pub(super) static FUNCTIONS: Catalog = Catalog::new(Kind::Function);
pub(super) static SITES: Catalog = Catalog::new(Kind::Site);

pub(super) const MAX_ENTRIES: usize = map::MAX_ID as usize;
const MAX_TEXT: usize = 96 << 20;
const BUCKETS: usize = 1 << 14;

#[derive(Clone, Copy)]
enum Kind {
    Function,
    Site,
}

/// One function or site. The fields from `line` to `cut` are set once, before `id`.
pub(super) struct Entry {
    /// As in a `Probe`, for a function that was registered at run time.
    pub(super) word: AtomicU32,
    /// Zero until the entry is complete.
    id: AtomicU32,
    /// The id of the next entry in the same bucket.
    next: AtomicU32,
    line: AtomicU32,
    text: AtomicPtr<u8>,
    lengths: [AtomicU32; 2],
    cut: [AtomicBool; 2],
    /// The number, from 1, of the strictest trigger that names it.
    pub(super) trigger: AtomicU8,
    /// The serial number of the latest file that was told of it. Only the writer uses it.
    pub(super) told: AtomicU32,
    /// When the budget last muted it, and when it let it in again after that. Zero is never.
    pub(super) muted_at: AtomicU64,
    pub(super) unmuted_at: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Zeroable for Entry {}

impl Entry {
    pub(super) fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    fn texts(&self) -> [Text<'static>; 2] {
        let [name, file] = self.lengths.each_ref().map(|length| length.load(Relaxed) as usize);
        // SAFETY: an entry is only reached once it is complete. `fill` copied two strings of these lengths there,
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

    pub(super) fn name(&self) -> &'static str {
        self.texts()[0].as_str()
    }

    pub(super) fn was_ever_muted(&self) -> bool {
        self.muted_at.load(Relaxed) != 0
    }

    pub(super) fn is_muted(&self) -> bool {
        self.was_ever_muted() && self.unmuted_at.load(Relaxed) == 0
    }
}

/// Address space for a whole catalog. Only what is used takes memory.
struct Tables {
    buckets: Pages<AtomicU32>,
    entries: Pages<Entry>,
    text: Pages<AtomicU8>,
}

impl Tables {
    fn new() -> SysResult<PageBox<Self>> {
        let (buckets, entries) = (Pages::zeroed(BUCKETS)?, Pages::zeroed(MAX_ENTRIES)?);
        PageBox::new(Self { buckets, entries, text: Pages::zeroed(MAX_TEXT)? })
    }
}

pub(super) struct Catalog {
    kind: Kind,
    tables: AtomicPtr<Tables>,
    /// The ids that have been handed out. Some may not be complete yet.
    ids: AtomicUsize,
    text_used: AtomicUsize,
    /// The entries that are complete.
    revision: AtomicU64,
}

impl Catalog {
    const fn new(kind: Kind) -> Self {
        let (ids, text_used) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { kind, tables: AtomicPtr::new(ptr::null_mut()), ids, text_used, revision: AtomicU64::new(0) }
    }

    fn tables(&self) -> Option<&'static Tables> {
        // SAFETY: the pointer is null, or to tables that are never freed. Acquire: pairs with the swap below.
        unsafe { self.tables.load(Acquire).as_ref() }
    }

    fn tables_or_new(&self) -> Option<&'static Tables> {
        if self.tables().is_none() {
            let new: NonNull<Tables> = Tables::new().ok()?.into_raw();
            if self.tables.compare_exchange(ptr::null_mut(), new.as_ptr(), Release, Relaxed).is_err() {
                // SAFETY: another thread was first, so nobody has seen ours.
                drop(unsafe { PageBox::from_raw(new, 0) });
            }
        }
        self.tables()
    }

    /// The entry with this name and place, or `None` if the catalog is full. `added` is told of a new entry
    /// before any other thread can find it.
    pub(super) fn intern(
        &self,
        name: Text<'_>,
        file: Text<'_>,
        line: u32,
        added: impl FnOnce(&Event<'_>),
    ) -> Option<&'static Entry> {
        let tables = self.tables_or_new()?;
        let mut hasher = DefaultHasher::new();
        (name.as_str(), file.as_str(), line).hash(&mut hasher);
        let bucket = &tables.buckets[hasher.finish() as usize % BUCKETS];
        let find = |first: u32| {
            std::iter::successors(self.get(first), |entry| self.get(entry.next.load(Relaxed)))
                .find(|entry| entry.line.load(Relaxed) == line && entry.texts() == [name, file])
        };
        // Acquire, here and in the swap: the `next` of each entry in the chain was stored before it was linked.
        let mut first = bucket.load(Acquire);
        if let Some(entry) = find(first) {
            return Some(entry);
        }
        let entry = self.fill(tables, [name, file], line)?;
        added(&self.definition(entry));
        loop {
            entry.next.store(first, Relaxed);
            match bucket.compare_exchange(first, entry.id(), AcqRel, Acquire) {
                Ok(_) => return Some(entry),
                Err(newer) => first = newer,
            }
            // If another thread has just added the same one, ours stays as an id that nothing uses.
            if let Some(entry) = find(first) {
                return Some(entry);
            }
        }
    }

    fn fill(&self, tables: &'static Tables, texts: [Text<'_>; 2], line: u32) -> Option<&'static Entry> {
        // Relaxed: the counters only share out room.
        let size = texts[0].as_str().len() + texts[1].as_str().len();
        let room = tables.text.get(self.text_used.fetch_add(size, Relaxed)..)?.get(..size)?;
        let index = self.ids.fetch_add(1, SeqCst);
        let entry = tables.entries.get(index)?;
        for (slot, byte) in room.iter().zip(texts.iter().flat_map(|text| text.as_str().bytes())) {
            slot.store(byte, Relaxed);
        }
        for (which, text) in texts.into_iter().enumerate() {
            entry.lengths[which].store(text.as_str().len() as u32, Relaxed);
            entry.cut[which].store(text.is_cut(), Relaxed);
        }
        entry.text.store(room.as_ptr().cast_mut().cast(), Relaxed);
        entry.line.store(line, Relaxed);
        entry.word.store(super::probe::UNRESOLVED, Relaxed);
        // SeqCst, with `ids`: a recording that starts now either lists this entry, or is seen by `added` and by
        // whoever resolves the word. As a release, it publishes the fields above.
        entry.id.store(index as u32 + 1, SeqCst);
        // Release: whoever sees the new revision sees the entry.
        self.revision.fetch_add(1, Release);
        Some(entry)
    }

    /// The entry `id`, if it is complete.
    pub(super) fn get(&self, id: u32) -> Option<&'static Entry> {
        self.tables()?.entries.get((id as usize).wrapping_sub(1)).filter(|entry| entry.id.load(SeqCst) != 0)
    }

    /// The highest id so far.
    pub(super) fn len(&self) -> u32 {
        self.ids.load(SeqCst).min(MAX_ENTRIES) as u32
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &'static Entry> {
        (1..=self.len()).filter_map(|id| self.get(id))
    }

    /// A name of which `pattern` matches the last segments, as it would on the command line.
    pub(super) fn perhaps_meant_by(&self, pattern: &str) -> Option<&'static str> {
        let ends_so =
            |name: &&str| name.match_indices("::").any(|(at, _)| glob_matches(pattern, &name[at + 2..]));
        self.entries().map(Entry::name).find(ends_so)
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Acquire)
    }

    /// The event that names `entry` in a file.
    pub(super) fn definition(&self, entry: &Entry) -> Event<'static> {
        let ([name, file], id, line) = (entry.texts(), entry.id(), entry.line.load(Relaxed));
        match self.kind {
            Kind::Function => Event::Function { id, line, name, file },
            Kind::Site => Event::Site { id, line, file },
        }
    }
}
