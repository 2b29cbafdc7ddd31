//! Names every released item with its type. The check is that this compiles, on every platform.

#![allow(dead_code, reason = "nothing here needs to run")]

use std::alloc::{GlobalAlloc, System};
use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::Hash;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use flightline::{
    Call, Clock, Config, Error, Frame, Function, Mode, Number, OnFull, Recordable, Result, Site, Summary,
    span, traced,
};

const _: fn(Config) -> Result<(), Error> = flightline::start;
const _: fn() -> Result<Summary> = flightline::stop;
const _: fn() -> Result<()> = flightline::flush;
const _: fn() -> bool = flightline::is_enabled;
const _: fn(&str) -> Result<()> = flightline::set_filter;
const _: fn(&str) = flightline::mark;
const _: fn(&str) -> Frame = flightline::frame;

const _: fn(&str, &str, u32) -> Function = Function::register;
const _: fn(Function) -> Call = Function::enter;
const _: fn(Function, Site) -> Call = Function::enter_from;
const _: fn(&str, u32) -> Site = Site::register;

const _: fn() -> flightline::Flow = flightline::flow;
const _: fn(flightline::Flow) -> flightline::Following = flightline::Flow::follow;

const _: flightline::Allocator<System> = flightline::Allocator::new(System);
const _: &dyn GlobalAlloc = &flightline::Allocator::new(System);

const _: fn() -> Config = Config::new;
const _: fn() -> Result<Config> = Config::from_env;
const _: fn(Config, Mode) -> Config = Config::mode;
const _: fn(Config, OnFull) -> Config = Config::on_full;
const _: fn(Config, Clock) -> Config = Config::clock;
const _: fn(Config, Duration) -> Config = Config::min_duration;
const _: fn(Config, u32) -> Config = Config::max_depth;
const _: fn(Config, u64) -> Config = Config::max_size;
const _: fn(Config, f64) -> Config = Config::budget;
const _: fn(Config) -> Config = Config::no_budget;
const _: fn(Config, &str) -> Config = Config::sample;
const _: fn(Config, bool) -> Config = Config::quiet;
const _: fn(Config, bool) -> Config = Config::control;
const _: [fn(Config, usize) -> Config; 2] = [Config::buffer, Config::writer_cpu];
const _: [fn(Config, &str) -> Config; 4] =
    [Config::filter, Config::trigger, Config::signal, Config::counters];

const _: [Mode; 3] = [Mode::Off, Mode::Stream, Mode::Flight];
const _: [OnFull; 2] = [OnFull::Drop, OnFull::Wait];
const _: [Clock; 3] = [Clock::Auto, Clock::Tsc, Clock::Monotonic];
const _: [Error; 3] = [Error::AlreadyRecording, Error::NotRecording, Error::NotFlightMode];
const _: fn(io::Error) -> Error = Error::Resources;

fn generic_parameters(
    path: impl AsRef<Path>,
    output: impl Into<PathBuf>,
    directory: impl Into<PathBuf>,
    number: impl Number,
    value: impl Recordable,
) {
    let _: Result<Summary> = flightline::snapshot(path);
    let _: Config = Config::new().output(output).persist(directory);
    let _: [(); 4] = [
        flightline::counter("", number),
        flightline::annotate("", number),
        flightline::annotate("", &value),
        flightline::annotate("", value),
    ];
}

fn fields(summary: Summary, error: Error) {
    let _: (PathBuf, u64, u64) = (summary.path, summary.events, summary.dropped_calls);
    if let Error::Setting { variable, value, accepted, .. } = error {
        let _: (&'static str, String, &'static str) = (variable, value, accepted);
    } else if let Error::Output { path, source, .. } = error {
        let _: (PathBuf, io::Error) = (path, source);
    }
}

/// Compiles only if each type has the traits.
macro_rules! implement {
    ($($type:ty),+ => $($traits:tt)+) => {
        const _: () = {
            const fn check<T: $($traits)+>() {}
            $(check::<$type>();)+
        };
    };
}

implement!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64 => Number);
implement!(u128, i128, bool, char, &str, &mut u8, String, Cow<'_, str>, Box<str>, Rc<str>, Arc<str> => Recordable);
implement!(Function, Site => Copy + Eq + Hash);
implement!(Mode, OnFull, Clock => Copy + Eq);
implement!(Config, Summary => Clone + Default + PartialEq);
implement!(Summary => Eq);
implement!(Error => std::error::Error + Send + Sync + Unpin + 'static);
implement!(Function, Site, Mode, OnFull, Clock, Config, Summary, Frame => Send);
implement!(Function, Site, Mode, OnFull, Clock, Config, Summary, Frame, Call => Debug + Sync + Unpin + 'static);
implement!(Function, Site, Mode, OnFull, Clock, Config, Summary, Frame, Call => UnwindSafe + RefUnwindSafe);

#[cfg(feature = "tracing")]
mod layer {
    use tracing_subscriber::filter::{Filtered, LevelFilter};
    use tracing_subscriber::{Layer, Registry};

    fn boxed() -> Box<dyn Layer<Registry> + Send + Sync> {
        Box::new(flightline::layer::<Registry>())
    }

    fn filtered() -> Filtered<impl Layer<Registry>, LevelFilter, Registry> {
        flightline::layer().with_filter(LevelFilter::INFO)
    }
}

#[traced(name = "renamed", args(count, text), caller, crate = ::flightline)]
fn options((count, _): (u8, u8), text: &str) -> Call {
    span!("block")
}

#[traced(caller)]
mod module {
    #[traced(skip)]
    fn skipped() {}

    const fn left_out() {}
}

#[traced]
trait WithDefault {
    fn provided(&self) {}
}

#[traced]
impl WithDefault for u8 {
    #[traced(name = "inner")]
    fn provided(&self) {}
}

fn a_traced_future_can_be_sent() -> impl Future<Output = u8> + Send {
    #[traced(args(value))]
    async fn future(value: u8) -> u8 {
        value
    }
    future(1)
}
