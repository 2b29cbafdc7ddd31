//! The JavaScript in this repository: the timeline's page, and the tool that queries Perfetto.

use anyhow::Result;
use xshell::{Shell, cmd};

const PAGE: &str = "cli/web";

/// Installs what checks and tests the page. Building it takes nothing.
pub(crate) fn install(sh: &Shell) -> Result<()> {
    Ok(cmd!(sh, "npm ci --prefix {PAGE} --ignore-scripts --no-audit --no-fund").run()?)
}

/// Checks the types and lints. [`install`] comes first.
pub(crate) fn lint(sh: &Shell) -> Result<()> {
    cmd!(sh, "{PAGE}/node_modules/.bin/tsc --project {PAGE}").run()?;
    cmd!(
        sh,
        "{PAGE}/node_modules/.bin/eslint --config {PAGE}/eslint.config.js --max-warnings 0 {PAGE} tools"
    )
    .run()?;
    Ok(())
}
