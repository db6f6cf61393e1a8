//! This module works out what follows from a pod's requests and limits: their defaults, and its
//! quality of service.

use serde_json::{Map, Value};
use tollgate_kubernetes::quantity;

use super::fields::{default_entries, entries, is_zero, items, items_mut, set, text};

const CPU_AND_MEMORY: [&str; 2] = ["cpu", "memory"];

/// A request that is not given is the limit, or for the whole pod the sum of its containers'.
pub fn fill_in(spec: &mut Value) {
    for list in ["containers", "initContainers"] {
        for resources in items_mut(spec, list).filter_map(|it| it.get_mut("resources")) {
            let limits = resources["limits"].clone();
            default_entries(resources, "requests", &limits);
        }
    }
    let mut own = spec["resources"].clone();
    if is_zero(&own) {
        return;
    }
    if !is_zero(&own["limits"]) || !is_zero(&own["requests"]) {
        let is_unrequested = |name: &str| is_huge_pages(name) && own["requests"][name].is_null();
        let limits = totals(spec, "limits", is_unrequested);
        default_entries(&mut own, "limits", &limits);
    }
    if !is_zero(&own["limits"]) {
        let requests = totals(spec, "requests", |name| CPU_AND_MEMORY.contains(&name));
        default_entries(&mut own, "requests", &requests);
        let limits = entries(&own["limits"])
            .filter(|(name, _)| CPU_AND_MEMORY.contains(&name.as_str()) || is_huge_pages(name));
        let limits = limits.map(|(name, amount)| (name.clone(), amount.clone())).collect();
        default_entries(&mut own, "requests", &Value::Object(limits));
    }
    set(spec, "resources", own);
}

fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

fn amount(quantity: &Value) -> i128 {
    quantity::billionths(text(quantity)).unwrap_or_default()
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["containers"]).iter().chain(items(&spec["initContainers"]))
}

/// The most of each wanted resource that the containers need at one time. `side` is `requests` or
/// `limits`.
fn totals(spec: &Value, side: &str, is_wanted: impl Fn(&str) -> bool) -> Value {
    let mut running = Map::new();
    let mut sidecars = Map::new();
    let mut starting = Map::new();
    let add = |sum: &mut Map<String, Value>, name: &String, more: &Value| {
        let total = sum.get(name).map_or_else(|| more.clone(), |earlier| plus(earlier, more));
        sum.insert(name.clone(), total);
    };
    let raise = |peak: &mut Map<String, Value>, name: &String, to: Value| {
        if peak.get(name).is_none_or(|earlier| amount(&to) > amount(earlier)) {
            peak.insert(name.clone(), to);
        }
    };
    let app_containers = items(&spec["containers"]).len();
    for (index, container) in containers(spec).enumerate() {
        let wanted = entries(&container["resources"][side]).filter(|(name, _)| is_wanted(name));
        for (name, own) in wanted {
            if index < app_containers {
                add(&mut running, name, own);
            } else if container["restartPolicy"] == "Always" {
                add(&mut running, name, own);
                add(&mut sidecars, name, own);
            } else {
                // An init container runs beside the sidecars that come before it.
                let total = sidecars.get(name).map_or_else(|| own.clone(), |it| plus(own, it));
                raise(&mut starting, name, total);
            }
        }
    }
    for (name, peak) in starting {
        raise(&mut running, &name, peak);
    }
    running.into()
}

/// A sum is written in the style of its first part that is not zero.
fn plus(first: &Value, second: &Value) -> Value {
    let like = if amount(first) == 0 { second } else { first };
    quantity::print(amount(first).saturating_add(amount(second)), text(like)).into()
}

pub fn qos_class(spec: &Value) -> &'static str {
    let all: Vec<_> = match spec.get("resources") {
        Some(of_pod) => vec![of_pod],
        None => containers(spec).map(|container| &container["resources"]).collect(),
    };
    let mut is_best_effort = true;
    let mut is_guaranteed = true;
    for name in CPU_AND_MEMORY {
        let amounts = |side: &'static str| all.iter().map(move |it| amount(&it[side][name]).max(0));
        let requested = amounts("requests").fold(0, i128::saturating_add);
        let limit = amounts("limits").fold(0, i128::saturating_add);
        is_best_effort &= requested == 0 && limit == 0;
        is_guaranteed &= requested == limit && amounts("limits").all(|each| each > 0);
    }
    match (is_best_effort, is_guaranteed) {
        (true, _) => "BestEffort",
        (_, true) => "Guaranteed",
        _ => "Burstable",
    }
}
