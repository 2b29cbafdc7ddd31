//! Calls whose inlining is forced, in every shape that a function can have.

use std::hint::black_box;
use std::task::{Context, Waker};

use flightline::{span, traced};

#[traced]
#[inline(always)]
fn always(x: u64) -> u64 {
    black_box(x) + never(x)
}

#[traced]
#[inline(never)]
fn never(x: u64) -> u64 {
    black_box(x) * 3
}

#[traced]
#[cfg_attr(changed, inline(never))]
#[cfg_attr(not(changed), inline(always))]
fn fickle(x: u64) -> u64 {
    black_box(x) * 5
}

#[traced]
#[inline(always)]
fn both(x: u64) -> u64 {
    black_box(x) * 7
}

#[traced(name = "chosen name")]
#[inline(always)]
fn renamed(x: u64) -> u64 {
    black_box(x) * 11
}

#[traced(caller, args(x))]
#[inline(never)]
fn located(x: u64) -> u64 {
    always(x) + 1
}

struct Stack<T>(T);

#[traced]
impl<T: Copy> Stack<T> {
    #[inline(always)]
    fn get(&self) -> T {
        black_box(self.0)
    }
}

struct Queue<T>(T);

#[traced]
impl<T: Copy> Queue<T> {
    #[inline(never)]
    fn get(&self) -> T {
        black_box(black_box(self.0))
    }
}

trait Draw {
    fn draw(&self) -> u64;
}

struct Circle;
struct Square;

#[traced]
impl Draw for Circle {
    #[inline(always)]
    fn draw(&self) -> u64 {
        black_box(13)
    }
}

#[traced]
impl Draw for Square {
    fn draw(&self) -> u64 {
        black_box(17)
    }
}

#[traced]
#[inline(always)]
fn hidden(x: u64) -> u64 {
    black_box(x) * 19
}

#[inline(never)]
fn untraced(x: u64) -> u64 {
    hidden(x) + 1
}

#[traced]
#[inline(always)]
fn distant(x: u64) -> u64 {
    black_box(x) * 23
}

#[inline(never)]
fn pointed_to(x: u64) -> u64 {
    distant(x) + 1
}

#[traced]
mod whole {
    #[flightline::traced(caller)]
    #[inline(always)]
    pub fn placed(x: u64) -> u64 {
        std::hint::black_box(x) * 29
    }
}

trait Weigh {
    fn weigh() -> u64;
}

/// The user's function, whose path starts with the runtime's name.
impl Weigh for flightline::Config {
    #[inline(never)]
    fn weigh() -> u64 {
        black_box(31)
    }
}

#[traced]
async fn task(x: u64) -> u64 {
    black_box(always(x)) + black_box(never(x))
}

#[cfg_attr(changed, inline(never))]
#[cfg_attr(not(changed), inline(always))]
fn helper(x: u64) -> u64 {
    black_box(x).rotate_left(3) * 37
}

#[traced]
#[inline(never)]
fn leaf(x: u64) -> u64 {
    (0..x).fold(0, |sum, x| sum ^ helper(x))
}

#[traced]
#[inline(never)]
fn executor() {
    let future = std::pin::pin!(task(black_box(3)));
    assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

#[traced]
#[inline(never)]
fn root(x: u64) -> u64 {
    let mut sum = always(x) + fickle(x) + renamed(x) + located(x) + untraced(x);
    sum += both(x) + black_box(both as fn(u64) -> u64)(x);
    sum +=
        Stack(x).get() + u64::from(Stack(x as u8).get()) + Queue(x).get() + u64::from(Queue(x as u8).get());
    sum += Circle.draw() + black_box::<&dyn Draw>(&Square).draw();
    sum += black_box(pointed_to as fn(u64) -> u64)(x) + whole::placed(x) + flightline::Config::weigh();
    let _span = span!("phase");
    sum + (0..x).map(never).sum::<u64>()
}

fn main() {
    black_box(root(black_box(3)));
    executor();
    black_box(leaf(black_box(3)));
}
