//! This module reads what Gatekeeper's Config, SyncSets and webhook configuration say of all its
//! Constraints.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tollgate_api::config::{AUDIT_USER, LookupKind};

use crate::{Input, Reason, unsupported};

/// Gatekeeper's processes that run a Constraint, and those that run a mutator.
pub const VALIDATING: &[&str] = &["webhook", "audit"];
pub const MUTATING: &[&str] = &["mutation-webhook"];

#[derive(Default)]
pub struct Config {
    /// The kinds that are in `data.inventory`.
    pub synced: Vec<LookupKind>,
    /// Those that Gatekeeper's webhook is known to be sent.
    pub operations: Vec<String>,
    /// By each glob of namespaces, the processes that leave it out.
    excluded: BTreeMap<String, BTreeSet<String>>,
}

impl Config {
    pub fn of(inputs: &[Input]) -> Self {
        let mut config = Self::default();
        for input in inputs
            .iter()
            .filter(|it| ["config.gatekeeper.sh", "syncset.gatekeeper.sh"].contains(&it.group()))
        {
            config.synced.extend(
                input
                    .items("/spec/sync/syncOnly")
                    .iter()
                    .chain(input.items("/spec/gvks"))
                    .filter_map(synced_kind),
            );
            for entry in input.items("/spec/match") {
                for glob in texts(&entry["excludedNamespaces"]) {
                    config.excluded.entry(glob).or_default().extend(texts(&entry["processes"]));
                }
            }
        }
        let rules = inputs.iter().flat_map(webhook).flat_map(|it| it["rules"].as_array()).flatten();
        config.operations.extend(rules.flat_map(|rule| texts(&rule["operations"])));
        config
    }

    /// The globs that all these processes leave out, and a condition for those that only some do.
    pub fn exclusions(&self, processes: &[&str]) -> (Vec<&String>, Option<String>) {
        let (mut by_all, mut terms) = (Vec::new(), Vec::new());
        for (glob, leaving) in &self.excluded {
            let leaves = |process: &&str| leaving.contains(*process) || leaving.contains("*");
            if processes.iter().all(leaves) {
                by_all.push(glob);
            } else if processes.iter().any(leaves) {
                let pattern = json!(format!("^{}$", regex::escape(glob).replace(r"\*", ".*")));
                let is = if leaves(&"audit") { "==" } else { "!=" };
                terms.push(format!(
                    "!(has(request.namespace) && request.namespace.matches({pattern}) && request.userInfo.username {is} '{AUDIT_USER}')"
                ));
            }
        }
        (by_all, (!terms.is_empty()).then(|| terms.join(" && ")))
    }
}

/// `validation` only sets up traces, and `readiness` only statistics.
pub fn check(input: &Input) -> Result<(), Reason> {
    let mut fields = input.value["spec"].as_object().into_iter().flatten();
    let unknown = fields.find(|(key, _)| {
        !["gvks", "match", "readiness", "sync", "validation"].contains(&key.as_str())
    });
    unknown.map_or(Ok(()), |(key, _)| unsupported(format!("its field {key} is not understood")))
}

pub fn is_webhook(input: &Input) -> bool {
    webhook(input).is_some()
}

fn webhook(input: &Input) -> Option<&Value> {
    input.items("/webhooks").iter().find(|entry| entry["name"] == "validation.gatekeeper.sh")
}

pub fn texts(list: &Value) -> impl Iterator<Item = String> + use<'_> {
    list.as_array().into_iter().flatten().filter_map(|item| item.as_str().map(str::to_owned))
}

fn synced_kind(entry: &Value) -> Option<LookupKind> {
    let group = entry["group"].as_str().unwrap_or_default();
    Some(LookupKind::new(group, entry["version"].as_str()?, entry["kind"].as_str()?))
}
