//! The command under test.

use std::ffi::OsString;

/// `FLIGHTLINE_TEST_CLI`, or else the one that Cargo has built.
pub(crate) fn flightline() -> OsString {
    std::env::var_os("FLIGHTLINE_TEST_CLI").unwrap_or(env!("CARGO_BIN_EXE_flightline").into())
}

/// `on_unix`, unless `cargo xtask cross windows` has the command for Windows run.
pub(crate) fn by_system<T>(on_unix: T, on_windows: T) -> T {
    if std::env::var_os("FLIGHTLINE_TEST_WINDOWS").is_some() { on_windows } else { on_unix }
}
