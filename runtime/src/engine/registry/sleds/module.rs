//! The sleds of one loaded object, by function.

use std::ops::Deref;
use std::sync::Arc;

use flightline_format::names::{self, Table};

use super::function::{Choice, SledFunction};
use crate::engine::platform::OsResult;
use crate::engine::platform::memory::Pages;
use crate::engine::platform::sleds::code::{Code, Relay};
use crate::engine::platform::sleds::image::{Image, Listed};
use crate::engine::platform::sleds::sled::{Sled, Targets};
use crate::engine::platform::sync::AtomicU32;

/// An entry sled has no room for an id, so its function's word is found by the address to which its call returns.
/// There is a word for every eight bytes of code, since two sleds are further apart than that.
pub(crate) const WORD_SHIFT: u32 = 3;

/// A small program calls a function on most pages of its words, and a large one does not.
const MOST_WORDS_AT_START: usize = 1 << 19;

type Bytes = Box<dyn Deref<Target = [u8]> + Send + Sync>;

/// What all functions of an object share.
pub(super) struct Shared {
    words: Pages<AtomicU32>,
    code_start: usize,
    names: Option<Bytes>,
    pub(super) bias: usize,
    pub(super) file_name: String,
}

impl Shared {
    pub(super) fn names(&self) -> Option<Table<'_>> {
        Table::new(self.names.as_ref()?)
    }

    pub(super) fn word_at(&self, return_address: usize) -> Option<&AtomicU32> {
        self.words.get(return_address.wrapping_sub(self.code_start) >> WORD_SHIFT)
    }
}

pub(crate) struct Module {
    pub(crate) code: Code,
    /// In the order of the map, by which clang's runtime numbers them.
    pub(crate) functions: Vec<SledFunction>,
    /// The addresses of `functions` with their indexes, sorted.
    by_address: Vec<(usize, u32)>,
    shared: Arc<Shared>,
    relay: Option<Relay>,
}

/// A table of names from the object's symbols.
#[cfg(flightline_standalone)]
fn make_names(image: &Image<'_>) -> Option<Vec<u8>> {
    // SAFETY: the standalone runtime, the only build with this cfg, defines it so.
    unsafe extern "Rust" {
        safe fn flightline_make_names(elf: &[u8]) -> Option<Vec<u8>>;
    }
    flightline_make_names(&image.map_whole()?)
}

/// The crate stays light, and leaves the reading of symbols to `cargo flightline`.
#[cfg(not(flightline_standalone))]
fn make_names(_image: &Image<'_>) -> Option<Vec<u8>> {
    None
}

impl Module {
    /// The functions of `sleds`, each of which starts with `choice`. None can be patched before [`Module::arm`].
    pub(crate) fn new(
        (listed, image): (&Listed, &Image<'_>),
        (sleds, code): (&'static [Sled], Code),
        choice: Choice,
    ) -> OsResult<Self> {
        let own_names = image.map_section(names::SECTION);
        let shared = Arc::new(Shared {
            words: Pages::zeroed((code.addresses().len() >> WORD_SHIFT) + 1)?,
            code_start: code.addresses().start,
            names: own_names.map(|it| Box::new(it) as Bytes).or_else(|| Some(Box::new(make_names(image)?))),
            bias: listed.bias(),
            file_name: String::from_utf8_lossy(listed.file_name()).into_owned(),
        });
        let by_function = || sleds.chunk_by(|one, next| one.function() == next.function());
        let mut functions = Vec::with_capacity(by_function().count());
        functions.extend(by_function().map(|sleds| SledFunction::new(sleds, shared.clone(), choice)));
        let mut by_address: Vec<_> = functions.iter().map(SledFunction::address).zip(0..).collect();
        by_address.sort_unstable();
        Ok(Self { code, functions, by_address, shared, relay: None })
    }

    /// Whether `cargo flightline` has linked the object.
    pub(crate) fn has_own_names(image: &Image<'_>) -> bool {
        image.map_section(names::SECTION).is_some()
    }

    /// What gives a function's word: this, plus four times the shifted address to which its entry sled returns.
    pub(crate) fn words_origin(&self) -> usize {
        let before_code = (self.shared.code_start >> WORD_SHIFT) * size_of::<AtomicU32>();
        self.shared.words.as_ptr().expose_provenance().wrapping_sub(before_code)
    }

    /// Gives a library a way to trampolines that are too far for its sleds, and gives the targets on that way.
    pub(crate) fn relay_to(&mut self, far: Targets) -> OsResult<Targets> {
        Ok(self.relay.insert(Relay::near(&self.code, far, self.words_origin())?).targets())
    }

    /// Aims the sleds at `targets`, and counts the functions whose sleds are in a form that we do not know.
    pub(crate) fn arm(&mut self, targets: Targets) -> OsResult<usize> {
        let code = self.code.open()?;
        if let (Some(&(first, _)), Some(&(last, _))) = (self.by_address.first(), self.by_address.last()) {
            code.prepare(first..last);
            let [first, last] =
                [first, last].map(|at| at.saturating_sub(self.shared.code_start) >> WORD_SHIFT);
            self.shared.words.populate(first..last.min(first + MOST_WORDS_AT_START));
        }
        let wanted = self.functions.iter_mut().filter(|function| !function.is_left_out());
        Ok(wanted.map(|function| function.arm(&code, targets)).filter(|is_armed| !is_armed).count())
    }

    /// The function whose code is at `address`, and its number, from 1.
    pub(crate) fn function_at(&self, address: usize) -> Option<(u32, &SledFunction)> {
        let after = self.by_address.partition_point(|&(start, _)| start < address);
        let (_, index) = self.by_address[after.checked_sub(1)?];
        Some((index + 1, &self.functions[index as usize]))
    }
}
