//! The leader records the last good version of each followed resource, for replicas that start later.
//! It writes nothing to the engine's own resources.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use serde_json::json;
use tollgate_api::json;
use tollgate_engine::load::followed::Record;
use tollgate_plan::Service;

use super::context::Context;
use super::error::{ControllerError, Doing};
use super::pass::Pass;
use super::status::MAX_WRITES_IN_A_PASS;
use super::term::Term;
use crate::resources::records::{LABEL, name, stem};

const WRITES_AT_ONCE: usize = 10;

pub async fn keep(context: &Context, term: &Term, pass: &mut Pass) {
    let store = context.options.resources.as_ref().and_then(|it| it.followed.records.as_ref());
    let Some((store, service)) = store.zip(context.options.service.as_ref()) else { return };
    let loaded = context.catalog.borrow().loaded.clone();
    if !loaded.has_all_records || store.staleness().is_some() {
        return;
    }
    let objects = store.last_known();
    let wanted: BTreeMap<_, _> =
        loaded.records.values().map(|it| (name(service, it), it)).collect();
    let mut missing = Vec::from_iter(&wanted);
    missing.retain(|(name, _)| objects.get(&service.namespace, name).is_none());
    // An earlier record goes only once the one that replaces it is there.
    let awaited: HashSet<_> = missing.iter().map(|(name, _)| stem(name)).collect();
    let stored = objects.iter(None).map(|it| it.names().1);
    let unwanted = stored.filter(|it| !wanted.contains_key(*it) && !awaited.contains(stem(it)));
    let unwanted: Vec<_> = unwanted.collect();

    let api = Api::namespaced(context.client.clone(), &service.namespace);
    let mut writes = 0;
    if !missing.is_empty() {
        let numbers =
            objects.iter(None).filter_map(|it| json::tree(json::member(it, "revision")?).ok());
        let number = numbers.max().unwrap_or(0_i64).saturating_add(1);
        for some in missing.chunks(WRITES_AT_ONCE) {
            let made = some
                .iter()
                .map(|(name, it)| create(&api, term, revision(service, name, it, number)));
            writes += join_all(made).await.into_iter().filter_map(|it| pass.note(it)).count();
            if writes >= MAX_WRITES_IN_A_PASS {
                return pass.again_in(Duration::ZERO);
            }
        }
    }
    for some in unwanted.chunks(WRITES_AT_ONCE) {
        let deleted = some.iter().map(|name| delete(&api, term, name));
        writes += join_all(deleted).await.into_iter().filter_map(|it| pass.note(it)).count();
        if writes >= MAX_WRITES_IN_A_PASS {
            return pass.again_in(Duration::ZERO);
        }
    }
}

fn revision(service: &Service, name: &str, record: &Record, number: i64) -> ControllerRevision {
    ControllerRevision {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some([(LABEL.to_owned(), service.name.clone())].into()),
            ..ObjectMeta::default()
        },
        revision: number,
        data: Some(RawExtension(json!(record))),
    }
}

async fn create(
    api: &Api<ControllerRevision>,
    term: &Term,
    revision: ControllerRevision,
) -> Result<(), ControllerError> {
    term.check()?;
    match api.create(&PostParams::default(), &revision).await {
        // The watch has yet to show an earlier pass's write.
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
        other => other.doing("record the last good version of", "a followed resource").map(drop),
    }
}

async fn delete(
    api: &Api<ControllerRevision>,
    term: &Term,
    name: &str,
) -> Result<(), ControllerError> {
    term.check()?;
    match api.delete(name, &DeleteParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        other => other.doing("delete", format!("ControllerRevision {name}")).map(drop),
    }
}
