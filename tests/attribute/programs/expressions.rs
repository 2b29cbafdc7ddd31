//! Expressions as arguments. Prints how many were evaluated.

#![forbid(unused)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Waker};

use flightline::traced;

static EVALUATED: AtomicUsize = AtomicUsize::new(0);

#[traced]
fn counted(number: usize) -> usize {
    EVALUATED.fetch_add(1, Relaxed);
    number
}

struct Queue(Vec<u8>);

impl Queue {
    #[traced(args(length = counted(self.0.len()), items = items.len(), text = format!("{items:?}").as_str()))]
    fn append(&mut self, items: Vec<u8>) {
        self.0.extend(items);
    }

    #[traced(caller, args(first = self.0.first(), fifth = self.0.get(4), r#type = u8::max(1, 2)))]
    fn peek(&self) -> usize {
        self.0.len()
    }

    #[traced(args(sum = counted(a + b), length = self.0.len()))]
    async fn later(self, (a, b): (usize, usize)) {}

    #[traced(args(failed = self.0[9]))]
    async fn panics(&self) {}
}

#[traced(args(id, text = format!("{name:>2}")))]
async fn only_recorded(id: u8, name: char) {}

macro_rules! make {
    ($sum:expr) => {
        #[traced(args(doubled = $sum * 2))]
        fn from_fragment() {}
    };
}
make!(1 + 2);

fn main() {
    let mut context = Context::from_waker(Waker::noop());
    let mut queue = Queue(vec![7]);
    queue.append(vec![8, 9]);
    queue.peek();
    let _ = std::panic::catch_unwind(|| std::pin::pin!(queue.panics()).poll(&mut Context::from_waker(Waker::noop())));
    assert!(std::pin::pin!(queue.later((1, 2))).poll(&mut context).is_ready());
    assert!(std::pin::pin!(only_recorded(4, 'n')).poll(&mut context).is_ready());
    from_fragment();
    println!("{}", EVALUATED.load(Relaxed));
}
