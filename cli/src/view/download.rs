//! A range for Perfetto or Chrome, written while the browser takes it.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::Query;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use flightline_analysis::Selection;
use flightline_analysis::export::Export;
use flightline_analysis::timeline::{QueryError, Timeline};
use serde::Deserialize;
use tokio::sync::mpsc;

use super::app::{Failure, Shown, failure};
use super::routes::SelectionQuery;
use crate::terminal::warn;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Perfetto,
    Chrome,
}

#[derive(Deserialize)]
pub(super) struct FormatQuery {
    format: Format,
}

/// Refuses a range with more in it than the other tool could load.
fn select(timeline: &Timeline, query: SelectionQuery, format: Format) -> Result<Selection, QueryError> {
    let (tool, most) = match format {
        Format::Perfetto => ("Perfetto", 20_000_000),
        Format::Chrome => ("Chrome", 2_000_000),
    };
    let selection = query.selection(timeline)?;
    match timeline.calls_in(&selection) {
        calls if calls > most => Err(QueryError::TooMuch(format!(
            "this range holds about {calls} calls, and a download for {tool} at most {most}: select less, or use \
             `flightline convert`"
        ))),
        _ => Ok(selection),
    }
}

/// A browser shows no message for a download that fails, so the page asks here first.
pub(super) async fn check(
    shown: Shown,
    Query(query): Query<SelectionQuery>,
    Query(FormatQuery { format }): Query<FormatQuery>,
) -> Result<Json<()>, Failure> {
    select(&shown.timeline, query, format).map(|_| Json(())).map_err(failure)
}

pub(super) async fn export(
    Shown { timeline, slow_work }: Shown,
    Query(query): Query<SelectionQuery>,
    Query(FormatQuery { format }): Query<FormatQuery>,
) -> Result<Response, Failure> {
    let selection = select(&timeline, query, format).map_err(failure)?;
    let extension = match format {
        Format::Perfetto => "pftrace",
        Format::Chrome => "json",
    };
    let (since, until) = (selection.window.since, selection.window.until.min(timeline.trace().duration()));
    let disposition = format!("attachment; filename=\"flightline-{since}-{until}ns.{extension}\"");

    let turn = slow_work.acquire_owned().await;
    let (sender, receiver) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let export = Export { trace: timeline.trace(), selection: &selection, progress: &|_, _| {} };
        let written = match format {
            Format::Perfetto => export.perfetto(None, &mut Pipe(&sender)),
            Format::Chrome => export.chrome(None, &mut Pipe(&sender)),
        };
        match written {
            Ok(notices) => notices.iter().for_each(warn),
            // The connection is then cut, so that the browser does not take half a file for a whole one.
            Err(error) => drop(sender.blocking_send(Err(io::Error::other(error)))),
        }
    });
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream"), (header::CONTENT_DISPOSITION, &disposition)];
    Ok((headers, Body::from_stream(BodyStream(receiver))).into_response())
}

struct Pipe<'a>(&'a mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct BodyStream(mpsc::Receiver<io::Result<Bytes>>);

impl futures_core::Stream for BodyStream {
    type Item = io::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_recv(context)
    }
}
