//! The outside tools that check our files in the tests, and how they get installed.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use xshell::{Shell, cmd};

use crate::web;
use crate::workspace::target_directory;

/// Something that a Debian package provides.
pub(crate) struct Tool {
    package: &'static str,
    /// A shell command that succeeds when the tool is there, however it was installed.
    probe: &'static str,
}

impl Tool {
    pub(crate) const fn new(package: &'static str, probe: &'static str) -> Self {
        Self { package, probe }
    }

    fn is_present(&self, sh: &Shell) -> bool {
        let probe = self.probe;
        cmd!(sh, "sh -c {probe}").quiet().ignore_stdout().ignore_stderr().run().is_ok()
    }
}

pub(crate) const NODE: [Tool; 2] =
    [Tool::new("nodejs", "node --version"), Tool::new("npm", "command -v npm")];

pub(crate) const XRAY: [Tool; 2] = [
    Tool::new("llvm-14", "command -v llvm-xray-14"),
    Tool::new("llvm-22", "command -v llvm-xray-22 && command -v llvm-dwarfdump-22"),
];

pub(crate) const CLANG: [Tool; 2] = [
    Tool::new("clang-22", "command -v clang-22"),
    Tool::new(
        "libclang-rt-22-dev",
        r#"find "$(clang-22 --print-resource-dir)/lib" -name 'libclang_rt.xray-fdr*' | grep ."#,
    ),
];

const CHROMIUM: Tool = Tool::new("chromium", r#"command -v "${CHROMIUM:-chromium}""#);

const OTHERS: [Tool; 10] = [
    Tool::new("babeltrace2", "command -v babeltrace2"),
    Tool::new("binutils", "command -v strip && command -v objcopy"),
    CHROMIUM,
    Tool::new("curl", "command -v curl"),
    Tool::new("firefox-esr", r#"command -v "${FIREFOX:-firefox-esr}""#),
    Tool::new("golang-go", "go tool -n pprof"),
    Tool::new("libc6-dbg", "test -d /usr/lib/debug/.build-id"),
    Tool::new("util-linux", "command -v setpriv"),
    Tool::new("valgrind", "command -v valgrind"),
    Tool::new("hostname", "command -v hostname"),
];

const PYTHON: [Tool; 2] =
    [Tool::new("python3", "command -v python3"), Tool::new("python3-pip", "python3 -m pip --version")];

/// Installs this version of a package from PyPI in the target directory, unless it is there, and gives its folder.
pub(crate) fn python_package(sh: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let folder = target_directory(sh)?.join(format!("tools/{name}-{version}"));
    if !folder.exists() {
        require(sh, &PYTHON)?;
        cmd!(sh, "python3 -m pip install --quiet --target {folder} {name}=={version}").run()?;
    }
    Ok(folder)
}

/// The command of DuckDB: `DUCKDB`, or else one that is installed for the tests.
pub(crate) fn duckdb(sh: &Shell) -> Result<PathBuf> {
    let installed = || Ok(python_package(sh, "duckdb-cli", "2.0.1")?.join("duckdb_cli/duckdb"));
    sh.var_os("DUCKDB").map_or_else(installed, |path| Ok(path.into()))
}

/// Makes sure that every oracle is there.
pub(crate) fn install(sh: &Shell) -> Result<()> {
    require(sh, XRAY.iter().chain(&NODE).chain(&CLANG).chain(&PYTHON).chain(&OTHERS))?;
    cmd!(sh, "node tools/perfetto/query.mjs --install").run()?;
    web::install(sh)
}

/// Makes sure that a script can drive the page in Chromium.
pub(crate) fn install_browser(sh: &Shell) -> Result<()> {
    require(sh, NODE.iter().chain([&CHROMIUM]))?;
    web::install(sh)
}

/// Installs those of `tools` that are missing, or fails with the command that would.
pub(crate) fn require<'a>(sh: &Shell, tools: impl IntoIterator<Item = &'a Tool>) -> Result<()> {
    let missing: Vec<&Tool> = tools.into_iter().filter(|tool| !tool.is_present(sh)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let packages: Vec<&str> = missing.iter().map(|tool| tool.package).collect();
    apt_install(sh, &packages).map_err(|error| {
        anyhow!(
            "tools are missing, and {error:#}. On Debian, this installs them:\n\n    \
             sudo apt-get update && sudo apt-get install --no-install-recommends {}",
            packages.join(" ")
        )
    })?;
    match missing.iter().find(|tool| !tool.is_present(sh)) {
        Some(tool) => bail!("{} is installed, but `{}` still fails", tool.package, tool.probe),
        None => Ok(()),
    }
}

/// Only root installs: a test command has no business raising its own privileges.
fn apt_install(sh: &Shell, packages: &[&str]) -> Result<()> {
    if cmd!(sh, "id -u").read()? != "0" {
        bail!("only root may install packages");
    }
    let _unattended = sh.push_env("DEBIAN_FRONTEND", "noninteractive");
    cmd!(sh, "apt-get update --quiet=2").run()?;
    cmd!(sh, "apt-get install --quiet=2 --yes --no-install-recommends {packages...}").run()?;
    Ok(())
}
