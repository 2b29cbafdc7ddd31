//! Functions whose bodies the attribute moves into a block, a closure or a future. What it prints must not depend on
//! the attribute, and no lint may fire with it that does not fire without it.

#![forbid(unsafe_code, unused_braces, unused_mut, unused_parens, unreachable_code)]

use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt::Debug;
use std::future::{Future, poll_fn};
use std::panic::{RefUnwindSafe, UnwindSafe, catch_unwind, set_hook};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use flightline::traced;

#[derive(Debug)]
struct Noisy(&'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        print!("[{}]", self.0);
    }
}

fn pause() -> impl Future<Output = ()> {
    let mut paused = false;
    poll_fn(move |_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending })
}

/// Polls at most `polls` times, and drops the future.
fn drive<F: Future>(polls: usize, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    (0..polls).find_map(|_| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    })
}

type Pair = (Noisy, Noisy);

fn pair(first: &'static str, second: &'static str) -> Pair {
    (Noisy(first), Noisy(second))
}

impl Noisy {
    #[traced(caller, args(consume))]
    fn drops(self, _: Noisy, (a, _): Pair, _unused: Noisy, (_, ref b): Pair, c: Noisy, consume: bool) -> usize {
        let _local = Noisy("local");
        if consume {
            drop(a);
            drop(self);
        }
        Noisy("temporary").0.len() + b.0.len() + c.0.len()
    }

    #[traced(args(consume))]
    async fn drops_later(self, _: Noisy, (a, _): Pair, _unused: Noisy, (_, ref b): Pair, consume: bool) -> usize {
        let _local = Noisy("local");
        pause().await;
        if consume {
            drop(a);
            drop(self);
        }
        Noisy("temporary").0.len() + b.0.len()
    }

    #[traced(caller)]
    fn name(&mut self) -> &mut &'static str {
        &mut self.0
    }

    #[traced]
    async fn name_later(&mut self) -> &mut &'static str {
        &mut self.0
    }

    #[traced]
    async fn renamed(mut self, mut name: &'static str, #[cfg(any())] absent: Missing) -> Self {
        name = name.trim();
        self.0 = name;
        self
    }
}

#[traced]
fn drops_in_place(_: Noisy, (a, _): Pair, _unused: Noisy) -> usize {
    let _local = Noisy("local");
    Noisy("temporary").0.len() + a.0.len()
}

#[traced]
fn infers_closure(start: usize) -> impl Fn(&str) -> &str {
    move |text| &text[start..]
}

#[traced(caller)]
fn coerced<T: Debug + 'static>(value: Option<T>) -> Result<Box<dyn Debug>, Box<dyn std::error::Error>> {
    let Some(value) = value else { return Ok(Box::new("x".parse::<u8>()?)) };
    Ok(Box::new(value))
}

#[traced]
async fn coerced_later<T: Debug + 'static>(value: Option<T>) -> Result<Box<dyn Debug>, Box<dyn std::error::Error>> {
    let Some(value) = value else { return Ok(Box::new("x".parse::<u8>()?)) };
    pause().await;
    Ok(Box::new(value))
}

#[traced(caller)]
fn opaque<F: Fn(u8) -> u8>(step: F, count: impl Into<u8>) -> Option<impl Iterator<Item = u8>> {
    Some((0..count.into()).map(step))
}

#[traced]
async fn opaque_later(text: &str) -> Option<impl Debug + use<'_>> {
    #![allow(unused_variables)]
    let unused = pause().await;
    text.get(1..)
}

#[traced(caller)]
fn tail_temporary(cell: RefCell<Vec<u8>>) -> usize { cell.borrow().len() }

#[traced]
async fn tail_temporary_later(cell: RefCell<Vec<u8>>) -> usize { cell.borrow().len() }

#[traced(caller)]
fn never() -> ! {
    panic!("never")
}

#[traced]
async fn never_later() -> ! {
    pause().await;
    panic!("never")
}

#[traced]
async fn uninhabited() -> Infallible {
    loop {
        pause().await;
    }
}

#[traced(caller)]
fn out_of_bounds(items: &[u8], index: usize) -> u8 {
    items[index]
}

#[traced(caller)]
#[track_caller]
fn blames_caller() {
    panic!("blamed")
}

