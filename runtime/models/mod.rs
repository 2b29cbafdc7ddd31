//! The engine's protocols under loom, which tries the orders in which their atomic accesses can be seen. They run the
//! shipped code on its own statics; only `platform::sync` is replaced. `cargo xtask test` runs them:
//!
//! ```text
//! RUSTFLAGS="--cfg loom_engine" cargo test -p flightline --lib --release models::
//! ```

mod catalog;
mod handover;
mod mailbox;
mod waker;
mod words;
