//! The functions of a program that uses the `tracing` crate, whichever layer records them.

use tracing::{Instrument, info, info_span};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry};

use crate::{Kept, Load, POLLS, Tracer, polled, tree, work};

/// A layer of `tracing-subscriber`.
pub trait Recorder: Sized {
    /// Starts recording.
    fn start(load: Load) -> (impl Layer<Registry> + Send + Sync, Self);

    /// Flushes, and counts the marks or the times that a span was entered.
    fn finish(self, load: Load) -> Kept;
}

/// Spans and events that go to the layer of `R`. When off, there is no subscriber.
pub struct Instrumented<R>(R);

impl<R: Recorder + 'static> Tracer for Instrumented<R> {
    type Session = R;

    fn start(load: Load) -> R {
        let (layer, recorder) = R::start(load);
        tracing_subscriber::registry().with(layer).init();
        recorder
    }

    fn finish(recorder: R, load: Load, made: u64) -> Kept {
        match recorder.finish(load) {
            // An instrumented future enters its span once more, to be dropped.
            Kept::All(entries) if load == Load::Polls => Kept::All(entries.saturating_sub(made / POLLS)),
            kept => kept,
        }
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

    tree!({
        let _span = info_span!("node").entered();
    });

    fn future() -> impl Future<Output = u64> {
        polled(work).instrument(info_span!("future"))
    }
}
