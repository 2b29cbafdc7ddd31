//! Which sites of `tracing` are enabled, and what other layers get, with our layer at each place in a subscriber.

use std::cell::{Cell, RefCell};

use flightline::Config;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Dispatch, Event, Level, Subscriber, dispatcher};
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Layer, registry, reload};

thread_local! {
    static EVALUATED: Cell<u32> = const { Cell::new(0) };
    static SEEN: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Another layer, which notes what it gets.
struct Witness(usize);

impl<S: Subscriber> Layer<S> for Witness {
    fn on_new_span(&self, attributes: &Attributes<'_>, _id: &Id, _context: Context<'_, S>) {
        SEEN.with_borrow_mut(|seen| *seen += &format!("{}:{} ", self.0, attributes.metadata().name()));
    }

    fn on_event(&self, event: &Event<'_>, _context: Context<'_, S>) {
        SEEN.with_borrow_mut(|seen| *seen += &format!("{}:{} ", self.0, event.metadata().level()));
    }
}

type Boxed<S> = Box<dyn Layer<S> + Send + Sync>;

/// The layer that `letter` stands for. Without `with_ours`, only the other layers in it.
fn layer<S>(letter: u8, place: usize, with_ours: bool) -> Boxed<S>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let filtered = || Witness(place).with_filter(LevelFilter::INFO);
    match (letter, with_ours) {
        (b'O', _) => flightline::layer().boxed(),
        (b'F', _) => flightline::layer().with_filter(LevelFilter::DEBUG).boxed(),
        (b'W', _) => {
            let while_recording = filter_fn(|_| flightline::is_enabled());
            flightline::layer().with_filter(LevelFilter::DEBUG.and(while_recording)).boxed()
        }
        (b'R', _) => reload::Layer::new(flightline::layer()).0.boxed(),
        (b'V', true) => vec![flightline::layer().boxed(), filtered().boxed()].boxed(),
        (b'P', true) => Witness(place).and_then(flightline::layer()).boxed(),
        (b'u' | b'P', _) => Witness(place).boxed(),
        (b'f' | b'V', _) => filtered().boxed(),
        (b't', _) => Witness(place).with_filter(Targets::new().with_target("other", Level::TRACE)).boxed(),
        (b'g', _) => Layer::boxed(LevelFilter::DEBUG),
        _ => unreachable!("no layer is called {letter}"),
    }
}

fn subscriber(letters: &str, with_ours: bool) -> Dispatch {
    let layers: Vec<_> =
        letters.bytes().enumerate().filter(|(_, each)| with_ours || !b"OFWR".contains(each)).collect();
    macro_rules! stack {
        ($($index:literal)*) => {
            registry()$(.with(layer(layers[$index].1, layers[$index].0, with_ours)))*.into()
        };
    }
    match layers.len() {
        1 => stack!(0),
        2 => stack!(0 1),
        _ => stack!(0 1 2),
    }
}

fn evaluated() -> u32 {
    EVALUATED.replace(EVALUATED.get() + 1)
}

/// Passes each site, and prints a line: `label`, what was enabled, and what the other layers got.
fn pass_sites(label: &str) {
    let _outer = tracing::info_span!("info", field = evaluated()).entered();
    let _inner = tracing::trace_span!("trace", field = evaluated()).entered();
    tracing::info!(field = evaluated(), "{label}");
    tracing::debug!(field = evaluated(), "{label}");
    tracing::trace!(field = evaluated(), "{label}");
    // On a thread of its own, since this leaves filters with an answer that no event then takes.
    let subscriber = dispatcher::get_default(Dispatch::clone);
    let asks =
        std::thread::spawn(move || dispatcher::with_default(&subscriber, || tracing::enabled!(Level::TRACE)));
    let (level, is_enabled) = (LevelFilter::current(), asks.join().unwrap());
    println!("{label}|{level}|{is_enabled} {}|{}", EVALUATED.take(), SEEN.take());
}

/// Each further argument is a subscriber, as its layers' letters from the registry up.
pub(crate) fn in_each_subscriber() {
    for letters in std::env::args().skip(2) {
        dispatcher::with_default(&subscriber(&letters, false), || pass_sites("without"));
        dispatcher::with_default(&subscriber(&letters, true), || {
            pass_sites("off");
            let config = Config::new().output(format!("{letters}.xray")).quiet(true);
            // From a thread that does not have this subscriber.
            std::thread::spawn(|| flightline::start(config)).join().unwrap().unwrap();
            pass_sites("on");
            std::thread::spawn(flightline::stop).join().unwrap().unwrap();
            pass_sites("stopped");
            flightline::start(Config::new().output("no/such/folder/trace.xray")).unwrap_err();
            pass_sites("refused");
        });
    }
}

/// Places where a layer with a filter of its own could not stand, and a filter that is reloaded.
pub(crate) fn unusual_places() {
    let formatter = tracing_subscriber::fmt().with_writer(std::io::sink).finish();
    tracing::subscriber::with_default(formatter.with(flightline::layer()), || {
        tracing::info!("on a formatter")
    });

    let (slot, handle) = reload::Layer::new(None.map(|()| flightline::layer()));
    tracing::subscriber::with_default(registry().with(slot), || {
        handle.reload(Some(flightline::layer())).unwrap();
        tracing::info!("put in later");
    });

    let (slot, handle) = reload::Layer::new(flightline::layer().with_filter(LevelFilter::INFO));
    tracing::subscriber::with_default(registry().with(slot), || {
        tracing::debug!("filtered out");
        handle.modify(|layer| *layer.filter_mut() = LevelFilter::DEBUG).unwrap();
        tracing::debug!("let in");
    });
}
