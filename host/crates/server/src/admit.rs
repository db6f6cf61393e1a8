//! A POST to a policy's path.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::review::ReviewError;
use tollgate_api::review::conversion::ConversionReview;
use tollgate_engine::chain::{Chain, Enforcement};

use super::ports::{Peer, Server};
use super::reply::{self, Reply};
use super::{afterwards, body};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// For the answer to travel: a late denial is lost.
const MARGIN: Duration = Duration::from_millis(500);

enum Refusal {
    Unauthenticated,
    UnknownPath,
    Method,
    ContentType,
}

pub async fn answer(server: &Arc<Server>, peer: Peer, request: Request<Incoming>) -> Reply {
    let (head, mut incoming) = request.into_parts();
    let now = Instant::now();
    let deadline = now + budget(head.uri.query());
    let admitted = match route(server, peer, &head, now) {
        Ok(chain) => server
            .bodies
            .read(&mut incoming, deadline)
            .await
            .map(|body| (chain, body))
            .map_err(Reply::from),
        Err(refusal) => Err(refusal.into()),
    };
    let (chain, (body, _room)) = match admitted {
        Ok(admitted) => admitted,
        Err(refusal) => {
            body::discard(incoming);
            return refusal;
        }
    };
    let answered = match chain.phase {
        Phase::Convert => Box::pin(convert(&chain, &body, deadline)).await,
        Phase::Validate | Phase::Mutate => admit(server, &chain, &body, deadline).await,
    };
    answered.unwrap_or_else(|error| reply::text(StatusCode::BAD_REQUEST, error))
}

fn route(server: &Server, peer: Peer, head: &Parts, now: Instant) -> Result<Arc<Chain>, Refusal> {
    if server.options.requires_client_certificate && peer != Peer::Authenticated {
        return Err(Refusal::Unauthenticated);
    }
    let chain = server.catalog.borrow().routes.find(head.uri.path(), now.into_std()).cloned();
    let chain = chain.ok_or(Refusal::UnknownPath)?;
    if head.method != Method::POST {
        return Err(Refusal::Method);
    }
    let media_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal::ContentType);
    }
    Ok(chain)
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unauthenticated => {
                reply::text(StatusCode::FORBIDDEN, "a client certificate is needed")
            }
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
    chain: &Arc<Chain>,
    body: &Bytes,
    deadline: Instant,
) -> Result<Reply, ReviewError> {
    let request = tollgate_sandbox::sized_work(body.len(), || chain.scan(body))?;
    let decision = chain.admit(&request, deadline, Enforcement::Configured).await;
    if decision.is_overloaded() {
        return Ok(reply::overloaded());
    }
    Ok(reply::json(StatusCode::OK, afterwards::body(server, chain, request, decision)))
}

async fn convert(chain: &Chain, body: &Bytes, deadline: Instant) -> Result<Reply, ReviewError> {
    let review = tollgate_sandbox::sized_work(body.len(), || ConversionReview::parse(body))?;
    let converted = chain.convert_all(&review.request, deadline).await;
    Ok(reply::json(StatusCode::OK, review.answer(converted)))
}
