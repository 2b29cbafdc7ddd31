//! `waits wakes|server|tasks COUNT`: what recording wakes costs, and a trace of many tasks, for `cargo xtask bench wakes`.

#[path = "../peers/whole_program/turns.rs"]
mod turns;

use std::future::poll_fn;
use std::hint::black_box;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use flightline::{flow, frame, traced};
use flightline_benches::{floor, plain};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use self::turns::take_turns;

struct Executor;

impl Wake for Executor {
    fn wake(self: Arc<Self>) {
        black_box(self);
    }
}

/// Prints the floor, and the time of a whole wait: a poll that leaves its waker behind, and the wake that uses that up.
fn wakes() {
    const WAITS: u32 = 10_000;
    #[traced]
    async fn waiting(left: &std::cell::Cell<Option<Waker>>) {
        poll_fn(|context| (left.set(Some(context.waker().clone())), Poll::Pending).1).await
    }
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let (left, waker) = (std::cell::Cell::new(None), Waker::from(Arc::new(Executor)));
    let mut future = pin!(waiting(&left));
    let mut wait = || {
        assert!(future.as_mut().poll(&mut Context::from_waker(black_box(&waker))).is_pending());
        left.take().unwrap().wake();
    };
    fn time(mut work: impl FnMut()) -> f64 {
        let began = Instant::now();
        (0..WAITS).for_each(|_| work());
        began.elapsed().as_secs_f64() * 1e9 / f64::from(WAITS)
    }
    let of_leaf = |leaf: fn(u64) -> u64| time(|| _ = black_box(leaf)(1));
    let mut round = || {
        // A stream's writer catches up meanwhile.
        std::thread::sleep(Duration::from_millis(1));
        [of_leaf(floor) - of_leaf(plain), time(&mut wait)]
    };
    let rounds = Vec::from_iter((0..301).map(|_| round()));
    for (index, name) in ["floor_ns", "wait_ns"].into_iter().enumerate() {
        let mut times = Vec::from_iter(rounds.iter().map(|round| round[index]));
        times.sort_by(f64::total_cmp);
        println!("{name}={}", times[times.len() / 2]);
    }
}

type Store = mpsc::UnboundedSender<(u64, oneshot::Sender<u64>)>;

/// A task that answers questions, so that each request waits for another task and wakes it.
fn start_store(runtime: &Runtime) -> Store {
    #[traced]
    async fn answer(mut questions: mpsc::UnboundedReceiver<(u64, oneshot::Sender<u64>)>) {
        while let Some((id, reply)) = questions.recv().await {
            _ = reply.send(id * 1000);
        }
    }
    let (store, questions) = mpsc::unbounded_channel();
    runtime.spawn(answer(questions));
    store
}

#[traced]
async fn load(store: &Store, id: u64) -> u64 {
    let (reply, replied) = oneshot::channel();
    store.send((id, reply)).unwrap();
    replied.await.unwrap()
}

#[traced(args(id))]
async fn get_order(store: Store, id: u64) -> String {
    let _request = frame("request");
    format!("{}\n", load(&store, id).await)
}

/// Prints the CPU time that the server's one worker takes for a request, which is what limits a saturated server. The
/// client always has a request under way on each connection, and its own time would only make the difference look smaller.
fn server() {
    const CONNECTIONS: usize = 32;
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_io().build().unwrap();
    let handle = |State(store), Path(id)| get_order(store, id);
    let routes = Router::new().route("/orders/{id}", get(handle)).with_state(start_store(&runtime));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let mut connections =
        [listener.local_addr().unwrap(); CONNECTIONS].map(|it| TcpStream::connect(it).unwrap());
    runtime.spawn(async { axum::serve(listener, routes).await });
    let mut requests = 0;
    take_turns(CONNECTIONS, || {
        for connection in &mut connections {
            connection.write_all(b"GET /orders/7 HTTP/1.1\r\nhost: localhost\r\n\r\n").unwrap();
        }
        for connection in &mut connections {
            let mut reply = [0; 512];
            let length = connection.read(&mut reply).unwrap();
            assert!(reply[..length].ends_with(b"7000\n"));
        }
        requests += CONNECTIONS;
    });
    let times = runtime.spawn(async { std::fs::read_to_string("/proc/thread-self/schedstat").unwrap() });
    let cpu_ns: f64 = runtime.block_on(times).unwrap().split(' ').next().unwrap().parse().unwrap();
    println!("request_ns={}", cpu_ns / requests as f64);
}

/// Requests of two tasks each, fifty at a time, until there have been `count` tasks. One in ten hands work over.
fn tasks(count: u64) {
    #[traced]
    fn audit() {}
    let runtime = Builder::new_current_thread().build().unwrap();
    let store = start_store(&runtime);
    let request = |id: u64| {
        let (store, flow) = (store.clone(), id.is_multiple_of(10).then(flow));
        runtime.spawn(async move {
            get_order(store, id).await;
            flow.map(|flow| (flow.follow(), audit()));
        })
    };
    for batch in 0..count / 100 {
        let requests = Vec::from_iter((0..50).map(|index| request(batch * 50 + index)));
        requests.into_iter().for_each(|request| runtime.block_on(request).unwrap());
    }
}

fn main() {
    let argument = |index| std::env::args().nth(index).unwrap_or_default();
    match argument(1).as_str() {
        "wakes" => wakes(),
        "server" => server(),
        "tasks" => tasks(argument(2).parse().unwrap()),
        other => panic!("nothing is called {other}"),
    }
}
