//! Kubewarden's calls about the cluster: its objects, and who may do what.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::json;
use tollgate_api::review::Fault;

use super::failure::{Reply, parse, told};
use super::selectors::Selectors;
use crate::lookup::Grants;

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
    field_masks: Vec<String>,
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
    Ok(masked(&found.ok_or_else(absent)?, &field_masks)?.into_owned())
}

pub fn list(payload: &[u8], grants: &Grants) -> Reply {
    let query: Query = parse(payload)?;
    let [labels, fields] =
        [&query.label_selector, &query.field_selector].map(|it| it.as_deref().unwrap_or_default());
    let selection = Selectors::parse(labels, fields).map_err(told)?;
    let objects = grants.list(&query.api_version, &query.kind, query.namespace.as_deref())?;
    crate::sized_work(objects.iter().map(|object| object.len()).sum(), || {
        let selected = objects.iter().filter(|each| selection.holds(each));
        let items =
            selected.map(|each| masked(each, &query.field_masks)).collect::<Result<Vec<_>, _>>()?;
        let (version, kind) = (json!(query.api_version), json!(format!("{}List", query.kind)));
        let head = format!(r#"{{"apiVersion":{version},"kind":{kind},"metadata":{{}},"items":["#);
        Ok([head.as_bytes(), &items.join(&b','), b"]}"].concat())
    })
}

pub async fn can_i(payload: &[u8], grants: &Grants) -> Reply {
    let AccessQuery { subject_access_review: mut review, disable_cache } = parse(payload)?;
    review.resource_attributes.retain(|_, value| !value.is_null());
    let mut spec = json!({"user": review.user, "resourceAttributes": review.resource_attributes});
    if let Some(groups) = review.groups {
        spec["groups"] = groups.into();
    }
    Ok(grants.authorize(&json::bytes(&spec), disable_cache).await?.into())
}

/// The object with only its type and the dotted paths of `masks`, or whole if there is none.
fn masked<'a>(object: &'a [u8], masks: &[String]) -> Result<Cow<'a, [u8]>, Fault> {
    if masks.is_empty() {
        return Ok(object.into());
    }
    let mut tree: Value = json::tree(object)?;
    let masks = masks.iter().map(String::as_str).chain(["apiVersion", "kind"]);
    if let Some(members) = tree.as_object_mut() {
        keep(members, &masks.collect::<Vec<_>>());
        // A policy's typed object must have this.
        members.entry("metadata").or_insert(json!({}));
    }
    Ok(json::bytes(&tree).into())
}

fn keep(members: &mut Map<String, Value>, masks: &[&str]) {
    members.retain(|key, value| {
        let below: Vec<_> = masks
            .iter()
            .filter_map(|it| it.strip_prefix(key.as_str())?.strip_prefix('.'))
            .collect();
        if masks.contains(&key.as_str()) || below.is_empty() {
            return masks.contains(&key.as_str());
        }
        let items = if let Value::Array(items) = value {
            &mut items[..]
        } else {
            std::slice::from_mut(value)
        };
        items.iter_mut().filter_map(Value::as_object_mut).for_each(|inner| keep(inner, &below));
        true
    });
}
