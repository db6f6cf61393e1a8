//! This module answers probes on both ports, and status and metrics on the health port only.

use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::{Map, json};
use tollgate_engine::load::outline;
use tollgate_engine::metrics::{self, METRICS};
use tollgate_plan::{Progress, Retiring};

use crate::reply::{self, Reply};
use crate::state::{Peer, Server};
use crate::{problems, ui};

/// None if the request is for a policy.
pub fn answer(server: &Server, peer: Peer, request: &Request<Incoming>) -> Option<Reply> {
    let route: fn(&Server, Option<&str>) -> Reply = match (request.uri().path(), peer) {
        ("/" | "/healthz" | "/livez", _) => |_, _| reply::text(StatusCode::OK, "ok"),
        ("/readyz", _) => readiness,
        ("/health", _) => |server, _| health(server),
        ("/policies", Peer::HealthPort) => |server, _| policies(server),
        ("/ui" | "/ui/", Peer::HealthPort) => |server, _| ui::page(server),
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

fn health(server: &Server) -> Reply {
    let parts = problems::by_part(server);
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
    METRICS.paused(&server.catalog.borrow().plan.paused);
    let stores = server.options.caches.stores().into_iter();
    let staleness =
        stores.map(|store| (store.kind.clone(), store.staleness().unwrap_or_default().1)).collect();
    let parts =
        problems::by_part(server).into_iter().map(|(part, errors)| (part, errors.is_empty()));
    reply::with_type(StatusCode::OK, metrics::CONTENT_TYPE, METRICS.render(parts, staleness))
}

fn policies(server: &Server) -> Reply {
    let catalog = server.catalog.borrow().clone();
    let plan = &catalog.plan;
    let layout = &plan.selection.layout;
    let policies: Vec<_> = (catalog.loaded.policies.iter().zip(layout.placed()))
        .map(|(policy, (_, chain))| {
            let assessment = policy.assessment();
            let findings = assessment.findings.iter().map(outline::of_finding);
            json!({
                "name": policy.name,
                "path": policy.path,
                "sharedPath": chain.shared_path,
                "state": match plan.paused.contains(&chain.phase) {
                    true => Progress::Paused.to_string(),
                    false if assessment.is_never_called => "never called".into(),
                    false => plan.progress[&policy.name].to_string(),
                },
                "phase": policy.spec.phase,
                "mode": policy.spec.mode,
                "modes": policy.spec.modes,
                "overlays": policy.spec.overlays,
                "digest": policy.module().map(|module| module.digest),
                "revision": policy.revision,
                "loadedAt": policy.loaded_at,
                "error": plan.selection.errors.get(&policy.name).cloned().or_else(|| Some(policy.check_lookups().err()?.to_string())),
                "findings": findings.chain(assessment.waiting()).collect::<Vec<_>>(),
                "shadow": server.options.shadows.report(policy, server.options.expose_decisions),
            })
        })
        .collect();
    let retiring = plan.retiring.iter().map(|Retiring { version, path, awaited, .. }| {
        json!({"name": version.name, "path": path, "mode": version.spec.mode, "revision": version.revision, "waitingFor": awaited})
    });
    let retiring: Vec<_> = retiring.collect();
    reply::json(
        StatusCode::OK,
        tollgate_api::json::bytes(&json!({"policies": policies, "retiring": retiring})),
    )
}
