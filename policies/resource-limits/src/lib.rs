//! Requires resource limits, and caps them.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_sdk::prelude::*;
use tollgate_sdk::{Location, Quantity};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    max: BTreeMap<String, Quantity>,
    require: BTreeSet<String>,
}

impl Settings {
    /// A container with no limit would pass any maximum, if it can use the resource without one.
    fn needs_limit(&self, resource: &str) -> bool {
        self.require.contains(resource) || (self.max.contains_key(resource) && is_shared(resource))
    }
}

/// Whether a container gets this resource without asking. It gets no huge pages or devices.
fn is_shared(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory" | "ephemeral-storage")
}

#[derive(Deserialize)]
struct Pod {
    spec: Option<Spec>,
}

/// Ephemeral containers are left out: Kubernetes forbids them any resources.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    resources: Option<Resources>,
}

#[derive(Deserialize)]
struct Container {
    #[serde(default)]
    name: String,
    resources: Option<Resources>,
}

/// Amounts stay JSON, so that a malformed one is a denial that names its container.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: Value,
    requests: Value,
}

#[policy(
    validate,
    rule(
        groups = [""],
        versions = ["v1"],
        resources = ["pods", "pods/resize", "replicationcontrollers"],
        operations = [CREATE, UPDATE],
    ),
    rule(
        groups = ["apps"],
        versions = ["v1"],
        resources = ["daemonsets", "deployments", "replicasets", "statefulsets"],
        operations = [CREATE, UPDATE],
    ),
    rule(
        groups = ["batch"],
        versions = ["v1"],
        resources = ["cronjobs", "jobs"],
        operations = [CREATE, UPDATE],
    ),
    check = check,
    settings_schema = "settings.schema.json",
    reads_pod = [
        "/spec/resources/limits",
        "/spec/containers/name",
        "/spec/containers/resources/limits",
        "/spec/containers/resources/requests",
        "/spec/initContainers/name",
        "/spec/initContainers/resources/limits",
        "/spec/initContainers/resources/requests",
    ],
)]
fn resource_limits(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(pod) = request.pod::<Pod>()? else { return Ok(allow()) };
    let Some(spec) = pod.value.spec else { return Ok(allow()) };
    let pod_limits = spec.resources.unwrap_or_default().limits;
    let resources: BTreeSet<_> = settings.max.keys().chain(&settings.require).collect();

    let mut violations = Vec::new();
    for container in pod.location.containers(spec.containers, spec.init_containers, None) {
        let Container { name, resources: own } = container.value;
        let own = own.unwrap_or_default();
        for resource in &resources {
            let mut report = |at: Location, list: &str, problem: String| {
                violations.push(format!(
                    "container {name:?}: {} {problem}",
                    at.field(&format!("{list}.{resource}"))
                ));
            };
            let max = settings.max.get(*resource);
            // A container with no limit of its own is bound by the pod's.
            let (at, list, limit) =
                match (limit(&own.limits, resource), limit(&pod_limits, resource)) {
                    (None, Some(shared)) => (pod.location, "spec.resources.limits", Some(shared)),
                    (limit, _) => (container.location, "resources.limits", limit),
                };
            if let Some(problem) = limit.and_then(|limit| excess(limit, max)) {
                report(at, list, problem);
            } else if limit.is_none() && settings.needs_limit(resource) {
                let cap = max.map(|max| format!(" and at most {max}")).unwrap_or_default();
                report(at, list, format!("is required, above zero{cap}"));
            }
            if let Some(problem) = excess(&own.requests[resource], max) {
                report(container.location, "resources.requests", problem);
            }
        }
    }
    request.judge_pod(violations)
}

/// To the kubelet, a limit of zero on a shared resource is no limit.
fn limit<'a>(limits: &'a Value, resource: &str) -> Option<&'a Value> {
    let limit = limits.get(resource).filter(|limit| !limit.is_null())?;
    let unlimited = is_shared(resource) && Quantity::deserialize(limit).is_ok_and(|q| q.is_zero());
    (!unlimited).then_some(limit)
}

fn excess(amount: &Value, max: Option<&Quantity>) -> Option<String> {
    match Option::<Quantity>::deserialize(amount) {
        Ok(amount) => {
            let amount = amount?;
            let max = max?;
            (amount > *max).then(|| format!("is {amount} and must be at most {max}"))
        }
        Err(error) => Some(format!("is malformed: {error}")),
    }
}

fn check(settings: &Settings) -> Result<()> {
    if settings.max.is_empty() && settings.require.is_empty() {
        return Err("nothing to check: set max or require".into());
    }
    if let Some((resource, _)) = settings.max.iter().find(|(_, max)| max.is_negative()) {
        return Err(format!("max.{resource} is negative").into());
    }
    // A misspelt name would match nothing, and so cap nothing.
    let known =
        |name: &&String| is_shared(name) || name.starts_with("hugepages-") || name.contains('/');
    match settings.max.keys().chain(&settings.require).find(|name| !known(name)) {
        Some(name) => Err(format!(
            "{name:?} is not a resource: expected cpu, memory, ephemeral-storage, hugepages-SIZE or DOMAIN/NAME"
        )
        .into()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
