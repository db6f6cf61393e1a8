//! This module gathers what is wrong with the server, for `/health`, the metrics and the status page.
//!
//! Anyone who can reach the pod can read those, so no message here may quote a setting.

use std::collections::BTreeMap;

use tollgate_engine::load::Watched;

use crate::state::Server;

/// The errors of each part. A part with none is up.
pub fn by_part(server: &Server) -> BTreeMap<&'static str, Vec<String>> {
    let mut parts = server.health.parts();
    let catalog = server.catalog.borrow().clone();
    parts.entry("policies").or_default().extend(catalog.loaded.outlines.clone());
    if let Some(expired) = server.tls.identity().filter(|identity| identity.is_expired()) {
        parts.entry("certificate").or_default().push(format!("expired at {}", expired.not_after));
    }
    let stores = server.options.caches.stores();
    let paused = |phase| {
        format!("the webhooks that {phase} are paused; remove the annotation tollgate.dev/paused")
    };
    let listed_only_while_down = [
        ("lookups", stores.iter().filter_map(|store| store.problem()).collect()),
        ("resources", unfollowed_resources(server)),
        ("sigstore", server.options.trusted_root.problems()),
        ("registration", catalog.stale_paths()),
        ("enforcement", catalog.plan.paused.iter().map(paused).collect()),
    ];
    parts.extend(listed_only_while_down.into_iter().filter(|(_, errors)| !errors.is_empty()));
    parts
}

fn unfollowed_resources(server: &Server) -> Vec<String> {
    let stores = server.options.resources.iter().flat_map(Watched::stores);
    let problems = stores.filter_map(|store| {
        let (cause, _) = store.staleness()?;
        Some(format!("cannot follow the {} resources: {cause}", store.kind.kind))
    });
    problems.collect()
}
