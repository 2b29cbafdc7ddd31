//! The same program as a shared library.

peers::plugin!("../src/bin/tracing-chrome-bench.rs");
