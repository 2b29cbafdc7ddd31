//! The routes. They are internal to the page, and change with it: `web/src/types.d.ts` describes the replies.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use flightline_analysis::timeline::{ItemId, QueryError, Step, Timeline, Viewport, Weight};
use flightline_analysis::{FunctionId, GroupBy, Selection, ThreadId, Window};
use serde::Deserialize;
use serde_json::json;

use super::app::{App, Failure, Shown, Source, blocking};
use super::guard::Secret;
use super::live::{Act, Live, Wish};
use super::{assets, download, guard};

const MAX_BODY: usize = 64 << 10;

type Shared = State<Arc<App>>;
type Reply = Result<Response, Failure>;

pub(super) fn router(app: Arc<App>, secret: Option<Secret>) -> Router {
    let routes = Router::new()
        .route("/api/live", post(live))
        .route("/api/act", post(act))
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
        .with_state(app);
    Router::new().fallback_service(routes).layer(middleware::from_fn_with_state(secret, guard::guard))
}

async fn unless_changed(State(app): Shared, request: Request, next: Next) -> Reply {
    let has_grown = match &app.source {
        Source::Stored(stored) => stored.watch.has_grown().map_err(|message| (StatusCode::GONE, message))?,
        Source::Live(_) => false,
    };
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
    let (state, progress) = match &app.source {
        Source::Stored(stored) => {
            (if stored.timeline.get().is_some() { "ready" } else { "loading" }, stored.loading.share())
        }
        Source::Live(_) => ("live", 1.0),
    };
    Json(json!({ "state": state, "progress": progress })).into_response()
}

fn live_source(app: &App) -> Result<Arc<Live>, Failure> {
    match &app.source {
        Source::Live(live) => Ok(Arc::clone(live)),
        Source::Stored(_) => Err((StatusCode::NOT_FOUND, "this trace is not followed".to_owned())),
    }
}

async fn live(State(app): Shared, Json(wish): Json<Wish>) -> Reply {
    let live = live_source(&app)?;
    blocking(move || Ok(Json(live.news(wish)).into_response())).await
}

async fn act(State(app): Shared, Json(act): Json<Act>) -> Reply {
    let live = live_source(&app)?;
    let refusal = |error| (StatusCode::BAD_REQUEST, format!("{error:#}"));
    blocking(move || Ok(Json(live.act(act).map_err(refusal)?).into_response())).await
}

async fn trace(shown: Shown) -> Reply {
    shown.answer(|timeline| Ok(timeline.summary())).await
}

async fn viewport(shown: Shown, Json(viewport): Json<Viewport>) -> Reply {
    shown.answer(move |timeline| timeline.groups_in(&viewport)).await
}

async fn item(shown: Shown, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    shown.answer(move |timeline| timeline.item(id)).await
}

async fn search(shown: Shown, Query(SearchQuery { text }): Query<SearchQuery>) -> Reply {
    shown.answer(move |timeline| Ok(timeline.search(&text))).await
}

async fn threads(shown: Shown, Query(FilterQuery { filter }): Query<FilterQuery>) -> Reply {
    shown
        .answer(move |timeline| Ok(Vec::from_iter(timeline.threads_matching(&filter).iter().map(|id| id.0))))
        .await
}

async fn task(shown: Shown, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    shown.answer_slowly(move |timeline, cancelled| timeline.task(id, cancelled)).await
}

async fn samples(shown: Shown, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    shown.answer_slowly(move |timeline, cancelled| timeline.call_samples(id, cancelled)).await
}

async fn links(shown: Shown, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    shown.answer_slowly(move |timeline, cancelled| timeline.links(id, cancelled)).await
}

async fn step(
    shown: Shown,
    Query(StepQuery { id, step }): Query<StepQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    shown
        .answer_slowly(move |timeline, _| {
            timeline.step(id, step, &query.selection(timeline)?)?.map(|id| timeline.item(id)).transpose()
        })
        .await
}

async fn slowest(
    shown: Shown,
    Query(of): Query<FunctionQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    shown
        .answer_slowly(move |timeline, _| {
            let found = timeline.slowest_call(FunctionId(of.function), &query.selection(timeline)?)?;
            found.map(|id| timeline.item(id)).transpose()
        })
        .await
}

async fn first_mark(
    shown: Shown,
    Query(MarkQuery { label }): Query<MarkQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    shown
        .answer_slowly(move |timeline, _| {
            timeline.first_mark(label, &query.selection(timeline)?)?.map(|id| timeline.item(id)).transpose()
        })
        .await
}

async fn causes(shown: Shown, Query(ItemQuery { id }): Query<ItemQuery>) -> Reply {
    shown.answer_slowly(move |timeline, cancelled| timeline.causes(id, cancelled)).await
}

async fn groups(shown: Shown, Query(GroupQuery { group }): Query<GroupQuery<GroupBy>>) -> Reply {
    shown.answer_slowly(move |timeline, cancelled| timeline.groups(group, cancelled)).await
}

async fn range(
    shown: Shown,
    Query(GroupQuery { group }): Query<GroupQuery<Option<GroupBy>>>,
    Query(WeightQuery { weight }): Query<WeightQuery>,
    Query(query): Query<SelectionQuery>,
) -> Reply {
    shown
        .answer_slowly(move |timeline, cancelled| {
            timeline.report_by(&query.selection(timeline)?, group, weight, cancelled)
        })
        .await
}
