//! `tracing` with tracing-chrome, writing a file.

use std::fs::File;
use std::io::{BufRead, BufReader};

use peers::instrumented::{Instrumented, Recorder};
use tracing_chrome::{ChromeLayerBuilder, FlushGuard};
use tracing_subscriber::{Layer, Registry};

const OUTPUT: &str = "trace.json";

struct Chrome(FlushGuard);

impl Recorder for Chrome {
    fn start() -> (impl Layer<Registry> + Send + Sync, Self) {
        let with_arguments = std::env::args().any(|argument| argument == "arguments");
        let (layer, guard) = ChromeLayerBuilder::new().file(OUTPUT).include_args(with_arguments).build();
        (layer, Self(guard))
    }

    fn finish(self, made: u64) -> u64 {
        drop(self.0);
        let lines = BufReader::new(File::open(OUTPUT).expect("the trace is written")).lines();
        let is_event = |line: &String| line.contains(r#""ph":"E""#) || line.contains(r#""ph":"i""#);
        // An instrumented future enters its span once more, to be dropped.
        made.saturating_sub(lines.map(Result::unwrap).filter(is_event).count() as u64)
    }
}

pub(crate) fn main() {
    peers::main::<Instrumented<Chrome>>();
}
