//! The match conditions by which an entry leaves out what must go through while Tollgate is down, or
//! whatever a team's policies say.

use std::collections::BTreeSet;

use serde_json::json;
use tollgate_api::config::{CLUSTER_ADMINS, KEPT_FROM_TEAMS, Rule, RuleOperation};

use crate::coverage::split;

/// The request's namespace in the API server's CEL, where an empty field is absent.
pub(crate) const NAMESPACE: &str = r#"(has(request.namespace) ? request.namespace : "")"#;

/// A group, and the one resource of it that is meant, or None for all.
type Target = (&'static str, Option<&'static str>);

/// What a cluster and Tollgate itself need in order to recover.
const NEVER_INTERCEPTED: [Target; 4] = [
    ("tollgate.dev", None),
    ("coordination.k8s.io", Some("leases")),
    ("authentication.k8s.io", None),
    ("authorization.k8s.io", None),
];

/// Whether every entry that Tollgate registers leaves this resource out.
pub fn is_never_intercepted(group: &str, resource: &str) -> bool {
    NEVER_INTERCEPTED
        .iter()
        .any(|(own, only)| *own == group && only.is_none_or(|it| it == resource))
}

/// None if the rules cannot reach what must never be intercepted.
pub(crate) fn for_recovery(rules: &[Rule]) -> Option<String> {
    let terms = leaving_out(&NEVER_INTERCEPTED, rules);
    (!terms.is_empty()).then(|| terms.join(" && "))
}

/// Leaves out what the `Matcher` keeps from a team. A call that fails would block it all the same.
pub(crate) fn for_a_team(rules: &[Rule]) -> String {
    let mut terms = leaving_out(&KEPT_FROM_TEAMS, rules);
    terms.push(format!(
        "!(has(request.userInfo.groups) && '{CLUSTER_ADMINS}' in request.userInfo.groups)"
    ));
    terms.join(" && ")
}

fn leaving_out(targets: &[Target], rules: &[Rule]) -> Vec<String> {
    let reached =
        targets.iter().filter(|(group, _)| rules.iter().any(|rule| rule.covers_group(group)));
    let term = |(group, resource): &Target| match resource {
        None => format!("request.resource.group != '{group}'"),
        Some(name) => format!(
            "(request.resource.group != '{group}' || request.resource.resource != '{name}')"
        ),
    };
    reached.map(term).collect()
}

/// Whether a request under these rules could choose the labels that a namespace selector sees.
///
/// When a resource named `namespaces` is written, the API server gives the selector that object's
/// own labels, whatever its group. Its author can then claim to be in `kube-system`.
pub(crate) fn can_forge_namespace_labels(rules: &[Rule]) -> bool {
    rules.iter().any(|rule| {
        let is_write = |operation: &RuleOperation| {
            !matches!(operation, RuleOperation::Delete | RuleOperation::Connect)
        };
        // The group of a custom resource has a dot.
        let may_have_them = |group: &String| matches!(&**group, "" | "*") || group.contains('.');
        let covers_them = |it: &String| matches!(split(it), ("*" | "namespaces", "" | "*"));
        rule.operations.iter().any(is_write)
            && rule.api_groups.iter().any(may_have_them)
            && rule.resources.iter().any(covers_them)
    })
}

/// Leaves out the requests in these namespaces, and those about them.
pub(crate) fn for_namespaces(names: &BTreeSet<String>) -> String {
    format!("!({NAMESPACE} in {})", json!(names))
}

/// The names that [`for_namespaces`] was given.
pub(crate) fn namespaces_in(expression: &str) -> Option<Vec<String>> {
    let (_, list) = expression.strip_suffix(')')?.rsplit_once(" in ")?;
    serde_json::from_str(list).ok()
}
