//! This module gathers what is wrong with the server, for `/health`, the metrics, the status
//! page and `tollgate status`.
//!
//! Anyone who can reach the pod can read those, so no message here may quote a setting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tollgate_cluster::controller::REPLICA_HEALTH_PART;
use tollgate_engine::load::Watched;

use crate::state::Server;

/// An error is announced once it has lasted this long. Most that end sooner are part of a change.
const LASTING: Duration = Duration::from_secs(3);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// A replica's Lease tells of these already, the last by not being renewed.
const ANNOUNCED_PARTS: [&str; 3] = ["policies", "enforcement", REPLICA_HEALTH_PART];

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

/// Keeps `troubles` current with the errors that `tollgate status` could not otherwise know of.
pub async fn keep_announcing(server: Arc<Server>, troubles: watch::Sender<Vec<String>>) {
    let mut down_since = BTreeMap::new();
    loop {
        let mut down = by_part(&server);
        down.retain(|part, errors| !errors.is_empty() && !ANNOUNCED_PARTS.contains(part));
        down_since.retain(|part, _| down.contains_key(part));
        down.retain(|part, _| {
            down_since.entry(*part).or_insert_with(Instant::now).elapsed() >= LASTING
        });
        let lasting = Vec::from_iter(down.into_values().flatten());
        if *troubles.borrow() != lasting {
            troubles.send_replace(lasting);
        }
        sleep(CHECK_INTERVAL).await;
    }
}

fn unfollowed_resources(server: &Server) -> Vec<String> {
    let stores = server.options.resources.iter().flat_map(Watched::stores);
    let problems = stores.filter_map(|store| {
        let (cause, _) = store.staleness()?;
        Some(format!("cannot follow the {} resources: {cause}", store.kind.kind))
    });
    problems.collect()
}
