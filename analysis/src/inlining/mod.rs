//! Which calls the compiler inlined, told from a binary's DWARF and its code.
//!
//! DWARF lists the inlined copies of each function. It does not list real calls in what rustc emits, so those
//! are read from the instructions. Whatever neither shows is [`Inlined::Unknown`].

mod code;
mod compare;
mod dwarf;
mod edge;
mod graph;
mod identify;
mod matching;
mod names;
mod overlay;
mod program;
mod runtime;
mod split;
mod tree;

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use flightline_format::Header;

pub use self::edge::{CallSite, Change, Edge, Inlined};
pub use self::overlay::Overlay;
use self::program::Program;
pub use self::tree::Node;
use crate::symbols::elf;
use crate::trace::Trace;
use crate::trace::signature::ELF_MAGIC;

/// A program or shared library with debug information.
pub struct Binary {
    path: PathBuf,
    program: Program,
}

/// A file that cannot tell what was inlined.
#[derive(Debug, thiserror::Error)]
#[error("cannot read inlining from {}: {problem}", path.display())]
pub struct BinaryError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is a trace, not a binary (are the arguments swapped? --inlining takes the traced program)")]
    Trace,
    #[error("it is not an ELF binary")]
    NotElf,
    #[error("it is an object file: pass the linked program")]
    NotLinked,
    #[error("the ELF file is damaged: {0}")]
    Elf(#[from] object::Error),
    #[error("its debug information is damaged: {0}")]
    Dwarf(#[from] gimli::Error),
    #[error(
        "it has no debug information: add `debug = 1` (or `debug = \"line-tables-only\"`) under \
         [profile.release] in Cargo.toml, and do not set `strip`; with clang, add -g"
    )]
    NoDebugInfo,
    #[error(
        "its debug information was moved to {0}, and neither its folder nor /usr/lib/debug has that file from \
         the same build"
    )]
    DebugFileMissing(String),
    #[error(
        "its debug information is split, and a part is missing or from another build: put its .dwp file beside \
         it, or restore {0}"
    )]
    SplitFileMissing(PathBuf),
    #[error(
        "dwz moved some of its debug information to a shared file, which is not read: pass the binary as built"
    )]
    Supplemented,
}

impl Binary {
    /// Reads the ELF file at `path`.
    pub fn open(path: &Path) -> Result<Self, BinaryError> {
        match read(path).and_then(|bytes| Program::parse(path, &bytes)) {
            Ok(program) => Ok(Self { path: path.to_owned(), program }),
            Err(problem) => Err(BinaryError { path: path.to_owned(), problem }),
        }
    }

    /// A warning for each other binary that wrote a file of `trace`. A file without a build id gives none.
    pub fn check_build_ids(&self, trace: &Trace) -> Vec<String> {
        let own = &self.program.build_id;
        let ids = trace.files().iter().filter_map(|file| Some(&*file.process.as_ref()?.build_id));
        let others: BTreeSet<&str> =
            ids.filter(|id| !id.is_empty() && !id.eq_ignore_ascii_case(own)).collect();
        let own = if own.is_empty() { "none" } else { own };
        let meaning = if self.program.holds_runtime {
            "the answers are for that build, and may not hold for the one that ran"
        } else {
            "it holds no tracing code, as with feature `off`, so the answers are for the untraced program"
        };
        let warning = |recorded| {
            format!(
                "{} is not the binary that wrote the trace (its build id is {own}, the trace's {recorded}): {meaning}",
                self.path.display()
            )
        };
        others.into_iter().map(warning).collect()
    }

    /// The names that [`Binary::tree`] knows, sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (index, function) in self.program.functions.iter().enumerate().filter(|(_, it)| !it.is_runtime) {
            names.push(function.name());
            // Often nothing is left of an `async fn` but its body.
            names.extend(self.program.is_asynchronous_body(index).then(|| names::enclosing(function.name())));
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// What the function called `name` inlines and calls, from the binary alone, to `depth` levels below it.
    /// Without a depth, it lists all that is inlined and does not follow real calls. Each node is followed by its
    /// children, in the order of their call sites.
    pub fn tree(&self, name: &str, depth: Option<usize>) -> Vec<Node> {
        tree::build(&self.program, name, depth)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    match elf::read(&mut File::open(path)?)? {
        bytes if bytes.starts_with(ELF_MAGIC) => Ok(bytes),
        start if Header::decode(&start).is_ok() => Err(Problem::Trace),
        _ => Err(Problem::NotElf),
    }
}
