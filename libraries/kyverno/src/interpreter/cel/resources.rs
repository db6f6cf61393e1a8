//! The library `resource`.
//!
//! A call names its resource by an API version and a plural, or by what `ToGVR` gives. A namespaced
//! policy leaves out the namespace.

use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Map, Null, String};

use crate::interpreter::api_path::ApiPath;
use crate::interpreter::cluster::Cluster;
use crate::interpreter::error::{Result, invalid, no_overload};
use crate::interpreter::json::{self, Json};
use crate::interpreter::plan::plural_among;

pub fn call<'v>(
    cluster: Cluster,
    name: &str,
    arguments: &[Value<'v>],
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let (version, resource, rest) = match arguments {
        [String(version), String(resource), rest @ ..] => (*version, *resource, rest),
        [gvr @ Map(_), rest @ ..] => (gvr.at("apiVersion").text(), gvr.at("resource").text(), rest),
        _ => return Err(no_overload(name)),
    };
    let own = cluster.header.namespace.as_deref();
    let get = |namespace, name| cluster.find(version, resource, namespace, name);
    let list =
        |namespace, labels| list(cluster, &ApiPath::list(version, resource, namespace), labels);
    let found = match (name, rest, own) {
        ("resource.ToGVR", [], _) => return to_gvr(cluster, version, resource, arena),
        ("resource.Get", [String(namespace), String(name)], _) => get(namespace, name)?,
        ("resource.Get", [String(name)], Some(own)) => get(own, name)?,
        ("resource.List", [String(namespace)], _) => Some(list(namespace, Null)?),
        ("resource.List", [String(namespace), labels @ Map(_)], _) => {
            Some(list(namespace, *labels)?)
        }
        ("resource.List", [], Some(own)) => Some(list(own, Null)?),
        ("resource.List", [labels @ Map(_)], Some(own)) => Some(list(own, *labels)?),
        ("resource.Post", [.., review], _) if resource == "subjectaccessreviews" => {
            Some(cluster.review(review.at("spec"))?)
        }
        _ => return Err(no_overload(name)),
    };
    json::copied(found.unwrap_or(Null), arena)
}

/// The list, with only the objects that have all these labels.
fn list<'a>(cluster: Cluster<'a>, path: &ApiPath, labels: Value) -> Result<Value<'a>> {
    let whole = cluster.list(path)?;
    let is_labelled = |object: &Value| {
        let own = object.at("metadata").at("labels");
        labels.members().all(|(key, value)| own.at(key).same(value))
    };
    let items = whole.at("items").items().iter().copied().filter(is_labelled);
    let items = ("items", json::list(items, cluster.arena));
    Ok(json::map(whole.members().chain([items]), cluster.arena))
}

fn to_gvr<'v>(
    cluster: Cluster,
    version: &'v str,
    kind: &str,
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let plural =
        plural_among(cluster.header.kinds.iter().map(|(key, own)| (key, own)), version, kind);
    let plural = plural.ok_or_else(|| invalid(format!("{kind} of {version} is not known")))?;
    Ok(json::map(
        [("apiVersion", String(version)), ("resource", json::string(plural, arena))],
        arena,
    ))
}
