//! A small axum server that uses only `tracing`, under load from its own clients on loopback.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use tracing::{info, instrument};
use tracing_subscriber::prelude::*;

const CLIENTS: u64 = 8;
const REQUESTS: u64 = 100;

#[instrument]
async fn look_up(id: u64) -> u64 {
    tokio::task::yield_now().await;
    id * 2
}

#[instrument(skip_all, fields(id = id))]
async fn handle(Path(id): Path<u64>) -> String {
    let found = look_up(id).await;
    info!(found, "answered");
    found.to_string()
}

fn request(address: SocketAddr, id: u64) {
    let mut connection = TcpStream::connect(address).unwrap();
    let request = format!("GET /items/{id} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    connection.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    connection.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with(&format!("\r\n\r\n{}", id * 2)), "{reply}");
}

pub(crate) fn main() {
    tracing_subscriber::registry().with(flightline::layer()).init();

    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, Router::new().route("/items/{id}", get(handle))).into_future());

    thread::scope(|scope| {
        for client in 0..CLIENTS {
            scope.spawn(move || (0..REQUESTS).for_each(|index| request(address, client * REQUESTS + index)));
        }
    });
}
