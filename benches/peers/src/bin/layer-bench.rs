//! `tracing` with Flightline's layer.

use peers::instrumented::{Instrumented, Recorder};
use peers::{Kept, Load};
use tracing_subscriber::{Layer, Registry};

struct Flightline;

impl Recorder for Flightline {
    fn start(_load: Load) -> (impl Layer<Registry> + Send + Sync, Self) {
        peers::flightline::start();
        (flightline::layer(), Self)
    }

    fn finish(self, load: Load) -> Kept {
        peers::flightline::finish(load)
    }
}

fn main() {
    peers::main::<Instrumented<Flightline>>();
}
