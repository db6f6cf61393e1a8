//! Whether a request falls under a rule's `match` and `exclude`, or under an exception.

use std::collections::BTreeMap;

use tollgate_cel::Value;
use tollgate_kubernetes::wildcard::matches;

use super::cluster::RoleKind;
use super::error::Result;
use super::json::Json;
use super::scope::Scope;
use crate::document::{LabelSelector, Match, Resources, Subject, SubjectKind, autogen};

pub fn applies(scope: Scope) -> Result<bool> {
    // Kyverno's chart leaves ReplicaSets out. Their Deployment is judged, and would undo a change for ever.
    if autogen::is_copy(scope.rule.name) && is_controlled_replica_set(scope.resource()) {
        return Ok(false);
    }
    let Some(matching) = &scope.rule.details.matching else {
        // The rule was chosen by its kinds.
        let mut operations = scope.rule.operations.children();
        return Ok(scope.rule.operations.is_empty()
            || operations.any(|operation| operation.text() == scope.operation));
    };
    // Kyverno's tests let a rule match whatever it says of the user, unless they name one.
    let is_anonymous = scope.test.at("isAnonymous").is_true();
    Ok(selects(scope, &matching.r#match, is_anonymous)?
        && !selects(scope, &matching.exclude, false)?)
}

fn is_controlled_replica_set(object: Value) -> bool {
    let owners = object.at("metadata").at("ownerReferences").items();
    object.at("kind").text() == "ReplicaSet"
        && owners.iter().any(|it| it.at("controller").is_true())
}

/// A Namespace is not within itself, although its requests carry its name.
pub fn is_within(scope: Scope, namespace: &str) -> bool {
    let resource = scope.envelope.at("resource");
    let is_namespace =
        resource.at("group").text().is_empty() && resource.at("resource").text() == "namespaces";
    !is_namespace && scope.envelope.at("namespace").text() == namespace
}

pub fn selects(scope: Scope, block: &Match, any_user: bool) -> Result<bool> {
    let needs_all = block.any.is_empty();
    for filter in block.filters() {
        if fits(scope, filter, any_user)? != needs_all {
            return Ok(!needs_all);
        }
    }
    Ok(needs_all)
}

/// A filter that asks nothing fits nothing.
fn fits(scope: Scope, filter: &Match, any_user: bool) -> Result<bool> {
    if any_user || !filter.asks_for_user() {
        return Ok(!filter.resources.is_blank() && describes(scope, &filter.resources)?);
    }
    let user = scope.envelope.at("userInfo");
    let is_bound = |kind, wanted: &[String]| -> Result<bool> {
        Ok(wanted.is_empty()
            || scope.roles(kind)?.texts().any(|role| wanted.iter().any(|it| it == role)))
    };
    Ok(describes(scope, &filter.resources)?
        && any_if_given(&filter.subjects, |subject| is_subject(user, subject))
        && is_bound(RoleKind::Role, &filter.roles)?
        && is_bound(RoleKind::ClusterRole, &filter.cluster_roles)?)
}

fn any_if_given<T>(wanted: &[T], holds: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(holds)
}

fn describes(scope: Scope, wanted: &Resources) -> Result<bool> {
    let metadata = scope.resource().at("metadata");
    let is_namespace = scope.resource().at("kind").text() == "Namespace";
    let name = match metadata.at("name").text() {
        "" => metadata.at("generateName").text(),
        name => name,
    };
    let namespace =
        metadata.at("namespace").as_text().unwrap_or(scope.envelope.at("namespace").text());
    let place = if is_namespace { name } else { namespace };
    let is_described = any_if_given(&wanted.operations, |it| it.as_str() == scope.operation)
        && any_if_given(&wanted.kinds, |it| scope.kind.is(it.as_str()))
        && (wanted.name.is_empty() || matches(&wanted.name, name))
        && any_if_given(&wanted.names, |glob| matches(glob, name))
        && any_if_given(&wanted.namespaces, |glob| matches(glob, place))
        && wanted.annotations.iter().all(|all| has_all(metadata.at("annotations"), all))
        && wanted.selector.iter().all(|selector| is_selected(metadata.at("labels"), selector));
    // This takes a look-up, and so comes last.
    match &wanted.namespace_selector {
        Some(selector) if is_described => {
            Ok(!is_namespace && is_selected(scope.cluster.namespace_labels(namespace)?, selector))
        }
        _ => Ok(is_described),
    }
}

fn has_all(map: Value, wanted: &BTreeMap<String, String>) -> bool {
    wanted.iter().all(|(key, value)| {
        map.members().any(|(own, text)| matches(key, own) && matches(value, text.text()))
    })
}

/// Unlike Kubernetes, Kyverno takes wildcards in `matchLabels`.
pub fn is_selected(labels: Value, LabelSelector(selector): &LabelSelector) -> bool {
    let mut requirements = selector.match_expressions.iter();
    has_all(labels, &selector.match_labels)
        && requirements.all(|it| it.is_met_by(labels.field(&it.key).map(Json::text)))
}

fn is_subject(user: Value, Subject { kind, name, namespace, .. }: &Subject) -> bool {
    let username = user.at("username").text();
    match kind {
        SubjectKind::User => matches(name, username),
        SubjectKind::Group => user.at("groups").texts().any(|group| matches(name, group)),
        SubjectKind::ServiceAccount => {
            matches(&format!("system:serviceaccount:{namespace}:{name}"), username)
        }
    }
}
