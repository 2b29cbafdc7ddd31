//! Copies of published crates, as they are or with `#[traced]` on everything.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use syn::Item;
use syn::spanned::Spanned;
use xshell::{Shell, cmd};

use crate::workspace::files_under;

/// The crates that `third-party` checks when none is named, and that the whole-program benchmark runs.
pub(crate) const CRATES: [(&str, &str); 2] = [("serde_json", "1.0.157"), ("regex-syntax", "0.8.12")];

pub(crate) const RIPGREP: (&str, &str) = ("ripgrep", "15.2.0");

/// Copies a published crate into `scratch`, unless it is there.
pub(crate) fn plain_copy(sh: &Shell, (name, version): (&str, &str), scratch: &Path) -> Result<PathBuf> {
    let (source, copy) =
        (download(sh, name, version)?, sh.create_dir(scratch)?.join(format!("{name}-{version}")));
    if !copy.exists() {
        cmd!(sh, "cp --recursive {source} {copy}").quiet().run()?;
    }
    Ok(copy)
}

/// Copies a published crate into `scratch`, with `#[traced]` on its functions and a dependency on this workspace.
pub(crate) fn traced_copy(sh: &Shell, name: &str, version: &str, scratch: &Path) -> Result<PathBuf> {
    let source = download(sh, name, version)?;
    let copy = scratch.join(name);
    let mut attributes = 0;
    for file in files_under(sh, &source)? {
        let relative = file.strip_prefix(&source)?;
        let mut contents = sh.read_binary_file(&file)?;
        if relative.starts_with("src") && relative.extension().is_some_and(|extension| extension == "rs") {
            let (traced, count) = add_attributes(str::from_utf8(&contents)?)
                .with_context(|| format!("cannot parse {}", file.display()))?;
            (contents, attributes) = (traced.into_bytes(), attributes + count);
        } else if relative == Path::new("Cargo.toml") {
            let runtime = sh.current_dir().join("runtime");
            contents.extend(format!("\n[dependencies.flightline]\npath = {runtime:?}\n").bytes());
        }
        // Leaving an equal file alone lets Cargo keep what it built from it.
        if sh.read_binary_file(copy.join(relative)).ok().as_ref() != Some(&contents) {
            sh.write_file(copy.join(relative), contents)?;
        }
    }
    eprintln!("{name} {version}: #[traced] on {attributes} items");
    Ok(copy)
}

/// Has Cargo fetch a crate, and gives the folder that it unpacked it into.
pub(crate) fn download(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    // Outside the workspace, or Cargo would describe the version that that has.
    let _outside = sh.push_dir(std::env::temp_dir());
    cmd!(sh, "cargo info --quiet {name}@{version}").quiet().ignore_stdout().run()?;
    let home =
        sh.var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let registries = sh.read_dir(home.context("Cargo has no home")?.join("registry/src"))?;
    let mut folders = registries.into_iter().map(|registry| registry.join(format!("{name}-{version}")));
    folders.find(|folder| folder.exists()).with_context(|| format!("Cargo did not fetch {name}"))
}

/// `source` with the attribute on each top-level item that can have it, and their number. No line moves.
fn add_attributes(source: &str) -> Result<(String, usize)> {
    let takes_attribute = |item: &&Item| match item {
        Item::Fn(function) => function.sig.constness.is_none(),
        Item::Impl(_) | Item::Trait(_) => true,
        Item::Mod(module) => module.content.is_some(),
        _ => false,
    };
    let file = syn::parse_file(source)?;
    let starts: Vec<_> =
        file.items.iter().filter(takes_attribute).map(|item| item.span().byte_range().start).collect();
    let mut traced = source.to_owned();
    for &start in starts.iter().rev() {
        traced.insert_str(start, "#[::flightline::traced] ");
    }
    Ok((traced, starts.len()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn attributes_go_before_each_item_and_move_no_line() {
        let source = "//! é\nconst fn a() {}\n/// Doc.\nfn b() {}\nmod c;\nimpl D {} mod e {}";
        let expected = "//! é\nconst fn a() {}\n@/// Doc.\nfn b() {}\nmod c;\n@impl D {} @mod e {}";
        let expected = expected.replace('@', "#[::flightline::traced] ");
        assert_eq!(super::add_attributes(source).unwrap(), (expected, 3));
    }
}
