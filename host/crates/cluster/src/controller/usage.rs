//! The leader copies the ledger's counts into the status of each resource that has been used.
//!
//! It does so once in each `--requeue-interval`, apart from its loop, and for a bounded number of
//! resources. So however many requests come, a status is rewritten about once a minute.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tollgate_api::config::{ExceptionUsage, PolicyUsage};
use tollgate_api::json;
use tollgate_engine::load::{Loaded, Watched};
use tollgate_objects::Object;

use super::context::Context;
use super::counting::exception_key;
use super::status::{self, MAX_WRITES_IN_A_PASS};
use super::term::Term;
use crate::ledger::Ledger;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn keep(context: Arc<Context>, term: Term, mut ledger: watch::Receiver<Arc<Ledger>>) {
    let Some(watched) = &context.options.resources else { return };
    // By uid. A CRD of an earlier release drops the field, so the stored status cannot tell.
    let mut written = HashMap::<String, (Value, Instant)>::new();
    loop {
        sleep(context.options.requeue).await;
        if ledger.changed().await.is_err() {
            return;
        }
        if !term.is_running() {
            written.clear();
            continue;
        }
        let latest = ledger.borrow().clone();
        let loaded = context.catalog.borrow().loaded.clone();
        let mut earlier = std::mem::take(&mut written);
        let mut due = Vec::new();
        for (object, usage) in usages(watched, &loaded, &latest) {
            let Ok(tree) = json::tree::<Value>(&object) else { continue };
            let uid = tree["metadata"]["uid"].as_str().unwrap_or_default().to_owned();
            let last = earlier.remove(&uid);
            let is_known = last.as_ref().is_some_and(|(known, _)| *known == usage);
            if !is_known && tree["status"].is_object() && tree["status"]["usage"] != usage {
                due.push((last.as_ref().map(|(_, at)| *at), uid.clone(), tree, usage));
            }
            written.extend(last.map(|last| (uid, last)));
        }
        due.sort_by_key(|(last_written, ..)| *last_written);
        for (_, uid, tree, usage) in due.into_iter().take(MAX_WRITES_IN_A_PASS) {
            let mut status = tree["status"].clone();
            status["usage"] = usage.clone();
            // The loop reports a missing right, and a conflict is mended next time.
            let write = status::write(&context, &term, &tree, &status);
            if let Ok(Ok(())) = timeout(WRITE_TIMEOUT, write).await {
                written.insert(uid, (usage, Instant::now()));
            }
        }
    }
}

/// Each resource that has been used, with its `status.usage`.
fn usages(watched: &Watched, loaded: &Loaded, ledger: &Ledger) -> Vec<(Object, Value)> {
    let policies = watched.policy_objects();
    let of_policies = loaded.generations.iter().filter_map(|generation| {
        let serving = loaded.selection.of(&generation.origin()).first()?;
        let activity = ledger.policy(&serving.name, &serving.revision)?;
        let usage = PolicyUsage {
            revision: serving.revision.clone(),
            since: activity.since,
            last_matched: activity.last_matched?,
            counts: activity.counts,
        };
        Some((policies.get(&generation.name)?.clone(), json!(usage)))
    });
    let exceptions = watched.exceptions.last_known();
    let of_exceptions = exceptions.iter(None).filter_map(|object| {
        let (namespace, name) = object.names();
        let used = ledger.exception(&exception_key(namespace, name))?;
        let usage =
            ExceptionUsage { since: used.since, last_used: used.last_used?, uses: used.uses };
        Some((object.clone(), json!(usage)))
    });
    of_policies.chain(of_exceptions).collect()
}
