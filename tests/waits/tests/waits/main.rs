//! Wakes and flows, from real executors and pools to what the reports say of them.

#![cfg(target_os = "linux")]

mod flows;
mod service;
mod wakers;

use flightline_tests::Run;

fn scene(name: &str) -> Run {
    Run::new(env!("CARGO_BIN_EXE_waiting")).args(name)
}

fn with_wakes(name: &str, mode: &str) -> Run {
    scene(name).mode(mode).set("COUNTERS", "wakes")
}
