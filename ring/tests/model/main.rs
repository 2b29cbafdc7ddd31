//! Random programs run on the shipped rings, and what is read back is compared with a slow, obvious model.

#![cfg(not(loom_ring))]

mod damage;
mod model;
mod reader;
mod rig;
mod script;
mod snapshot;
mod stream;
mod trace;

use proptest::test_runner::{Config, RngSeed};

/// `PROPTEST_CASES` asks for more cases.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0xf11e), failure_persistence: None, ..Config::default() }
}
