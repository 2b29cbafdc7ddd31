//! Traced futures on multi-threaded tokio.

use std::future::pending;
use std::time::Duration;

use async_recursion::async_recursion;
use async_trait::async_trait;
use flightline::traced;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};
use tracing::Instrument;
use tracing_subscriber::prelude::*;

#[traced]
fn compute(x: u64) -> u64 {
    x * 2
}

#[traced(args(index))]
async fn request(index: u64) -> u64 {
    yield_now().await;
    let doubled = query(index).await;
    yield_now().await;
    doubled
}

#[traced]
async fn query(index: u64) -> u64 {
    sleep(Duration::from_millis(20)).await;
    compute(index)
}

#[traced]
#[tokio::main(flavor = "multi_thread", worker_threads = 4)]
pub(crate) async fn many_tasks() {
    let tasks: Vec<_> = (0..200).map(|index| tokio::spawn(request(index))).collect();
    for (index, task) in (0..).zip(tasks) {
        assert_eq!(task.await.unwrap(), index * 2);
    }
}

/// A function and a span that each wait for 300 ms, with no slow poll.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn slow_wait() {
    #[traced]
    async fn waits(milliseconds: u64) {
        sleep(Duration::from_millis(milliseconds)).await;
    }
    tracing_subscriber::registry().with(flightline::layer()).init();
    for milliseconds in [1, 300, 1] {
        waits(milliseconds).instrument(tracing::info_span!("span")).await;
    }
}

#[traced]
mod ways_to_end {
    pub(super) async fn never_polled() {}

    pub(super) async fn completes() {}

    pub(super) async fn times_out() {
        super::pending::<()>().await;
    }

    pub(super) async fn panics() {
        super::yield_now().await;
        std::panic::resume_unwind(Box::new(()));
    }
}

#[tokio::main(flavor = "multi_thread", worker_threads = 2)]
pub(crate) async fn endings() {
    drop(ways_to_end::never_polled());
    ways_to_end::completes().await;
    timeout(Duration::from_millis(1), ways_to_end::times_out()).await.unwrap_err();
    tokio::spawn(ways_to_end::panics()).await.unwrap_err();
}

struct Noisy(&'static str);

impl Drop for Noisy {
    fn drop(&mut self) {
        print!("[{}]", self.0);
    }
}

#[traced]
#[async_trait]
trait Store: Sync {
    async fn get(&self, key: &str, first: Noisy, second: Noisy, version: u32) -> usize;

    async fn is_ready(&self) -> bool {
        yield_now().await;
        true
    }
}

struct Memory;

#[async_trait]
#[traced]
impl Store for Memory {
    #[traced(args(version, key))]
    async fn get(&self, key: &str, _first: Noisy, _second: Noisy, version: u32) -> usize {
        yield_now().await;
        key.len() + version as usize
    }
}

struct Untraced;

#[async_trait]
impl Store for Untraced {
    async fn get(&self, key: &str, _first: Noisy, _second: Noisy, version: u32) -> usize {
        yield_now().await;
        key.len() + version as usize
    }
}

/// Prints one line for a traced implementation, and one for its untraced twin.
#[tokio::main(flavor = "multi_thread", worker_threads = 2)]
pub(crate) async fn with_async_trait() {
    let stores: [&'static dyn Store; 2] = [&Memory, &Untraced];
    for store in stores {
        drop(store.get("unpolled", Noisy("a"), Noisy("b"), 0));
        println!("{}", tokio::spawn(store.get("key", Noisy("c"), Noisy("d"), 7)).await.unwrap());
    }
    assert!(Memory.is_ready().await);
}

#[tokio::main(flavor = "multi_thread", worker_threads = 2)]
pub(crate) async fn with_async_recursion() {
    #[async_recursion]
    #[traced(args(depth))]
    async fn descend(depth: u32) {
        sleep(Duration::from_millis(10)).await;
        if depth > 1 {
            descend(depth - 1).await;
        }
    }
    tokio::spawn(descend(3)).await.unwrap();
}
