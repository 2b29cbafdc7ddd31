//! What a symbol in Rust's v0 mangling says of its function: which definition it is an instance of, and from which
//! crates its generic arguments come.
//!
//! The demangled name cannot tell that: `<u8 as Trait>::run` may be a provided method, or come from a blanket `impl`
//! or from one for `u8`. The grammar is in "v0 Symbol Format" in the rustc book.

use rustc_hash::FxHashMap;

/// As deep as `rustc-demangle` goes.
const MAX_DEPTH: u32 = 500;

const STANDARD_CRATES: [&str; 3] = ["core", "alloc", "std"];

/// The crates that a path or a type names, beside the standard ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Crates {
    Standard,
    /// Only those that do the recording. What is inside their types does not count.
    Recorder,
    Other,
}

/// One item or closure of the source, whatever its generic arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definition(usize);

/// The last part of a definition's path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Segment {
    pub(crate) parent: Option<Definition>,
    /// `C` for a closure, `S` for a shim, `M` for an `impl`, 0 for a crate, or a small letter.
    pub(crate) namespace: u8,
    disambiguator: Box<[u8]>,
    pub(crate) name: Box<[u8]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) definition: Definition,
    /// The crate that has the definition.
    owner: Crates,
    pub(crate) crates: Crates,
}

impl Path {
    fn with(self, arguments: Crates) -> Self {
        if self.owner == Crates::Standard {
            Self { crates: self.crates.max(arguments), ..self }
        } else {
            self
        }
    }
}

/// The definitions of one file's symbols.
pub(crate) struct Definitions {
    recorder_crates: Vec<&'static str>,
    segments: Vec<Segment>,
    numbers: FxHashMap<Segment, Definition>,
}

impl Definitions {
    pub(crate) fn new(recorder_crates: Vec<&'static str>) -> Self {
        Self { recorder_crates, segments: Vec::new(), numbers: FxHashMap::default() }
    }

    /// `None` for a symbol in another mangling.
    pub(crate) fn parse(&mut self, symbol: &[u8]) -> Option<Path> {
        let text = symbol.strip_prefix(b"_R")?;
        let (paths, types) = Default::default();
        Parser { definitions: self, text, at: 0, depth: 0, paths, types }.path()
    }

    pub(crate) fn segment(&self, definition: Definition) -> &Segment {
        &self.segments[definition.0]
    }

    pub(crate) fn kind_of_crate(&self, name: &[u8]) -> Crates {
        let is_among = |names: &[&str]| names.iter().any(|each| each.as_bytes() == name);
        match (is_among(&STANDARD_CRATES), is_among(&self.recorder_crates)) {
            (true, _) => Crates::Standard,
            (_, true) => Crates::Recorder,
            _ => Crates::Other,
        }
    }

    fn number(&mut self, segment: Segment) -> Definition {
        *self.numbers.entry(segment).or_insert_with_key(|segment| {
            self.segments.push(segment.clone());
            Definition(self.segments.len() - 1)
        })
    }
}

