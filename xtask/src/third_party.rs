//! Proof on code that we did not write: a published crate's own tests, with all of it traced.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use syn::Item;
use syn::spanned::Spanned;
use xshell::{Shell, cmd};

/// The crates that are checked when none is named, and that the whole-program benchmark runs.
pub(crate) const CRATES: [(&str, &str); 2] = [("serde_json", "1.0.157"), ("regex-syntax", "0.8.12")];

/// Puts `#[traced]` on all of a published crate, runs its tests with recording on, and has llvm-xray read the traces.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Crates from the registry [default: serde_json and regex-syntax]
    #[arg(value_name = "NAME@VERSION")]
    crates: Vec<String>,

    /// The llvm-xray that must read the traces
    #[arg(long, default_value = "llvm-xray-22")]
    llvm_xray: String,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let judge = &args.llvm_xray;
    cmd!(sh, "{judge} --version").quiet().read().with_context(|| format!("{judge} is needed"))?;
    let named = args.crates.iter().map(|each| each.split_once('@').context("expected NAME@VERSION"));
    let crates = if args.crates.is_empty() { CRATES.to_vec() } else { named.collect::<Result<_>>()? };

    let target = sh.current_dir().join("target/third-party");
    for (name, version) in crates {
        let scratch = tempfile::tempdir()?;
        let copy = traced_copy(sh, name, version, scratch.path())?;
        let traces = sh.create_dir(scratch.path().join("traces"))?;
        let _in_copy = sh.push_dir(copy);
        // llvm-xray needs 25 times a trace's size in memory. The limit on the disk also cuts the stream into parts.
        cmd!(sh, "cargo test --quiet --target-dir {target}")
            .envs([
                ("FLIGHTLINE", "stream"),
                ("FLIGHTLINE_ON_FULL", "wait"),
                ("FLIGHTLINE_MAX_SIZE", "128MiB"),
            ])
            .envs([("FLIGHTLINE_QUIET", "1"), ("CARGO_PROFILE_DEV_DEBUG", "0")])
            .env("FLIGHTLINE_OUTPUT", &traces)
            .run()?;
        let (files, calls) = judge_traces(sh, judge, &traces, &name.replace('-', "_"))?;
        println!(
            "{name} {version}: its tests pass, and {judge} finds {calls} of its calls in {files} traces"
        );
    }
    Ok(())
}

/// Gives the number of traces, and of the calls in them whose function has `crate_name` in its name.
fn judge_traces(sh: &Shell, judge: &str, directory: &Path, crate_name: &str) -> Result<(usize, u64)> {
    let mut traces = sh.read_dir(directory)?;
    traces.retain(|path| path.extension().is_some_and(|extension| extension == "xray"));
    let mut calls = 0;
    for trace in &traces {
        let map = trace.with_extension("xray.map");
        let output = cmd!(sh, "{judge} account --format csv -m {map} {trace}").quiet().output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(complaint.is_empty(), "{judge} on {}: {complaint}", trace.display());
        for row in String::from_utf8(output.stdout)?.lines().filter(|row| row.contains(crate_name)) {
            calls += row.split(',').nth(1).context("a row has a count")?.parse::<u64>()?;
        }
    }
    ensure!(calls > 0, "no call of {crate_name} is in the {} traces", traces.len());
    Ok((traces.len(), calls))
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
fn download(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let user = tempfile::tempdir()?;
    let manifest = user.path().join("Cargo.toml");
    let package = "[workspace]\n[package]\nname = \"user\"\nedition = \"2024\"";
    sh.write_file(&manifest, format!("{package}\n[dependencies]\n{name:?} = \"={version}\"\n"))?;
    sh.write_file(user.path().join("src/lib.rs"), "")?;
    let metadata =
        cmd!(sh, "cargo metadata --quiet --format-version 1 --manifest-path {manifest}").quiet().read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let path = packages
        .find(|package| package["name"] == name)
        .and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(path.with_context(|| format!("Cargo did not fetch {name}"))?).with_file_name(""))
}

fn files_under(sh: &Shell, path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let nested: Result<Vec<_>> = sh.read_dir(path)?.iter().map(|entry| files_under(sh, entry)).collect();
    Ok(nested?.concat())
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
