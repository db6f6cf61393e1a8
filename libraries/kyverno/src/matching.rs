//! Whether a request falls under a rule's `match` and `exclude`, or under an exception.

use tollgate_cel::Value;

use crate::error::Result;
use crate::json::Json;
use crate::scope::Scope;
use crate::wildcard::{any_matches, matches};

pub fn applies(scope: Scope) -> Result<bool> {
    // Kyverno's chart leaves ReplicaSets out. Their Deployment is judged, and would undo a change for ever.
    let is_made = scope
        .resource()
        .at("metadata")
        .at("ownerReferences")
        .items()
        .iter()
        .any(|it| it.at("controller").is_true());
    if is_made
        && scope.resource().at("kind").text() == "ReplicaSet"
        && scope.rule.at("name").text().starts_with("autogen-")
    {
        return Ok(false);
    }
    // Kyverno's tests let a rule match whatever it says of the user, unless they name one.
    let is_anonymous = scope.test.at("isAnonymous").is_true();
    Ok(selects(scope, scope.rule.at("match"), is_anonymous)?
        && !selects(scope, scope.rule.at("exclude"), false)?)
}

pub fn selects(scope: Scope, block: Value, any_user: bool) -> Result<bool> {
    let (filters, decisive) = match (block.at("any").items(), block.at("all").items()) {
        ([], []) => return fits(scope, block, any_user),
        ([], all) => (all, false),
        (any, _) => (any, true),
    };
    for filter in filters {
        if fits(scope, *filter, any_user)? == decisive {
            return Ok(decisive);
        }
    }
    Ok(!decisive)
}

/// Every filter of a block.
pub fn filters(block: Value) -> impl Iterator<Item = Value> {
    block.at("any").items().iter().chain(block.at("all").items()).copied().chain([block])
}

fn is_empty(value: Value) -> bool {
    matches!(value, Value::Null | Value::List([]) | Value::String(""))
}

/// A filter that asks nothing fits nothing.
fn fits(scope: Scope, filter: Value, any_user: bool) -> Result<bool> {
    let (object, mut has_asked) = (scope.resource(), false);
    let (metadata, is_namespace) = (object.at("metadata"), object.at("kind").text() == "Namespace");
    let name = metadata
        .at("name")
        .as_text()
        .filter(|it| !it.is_empty())
        .unwrap_or(metadata.at("generateName").text());
    let namespace =
        metadata.at("namespace").as_text().unwrap_or(scope.envelope.at("namespace").text());
    // The fields that take a look-up come last.
    let described = [
        "operations",
        "kinds",
        "name",
        "names",
        "namespaces",
        "annotations",
        "selector",
        "namespaceSelector",
    ];
    let users = ["subjects", "roles", "clusterRoles"]
        .into_iter()
        .filter(|_| !any_user)
        .map(|field| (field, filter.at(field)));
    for (field, wanted) in
        described.into_iter().map(|field| (field, filter.at("resources").at(field))).chain(users)
    {
        let holds = match field {
            _ if is_empty(wanted) => continue,
            "operations" => wanted.texts().any(|it| it == scope.operation),
            "kinds" => wanted.texts().any(|selector| is_of_kind(scope, selector)),
            "name" => matches(wanted.text(), name),
            "names" => any_matches(wanted.texts(), name),
            "namespaces" => {
                any_matches(wanted.texts(), if is_namespace { name } else { namespace })
            }
            "annotations" => has_all(metadata.at("annotations"), wanted),
            "selector" => is_selected(metadata.at("labels"), wanted),
            "namespaceSelector" => {
                !is_namespace && is_selected(scope.cluster.namespace_labels(namespace)?, wanted)
            }
            "subjects" => wanted
                .items()
                .iter()
                .any(|subject| is_subject(scope.envelope.at("userInfo"), *subject)),
            _ => scope.roles(field)?.texts().any(|role| wanted.texts().any(|it| it == role)),
        };
        if !holds {
            return Ok(false);
        }
        has_asked = true;
    }
    Ok(has_asked)
}

/// `selector` is `GROUP/VERSION/KIND/SUBRESOURCE`, as the translator writes it out.
pub fn is_of_kind(scope: Scope, selector: &str) -> bool {
    let (sub_resource, kind) = (scope.envelope.at("subResource").text(), scope.envelope.at("kind"));
    let [group, version, resource] =
        ["group", "version", "resource"].map(|it| scope.envelope.at("resource").at(it).text());
    let parent = if sub_resource.is_empty() { None } else { scope.cluster.kind(group, resource) };
    let own = [group, version, parent.unwrap_or(kind.at("kind").text()), sub_resource];
    let is_debugging = (group, resource, sub_resource) == ("", "pods", "ephemeralcontainers");
    selector
        .split('/')
        .zip(own)
        .take(if is_debugging { 3 } else { 4 })
        .all(|(pattern, part)| matches(pattern, part))
}

fn has_all(map: Value, wanted: Value) -> bool {
    wanted.members().all(|(key, value)| {
        map.members().any(|(own, text)| matches(key, own) && matches(value.text(), text.text()))
    })
}

pub fn is_selected(labels: Value, selector: Value) -> bool {
    let meets = |it: &Value| {
        let label = labels.field(it.at("key").text());
        let is_listed =
            label.is_some_and(|label| it.at("values").texts().any(|value| value == label.text()));
        match it.at("operator").text() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            operator => label.is_some() == (operator == "Exists"),
        }
    };
    has_all(labels, selector.at("matchLabels"))
        && selector.at("matchExpressions").items().iter().all(meets)
}

fn is_subject(user: Value, subject: Value) -> bool {
    let (name, username) = (subject.at("name").text(), user.at("username").text());
    match subject.at("kind").text() {
        "ServiceAccount" => matches(
            &format!("system:serviceaccount:{}:{name}", subject.at("namespace").text()),
            username,
        ),
        "Group" => user.at("groups").texts().any(|group| matches(name, group)),
        kind => kind == "User" && matches(name, username),
    }
}
