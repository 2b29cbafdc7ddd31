//! A server with one slow request. Its argument is its port.

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use flightline::{frame, traced};
use tokio::sync::{Mutex, MutexGuard};

async fn handle(Path(id): Path<u64>) -> String {
    let _request = frame("request");
    get_order(id).await
}

#[traced(args(id))]
async fn get_order(id: u64) -> String {
    let items = load_items(id).await;
    render(&items)
}

/// All requests share one connection.
#[traced]
async fn connect() -> MutexGuard<'static, ()> {
    static CONNECTION: Mutex<()> = Mutex::const_new(());
    CONNECTION.lock().await
}

/// Stands for a database: one round trip for each item.
#[traced(args(id))]
async fn load_items(id: u64) -> Vec<u64> {
    let (_connection, mut items) = (connect().await, Vec::new());
    for item in 0..if id == 42 { 250 } else { 1 } {
        tokio::time::sleep(Duration::from_millis(1)).await;
        items.push(id * 1000 + item);
    }
    items
}

#[traced]
fn render(items: &[u64]) -> String {
    format!("{items:?}\n")
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("usage: server PORT")?.parse()?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    Ok(axum::serve(listener, Router::new().route("/orders/{id}", get(handle))).await?)
}
