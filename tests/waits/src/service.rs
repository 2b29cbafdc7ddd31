//! A service under load from twelve clients. One request in a hundred has `planted` take 80 ms, in one of several ways that
//! hold others up. Work that is as slow goes on beside it all the time, and holds up nobody.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline::{frame, traced};
use tokio::sync::{Mutex, RwLock, Semaphore, mpsc, oneshot};
use tokio::task::{spawn, spawn_blocking};
use tokio::time::sleep;

const CLIENTS: usize = 12;
const REQUESTS: u64 = 600;
const SLOW: Duration = Duration::from_millis(80);
const BRIEF: Duration = Duration::from_micros(50);
const TICK: Duration = Duration::from_millis(1);

fn is_planted(id: u64) -> bool {
    id % 100 == 77
}

fn next_id() -> Option<u64> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    Some(NEXT.fetch_add(1, Relaxed)).filter(|&id| id < REQUESTS)
}

#[traced(args(id))]
async fn planted(id: u64) {
    sleep(SLOW).await;
}

#[traced(name = "on_thread::planted", args(id))]
fn planted_blocking(id: u64) {
    std::thread::sleep(SLOW);
}

#[traced(name = "hog::planted", args(id))]
async fn planted_hog(id: u64) {
    std::thread::sleep(SLOW);
}

#[traced(args(id))]
fn usual_blocking(id: u64) {
    std::thread::sleep(BRIEF);
}

#[traced(args(id))]
async fn usual(id: u64) {
    tokio::task::yield_now().await;
}

async fn work(id: u64) {
    if is_planted(id) { planted(id).await } else { usual(id).await }
}

fn blocking_work(id: u64) {
    if is_planted(id) { planted_blocking(id) } else { usual_blocking(id) }
}

#[traced]
async fn innocent() {
    sleep(SLOW / 3).await;
}

#[traced(name = "on_thread::innocent")]
fn innocent_blocking() {
    std::thread::sleep(SLOW / 3);
}

#[traced]
async fn authorise() {
    sleep(TICK).await;
}

type Job = (u64, oneshot::Sender<()>);

struct Service {
    cause: String,
    lock: Mutex<()>,
    gate: RwLock<()>,
    permits: Semaphore,
    jobs: mpsc::UnboundedSender<Job>,
}

#[traced]
async fn traced_worker(mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some((id, reply)) = jobs.recv().await {
        work(id).await;
        _ = reply.send(());
    }
}

async fn untraced_worker(mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some((id, reply)) = jobs.recv().await {
        work(id).await;
        _ = reply.send(());
    }
}

fn worker_thread(mut jobs: mpsc::UnboundedReceiver<Job>) {
    while let Some((id, reply)) = jobs.blocking_recv() {
        blocking_work(id);
        _ = reply.send(());
    }
}

#[traced(args(id))]
async fn with_lock(service: &Service, id: u64) {
    let _held = service.lock.lock().await;
    work(id).await;
}

#[traced(args(id))]
async fn handle(service: &'static Service, id: u64) {
    // So that a trigger fires for a request that was held up, and not for the one that held it up.
    let holds_others_up = is_planted(id) && !["spawn", "spawn-blocking", "timer"].contains(&&*service.cause);
    let _request = frame(if holds_others_up { "culprit" } else { "request" });
    authorise().await;
    match &*service.cause {
        // Only the requests around a planted one, or the run would be too long to fit between a busy host's stalls.
        "joined" if (70..95).contains(&(id % 100)) => _ = tokio::join!(with_lock(service, id), innocent()),
        "mutex" | "joined" => with_lock(service, id).await,
        "signal" if is_planted(id) => {
            // Untraced code lets all readers in at once.
            let held = service.gate.write().await;
            spawn(async move { (planted(id).await, drop(held)) }).await.unwrap();
        }
        "signal" => drop(service.gate.read().await),
        "semaphore" => {
            let _permits = service.permits.acquire_many(if is_planted(id) { 3 } else { 1 }).await;
            work(id).await;
        }
        "worker" | "untraced-worker" | "worker-thread" => {
            let (reply, replied) = oneshot::channel();
            service.jobs.send((id, reply)).unwrap();
            replied.await.unwrap();
        }
        "spawn" => spawn(work(id)).await.unwrap(),
        "spawn-blocking" => spawn_blocking(move || blocking_work(id)).await.unwrap(),
        "hog" | "hog-of-one" => {
            // With two workers it takes two to stop the executor.
            for _ in (0..if service.cause == "hog" { 2 } else { 1 }).filter(|_| is_planted(id)) {
                spawn(planted_hog(id));
            }
            usual(id).await;
            authorise().await;
        }
        "timer" => work(id).await,
        other => panic!("no such cause: {other}"),
    }
}

pub(crate) fn on_tokio(cause: &str) {
    let workers = if cause == "hog-of-one" { 1 } else { 2 };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_time().build().unwrap();
    let (jobs, queue) = mpsc::unbounded_channel();
    let service: &_ = Box::leak(Box::new(Service {
        cause: cause.into(),
        lock: Mutex::new(()),
        gate: RwLock::new(()),
        permits: Semaphore::new(3),
        jobs,
    }));
    runtime.block_on(async {
        match cause {
            "worker" => drop(spawn(traced_worker(queue))),
            "worker-thread" => drop(std::thread::spawn(|| worker_thread(queue))),
            _ => drop(spawn(untraced_worker(queue))),
        }
        spawn(async {
            while tokio::try_join!(spawn(innocent()), spawn_blocking(innocent_blocking)).is_ok() {}
        });
        let client = || async {
            while let Some(id) = next_id() {
                spawn(handle(service, id)).await.unwrap();
            }
        };
        for client in Vec::from_iter((0..CLIENTS).map(|_| spawn(client()))) {
            client.await.unwrap();
        }
    });
}

/// The case of the lock again, with an executor, a lock and timers that share no code with tokio's.
pub(crate) fn on_smol() {
    static EXECUTOR: smol::Executor<'_> = smol::Executor::new();
    static LOCK: smol::lock::Mutex<()> = smol::lock::Mutex::new(());
    #[traced(args(id))]
    async fn planted(id: u64) {
        smol::Timer::after(SLOW).await;
    }
    #[traced]
    async fn innocent() {
        smol::Timer::after(SLOW / 3).await;
    }
    #[traced(args(id))]
    async fn handle(id: u64) {
        let _request = frame(if is_planted(id) { "culprit" } else { "request" });
        smol::Timer::after(TICK).await;
        let _held = LOCK.lock().await;
        if is_planted(id) { planted(id).await } else { smol::future::yield_now().await }
    }
    for _ in 0..2 {
        std::thread::spawn(|| smol::block_on(EXECUTOR.run(std::future::pending::<()>())));
    }
    let _innocents = EXECUTOR.spawn(async {
        loop {
            EXECUTOR.spawn(innocent()).await;
        }
    });
    let client = || async {
        while let Some(id) = next_id() {
            EXECUTOR.spawn(handle(id)).await;
        }
    };
    Vec::from_iter((0..CLIENTS).map(|_| EXECUTOR.spawn(client()))).into_iter().for_each(smol::block_on);
}
