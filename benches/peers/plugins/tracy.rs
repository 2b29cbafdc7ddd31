//! The same program as a shared library.

peers::plugin!("../src/bin/tracy-bench/main.rs");
