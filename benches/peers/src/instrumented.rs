//! The functions of a program that uses the `tracing` crate, whichever layer records them.

use tracing::{Instrument, info, info_span};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::{Tracer, polled, tree, work};

/// A layer of `tracing-subscriber`.
pub trait Recorder: Sized {
    /// Starts recording.
    fn start() -> (impl Layer<Registry> + Send + Sync, Self);

    /// As [`Tracer::finish`].
    fn finish(self, made: u64) -> u64;
}

/// Spans and events that go to the layer of `R`. When off, there is no subscriber.
pub struct Instrumented<R>(R);

tree!({
    let _span = info_span!("node").entered();
});

impl<R: Recorder + 'static> Tracer for Instrumented<R> {
    type Session = Option<R>;
    const TREE: &tree::Nodes = &NODES;

    fn start(on: bool) -> Option<R> {
        on.then(|| {
            let (layer, recorder) = R::start();
            tracing_subscriber::registry().with(layer).init();
            recorder
        })
    }

    fn finish(recorder: Option<R>, made: u64) -> Option<u64> {
        recorder.map(|recorder| recorder.finish(made))
    }

    #[inline(never)]
    fn leaf(x: u64) -> u64 {
        let _span = info_span!("leaf").entered();
        work(x)
    }

    #[inline(never)]
    fn mark(x: u64) -> u64 {
        info!("frame");
        work(x)
    }

    #[inline(never)]
    fn with_arguments(x: u64, text: &str) -> u64 {
        let _span = info_span!("leaf", x, text).entered();
        work(x)
    }

    fn future(polls: u64) -> Option<impl Future<Output = u64>> {
        Some(polled(polls).instrument(info_span!("future")))
    }
}
