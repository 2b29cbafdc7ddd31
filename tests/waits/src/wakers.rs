//! What a traced future's waker must do, checked from inside. Each scene must pass with wakes and without.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use flightline::traced;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{sleep, timeout};

#[derive(Default)]
struct Counter(AtomicU64);

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

/// Never ends, and gives `look` the waker of each poll.
#[traced]
async fn leaf(mut look: impl FnMut(&Waker)) {
    poll_fn(|context| {
        look(context.waker());
        Poll::Pending
    })
    .await
}

#[traced]
async fn outer(look: impl FnMut(&Waker)) {
    leaf(look).await;
}

fn poll(future: Pin<&mut impl Future>, counter: &Arc<Counter>) {
    assert!(future.poll(&mut Context::from_waker(&Arc::clone(counter).into())).is_pending());
}

/// It makes 6 wakes while recording.
fn exact() {
    let ([first, second], kept) = (<[Arc<Counter>; 2]>::default(), Mutex::new(Vec::<Waker>::new()));
    let counts = || [&first, &second].map(|counter| (counter.0.load(SeqCst), Arc::strong_count(counter) - 1));
    let take = || kept.lock().unwrap().pop().unwrap();
    let mut future = Box::pin(outer(|waker| kept.lock().unwrap().push(waker.clone())));
    poll(future.as_mut(), &first);
    poll(future.as_mut(), &first);
    let (a, b) = (take(), take());
    assert!(a.will_wake(&b));
    a.wake_by_ref();
    a.wake();
    b.wake();
    assert_eq!(counts(), [(3, 0), (0, 0)], "a future that nobody can wake holds no waker");

    // It moves to another task, and the old waker stays the old task's.
    poll(future.as_mut(), &first);
    poll(future.as_mut(), &second);
    let (new, old) = (take(), take());
    assert!(!new.will_wake(&old));
    old.wake();
    new.wake_by_ref();
    assert_eq!(counts(), [(4, 0), (1, 1)]);

    drop(future);
    new.wake_by_ref();
    drop(flightline::stop());
    new.wake();
    assert_eq!(counts(), [(4, 0), (3, 0)]);
}

fn is_the_executors() {
    let (waker, mut seen) = (Waker::from(Arc::new(Counter::default())), None);
    _ = pin!(outer(|given| seen = Some(given.will_wake(&waker)))).poll(&mut Context::from_waker(&waker));
    println!("same={}", u8::from(seen.unwrap()));
}

/// Threads clone the waker of each of 500 polls, and wake it twice within the poll and twice after it.
#[allow(clippy::waker_clone_wake, reason = "the clone is what races")]
fn racing() {
    let (counter, late) = (Arc::new(Counter::default()), Mutex::new(Vec::new()));
    let mut future = pin!(outer(|waker| {
        std::thread::scope(|scope| {
            (0..2).for_each(|_| {
                _ = scope.spawn(|| (waker.clone().wake(), late.lock().unwrap().push(waker.clone())))
            });
        });
    }));
    std::thread::scope(|scope| {
        for _ in 0..500 {
            poll(future.as_mut(), &counter);
            std::mem::take(&mut *late.lock().unwrap())
                .into_iter()
                .for_each(|waker| _ = scope.spawn(|| waker.wake()));
        }
    });
    assert_eq!((counter.0.load(SeqCst), Arc::strong_count(&counter)), (2000, 1));
}

/// Prints what each gave, and how often it had to poll.
fn combinators() {
    static POLLS: AtomicU64 = AtomicU64::new(0);
    #[traced]
    async fn after(milliseconds: u64) -> u64 {
        let mut timer = pin!(sleep(Duration::from_millis(milliseconds)));
        poll_fn(|context| (POLLS.fetch_add(1, SeqCst), timer.as_mut().poll(context)).1).await;
        milliseconds
    }
    #[traced]
    async fn all() {
        let first = tokio::select! { biased; a = after(60_000) => a, b = after(10) => b };
        let set = FuturesUnordered::from_iter([30_000, 10_000, 20_000].map(after));
        let late = timeout(Duration::from_millis(20), outer(|_| ())).await.is_err();
        let in_time = timeout(Duration::from_secs(60), after(5)).await.is_ok();
        let never = timeout(Duration::from_millis(5), pending::<()>()).await.is_err();
        println!("{first} {:?} {late} {in_time} {never} polls={POLLS:?}", set.collect::<Vec<_>>().await);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(all());
}

pub(crate) fn run(scene: &str) {
    match scene {
        "exact" => exact(),
        "identity" => is_the_executors(),
        "racing" => racing(),
        "combinators" => combinators(),
        other => panic!("no such scene: {other}"),
    }
}
