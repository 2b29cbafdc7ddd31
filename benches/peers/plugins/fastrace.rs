//! The same program as a shared library.

peers::plugin!("../src/bin/fastrace-bench.rs");
