//! The same program as a shared library.

peers::plugin!("../src/bin/flightline-bench.rs");
