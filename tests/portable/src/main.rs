//! Uses the whole API. `cargo xtask cross` compiles it for the platforms that cannot record.

#![forbid(unsafe_code)]

use std::path::Path;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use flightline::{
    Call, Clock, Config, Function, Mode, OnFull, Site, Summary, annotate, counter, frame, mark, span, traced,
};

#[traced]
trait Shape {
    fn side(&self) -> u32;

    fn area(&self) -> u32 {
        self.side() * self.side()
    }
}

struct Square(u32);

#[traced]
impl Shape for Square {
    #[traced(skip)]
    fn side(&self) -> u32 {
        self.0
    }
}

#[traced(crate = ::flightline)]
mod geometry {
    pub(crate) fn double<T: Copy + std::ops::Add<Output = T>>(value: T) -> T {
        value + value
    }
}

#[traced(name = "describe", args(count, ratio, is_new, letter, text), caller)]
fn with_arguments(count: i64, ratio: f32, is_new: bool, letter: char, text: &str) -> String {
    annotate("length", text.len());
    format!("{count} {ratio} {is_new} {letter} {text}")
}

#[traced(args(path, name = path.and_then(Path::file_name)))]
fn open(path: Option<&Path>) {}

#[traced(args(value, next = value + 1))]
async fn later(value: u32) -> u32 {
    value
}

fn record_events() {
    let _frame = frame("frame");
    let _span = span!("events");
    assert_eq!(geometry::double(Square(3).area()), 18);
    assert_eq!(with_arguments(-1, 0.5, true, 'x', "y"), "-1 0.5 true x y");
    open(Some(Path::new("a/b")));
    assert_eq!(pin!(later(7)).poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(7));

    let function = Function::register("main", "guest.lua", 1);
    let _outer: Call = function.enter();
    let _inner: Call = function.enter_from(Site::register("guest.lua", 2));
    counter("integer", u64::MAX);
    counter("float", 0.5);
    mark("done");
}

fn every_setting() -> Config {
    Config::new()
        .mode(Mode::Flight)
        .output("portable.xray")
        .buffer(1 << 20)
        .on_full(OnFull::Drop)
        .filter("*")
        .min_duration(Duration::from_nanos(1))
        .max_depth(12)
        .budget(2.0)
        .trigger("frame>20s")
        .signal("none")
        .persist(".")
        .max_size(1 << 30)
        .counters("off-cpu")
        .clock(Clock::Monotonic)
        .writer_cpu(0)
        .quiet(true)
        .control(false)
}

fn main() -> flightline::Result<()> {
    #[cfg(feature = "tracing")]
    drop(tracing_subscriber::layer::SubscriberExt::with(tracing_subscriber::registry(), flightline::layer()));

    let _following = flightline::flow().follow();
    record_events();
    if std::env::args().any(|argument| argument == "--control") {
        println!("the environment asks for {:?}", Config::from_env()?);
        flightline::start(every_setting())?;
        flightline::set_filter("portable::*")?;
        record_events();
        flightline::flush()?;
        flightline::snapshot("snapshot.xray")?;
        let Summary { path, events, dropped_calls, .. } = flightline::stop()?;
        println!("{events} events and {dropped_calls} dropped calls in {path:?}");
    }
    println!("recording: {}", flightline::is_enabled());
    Ok(())
}
