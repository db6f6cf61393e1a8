//! This module loads the entries of a `context`, each of which gives one variable.

use tollgate_cel::Value;

use super::api_path::ApiPath;
use super::error::{Result, fault, forgiven, invalid};
use super::image;
use super::json::{self, Json};
use super::scope::Scope;
use super::variables::{fill, fill_text};
use crate::document::{ApiCall, ContextEntry, Method, Source};

/// The scope with these entries, none of which is loaded yet.
pub fn enter<'a>(scope: Scope<'a>, entries: &'a [ContextEntry]) -> Scope<'a> {
    entries.iter().fold(scope, |scope, entry| scope.deferring(entry, load))
}

fn load<'a>(scope: Scope<'a>, entry: &'a ContextEntry) -> Result<Value<'a>> {
    let narrowed = |path: &'a str, found| match fill_text(scope, path)? {
        "" => Ok(found),
        path => scope.search(path, found),
    };
    match entry.source()? {
        Source::ConfigMap(source) => {
            let namespace = match fill_text(scope, &source.namespace)? {
                "" => scope.cluster.header.namespace.as_deref().unwrap_or("default"),
                named => named,
            };
            let name = fill_text(scope, &source.name)?;
            let found = scope.cluster.get("v1", "configmaps", namespace, name)?;
            Ok(json::map(["data", "metadata"].map(|field| (field, found.at(field))), scope.arena()))
        }
        Source::ImageRegistry(source) => {
            let found = image::fetch(fill_text(scope, &source.reference)?)?;
            narrowed(&source.jmes_path, json::from_tree(&found, scope.arena())?)
        }
        Source::ApiCall(source) => {
            let default = json::open(source.default.as_ref(), scope.arena())?;
            narrowed(&source.jmes_path, or_default(call(scope, source), default)?)
        }
        Source::Variable(source) => {
            let default = fill(scope, source.default.as_ref())?;
            let found = match (&source.value, fill_text(scope, &source.jmes_path)?) {
                (None, "") => Ok(default),
                (None, path) => {
                    scope.query(path).map(|found| if found.is_null() { default } else { found })
                }
                (Some(value), _) => narrowed(&source.jmes_path, fill(scope, Some(value))?),
            };
            Some(or_default(found, default)?)
                .filter(|it| !it.is_null())
                .ok_or_else(|| invalid("it is null, and has no default"))
        }
    }
}

fn call<'a>(scope: Scope<'a>, call: &'a ApiCall) -> Result<Value<'a>> {
    if call.method == Method::Post {
        let spec = call.data.iter().find(|datum| datum.key == "spec");
        return scope.cluster.review(fill(scope, spec.map(|datum| &datum.value))?);
    }
    let path = ApiPath::parse(fill_text(scope, &call.url_path)?).map_err(fault)?;
    match path.name {
        Some(name) => scope.cluster.get(&path.api_version, path.resource, path.namespace, name),
        None => scope.cluster.list(&path),
    }
}

fn or_default<'a>(found: Result<Value<'a>>, default: Value<'a>) -> Result<Value<'a>> {
    if default.is_null() { found } else { Ok(forgiven(found)?.unwrap_or(default)) }
}
