//! Work that is handed to pools, threads and tasks.

use std::sync::mpsc::channel;
use std::thread::sleep;
use std::time::Duration;

use flightline::{Flow, flow, frame, traced};
use rayon::prelude::*;
use tokio::task::yield_now;
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

/// Number 5 is slow. A join is inferred only if the caller goes on within a small part of its wait, and on busy cores
/// rayon's workers yield for up to 50 ms first.
#[traced(args(number))]
fn piece(number: u64) {
    sleep(Duration::from_millis(if number == 5 { 1500 } else { 2 }));
}

#[traced]
fn innocent() {
    sleep(Duration::from_millis(120));
}

#[traced]
fn on_rayon(pool: &rayon::ThreadPool) {
    let flow = flow();
    pool.install(|| {
        (0..8).into_par_iter().for_each(|number| {
            let _following = flow.follow();
            piece(number);
        });
    });
}

/// It does not wait for what it hands over.
#[traced]
fn fires_and_forgets() {
    let flow = flow();
    std::thread::spawn(move || {
        let _following = flow.follow();
        innocent();
    });
    sleep(Duration::from_millis(300));
}

/// One thread works through a channel. The job of `submit` is quick, but stands behind a slow one.
fn behind_a_channel() {
    let (jobs, queue) = channel::<(u64, Flow, std::sync::mpsc::Sender<()>)>();
    std::thread::spawn(move || {
        for (number, flow, reply) in queue {
            let _following = flow.follow();
            piece(number);
            _ = reply.send(());
        }
    });
    #[traced]
    fn submit(hand_over: impl Fn(Flow)) {
        hand_over(flow());
    }
    jobs.send((5, flow(), channel().0)).unwrap();
    submit(|flow| {
        let (reply, replied) = channel();
        jobs.send((1, flow, reply)).unwrap();
        replied.recv().unwrap();
    });
}

#[traced]
async fn step() {
    yield_now().await;
    piece(1);
}

#[traced]
async fn holds_a_guard(flow: Flow) {
    let following = flow.follow();
    step().await;
    piece(2);
    drop(following);
    yield_now().await;
    innocent();
}

#[traced]
async fn spawns() {
    let flow = flow();
    let in_a_block = async move {
        let _following = flow.follow();
        step().await;
    };
    let stranger = tokio::spawn(async {
        yield_now().await;
        innocent()
    });
    tokio::try_join!(tokio::spawn(in_a_block), tokio::spawn(holds_a_guard(flow)), stranger).unwrap();
}

fn spans() {
    let _default = tracing_subscriber::registry().with(flightline::layer()).try_init();
    let request = info_span!("request");
    request.in_scope(|| {
        info_span!("nested").in_scope(|| piece(1));
        let child = info_span!("child");
        std::thread::spawn(move || child.in_scope(|| piece(5))).join().unwrap();
    });
    let (later, running) = (info_span!(parent: None, "later"), info_span!(parent: None, "running"));
    later.follows_from(&request);
    later.in_scope(|| piece(2));
    running.in_scope(|| {
        running.follows_from(&request);
        innocent();
    });
    let task = step().instrument(info_span!(parent: &request, "task"));
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(task);
}

pub(crate) fn run(scene: &str) {
    #[traced]
    fn bystander() {
        sleep(Duration::from_millis(65));
    }
    std::thread::spawn(|| (0..4).for_each(|_| bystander()));
    let _frame = frame("frame");
    match scene {
        "rayon" => on_rayon(&rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap()),
        "forgets" => fires_and_forgets(),
        "channel" => behind_a_channel(),
        "tasks" => {
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap().block_on(spawns())
        }
        "spans" => spans(),
        other => panic!("no such scene: {other}"),
    }
}
