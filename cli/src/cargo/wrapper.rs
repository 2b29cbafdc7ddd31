//! Standing between Cargo and the compiler.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result};
use flightline_symbols::OWN_CRATES;
use serde::{Deserialize, Serialize};

use super::compiler::UNSTABLE_OPTIONS;
use super::{allocator, executable};
use crate::record::exit_code;

/// Holds a [`Build`].
const VARIABLE: &str = "CARGO_FLIGHTLINE_BUILD";

/// Cargo sets it for build scripts. What they ask of the compiler must get the answer that it gets in any build.
const IN_BUILD_SCRIPT: &str = "CARGO_CFG_TARGET_ARCH";

/// Each function keeps a symbol of its own, which tells the instances of a generic apart.
const FOR_NAMES: [&str; 2] = ["-Csymbol-mangling-version=v0", "-Zmerge-functions=disabled"];

/// With these, a sample has the callers of the function that it hits, and a muted function the time of its callees.
const FOR_SAMPLES: &str = "-Cforce-frame-pointers=yes";

/// The runtime gets the engine for sleds. It is optimised, so that it calls no generic code that has sleds.
const FOR_RUNTIME: [&str; 5] = [
    "--cfg=flightline_sleds",
    "-Copt-level=3",
    "-Cdebug-assertions=off",
    "-Coverflow-checks=off",
    "-Zshare-generics=no",
];

/// What the runtime needs, as shared or as static libraries. rustc names them before it, and GNU's linker does not look back.
const LIBRARIES: [&str; 2] = [
    "-Wl,-lpthread,-ldl,-lm,-lgcc,-lc",
    "-Wl,-Bstatic,--start-group,-lpthread,-ldl,-lm,-lgcc_eh,-lgcc,-lc,--end-group",
];

/// What the command has found out for the wrapper.
#[derive(Serialize, Deserialize)]
pub(super) struct Build {
    pub(super) sled_flags: Vec<String>,
    pub(super) link_arguments: Vec<String>,
    /// Such as sccache.
    pub(super) users_wrapper: Option<PathBuf>,
}

/// The compiler's arguments, as Cargo spells them.
struct Invocation(Vec<String>);

impl Invocation {
    fn new(words: &[OsString]) -> Self {
        // Cargo puts them in a file if they are too many for the system.
        let in_file = |word: &str| fs::read_to_string(word.strip_prefix('@')?).ok();
        let expand = |word: &OsString| {
            let word = word.to_string_lossy();
            in_file(&word).map_or_else(|| vec![word.into()], |text| text.lines().map(String::from).collect())
        };
        Self(words.iter().flat_map(expand).collect())
    }

    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|word| word == flag)
    }

    fn values<'a>(&'a self, option: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.windows(2).filter(move |pair| pair[0] == option).map(|pair| &*pair[1])
    }

    /// The values of `-C NAME=VALUE`, which the user's own flags may spell as one word.
    fn codegen<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let settings =
            self.0.iter().map(|word| word.trim_start_matches("--codegen=").trim_start_matches("-C"));
        settings.filter_map(move |setting| setting.strip_prefix(name)?.strip_prefix('='))
    }

    /// The executables and shared libraries that it links, and whether each needs the runtime.
    fn linked(&self, name: &str) -> Vec<(PathBuf, bool)> {
        let links = self.0.iter().any(|word| word.starts_with("--emit=") && word.contains("link"));
        let stem = format!("{name}{}", self.codegen("extra-filename").next().unwrap_or_default());
        let folder = Path::new(self.values("--out-dir").next().unwrap_or_default());
        // A test without a harness has no type, and is an executable.
        let kinds: Vec<_> = self.values("--crate-type").collect();
        let kinds = if kinds.is_empty() || self.has("--test") { vec!["bin"] } else { kinds };
        let output = |kind| match kind {
            "bin" => Some((folder.join(&stem), true)),
            "cdylib" | "dylib" => Some((folder.join(format!("lib{stem}.so")), kind == "cdylib")),
            _ => None,
        };
        kinds.into_iter().filter(|_| links).filter_map(output).collect()
    }

    /// Whether all that it makes has its own copy of `std`, and is no dependency of another crate.
    fn may_choose_allocator(&self, target: &str) -> bool {
        // A macro is a shared library too, but is not built for the target.
        let is_dylib =
            |dependency: &str| dependency.ends_with(".so") && dependency.contains(&format!("/{target}/"));
        let is_final =
            self.has("--test") || self.values("--crate-type").all(|kind| ["bin", "cdylib"].contains(&kind));
        is_final
            && !self.values("--extern").any(is_dylib)
            && !self.0.iter().any(|word| word.contains("prefer-dynamic"))
    }

    fn is_static(&self) -> bool {
        let features = self.codegen("target-feature").flat_map(|features| features.split(','));
        features.filter(|feature| feature.ends_with("crt-static")).last() == Some("+crt-static")
    }

    /// What overrules the user's wish to strip the symbols and lines, which the trace is to have.
    fn keeping_symbols(&self) -> impl Iterator<Item = &'static str> {
        let for_linker = self.codegen("link-arg").chain(self.codegen("link-args"));
        let mut for_linker = for_linker.flat_map(|words| words.split([' ', ',']));
        let has_lines = self.codegen("debuginfo").last().is_some_and(|level| !["0", "none"].contains(&level));
        let kept = if has_lines { "-Cstrip=none" } else { "-Cstrip=debuginfo" };
        let by_rustc = self.codegen("strip").any(|what| what != "none").then_some(kept);
        let by_linker = for_linker.any(|word| matches!(word, "-s" | "--strip-all"));
        by_rustc.into_iter().chain(by_linker.then_some("-Clink-arg=-Wl,--strip-debug"))
    }
}

