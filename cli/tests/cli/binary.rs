//! The command under test.

use std::ffi::OsString;

/// `FLIGHTLINE_TEST_CLI`, or else the one that Cargo has built.
pub(crate) fn flightline() -> OsString {
    std::env::var_os("FLIGHTLINE_TEST_CLI").unwrap_or(env!("CARGO_BIN_EXE_flightline").into())
}
