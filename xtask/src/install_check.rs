//! Installing as a stranger would: outside the checkout, with nothing but what is published or committed.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::cli::{Viewer, call_counts};
use crate::workspace::{packages, target_directory};

/// Installs the commands, traces a new program with no edit, then adds the crate to it, records it and reads the trace.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to install from [default: both]
    #[arg(value_enum)]
    sources: Vec<Source>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Source {
    /// The output of `cargo package` for the working tree; needs Cargo 1.90
    Packages,
    /// This repository's HEAD, through a file:// URL
    Git,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What each published package must say of itself.
const METADATA: [&str; 6] = ["description", "license", "readme", "keywords", "categories", "rust_version"];

const UNEDITED: &str = r#"
#[inline(never)]
fn render() {
    std::hint::black_box(());
}

fn main() {
    (0..60).for_each(|_| render());
}
"#;

const PROGRAM: &str = r#"
use flightline::{mark, traced};

#[traced]
#[inline(never)]
fn render() {}

fn main() {
    for _ in 0..60 {
        render();
        mark("frame");
    }
}
"#;

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let checkout = sh.current_dir();
    // One directory and one profile, so that the registry's crates are built once for both sources.
    let builds = target_directory(sh)?.join("install-check");
    let _builds = sh.push_env("CARGO_TARGET_DIR", &builds);
    let _profile = [sh.push_env("CARGO_PROFILE_DEV_DEBUG", "0"), sh.push_env("CARGO_INCREMENTAL", "0")];

    for source in crate::chosen_or_all(args.sources) {
        let scratch = tempfile::tempdir()?;
        let scratch = scratch.path();
        let (origin, command, library) = match source {
            Source::Packages => {
                unpack_packages(sh, &builds, scratch)?;
                let path = |name| vec![format!("--path={}/{name}-{VERSION}", scratch.display())];
                ("its packages", path("flightline-cli"), path("flightline"))
            }
            Source::Git => {
                let git = |name: &str| vec![format!("--git=file://{}", checkout.display()), name.to_owned()];
                ("a git URL", git("flightline-cli"), git("flightline"))
            }
        };
        let _in_scratch = sh.push_dir(scratch);
        cmd!(sh, "cargo install --quiet --debug --root {scratch} {command...}").run()?;
        cmd!(sh, "cargo new --quiet --vcs none app").run()?;
        let _in_app = sh.push_dir("app");
        let (flightline, trace) = (scratch.join("bin/flightline"), scratch.join("app.xray"));
        let path = [scratch.join("bin").into(), sh.var_os("PATH").unwrap_or_default()].join(":".as_ref());
        let _installed = [sh.push_env("PATH", path), sh.push_env("XDG_CACHE_HOME", scratch.join("cache"))];
        let expect_calls = |with_sleds: bool| {
            let counts = call_counts(sh, &flightline, &trace)?;
            let found = (counts.get("app::render"), counts.contains_key("app::main"));
            ensure!(found == (Some(&60), with_sleds), "expected 60 calls of render: {counts:?}");
            let files = sh.read_dir(scratch)?.into_iter().filter(|it| it.extension() == trace.extension());
            ensure!(files.count() == 1, "the program has written several traces");
            Ok(())
        };
        sh.write_file("src/main.rs", UNEDITED)?;
        cmd!(sh, "cargo flightline run --quiet -o {trace}").run()?;
        expect_calls(true)?;

        cmd!(sh, "cargo add --quiet {library...}").run()?;
        sh.write_file("src/main.rs", PROGRAM)?;
        for lto in ["false", "thin", "fat"] {
            cmd!(sh, "cargo flightline run --quiet -o {trace}")
                .env("CARGO_PROFILE_RELEASE_LTO", lto)
                .run()?;
            expect_calls(true)?;
        }
        ensure!(
            !sh.read_file("Cargo.lock")?.contains("loom"),
            "our model checker is in the program's lock file"
        );
        // As a program with models of its own is built.
        cmd!(sh, "cargo rustc --quiet --package flightline-ring -- --cfg loom").run()?;
        cmd!(sh, "cargo build --quiet").run()?;
        cmd!(sh, "{flightline} record -o {trace} -- {builds}/debug/app").run()?;
        expect_calls(false)?;
        visit(&Viewer::start(&flightline, &trace, &sh.current_dir())?)?;
        println!("Flightline, installed from {origin}: cargo flightline, record, account and view work");
    }
    Ok(())
}

/// Unpacks the published packages into `scratch`, and has them stand in for the registry's below it.
fn unpack_packages(sh: &Shell, builds: &Path, scratch: &Path) -> Result<()> {
    let published = published_packages(sh)?;
    let packages = published.iter().map(|name| format!("--package={name}"));
    // Installing them is the verification.
    cmd!(sh, "cargo package --no-verify --allow-dirty {packages...}").run()?;
    let mut config = String::from("[patch.crates-io]\n");
    for name in &published {
        let folder = format!("{name}-{VERSION}");
        cmd!(sh, "tar --extract --touch --file {builds}/package/{folder}.crate --directory {scratch}")
            .quiet()
            .run()?;
        for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
            let packaged = sh.read_file(scratch.join(&folder).join(file));
            ensure!(packaged.ok() == Some(sh.read_file(file)?), "the package {name} lacks {file}");
        }
        config += &format!("{name} = {{ path = \"{folder}\" }}\n");
    }
    Ok(sh.write_file(scratch.join(".cargo/config.toml"), config)?)
}

/// Their names. Fails if one's metadata is incomplete.
fn published_packages(sh: &Shell) -> Result<Vec<String>> {
    let mut names = Vec::new();
    // `publish = false` shows as an empty list of registries.
    for package in packages(sh, "Cargo.toml")?.iter().filter(|package| package["publish"].is_null()) {
        let name = package["name"].as_str().context("a package has a name")?;
        for key in METADATA {
            ensure!(
                package[key].is_string() || package[key].get(0).is_some(),
                "the package {name} has no {key}"
            );
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

/// Fetches the page, what the page links to, and the trace's functions.
fn visit(viewer: &Viewer) -> Result<()> {
    let page = viewer.get("")?;
    let links = |attribute| page.split(attribute).skip(1).filter_map(|rest| rest.split('"').next());
    ensure!(links(" src=\"").count() > 0, "the page has no script: {page}");
    for link in links(" src=\"").chain(links(" href=\"")) {
        viewer.get(link)?;
    }
    let found = viewer.get("api/search?text=render")?;
    ensure!(found.contains("app::render"), "the viewer does not find the function: {found}");
    Ok(())
}
