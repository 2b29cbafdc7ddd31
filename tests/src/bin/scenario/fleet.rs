//! A service of which many copies run, in two releases.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use flightline::{annotate, counter, flow, frame, mark, traced};

use crate::{argument, leaves, number, spawn, spin};

crate::scenarios![requests];

/// Serves so many requests on each of two threads, whose parsing takes so many microseconds. In flight mode it takes
/// a snapshot half way, with the name that follows.
fn requests() {
    let workers = [0, 1].map(|worker| {
        let flow = flow();
        spawn("worker", move || {
            let _following = flow.follow();
            for index in 0..number(0) {
                let _frame = frame("request");
                let mut request = pin!(handle(2 * index + worker, "/it's \"é\"\n"));
                while request.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
                counter("served", index);
                mark("frame");
                if worker == 0 && index == number(0) / 2 && !argument(2).is_empty() {
                    flightline::snapshot(argument(2)).unwrap();
                }
            }
        })
    });
    workers.into_iter().for_each(|worker| worker.join().unwrap());
}

#[traced(args(id, path))]
async fn handle(id: u64, path: &str) {
    parse(path.len());
    let mut has_waited = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    [102, 200].into_iter().for_each(|status| annotate("status", status));
    leaves(3);
}

#[traced(args(bytes))]
fn parse(bytes: usize) {
    spin(Duration::from_micros(number(1)));
}
