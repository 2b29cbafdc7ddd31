//! Installing as a stranger would: outside the checkout, with nothing but what is published or committed.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::target_directory;

/// Installs the command, adds the crate to a new program, then records it and reads the trace.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to install from [default: both]
    #[arg(value_enum)]
    sources: Vec<Source>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    /// The output of `cargo package` for the working tree; needs Cargo 1.90
    Packages,
    /// This repository's HEAD, through a file:// URL
    Git,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PUBLISHED: [&str; 6] = [
    "flightline",
    "flightline-analysis",
    "flightline-cli",
    "flightline-format",
    "flightline-macros",
    "flightline-ring",
];

const PROGRAM: &str = r#"
use flightline::{mark, traced};

#[traced]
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

    for source in [Source::Packages, Source::Git] {
        if !args.sources.is_empty() && !args.sources.contains(&source) {
            continue;
        }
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
        cmd!(sh, "cargo add --quiet {library...}").run()?;
        sh.write_file("src/main.rs", PROGRAM)?;
        cmd!(sh, "cargo build --quiet").run()?;

        let flightline = scratch.join("bin/flightline");
        record_and_account(sh, &flightline, &builds.join("debug/app"))?;
        view(sh, &flightline)?;
        println!("Flightline, installed from {origin}: record, account and view work");
    }
    Ok(())
}

/// Unpacks the published packages into `scratch`, and has them stand in for the registry's below it.
fn unpack_packages(sh: &Shell, builds: &Path, scratch: &Path) -> Result<()> {
    let packages = PUBLISHED.map(|name| format!("--package={name}"));
    // Installing them is the verification.
    cmd!(sh, "cargo package --no-verify --allow-dirty {packages...}").run()?;
    let mut config = String::from("[patch.crates-io]\n");
    for name in PUBLISHED {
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

fn record_and_account(sh: &Shell, flightline: &Path, app: &Path) -> Result<()> {
    cmd!(sh, "{flightline} record -o app.xray -- {app}").run()?;
    let account = cmd!(sh, "{flightline} account app.xray --format json").read()?;
    let render = &serde_json::from_str::<serde_json::Value>(&account)?["functions"][0];
    ensure!(
        render["name"] == "app::render" && render["count"] == 60,
        "expected 60 calls of render: {account}"
    );
    Ok(())
}

fn view(sh: &Shell, flightline: &Path) -> Result<()> {
    let mut viewer = Command::new(flightline)
        .args(["view", "app.xray", "--no-open", "--port=0"])
        .current_dir(sh.current_dir())
        .stdout(Stdio::piped())
        .spawn()?;
    let verdict = viewer.stdout.take().context("its output is piped").and_then(visit);
    viewer.kill()?;
    viewer.wait()?;
    verdict
}

/// Fetches the page at the URL that the viewer prints, what the page links to, and the trace's functions.
fn visit(viewer_output: impl Read) -> Result<()> {
    let url = BufReader::new(viewer_output).lines().next().context("the viewer printed no URL")??;
    let address = url.trim_start_matches("http://").trim_end_matches('/');
    let page = get(address, "")?;
    let links = |attribute| page.split(attribute).skip(1).filter_map(|rest| rest.split('"').next());
    ensure!(links(" src=\"").count() > 0, "the page has no script: {page}");
    for link in links(" src=\"").chain(links(" href=\"")) {
        get(address, link)?;
    }
    let found = get(address, "api/search?text=render")?;
    ensure!(found.contains("app::render"), "the viewer does not find the function: {found}");
    Ok(())
}

fn get(address: &str, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    write!(stream, "GET /{} HTTP/1.0\r\nHost: {address}\r\n\r\n", path.trim_start_matches('/'))?;
    let response = std::io::read_to_string(stream)?;
    ensure!(response.split(' ').nth(1) == Some("200"), "GET /{path}: {response}");
    Ok(response)
}
