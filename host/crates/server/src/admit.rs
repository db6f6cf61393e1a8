//! This module handles a POST to a policy's path: it finds the route, reads the body and answers.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::conversion::ConversionReview;
use tollgate_api::review::{ReviewError, as_text, encode, raw};
use tollgate_engine::chain::{Chain, Terms};
use tollgate_engine::serving::Route;
use tollgate_plan::split_token;

use crate::reply::{self, Reply};
use crate::state::{Peer, Server};
use crate::{afterwards, body, log};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The time kept back for the answer to travel, since the API server ignores a late denial.
const MARGIN: Duration = Duration::from_millis(500);

enum Refusal {
    Unauthenticated,
    NoToken,
    UnknownPath,
    Method,
    ContentType,
}

pub async fn answer(server: &Arc<Server>, peer: Peer, request: Request<Incoming>) -> Reply {
    let (head, mut incoming) = request.into_parts();
    let deadline = Instant::now() + budget(head.uri.query());
    // Nothing past `find_route` is given the token, so nothing can log or trace it.
    let (token, path) = split_token(head.uri.path());
    let admitted = async {
        let route = find_route(server, peer, token, path)?;
        check_form(&head)?;
        route.note_call();
        // A team's request waits before its body is read, where it takes no room from others.
        let most = body::declared_length(&incoming).unwrap_or(usize::MAX);
        let place = route.enter(most, deadline).await.ok_or_else(reply::overloaded)?;
        let (body, permit) = server.bodies.read(&mut incoming, deadline).await?;
        Ok::<_, Reply>((route, body, (place, permit)))
    };
    let (route, body, _room) = match admitted.await {
        Ok(admitted) => admitted,
        Err(refusal) => {
            body::discard(incoming);
            return refusal;
        }
    };
    let answered = match route.phase {
        _ if route.path != path => Box::pin(admit_raw(&route, &body, deadline)).await,
        Phase::Convert => Box::pin(convert(&route, &body, deadline)).await,
        Phase::Validate | Phase::Mutate => admit(server, &route, &head, &body, deadline).await,
    };
    answered.unwrap_or_else(|error| reply::text(StatusCode::BAD_REQUEST, error))
}

fn find_route(
    server: &Server,
    peer: Peer,
    token: Option<&str>,
    path: &str,
) -> Result<Arc<Route>, Refusal> {
    if server.options.requires_client_certificate && peer != Peer::Authenticated {
        return Err(Refusal::Unauthenticated);
    }
    let catalog = server.catalog.borrow();
    let Some(route) = catalog.route(path) else {
        let raw = path.strip_prefix(raw::PATH).and_then(|name| catalog.raw_route(name));
        return raw.cloned().ok_or(Refusal::UnknownPath);
    };
    // A converter's path is in its CRD, which the leader does not write.
    let accepted = server.options.accepted.as_ref().filter(|_| route.phase != Phase::Convert);
    if accepted.is_some_and(|accepted| !accepted.borrow().admits(token)) {
        return Err(Refusal::NoToken);
    }
    Ok(route.clone())
}

fn check_form(head: &Parts) -> Result<(), Refusal> {
    if head.method != Method::POST {
        return Err(Refusal::Method);
    }
    let media_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal::ContentType);
    }
    Ok(())
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unauthenticated => {
                reply::text(StatusCode::FORBIDDEN, "a client certificate is needed")
            }
            Refusal::NoToken => reply::text(
                StatusCode::FORBIDDEN,
                "a policy answers only on the path that Tollgate registers; see --open-paths",
            ),
            Refusal::UnknownPath => {
                reply::text(StatusCode::NOT_FOUND, "no policy is served at this path")
            }
            Refusal::Method => reply::wrong_method("POST"),
            Refusal::ContentType => {
                reply::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json")
            }
        }
    }
}

/// How long there is to answer, from the API server's `?timeout=`.
fn budget(query: Option<&str>) -> Duration {
    let asked =
        query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("timeout=")));
    let timeout =
        asked.and_then(|text| humantime::parse_duration(text).ok()).filter(|t| !t.is_zero());
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT);
    timeout - MARGIN.min(timeout / 2)
}

async fn admit(
    server: &Arc<Server>,
    route: &Arc<Route>,
    head: &Parts,
    body: &Bytes,
    deadline: Instant,
) -> Result<Reply, ReviewError> {
    let trace =
        server.options.traces.as_ref().and_then(|traces| traces.begin(&head.headers, &route.path));
    let request = tollgate_sandbox::sized_work(body.len(), || route.scan(body))?;
    let terms = Terms {
        exemptions: server.catalog.borrow().loaded.exemptions.of(&request).to_vec(),
        journal: trace.as_ref().map(|trace| trace.journal.clone()),
        ..Terms::default()
    };
    let decision = log::gathering(pin!(route.admit(&request, deadline, terms))).await;
    if let Some(trace) = trace {
        trace.end(&request, &decision);
    }
    if decision.is_overloaded() {
        return Ok(reply::overloaded());
    }
    Ok(reply::json(StatusCode::OK, afterwards::body(server, route, request, decision)))
}

async fn admit_raw(route: &Route, body: &Bytes, deadline: Instant) -> Result<Reply, ReviewError> {
    let request = tollgate_sandbox::sized_work(body.len(), || raw::scan(body))?;
    let mut decision = route.admit(&request, deadline, Terms::default()).await;
    // Rules or selectors that were written for a cluster must not turn into an allow here.
    if decision.outcomes.is_empty() {
        decision.deny(500, None, "the raw policy did not run; remove its rules and selectors");
    }
    Ok(reply::json(StatusCode::OK, encode(&request, &decision)))
}

async fn convert(route: &Route, body: &Bytes, deadline: Instant) -> Result<Reply, ReviewError> {
    let body = as_text(body);
    let review = tollgate_sandbox::sized_work(body.len(), || ConversionReview::parse(&body))?;
    let vacant = Chain::new(Phase::Convert, Vec::new());
    // Beside a retiring converter there may be a fault for a source that was never read.
    let is_working = |chain: &&Arc<Chain>| chain.members.iter().any(|each| each.is_available());
    let chain = route.chains().iter().find(is_working).or(route.chains().first());
    let chain = chain.map_or(&vacant, |chain| chain);
    let converted = chain.convert_all(&review.request, deadline).await;
    Ok(reply::json(StatusCode::OK, review.answer(converted)))
}
