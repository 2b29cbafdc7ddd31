//! The routes. They are internal to the page, and change with it: `web/src/types.d.ts` describes the replies.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use flightline_analysis::timeline::{ItemId, QueryError, Step, Timeline, Viewport, Weight};
use flightline_analysis::{FunctionId, GroupBy, Selection, ThreadId, Window};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::Semaphore;

use super::loading::Loading;
use super::watch::Watch;
use super::{MAX_AT_ONCE, assets, download, guard};

const MAX_BODY: usize = 64 << 10;

pub(super) struct App {
    pub(super) loading: Loading,
    timeline: OnceLock<Arc<Timeline>>,
    watch: Watch,
    /// Tells a page that was left open that another trace is now served on its port.
    run: HeaderValue,
    /// Work that may take seconds gets only some of the threads, so that the view keeps moving meanwhile.
    pub(super) slow_work: Arc<Semaphore>,
}

impl App {
    pub(super) fn new(paths: &[PathBuf]) -> Self {
        let run = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self {
            loading: Loading::new(),
            timeline: OnceLock::new(),
            watch: Watch::new(paths),
            run: run.into(),
            slow_work: Arc::new(Semaphore::new(MAX_AT_ONCE / 2)),
        }
    }

    pub(super) fn make_ready(&self, timeline: Timeline) {
        self.timeline.get_or_init(|| Arc::new(timeline));
    }

    pub(super) fn timeline(&self) -> Result<Arc<Timeline>, Failure> {
        let not_yet = || (StatusCode::SERVICE_UNAVAILABLE, "the trace is still being read".to_owned());
        self.timeline.get().cloned().ok_or_else(not_yet)
    }

    /// Works out a reply, and its JSON, off the server's own thread.
    async fn answer<Reply: Serialize>(
        &self,
        question: impl FnOnce(&Timeline) -> Result<Reply, QueryError> + Send + 'static,
    ) -> Result<Response, Failure> {
        let timeline = self.timeline()?;
        let work = move || question(&timeline).map(|reply| Json(reply).into_response()).map_err(failure);
        tokio::task::spawn_blocking(work)
            .await
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    }

    /// As [`App::answer`]. The question's second argument tells it when the browser has stopped waiting.
    async fn answer_slowly<Reply: Serialize>(
        &self,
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

pub(super) type Failure = (StatusCode, String);
type Shared = State<Arc<App>>;
type Reply = Result<Response, Failure>;

pub(super) fn failure(error: QueryError) -> Failure {
    let status = match error {
        QueryError::Invalid(_) | QueryError::Cancelled => StatusCode::BAD_REQUEST,
        QueryError::TooMuch(_) => StatusCode::UNPROCESSABLE_ENTITY,
        QueryError::Read(_) => StatusCode::GONE,
    };
    (status, format!("{:#}", anyhow::Error::from(error)))
}

pub(super) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/api/status", get(status))
        .route("/api/trace", get(trace))
        .route("/api/viewport", post(viewport))
        .route("/api/item", get(item))
        .route("/api/task", get(task))
        .route("/api/samples", get(samples))
        .route("/api/links", get(links))
        .route("/api/threads", get(threads))
        .route("/api/step", get(step))
        .route("/api/slowest", get(slowest))
        .route("/api/first-mark", get(first_mark))
        .route("/api/search", get(search))
        .route("/api/causes", get(causes))
        .route("/api/groups", get(groups))
        .route("/api/range", get(range))
        .route("/api/export-check", get(download::check))
        .route("/api/export", get(download::export))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&app), unless_changed))
        .fallback(get(asset))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(middleware::from_fn(guard::guard))
        .with_state(app)
}

async fn unless_changed(State(app): Shared, request: Request, next: Next) -> Reply {
    let has_grown = app.watch.has_grown().map_err(|message| (StatusCode::GONE, message))?;
    let mut response = next.run(request).await;
    response.headers_mut().insert("flightline-run", app.run.clone());
    if has_grown {
        response.headers_mut().insert("flightline-grown", HeaderValue::from_static("yes"));
    }
    Ok(response)
}

async fn asset(uri: Uri) -> Response {
    match assets::find(uri.path()) {
        Some((media_type, text)) => ([(header::CONTENT_TYPE, media_type)], text).into_response(),
        None => (StatusCode::NOT_FOUND, "there is no such page").into_response(),
    }
}

#[derive(Deserialize)]
struct ItemQuery {
    id: ItemId,
}

#[derive(Deserialize)]
struct StepQuery {
    id: ItemId,
    step: Step,
}

