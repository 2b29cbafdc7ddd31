//! `tracing` with Flightline's layer. Its mode comes from the environment.

use peers::instrumented::{Instrumented, Recorder};
use tracing_subscriber::{Layer, Registry};

struct Flightline;

impl Recorder for Flightline {
    fn start() -> (impl Layer<Registry> + Send + Sync, Self) {
        assert!(flightline::is_enabled(), "FLIGHTLINE does not agree with the mode");
        (flightline::layer(), Self)
    }

    fn finish(self, _made: u64) -> u64 {
        flightline::stop().expect("the trace is written").dropped_calls
    }
}

fn main() {
    peers::main::<Instrumented<Flightline>>();
}
