//! Opens the page in the user's browser.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::terminal::warn;

/// For a browser that has to start first.
const TIME_TO_READ: Duration = Duration::from_secs(30);

const USUAL_OPENER: &str = if cfg!(windows) {
    "rundll32"
} else if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

pub(super) fn open(url: &str, has_secret: bool) {
    let opener =
        std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or_else(|| USUAL_OPENER.into());
    let url = url.to_owned();
    // An opener may not return until the browser is closed.
    std::thread::spawn(move || {
        let opened = if has_secret { open_through_file(&opener, &url) } else { run(&opener, url.as_ref()) };
        if opened.is_err() {
            warn(format_args!("`{}` could not open a browser: open the URL yourself", opener.display()));
        }
    });
}

fn run(opener: &OsStr, argument: &OsStr) -> io::Result<()> {
    let mut command = Command::new(opener);
    if cfg!(windows) && opener == USUAL_OPENER {
        command.arg("url.dll,FileProtocolHandler");
    }
    let status =
        command.arg(argument).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    status.success().then_some(()).ok_or(io::ErrorKind::Other.into())
}

/// Every user can read a program's arguments, so the browser is given a private file that leads on to `url`.
fn open_through_file(opener: &OsStr, url: &str) -> io::Result<()> {
    let mut page = tempfile::Builder::new().prefix("flightline-").suffix(".html").tempfile()?;
    write!(
        page,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">Flightline</a>"#
    )?;
    let path = page.path().to_owned();
    std::thread::spawn(move || {
        std::thread::sleep(TIME_TO_READ);
        drop(page);
    });
    run(opener, path.as_os_str())
}