struct Parser<'a> {
    definitions: &'a mut Definitions,
    text: &'a [u8],
    at: usize,
    depth: u32,
    /// What began at each position, so that a back reference is not parsed again.
    paths: FxHashMap<usize, Path>,
    types: FxHashMap<usize, Crates>,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.peek() == Some(byte) && self.next().is_some()
    }

    /// The digits of a number, which `_` ends.
    fn digits(&mut self) -> Option<&'a [u8]> {
        let rest = self.text.get(self.at..)?;
        let length = rest.iter().position(|&byte| byte == b'_')?;
        self.at += length + 1;
        Some(&rest[..length])
    }

    fn digits_after(&mut self, tag: u8) -> Option<&'a [u8]> {
        let start = self.at;
        if self.eat(tag) {
            self.digits()?;
        }
        self.text.get(start..self.at)
    }

    fn back_reference(&mut self) -> Option<usize> {
        const BASE_62: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let digits = self.digits()?;
        let push = |number: usize, digit| {
            number.checked_mul(62)?.checked_add(BASE_62.iter().position(|it| it == digit)?)
        };
        digits.iter().try_fold(0, push)?.checked_add(usize::from(!digits.is_empty()))
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        self.eat(b'u');
        let mut length = 0_usize;
        if !self.eat(b'0') {
            while let Some(digit) = self.peek().filter(u8::is_ascii_digit) {
                length = length.checked_mul(10)?.checked_add(usize::from(digit - b'0'))?;
                self.at += 1;
            }
        }
        self.eat(b'_');
        self.text.get(self.at..)?.get(..length).inspect(|_| self.at += length)
    }

    fn segment(&mut self, parent: Option<Definition>, namespace: u8) -> Option<Segment> {
        Some(Segment {
            parent,
            namespace,
            disambiguator: self.digits_after(b's')?.into(),
            name: self.name()?.into(),
        })
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth > MAX_DEPTH { None } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    /// Items up to an `E`.
    fn list(&mut self, item: impl Fn(&mut Self) -> Option<Crates>) -> Option<Crates> {
        let mut crates = Crates::Standard;
        while !self.eat(b'E') {
            crates = crates.max(item(self)?);
        }
        Some(crates)
    }

    fn path(&mut self) -> Option<Path> {
        let start = self.at;
        self.nested(Self::new_path).inspect(|&path| _ = self.paths.insert(start, path))
    }

    fn new_path(&mut self) -> Option<Path> {
        match self.next()? {
            b'C' => {
                let segment = self.segment(None, 0)?;
                let owner = self.definitions.kind_of_crate(&segment.name);
                Some(Path { definition: self.definitions.number(segment), owner, crates: owner })
            }
            b'N' => {
                let (namespace, parent) = (self.next()?, self.path()?);
                let segment = self.segment(Some(parent.definition), namespace)?;
                Some(Path { definition: self.definitions.number(segment), ..parent })
            }
            tag @ (b'M' | b'X') => {
                let (disambiguator, parent) = (self.digits_after(b's')?.into(), self.path()?);
                let segment = Segment {
                    parent: Some(parent.definition),
                    namespace: b'M',
                    disambiguator,
                    name: [].into(),
                };
                let path =
                    Path { definition: self.definitions.number(segment), ..parent }.with(self.type_()?);
                Some(if tag == b'X' { path.with(self.path()?.crates) } else { path })
            }
            // A method that the trait itself provides.
            b'Y' => {
                let implementor = self.type_()?;
                Some(self.path()?.with(implementor))
            }
            b'I' => Some(self.path()?.with(self.list(Self::argument)?)),
            b'B' => self.back_reference().and_then(|at| self.paths.get(&at).copied()),
            _ => None,
        }
    }

    fn argument(&mut self) -> Option<Crates> {
        if !self.digits_after(b'L')?.is_empty() {
            Some(Crates::Standard)
        } else if self.eat(b'K') {
            self.constant()
        } else {
            self.type_()
        }
    }

    fn type_(&mut self) -> Option<Crates> {
        let start = self.at;
        self.nested(Self::new_type).inspect(|&crates| _ = self.types.insert(start, crates))
    }

    fn new_type(&mut self) -> Option<Crates> {
        match self.next()? {
            b'a'..=b'z' => Some(Crates::Standard),
            b'A' => Some(self.type_()?.max(self.constant()?)),
            b'S' | b'P' | b'O' => self.type_(),
            b'R' | b'Q' => self.digits_after(b'L').and_then(|_| self.type_()),
            b'T' => self.list(Self::type_),
            b'F' => {
                self.digits_after(b'G')?;
                self.eat(b'U');
                if self.eat(b'K') && !self.eat(b'C') {
                    self.name()?;
                }
                Some(self.list(Self::type_)?.max(self.type_()?))
            }
            b'D' => {
                self.digits_after(b'G')?;
                let traits = self.list(Self::dyn_trait)?;
                self.digits_after(b'L').map(|_| traits)
            }
            b'B' => {
                let at = self.back_reference()?;
                self.types.get(&at).copied().or_else(|| Some(self.paths.get(&at)?.crates))
            }
            _ => {
                self.at -= 1;
                Some(self.path()?.crates)
            }
        }
    }

    fn dyn_trait(&mut self) -> Option<Crates> {
        let mut crates = self.path()?.crates;
        while self.eat(b'p') {
            self.name()?;
            crates = crates.max(self.argument()?);
        }
        Some(crates)
    }

    /// Those of stable Rust: a placeholder, a back reference, or a number with its type.
    fn constant(&mut self) -> Option<Crates> {
        match self.next()? {
            b'p' => Some(Crates::Standard),
            b'B' | b'a'..=b'z' => self.digits().map(|_| Crates::Standard),
            _ => None,
        }
    }
}