impl Build {
    pub(super) fn pass_to(&self, cargo: &mut Command) -> Result<()> {
        cargo.env(VARIABLE, serde_json::to_string(self)?).env_remove(IN_BUILD_SCRIPT);
        Ok(())
    }

    /// The build whose compiler is the first of `words`, if these do not come from a user.
    pub(super) fn that_runs(words: &[OsString]) -> Option<Self> {
        let build = serde_json::from_str(&env::var(VARIABLE).ok()?).ok()?;
        let first = words.first()?.as_bytes();
        let is_users = first.starts_with(b"-")
            || [&b"flightline"[..], b"help", b"run", b"test", b"bench", b"build"].contains(&first);
        (!is_users).then_some(build)
    }

    /// Runs the compiler's command line `words`, with what a build with sleds adds.
    pub(super) fn compile(&self, words: &[OsString]) -> Result<ExitCode> {
        let mut line = self.users_wrapper.iter().map(|it| it.as_os_str()).chain(words.iter().map(|it| &**it));
        let program = line.next().context("no compiler is named")?;
        let cannot_run = || format!("cannot run {}", program.display());
        let as_given = || {
            let mut rustc = Command::new(program);
            rustc.args(line.clone());
            rustc
        };
        let (mut rustc, invocation) = (as_given(), Invocation::new(words));
        let mut linked = Vec::new();
        if env::var_os(IN_BUILD_SCRIPT).is_none() {
            if invocation.has("-vV") {
                let status = rustc.status().with_context(cannot_run)?;
                // Cargo builds anew when this answer changes.
                writeln!(
                    io::stdout(),
                    "flightline: {} {}",
                    env!("CARGO_PKG_VERSION"),
                    self.flags().join(" ")
                )?;
                return Ok(exit_code(status));
            }
            linked = self.add_flags(&invocation, &mut rustc);
        }
        if linked.is_empty() {
            return Err(rustc.exec()).with_context(cannot_run);
        }
        let mut status = None;
        if let Some(target) =
            invocation.values("--target").next().filter(|target| invocation.may_choose_allocator(target))
        {
            let mut with_allocator = as_given();
            self.add_flags(&invocation, &mut with_allocator);
            // A workspace's wrapper may stand before the compiler.
            let compiler = words
                .iter()
                .take_while(|word| !word.as_bytes().starts_with(b"-") && !word.as_bytes().starts_with(b"@"))
                .last();
            let compiler = Command::new(compiler.context("no compiler is named")?);
            status = allocator::compile_with(with_allocator, compiler, target).with_context(cannot_run)?;
        }
        let status = status.map_or_else(|| rustc.status().with_context(cannot_run), Ok)?;
        for path in linked.iter().filter(|_| status.success()) {
            executable::finish(path).with_context(|| format!("cannot add names to {}", path.display()))?;
        }
        Ok(exit_code(status))
    }

    /// All that may be added. The runtime's path has a hash of its contents.
    fn flags(&self) -> Vec<&str> {
        let found = self.sled_flags.iter().chain(&self.link_arguments).map(String::as_str);
        found.chain(FOR_NAMES).chain([FOR_SAMPLES]).chain(FOR_RUNTIME).chain(LIBRARIES).collect()
    }

    /// Gives the files that will be linked.
    fn add_flags(&self, invocation: &Invocation, rustc: &mut Command) -> Vec<PathBuf> {
        let is_question = invocation.0.iter().any(|word| word.starts_with("--print="));
        let Some(name) = invocation.values("--crate-name").next().filter(|_| !is_question) else {
            return Vec::new();
        };
        let linked = invocation.linked(name);
        let is_runtime = OWN_CRATES.contains(&name) && linked.is_empty();
        if !invocation.has("--target") {
            // A build script or a macro that uses a traced library must not record.
            rustc.args(is_runtime.then_some(r#"--cfg=feature="off""#));
            return Vec::new();
        }
        rustc.envs([UNSTABLE_OPTIONS]).args(FOR_NAMES);
        rustc.args(invocation.codegen("force-frame-pointers").next().is_none().then_some(FOR_SAMPLES));
        if is_runtime {
            rustc.args(FOR_RUNTIME);
        } else {
            rustc.args(&self.sled_flags);
        }
        if !linked.is_empty() {
            rustc.args(invocation.keeping_symbols());
        }
        if linked.iter().any(|&(_, needs_runtime)| needs_runtime) {
            let arguments = self.link_arguments.iter().map(String::as_str);
            let libraries = LIBRARIES[usize::from(invocation.is_static())];
            rustc.args(arguments.chain([libraries]).map(|argument| format!("-Clink-arg={argument}")));
        }
        linked.into_iter().map(|(path, _)| path).collect()
    }
}
