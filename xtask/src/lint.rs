//! Formatting, lints and documentation, with every warning an error.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::{files_under, packages, target_directory};
use crate::{clang, layers, oracles, web};

/// The packages that are workspaces of their own.
const OUTSIDE: [&str; 3] = ["benches/peers/Cargo.toml", "fuzz/Cargo.toml", "tests/guide/ledger/Cargo.toml"];

/// A dependency only so that Cargo builds it for the tests to `dlopen`.
const LOADED_AT_RUN_TIME: &str = "flightline-test-plugin";

pub(crate) fn run(sh: &Shell) -> Result<()> {
    oracles::require(sh, oracles::NODE.iter().chain(&oracles::CLANG))?;
    web::install(sh)?;

    let mut checks = vec![cmd!(sh, "cargo fmt --check --all")];
    checks.extend(OUTSIDE.map(|manifest| cmd!(sh, "cargo fmt --check --manifest-path {manifest}")));
    checks.push(cmd!(sh, "cargo clippy --locked --keep-going --workspace --all-targets -- -D warnings"));
    for features in ["", "tracing,itt", "tracing,itt,off"] {
        checks.push(cmd!(sh, "cargo clippy --package=flightline --features={features} -- -D warnings"));
    }
    let target = target_directory(sh)?;
    checks.extend(OUTSIDE.map(|manifest| clippy_outside(sh, manifest, &target)));
    // With the whole workspace chosen, the dependencies have the features that Clippy checked them with.
    let doc = cmd!(sh, "cargo doc --keep-going --workspace --no-deps --features=flightline/tracing");
    checks.push(doc.env("RUSTDOCFLAGS", "-D warnings"));
    let cpp = files_ending(sh, &sh.current_dir().join("benches"), "cpp")?;
    checks.push(clang::with_xray(sh).args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror"]).args(cpp));
    checks.extend(check_c(sh)?);
    checks.extend(clippy_with_sleds(sh));
    checks.extend(check_allocator(sh, &target));

    let commands = checks.iter().map(|check| Ok(check.run()?));
    crate::all_succeed(commands.chain([web::lint(sh), check_dependencies(sh), layers::check(sh)]))
}

/// Clippy gives its own flags to the workspace's packages only, so other crates are not checked again for these cfgs.
fn clippy_with_sleds(sh: &Shell) -> [Cmd<'_>; 2] {
    let flags = ["--", "-D", "warnings", "--cfg=flightline_sleds"];
    [
        cmd!(sh, "cargo clippy --package=flightline --features=tracing,itt {flags...}"),
        cmd!(sh, "cargo clippy --package=flightline-standalone {flags...} --cfg=flightline_standalone"),
    ]
}

/// The crate that `cargo flightline` carries as text, and so is in no package.
fn check_allocator<'a>(sh: &'a Shell, target: &Path) -> [Cmd<'a>; 2] {
    let source = ["--edition=2021", "cli/allocator/lib.rs"];
    let lints = ["-Dwarnings", "-Dclippy::undocumented_unsafe_blocks"];
    [
        cmd!(sh, "rustfmt --check --config style_edition=2024 {source...}"),
        cmd!(sh, "clippy-driver --crate-type=rlib --emit=metadata --out-dir {target} {lints...} {source...}"),
    ]
}

/// The header in the oldest languages that it is for, and the programs that test the runtime for C.
fn check_c(sh: &Shell) -> Result<Vec<Cmd<'_>>> {
    let strictly = || cmd!(sh, "clang-22 -fsyntax-only -Wall -Wextra -Werror -Istandalone/include");
    let header = |language: [&str; 2]| {
        strictly().args(language).args(["-pedantic", "standalone/include/flightline.h"])
    };
    let mut programs = Vec::new();
    for extension in ["c", "cpp"] {
        programs.extend(files_ending(sh, &sh.current_dir().join("cli/tests/c"), extension)?);
    }
    Ok(vec![
        header(["-xc", "-std=c99"]),
        header(["-xc++", "-std=c++11"]),
        strictly().args(["-fxray-instrument", "-DNAME=library"]).args(programs),
    ])
}

/// With the workspace's folder and profile, it reuses the dependencies that have been checked. The package has no tests.
fn clippy_outside<'a>(sh: &'a Shell, manifest: &str, target: &Path) -> Cmd<'a> {
    cmd!(sh, "cargo clippy --locked --keep-going --manifest-path {manifest} --target-dir {target}")
        .args(["--config", r#"profile.dev.package."*".debug=false"#, "--config", "profile.dev.opt-level=0"])
        .args(["--all-features", "--bins", "--examples", "--", "-D", "warnings"])
        // Nothing is linked, so Tracy's and libFuzzer's C++ need not be compiled. Any existing file will do.
        .envs([("TRACY_CLIENT_LIB", "none"), ("CUSTOM_LIBFUZZER_PATH", "/dev/null")])
}

/// Fails if a package has a dependency that none of its Rust files names. rustc's own lint cannot tell: it sees one
/// target at a time, and the targets of a package share their dependencies.
fn check_dependencies(sh: &Shell) -> Result<()> {
    let mut unused = Vec::new();
    for workspace in ["Cargo.toml"].into_iter().chain(OUTSIDE) {
        for package in packages(sh, workspace)? {
            let manifest = Path::new(package["manifest_path"].as_str().context("a package has a manifest")?);
            let mut files = files_ending(sh, &manifest.with_file_name(""), "rs")?;
            files.retain(|file| is_in_package(file, manifest));
            let source = files.iter().map(|file| sh.read_file(file)).collect::<Result<String, _>>()?;
            for dependency in package["dependencies"].as_array().into_iter().flatten() {
                let name = dependency["rename"].as_str().or(dependency["name"].as_str());
                let name = name.context("a dependency has a name")?;
                if name != LOADED_AT_RUN_TIME && !names_crate(&source, name) {
                    unused.push(format!("{name} in {}", manifest.display()));
                }
            }
        }
    }
    ensure!(unused.is_empty(), "unused dependencies: {}", unused.join(", "));
    Ok(())
}

fn is_in_package(file: &Path, manifest: &Path) -> bool {
    let nearest = file.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.exists());
    nearest.is_some_and(|nearest| nearest == manifest)
}

/// Whether a path in `source` starts with the crate, or an item renames it.
fn names_crate(source: &str, package: &str) -> bool {
    let name = package.replace('-', "_");
    source.match_indices(&name).any(|(at, _)| {
        let (before, after) = (&source[..at], &source[at + name.len()..]);
        !before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_')
            && (after.starts_with("::") || after.starts_with(" as "))
    })
}

fn files_ending(sh: &Shell, folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = files_under(sh, folder)?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::names_crate;

    #[test]
    fn a_crate_is_named_only_by_its_whole_name_in_a_path() {
        assert!(names_crate("use serde_json::Value;", "serde-json"));
        assert!(names_crate("use libc as _;", "libc"));
        assert!(!names_crate("use serde_json::Value; // serde", "serde"));
        assert!(!names_crate("use serde_json::Value;", "json"));
    }
}
