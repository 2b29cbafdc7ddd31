//! `tracing` with tracing-chrome, writing a file.

use std::fs::File;
use std::io::{BufRead, BufReader};

use peers::instrumented::{Instrumented, Recorder};
use peers::{Kept, Load};
use tracing_chrome::{ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::{Layer, Registry};

const OUTPUT: &str = "trace.json";

struct Chrome(FlushGuard);

impl Recorder for Chrome {
    fn start(load: Load) -> (impl Layer<Registry> + Send + Sync, Self) {
        let builder = ChromeLayerBuilder::new().file(OUTPUT).include_locations(false);
        let (layer, guard) = builder.include_args(load == Load::Arguments).build();
        (layer, Self(guard))
    }

    fn finish(self, load: Load) -> Kept {
        drop(self.0);
        let phase = if load == Load::Marks { r#""ph":"i""# } else { r#""ph":"E""# };
        let lines = BufReader::new(File::open(OUTPUT).expect("the trace is written")).lines();
        Kept::All(lines.filter(|line| line.as_ref().expect("it is text").contains(phase)).count() as u64)
    }
}

pub(crate) fn main() {
    peers::main::<Instrumented<Chrome>>();
}
