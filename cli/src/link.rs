//! The runtime that the command carries, and the arguments that link it into a program with sleds.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

static ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libflightline.a"));
static HEADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/flightline.h"));

/// Keeps clang's own runtime out of a link that has `-fxray-instrument`.
const NOT_CLANGS_RUNTIME: &str = "-fno-xray-link-deps";

/// What a copy of the runtime with the sled engine defines. A program that has one takes nothing from the archive.
/// It is hidden, so that the copy in a shared library does not count as the program's.
pub(crate) const ENGINE_SYMBOL: &str = "flightline_sled_engine";

/// The functions that leave calls without passing their exit sleds, and those that need a process with one thread.
const WRAPPED: [&str; 8] = [
    "_Unwind_SetIP",
    "__cxa_begin_catch",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "setns",
    "unshare",
];

/// Shared libraries find the executable's runtime by these.
const EXPORTED: [&str; 4] = ["__xray_*", "_ZN6__xray*", "flightline_*", "_Unwind_SetIP"];

pub(crate) const EXAMPLES: &str = "Examples:
  clang -O2 -fxray-instrument app.c -o app $(flightline link-args)
  clang -O2 -fxray-instrument -fPIC -shared plugin.c -o plugin.so $(flightline link-args)

The runtime and flightline.h are written to the user's cache folder, which the arguments name.";

/// The runtime's files on disk.
pub(crate) struct Runtime {
    /// No character of it needs quoting.
    folder: String,
}

impl Runtime {
    /// Writes the files, unless they are there already.
    pub(crate) fn unpack() -> Result<Self> {
        ensure!(
            !ARCHIVE.is_empty(),
            "sleds work only on x86-64 Linux with glibc, and this command was built for another platform: \
             use #[flightline::traced] here"
        );
        let variable = |name| env::var(name).ok().filter(|folder| folder.starts_with('/'));
        let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")? + "/.cache"));
        // The shell splits `$(flightline link-args)` at spaces, and the compiler splits `-Wl,` at commas.
        let is_plain = |folder: &String| folder.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c));
        let in_cache =
            cache.filter(is_plain).and_then(|cache| Self::unpack_in(&format!("{cache}/flightline")).ok());
        in_cache.map(Ok).unwrap_or_else(|| {
            let temporary = variable("TMPDIR").filter(is_plain).unwrap_or("/tmp".into());
            let folder = format!("{temporary}/flightline-cache-{}", rustix::process::geteuid().as_raw());
            Self::unpack_in(&folder).with_context(|| {
                format!("cannot write the runtime to {folder} (XDG_CACHE_HOME names another place)")
            })
        })
    }

    fn unpack_in(cache: &str) -> Result<Self> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(cache)?;
        // Whoever can write here chooses code for the user's programs.
        let found = fs::symlink_metadata(cache)?;
        let is_private = found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0;
        ensure!(found.is_dir() && is_private, "it is not a folder that only this user can write to");
        let runtime =
            Self { folder: format!("{cache}/{}-{}", env!("CARGO_PKG_VERSION"), env!("RUNTIME_HASH")) };
        private.create(&runtime.folder)?;
        keep(Path::new(&runtime.archive()), ARCHIVE)?;
        keep(&PathBuf::from(&runtime.folder).join("flightline.h"), HEADER)?;
        Ok(runtime)
    }

    fn archive(&self) -> String {
        format!("{}/libflightline.a", self.folder)
    }

    /// gcc refuses [`NOT_CLANGS_RUNTIME`] unless a file of specs drops it, and clang then warns that it has no use for
    /// that file. With these, one line serves both.
    fn driver_arguments(&self) -> io::Result<String> {
        let specs = format!("{}/gcc.specs", self.folder);
        keep(Path::new(&specs), format!("*self_spec:\n+ %<{}\n", &NOT_CLANGS_RUNTIME[1..]).as_bytes())?;
        Ok(format!("{NOT_CLANGS_RUNTIME} -specs={specs} -Wno-unused-command-line-argument"))
    }

    /// For a C compiler that drives the link of an executable or a shared library. They go after the program's own.
    pub(crate) fn link_arguments(&self) -> Vec<String> {
        let mut arguments = vec![format!("-Wl,--undefined={ENGINE_SYMBOL}")];
        arguments.extend(WRAPPED.map(|function| format!("-Wl,--wrap={function}")));
        arguments.extend(EXPORTED.map(|pattern| format!("-Wl,--export-dynamic-symbol={pattern}")));
        arguments.push(format!("-Wl,{}", self.archive()));
        arguments
    }
}

/// Makes `path` hold `contents`. A linker that runs meanwhile sees a whole file.
fn keep(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|found| found == contents) {
        return Ok(());
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    Ok(file.persist(path).map(drop)?)
}

/// `flightline link-args`.
pub(crate) fn print_arguments() -> Result<()> {
    let runtime = Runtime::unpack()?;
    let (include, link) = (&runtime.folder, runtime.link_arguments().join(" "));
    let driver = runtime.driver_arguments().with_context(|| format!("cannot write to {include}"))?;
    // Before glibc 2.34, threads and `dlsym` had libraries of their own.
    Ok(writeln!(io::stdout(), "{driver} -I{include} {link} -lpthread -ldl -lm")?)
}
