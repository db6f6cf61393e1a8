//! Probes, status and metrics.

use std::collections::BTreeMap;

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::{Map, json};
use tollgate_engine::metrics::{self, METRICS};

use super::ports::{Peer, Server};
use super::reply::{self, Reply};

/// None if the request is for a policy.
pub fn answer(server: &Server, peer: Peer, request: &Request<Incoming>) -> Option<Reply> {
    let route: fn(&Server, Option<&str>) -> Reply = match (request.uri().path(), peer) {
        ("/" | "/healthz" | "/livez", _) => |_, _| reply::text(StatusCode::OK, "ok"),
        ("/readyz", _) => readiness,
        ("/health", _) => |server, _| health(server),
        ("/policies", Peer::HealthPort) => |server, _| policies(server),
        ("/ui", Peer::HealthPort) => |server, _| super::ui::page(server),
        ("/metrics", Peer::HealthPort) => |server, _| scrape(server),
        (_, Peer::HealthPort) => return Some(reply::text(StatusCode::NOT_FOUND, "not found")),
        _ => return None,
    };
    Some(match *request.method() {
        Method::GET | Method::HEAD => route(server, request.uri().query()),
        _ => reply::wrong_method("GET, HEAD"),
    })
}

fn status(good: bool) -> StatusCode {
    if good { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

fn readiness(server: &Server, query: Option<&str>) -> Reply {
    let readiness = server.health.readiness();
    let mut pairs = query.unwrap_or_default().split('&');
    let verbose = pairs.any(|pair| pair.split('=').next() == Some("verbose"));
    let checks = readiness.checks.iter().filter(|_| verbose).map(|(name, failure)| match failure {
        None => format!("[+]{name} ok\n"),
        Some(reason) => format!("[-]{name} failed: {reason}\n"),
    });
    let summary = if readiness.ready { "ok" } else { "not ready" };
    reply::text(status(readiness.ready), checks.collect::<String>() + summary)
}

/// Each part with its errors.
pub fn parts(server: &Server) -> BTreeMap<&'static str, Vec<String>> {
    let mut parts = server.health.parts();
    parts.entry("policies").or_default().extend(server.catalog.borrow().errors.clone());
    if let Some(expired) = server.tls.identity().filter(|identity| identity.is_expired()) {
        parts.entry("certificate").or_default().push(format!("expired at {}", expired.not_after));
    }
    let unavailable = server.options.caches.errors();
    if !unavailable.is_empty() {
        parts.insert("lookups", unavailable);
    }
    parts
}

fn health(server: &Server) -> Reply {
    let parts = parts(server);
    let word = |up| if up { "up" } else { "down" };
    let up = parts.values().all(Vec::is_empty);
    let parts: Map<_, _> = (parts.into_iter())
        .map(|(name, errors)| {
            (name.into(), json!({"status": word(errors.is_empty()), "errors": errors}))
        })
        .collect();
    reply::json(status(up), tollgate_api::json::bytes(&json!({"status": word(up), "parts": parts})))
}

fn scrape(server: &Server) -> Reply {
    if let Some(identity) = server.tls.identity() {
        METRICS.certificate_expiry.set(identity.not_after.as_second());
    }
    let parts = parts(server).into_iter().map(|(part, errors)| (part, errors.is_empty()));
    reply::with_type(StatusCode::OK, metrics::CONTENT_TYPE, METRICS.render(parts))
}

fn policies(server: &Server) -> Reply {
    let catalog = server.catalog.borrow().clone();
    let policies: Vec<_> = (catalog.routes.policies())
        .map(|policy| {
            json!({
                "name": policy.name,
                "path": policy.path,
                "phase": policy.spec.phase,
                "mode": policy.spec.mode,
                "digest": policy.module().map(|module| module.digest),
                "revision": policy.revision,
                "loadedAt": policy.loaded_at,
                "error": catalog.policy_errors.get(&policy.name),
                "shadow": server.options.shadows.report(policy, server.options.expose_decisions),
            })
        })
        .collect();
    reply::json(StatusCode::OK, tollgate_api::json::bytes(&json!({"policies": policies})))
}
