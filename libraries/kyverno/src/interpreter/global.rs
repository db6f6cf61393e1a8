//! The data of a GlobalContextEntry. It is read when a request needs it, and is not kept.

use tollgate_cel::Value;

use super::api_path::ApiPath;
use super::cluster::Cluster;
use super::error::{Result, invalid};
use super::json::{self, Json};
use super::scope::Scope;
use super::service;
use crate::document::{GlobalCall, GlobalEntry, GlobalSource, Method, map_of};

pub struct Data<'a> {
    pub value: Value<'a>,
    /// Whether Kyverno has it from a call, and so holds every number in it as a double.
    pub is_decoded: bool,
}

/// The entry and the projection that a `globalReference` names.
pub fn split(reference: &str) -> (&str, &str) {
    let mut names = reference.split('.');
    (names.next().unwrap_or_default(), names.next().unwrap_or_default())
}

/// None if there is no such entry. The empty projection is all of the data.
pub fn get<'a>(scope: Scope<'a>, name: &str, projection: &str) -> Result<Option<Data<'a>>> {
    let cluster = *scope.cluster;
    if let Some(given) = scope.test.at("globalContext").field(name) {
        let value = of_test(cluster, given, projection)?;
        return Ok(Some(Data { value, is_decoded: false }));
    }
    let Some((_, spec)) = cluster.header.globals.iter().find(|(own, _)| own == name) else {
        return Ok(None);
    };
    let entry = GlobalEntry::read(&spec.tree())?;
    let whole = match entry.source()? {
        GlobalSource::Resource(it) => cluster
            .list(&ApiPath::list(&it.api_version(), &it.resource, &it.namespace))?
            .at("items"),
        GlobalSource::Call(call) => answer(cluster, call)?,
    };
    let value = match entry.projections.iter().find(|it| it.name == projection) {
        _ if projection.is_empty() => whole,
        Some(found) => cluster.search(&found.jmes_path, whole)?,
        None => return Err(no_projection(projection)),
    };
    let is_decoded = entry.api_call.is_some();
    if is_decoded && value.is_null() {
        return Err(invalid("no data available"));
    }
    Ok(Some(Data { value, is_decoded }))
}

fn answer<'a>(cluster: Cluster<'a>, call: &GlobalCall) -> Result<Value<'a>> {
    let Some(service) = &call.service else { return cluster.read(&call.url_path) };
    let body = json::from_tree(&map_of(&call.data), cluster.arena)?;
    let service = json::from_tree(&service.tree(), cluster.arena)?;
    service::call(cluster, service, (call.method == Method::Post).then_some(body))
}

/// A test's entry has `data`, and may narrow it by a `fieldPath` and then by `projections`.
fn of_test<'a>(cluster: Cluster<'a>, given: Value<'a>, projection: &str) -> Result<Value<'a>> {
    let mut value = match given.at("fieldPath").text() {
        "" => given.at("data"),
        path => cluster.search(path, given.at("data"))?,
    };
    let mut projected = Vec::new();
    for each in given.at("projections").items() {
        projected.push((each.at("name").text(), cluster.search(each.at("path").text(), value)?));
    }
    if !projected.is_empty() {
        value = json::map(projected, cluster.arena);
    }
    match projection {
        "" => Ok(value),
        name => value.field(name).ok_or_else(|| no_projection(name)),
    }
}

fn no_projection(name: &str) -> super::Error {
    invalid(format!("projection {name:?} not found"))
}