#[derive(Deserialize)]
struct FunctionQuery {
    function: u32,
}

#[derive(Deserialize)]
struct GroupQuery<By> {
    group: By,
}

#[derive(Deserialize)]
struct WeightQuery {
    #[serde(default)]
    weight: Weight,
}

#[derive(Deserialize)]
struct MarkQuery {
    label: u32,
}

#[derive(Deserialize)]
struct SearchQuery {
    text: String,
}

#[derive(Deserialize)]
struct FilterQuery {
    filter: String,
}

/// A window, of one thread or of those that a filter shows. What is not given is not narrowed.
#[derive(Deserialize)]
pub(super) struct SelectionQuery {
    from: Option<u64>,
    to: Option<u64>,
    thread: Option<u32>,
    filter: Option<String>,
}

impl SelectionQuery {
    pub(super) fn selection(self, timeline: &Timeline) -> Result<Selection, QueryError> {
        let window = Window { since: self.from.unwrap_or(0), until: self.to.unwrap_or(u64::MAX) };
        let threads = timeline.threads_matching(self.filter.as_deref().unwrap_or_default());
        let mut selection = Selection { threads, window };
        selection.threads.retain(|&id| self.thread.is_none_or(|thread| id == ThreadId(thread)));
        if window.since > window.until || selection.threads.is_empty() {
            return Err(QueryError::Invalid("the trace has no such range or thread"));
        }
        Ok(selection)
    }
}

async fn status(State(app): Shared) -> Response {
    let state = if app.timeline.get().is_some() { "ready" } else { "loading" };
    Json(json!({ "state": state, "progress": app.loading.share() })).into_response()
}

async fn trace(State(app): Shared) -> Reply {
    app.answer(|timeline| Ok(timeline.summary())).await
}

async fn viewport(State(app): Shared, Json(viewport): Json<Viewport>) -> Reply {
    app.answer(move |timeline| timeline.groups_in(&viewport)).await
}

async fn item(State(app): Shared, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    app.answer(move |timeline| timeline.item(id)).await
}

async fn search(State(app): Shared, Query(SearchQuery { text }): Query<SearchQuery>) -> Reply {
    app.answer(move |timeline| Ok(timeline.search(&text))).await
}

async fn threads(State(app): Shared, Query(FilterQuery { filter }): Query<FilterQuery>) -> Reply {
    app.answer(move |timeline| Ok(Vec::from_iter(timeline.threads_matching(&filter).iter().map(|id| id.0))))
        .await
}

async fn task(State(app): Shared, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    app.answer_slowly(move |timeline, cancelled| timeline.task(id, cancelled)).await
}

async fn samples(State(app): Shared, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    app.answer_slowly(move |timeline, cancelled| timeline.call_samples(id, cancelled)).await
}

async fn links(State(app): Shared, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    app.answer_slowly(move |timeline, cancelled| timeline.links(id, cancelled)).await
}

async fn step(
    State(app): Shared,
    Query(StepQuery { id, step }): Query<StepQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    app.answer_slowly(move |timeline, _| {
        timeline.step(id, step, &query.selection(timeline)?)?.map(|id| timeline.item(id)).transpose()
    })
    .await
}

async fn slowest(
    State(app): Shared,
    Query(of): Query<FunctionQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    app.answer_slowly(move |timeline, _| {
        let found = timeline.slowest_call(FunctionId(of.function), &query.selection(timeline)?)?;
        found.map(|id| timeline.item(id)).transpose()
    })
    .await
}

async fn first_mark(
    State(app): Shared,
    Query(MarkQuery { label }): Query<MarkQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    app.answer_slowly(move |timeline, _| {
        timeline.first_mark(label, &query.selection(timeline)?)?.map(|id| timeline.item(id)).transpose()
    })
    .await
}

async fn causes(State(app): Shared, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    app.answer_slowly(move |timeline, cancelled| timeline.causes(id, cancelled)).await
}

async fn groups(State(app): Shared, Query(GroupQuery { group }): Query<GroupQuery<GroupBy>>) -> Reply {
    app.answer_slowly(move |timeline, cancelled| timeline.groups(group, cancelled)).await
}

async fn range(
    State(app): Shared,
    Query(GroupQuery { group }): Query<GroupQuery<Option<GroupBy>>>,
    Query(WeightQuery { weight }): Query<WeightQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    app.answer_slowly(move |timeline, cancelled| {
        timeline.report_by(&query.selection(timeline)?, group, weight, cancelled)
    })
    .await
}