struct Point {
    x: i32,
    label: String,
}

#[traced(args(x, label, r#in, _flag))]
async fn destructured(Point { x, mut label }: Point, &(r#in, _): &(u8, u8), _flag: bool) -> String {
    label.push('!');
    pause().await;
    format!("{x} {label} {}", r#in)
}

#[traced]
async fn unused_argument(unused: u8) {}

#[traced]
async fn returns_future() -> impl Future<Output = ()> {
    pause()
}

#[traced]
async fn recursive<T>(depth: T) -> u8
where
    T: Into<u8>,
{
    match depth.into() {
        0 => 0,
        depth => 1 + Box::pin(recursive::<u8>(depth - 1)).await,
    }
}

#[traced(args(first))]
#[must_use]
async fn two_lifetimes<'a>(first: &'a str, _second: &str) -> &'a str {
    first
}

#[traced]
async fn never_called() {}

#[traced]
trait Source {
    async fn next(&self) -> u8;

    async fn twice(&self) -> u8 {
        self.next().await * 2
    }
}

#[traced(caller)]
impl Source for u8 {
    async fn next(&self) -> u8 {
        *self
    }
}

macro_rules! make_methods {
    ($name:ident, $later:ident, $this:ident, $argument:ident, $sum:expr) => {
        impl Point {
            #[traced(caller, args($argument))]
            fn $name(&$this, $argument: i32) -> i32 {
                $sum * 2
            }

            #[traced(args(extra))]
            async fn $later(&$this, $argument: i32, extra: i32) -> i32 {
                $sum * extra
            }
        }
    };
}
make_methods!(doubled, scaled, self, step, self.x + step);

#[traced(args(x))]
async fn auto_traits(x: u8) -> u8 {
    pause().await;
    x
}

fn has_auto_traits(_: &(impl Send + Sync + UnwindSafe + RefUnwindSafe)) {}

fn main() {
    set_hook(Box::new(|panic| println!("panic at line {:?}", panic.location().map(|at| (at.line(), at.column())))));

    println!(" {}", drops_in_place(Noisy("_"), pair("a", "a_"), Noisy("unused")));
    for consume in [false, true] {
        let (a, b) = (pair("a", "a_"), pair("b_", "b"));
        println!(" {}", Noisy("self").drops(Noisy("_"), a, Noisy("unused"), b, Noisy("c"), consume));
        for polls in 0..3 {
            let (a, b) = (pair("a", "a_"), pair("b_", "b"));
            println!(" {:?}", drive(polls, Noisy("self").drops_later(Noisy("_"), a, Noisy("unused"), b, consume)));
        }
    }

    println!("{}", infers_closure(1)("text"));
    let mut noisy = Noisy("first");
    *noisy.name() = "second";
    println!("{:?}", drive(1, noisy.name_later()));
    println!("{:?}", drive(1, noisy.renamed(" third ")));
    println!("{:?} {:?}", coerced(Some(1)), coerced(None::<u8>));
    println!("{:?} {:?}", drive(2, coerced_later(Some(1))), drive(2, coerced_later(None::<u8>)));
    println!("{:?} {:?}", opaque(|x| x + 1, 3).map(Vec::from_iter), drive(2, opaque_later("text")));
    println!("{} {:?}", tail_temporary(RefCell::default()), drive(1, tail_temporary_later(RefCell::default())));
    println!("{}", catch_unwind(|| never()).is_err());
    println!("{}", catch_unwind(|| drive(2, never_later()).is_some()).is_err());
    println!("{:?}", drive(2, uninhabited()));
    println!("{}", catch_unwind(|| out_of_bounds(&[], 1)).is_err());
    println!("{}", catch_unwind(|| blames_caller()).is_err());
    println!("{:?}", drive(2, destructured(Point { x: -1, label: "label".into() }, &(2, 3), true)));
    println!("{:?} {}", drive(1, unused_argument(0)), drive(1, returns_future()).is_some());
    println!("{:?}", drive(1, 4.twice()));
    let point = Point { x: 1, label: String::new() };
    println!("{} {:?}", point.doubled(2), drive(1, point.scaled(2, 3)));
    println!("{:?} {:?}", drive(1, recursive(2)), drive(1, two_lifetimes("a", &String::new())));
    has_auto_traits(&auto_traits(1));
}
