//! What the server serves, and running a question on it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use axum::Json;
use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use flightline_analysis::timeline::{QueryError, Timeline};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::MAX_AT_ONCE;
use super::live::Live;
use super::stored::Stored;

pub(super) type Failure = (StatusCode, String);

pub(super) enum Source {
    Stored(Arc<Stored>),
    Live(Arc<Live>),
}

pub(super) struct App {
    pub(super) source: Source,
    /// Tells a page that was left open that another trace is now served on its port.
    pub(super) run: HeaderValue,
    /// Work that may take seconds gets only some of the threads, so that the view keeps moving meanwhile.
    slow_work: Arc<Semaphore>,
}

impl App {
    pub(super) fn new(source: Source) -> Self {
        let run = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { source, run: run.into(), slow_work: Arc::new(Semaphore::new(MAX_AT_ONCE / 2)) }
    }
}

pub(super) fn failure(error: QueryError) -> Failure {
    let status = match error {
        QueryError::Invalid(_) | QueryError::Cancelled => StatusCode::BAD_REQUEST,
        QueryError::TooMuch(_) => StatusCode::UNPROCESSABLE_ENTITY,
        QueryError::Read(_) => StatusCode::GONE,
    };
    (status, format!("{:#}", anyhow::Error::from(error)))
}

/// Runs `work` off the server's own thread.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

/// The timeline that a request asks about.
pub(super) struct Shown {
    pub(super) timeline: Arc<Timeline>,
    pub(super) slow_work: Arc<Semaphore>,
}

#[derive(Deserialize)]
struct EditionQuery {
    edition: u64,
}

impl FromRequestParts<Arc<App>> for Shown {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Failure> {
        let timeline = match &app.source {
            Source::Stored(stored) => stored
                .timeline
                .get()
                .cloned()
                .ok_or((StatusCode::SERVICE_UNAVAILABLE, "the trace is still being read")),
            Source::Live(live) => {
                let edition = Query::try_from_uri(&parts.uri)
                    .ok()
                    .and_then(|Query(EditionQuery { edition })| live.edition(edition));
                edition
                    .ok_or((StatusCode::CONFLICT, "these calls have been let go: follow the program again"))
            }
        };
        let timeline = timeline.map_err(|(status, reason)| (status, reason.to_owned()))?;
        Ok(Self { timeline, slow_work: Arc::clone(&app.slow_work) })
    }
}

impl Shown {
    /// Works out a reply, and its JSON, off the server's own thread.
    pub(super) async fn answer<Reply: Serialize>(
        self,
        question: impl FnOnce(&Timeline) -> Result<Reply, QueryError> + Send + 'static,
    ) -> Result<Response, Failure> {
        blocking(move || question(&self.timeline).map(|reply| Json(reply).into_response()).map_err(failure))
            .await
    }

    /// As [`Self::answer`]. The question's second argument tells it when the browser has stopped waiting.
    pub(super) async fn answer_slowly<Reply: Serialize>(
        self,
        question: impl FnOnce(&Timeline, &AtomicBool) -> Result<Reply, QueryError> + Send + 'static,
    ) -> Result<Response, Failure> {
        struct CancelOnDrop(Arc<AtomicBool>);
        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                // The flag publishes nothing but itself.
                self.0.store(true, Relaxed);
            }
        }
        let turn = Arc::clone(&self.slow_work).acquire_owned().await;
        let cancelled = Arc::new(AtomicBool::new(false));
        let _cancel = CancelOnDrop(Arc::clone(&cancelled));
        self.answer(move |timeline| {
            let _turn = turn;
            question(timeline, &cancelled)
        })
        .await
    }
}
