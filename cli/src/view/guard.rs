//! Keeps other sites away from the trace, and with a secret other users too. Every request passes through here.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use subtle::ConstantTimeEq;

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    // The next run on this port may show another trace.
    ("cache-control", "no-store"),
];

/// What every path begins with. A cookie would not do, since a browser sends that to all ports of a host.
#[derive(Clone)]
pub(super) struct Secret(Arc<str>);

impl Secret {
    pub(super) fn new() -> Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a secret: {error}"))?;
        Ok(Self(format!("/{:032x}", u128::from_ne_bytes(bytes)).into()))
    }

    pub(super) fn prefix(&self) -> &str {
        &self.0
    }

    /// What follows it in `target`. The time that this takes does not tell how much of a guess is right.
    fn strip<'a>(&self, target: &'a str) -> Option<&'a str> {
        let (start, rest) = target.split_at_checked(self.0.len())?;
        bool::from(start.as_bytes().ct_eq(self.0.as_bytes())).then_some(rest)
    }
}

/// It takes the secret off the path, and so must come before the routing.
pub(super) async fn guard(
    State(secret): State<Option<Secret>>,
    mut request: Request,
    next: Next,
) -> Response {
    let whole = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let target = secret.as_ref().map_or(Some(whole), |secret| secret.strip(whole));
    let mut response = match target.map(|target| (target, target.parse::<axum::http::Uri>())) {
        // The page's own addresses are relative to the slash.
        Some(("", _)) => Redirect::temporary(&format!("{whole}/")).into_response(),
        Some((_, Ok(uri))) => match refusal(request.headers(), uri.path()) {
            Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
            None => {
                *request.uri_mut() = uri;
                next.run(request).await
            }
        },
        _ => (
            StatusCode::FORBIDDEN,
            "this timeline has a secret: use the whole URL that `flightline view` printed",
        )
            .into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(headers: &HeaderMap, path: &str) -> Option<&'static str> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    // A site can point its own name at 127.0.0.1, and the browser then lets it read what we answer.
    let Some(host) = text(header::HOST.as_str()).filter(|host| is_loopback(host)) else {
        return Some("this server answers only to 127.0.0.1, [::1] and localhost");
    };
    let other_origin = text("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    let other_site = text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    // A link to a view may stand anywhere, so the page itself is open to all.
    (path != "/" && (other_origin || other_site)).then_some("this server answers only its own page")
}

/// Any port will do, so that the timeline can be seen through `ssh -L`.
fn is_loopback(host: &str) -> bool {
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "[::1]", "localhost"].iter().any(|known| name.eq_ignore_ascii_case(known))
}
