//! Kubewarden's calls about the cluster: its objects, and who may do what.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::json;
use tollgate_api::review::Fault;

use super::failure::{Reply, parse, told};
use super::selectors::Selectors;
use crate::lookup::Grants;

/// How long a list is worked on before other tasks get a turn.
const SLICE: Duration = Duration::from_millis(1);

/// Dotted paths to the fields that a module wants.
type Masks = BTreeSet<String>;

#[derive(Deserialize)]
struct Query {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    #[serde(default)]
    name: String,
    label_selector: Option<String>,
    field_selector: Option<String>,
    #[serde(default)]
    disable_cache: bool,
    #[serde(default, deserialize_with = "json::or_default")]
    field_masks: Masks,
}

#[derive(Deserialize)]
struct AccessQuery {
    subject_access_review: Review,
    #[serde(default)]
    disable_cache: bool,
}

#[derive(Deserialize)]
struct Review {
    user: String,
    groups: Option<Vec<String>>,
    resource_attributes: Map<String, Value>,
}

pub async fn get(payload: &[u8], grants: &Grants) -> Reply {
    let Query { api_version, kind, namespace, name, disable_cache, field_masks, .. } =
        parse(payload)?;
    // Kubewarden ignores a namespace given for a cluster-scoped kind.
    let found = match grants.get(&api_version, &kind, namespace.as_deref(), &name)? {
        _ if disable_cache => {
            let kind = LookupKind { api_version: api_version.clone(), kind: kind.clone() };
            grants.latest(kind, namespace.clone().unwrap_or_default(), name.clone()).await?
        }
        None if grants.rights().confined_to.is_none() => {
            grants.get(&api_version, &kind, None, &name)?
        }
        found => found,
    };
    // Policies tell "not found" from other errors by these words.
    let absent = || {
        told(format!(
            "Cannot find {api_version}/{kind} named '{name}' inside of namespace '{namespace:?}'"
        ))
    };
    let found = found.ok_or_else(absent)?;
    Ok(crate::sized_work(found.len(), || masked(&found, &field_masks))?.into_owned())
}

/// The work grows with the cluster, so it yields often, and the meter can then end it. The reply
/// may not outgrow the guest's `memory_limit`.
pub async fn list(payload: &[u8], grants: &Grants, memory_limit: usize) -> Reply {
    let query: Query = parse(payload)?;
    let [labels, fields] =
        [&query.label_selector, &query.field_selector].map(|it| it.as_deref().unwrap_or_default());
    let selection = Selectors::parse(labels, fields).map_err(told)?;
    let objects = grants.list(&query.api_version, &query.kind, query.namespace.as_deref())?;
    let version = json!(query.api_version);
    let kind = json!(format!("{}List", query.kind));
    let head = format!(r#"{{"apiVersion":{version},"kind":{kind},"metadata":{{}},"items":["#);
    let mut reply = head.into_bytes();
    let mut slice_began = Instant::now();
    for object in objects {
        let item = crate::sized_work(object.len(), || {
            selection.holds(&object).then(|| masked(&object, &query.field_masks)).transpose()
        })?;
        if let Some(item) = item {
            if !reply.ends_with(b"[") {
                reply.push(b',');
            }
            reply.extend_from_slice(&item);
        }
        if reply.len() > memory_limit {
            return Err(Fault::Memory(memory_limit).into());
        }
        if slice_began.elapsed() >= SLICE {
            tokio::task::yield_now().await;
            slice_began = Instant::now();
        }
    }
    reply.extend_from_slice(b"]}");
    Ok(reply)
}

pub async fn can_i(payload: &[u8], grants: &Grants) -> Reply {
    let AccessQuery { subject_access_review: mut review, disable_cache } = parse(payload)?;
    review.resource_attributes.retain(|_, value| !value.is_null());
    let mut spec = json!({"user": review.user, "resourceAttributes": review.resource_attributes});
    if let Some(groups) = review.groups {
        spec["groups"] = groups.into();
    }
    Ok(grants.capabilities().authorize(&json::bytes(&spec), disable_cache).await?.into())
}

/// The object with only its type and the dotted paths of `masks`, or whole if there is none.
fn masked<'a>(object: &'a [u8], masks: &Masks) -> Result<Cow<'a, [u8]>, Fault> {
    if masks.is_empty() {
        return Ok(object.into());
    }
    let mut tree: Value = json::tree(object)?;
    if let Some(members) = tree.as_object_mut() {
        keep(members, "", masks);
        // A policy's typed object must have this.
        members.entry("metadata").or_insert(json!({}));
    }
    Ok(json::bytes(&tree).into())
}

/// Keeps the members that a mask names or leads through. `prefix` is the path to them, with its dot.
fn keep(members: &mut Map<String, Value>, prefix: &str, masks: &Masks) {
    members.retain(|key, value| {
        let mut path = format!("{prefix}{key}");
        if masks.contains(&path) || path == "apiVersion" || path == "kind" {
            return true;
        }
        path.push('.');
        let mut later = masks.range::<str, _>((Bound::Included(&*path), Bound::Unbounded));
        if !later.next().is_some_and(|mask| mask.starts_with(&path)) {
            return false;
        }
        let items = match value {
            Value::Array(items) => &mut items[..],
            single => std::slice::from_mut(single),
        };
        items.iter_mut().filter_map(Value::as_object_mut).for_each(|it| keep(it, &path, masks));
        true
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_keep_their_paths_through_lists_and_dotted_keys() {
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "status": {},
            "metadata": {"name": "a", "labels": {"a.io/b": "1", "a": "2", "c": "3"}},
            "spec": {"containers": [{"name": "x", "image": "y", "kind": "z"}], "container": 1},
        });
        let masks = ["metadata.labels.a.io/b", "spec.containers.image", "statu"].map(String::from);
        let kept = masked(&json::bytes(&pod), &masks.into()).unwrap().into_owned();
        let expected = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"labels": {"a.io/b": "1", "a": "2"}},
            "spec": {"containers": [{"image": "y"}]},
        });
        assert_eq!(serde_json::from_slice::<Value>(&kept).unwrap(), expected);
    }
}
