//! Compiling the C++ programs that clang's XRay traces.

use xshell::{Cmd, Shell, cmd};

/// The compiler. With this threshold, only the functions that ask for it are instrumented.
pub(crate) fn with_xray(sh: &Shell) -> Cmd<'_> {
    cmd!(
        sh,
        "clang++-22 -std=c++20 -fxray-instrument -fxray-ignore-loops -fxray-instruction-threshold=1000000"
    )
    .quiet()
}
