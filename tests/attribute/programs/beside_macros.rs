//! Functions with another attribute macro, before ours or after it. What it prints must not depend on our attribute,
//! and no lint may fire with it that does not fire without it.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use async_recursion::async_recursion;
use async_trait::async_trait;
use flightline::traced;
use other_macros::{forgetful, idle, increment_tail, parameters_as};
use tracing::instrument;

struct Noisy(&'static str);

impl Noisy {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Noisy {
    fn drop(&mut self) {
        print!("[{}]", self.0);
    }
}

struct State<T>(T);

async fn pause() {
    let mut paused = false;
    poll_fn(move |_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }).await;
}

/// Drops a future unpolled, then one that is suspended, and completes a third.
fn drive<F: Future<Output = usize> + Send>(make: impl Fn() -> F) {
    for polls in 0..3 {
        let mut future = pin!(make());
        print!("made ");
        let mut context = Context::from_waker(Waker::noop());
        print!("{:?} ", (0..polls).map(|_| future.as_mut().poll(&mut context)).last());
    }
    println!();
}

#[traced(args(id))]
#[parameters_as(BELOW)]
async fn macro_below(#[helper] State(id): State<u8>, mut a: Noisy, #[allow(unused_variables)] b: Noisy, mut idle: u8) -> usize {
    pause().await;
    a.0 = "changed";
    usize::from(id + idle)
}

#[parameters_as(ABOVE)]
#[traced(args(id))]
async fn macro_above(#[helper] State(id): State<u8>, _a: Noisy, unused: Noisy) -> usize {
    pause().await;
    id.into()
}

#[traced(args(n = b.len()))]
#[parameters_as(LEFT_BEHIND)]
async fn left_behind(_a: Noisy, #[helper] (b, _): (Noisy, Noisy), _: Noisy, #[expect(unused_variables)] c: u8) -> usize {
    pause().await;
    b.len()
}

#[traced(caller, args(id))]
#[parameters_as(WITH_CALLER)]
fn with_caller(#[helper] State(id): State<u8>, _a: Noisy, _b: Noisy) -> u8 {
    id
}

#[traced(caller)]
#[idle]
fn left_behind_with_caller(_a: Noisy, _: Noisy, _b: Noisy) {}

#[traced]
#[increment_tail]
fn tail_in_sight() -> u8 {
    1
}

#[traced(args(id))]
#[forgetful]
async fn before_forgetful(id: u8, _not_sync: Cell<u8>) -> usize {
    pause().await;
    id.into()
}

#[traced(args(n = second.len()))]
#[instrument(skip(pool, first, second, _unused))]
async fn instrument_below(State(pool): State<u8>, _unused: Noisy, first: Noisy, second: Noisy) -> usize {
    pause().await;
    first.len() + second.len() + usize::from(pool)
}

#[instrument(skip(pool, first, second))]
#[traced(args(pool))]
async fn instrument_above(State(pool): State<u8>, first: Noisy, second: Noisy) -> usize {
    pause().await;
    first.len() + second.len() + usize::from(pool)
}

#[traced(args(n = second.len()))]
#[async_recursion]
async fn recursion_below(_unused: Noisy, first: Noisy, second: Noisy) -> usize {
    pause().await;
    first.len() + second.len()
}

#[async_recursion]
#[traced(args(n = second.len()), caller)]
async fn recursion_above(_unused: Noisy, first: Noisy, second: Noisy) -> usize {
    pause().await;
    first.len() + second.len()
}

struct Tree(usize);

#[traced]
impl Tree {
    #[async_recursion]
    async fn descend(&self, depth: usize) -> usize {
        if depth == 0 {
            pause().await;
            return self.0;
        }
        self.descend(depth - 1).await
    }
}

#[async_trait]
trait Store {
    async fn plain(&self, first: Noisy, key: &str, second: Noisy) -> usize;
    async fn pattern(self: Box<Self>, pair: (Noisy, u8), first: Noisy, second: Noisy) -> usize;
    async fn instrument_below(&self, id: u8) -> usize;
    async fn instrument_above(&mut self, pair: (u8, u8)) -> usize;
}

#[async_trait]
impl Store for Tree {
    #[traced(args(key, n = second.len() + self.0))]
    async fn plain(&self, _first: Noisy, key: &str, second: Noisy) -> usize {
        pause().await;
        key.len() + second.len()
    }

    #[traced(args(id, n = second.len() + self.0))]
    async fn pattern(self: Box<Self>, (_left, id): (Noisy, u8), _first: Noisy, second: Noisy) -> usize {
        pause().await;
        usize::from(id) + second.len() + self.0
    }

    #[traced(args(id))]
    #[instrument(skip(self))]
    async fn instrument_below(&self, id: u8) -> usize {
        pause().await;
        print!("in {:?} ", tracing::Span::current().metadata().map(|span| span.name()));
        id.into()
    }

    #[instrument(skip_all)]
    #[traced(args(b, size = self.0))]
    async fn instrument_above(&mut self, (a, b): (u8, u8)) -> usize {
        pause().await;
        usize::from(a + b)
    }
}

fn main() {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    println!("{BELOW}\n{ABOVE}\n{LEFT_BEHIND}\n{WITH_CALLER}");
    let [a, b, c] = ["a", "bb", "ccc"].map(|name| move || Noisy(name));

    drive(|| macro_below(State(1), a(), b(), 0));
    drive(|| macro_above(State(2), a(), b()));
    drive(|| left_behind(a(), (b(), Noisy("rest")), c(), 0));
    println!("{} {}", with_caller(State(3), a(), b()), tail_in_sight());
    left_behind_with_caller(a(), b(), c());
    drive(|| before_forgetful(4, Cell::new(0)));
    drive(|| instrument_below(State(5), a(), b(), c()));
    drive(|| instrument_above(State(6), a(), b()));
    drive(|| recursion_below(a(), b(), c()));
    drive(|| recursion_above(a(), b(), c()));
    drive(|| Tree(7).descend(1));
    drive(|| Tree(10).plain(a(), "key", b()));
    drive(|| Box::new(Tree(20)).pattern((a(), 8), b(), c()));
    drive(|| Tree(0).instrument_below(9));
    drive(|| async { Tree(30).instrument_above((1, 2)).await });
}
