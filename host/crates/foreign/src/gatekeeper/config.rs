//! This module reads what Gatekeeper's Config, SyncSets and webhook configuration say of all its
//! Constraints.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{AUDIT_USER, LookupKind, RuleOperation};
use tollgate_api::json::{self, or_default};

use crate::fields::{self, only};
use crate::{Input, Reason};

/// Gatekeeper's processes that run a Constraint, and those that run a mutator.
pub const VALIDATING: &[Process] = &[Process::Webhook, Process::Audit];
pub const MUTATING: &[Process] = &[Process::MutationWebhook];

#[derive(Default)]
pub struct Config {
    /// The kinds that are in `data.inventory`.
    pub synced: Vec<LookupKind>,
    /// Those that Gatekeeper's webhook is known to be sent.
    pub operations: Vec<RuleOperation>,
    /// By each glob of namespaces, the processes that leave it out.
    excluded: BTreeMap<String, BTreeSet<Process>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Process {
    Audit,
    MutationWebhook,
    Sync,
    Webhook,
    #[serde(rename = "*")]
    Any,
}

/// The spec of a Config or a SyncSet.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Spec {
    #[serde(deserialize_with = "or_default")]
    gvks: Vec<SyncedKind>,
    #[serde(deserialize_with = "or_default")]
    sync: Sync,
    #[serde(rename = "match", deserialize_with = "or_default")]
    exclusions: Vec<Exclusion>,
    /// Only sets up traces.
    validation: Value,
    /// Only sets up statistics.
    readiness: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Sync {
    #[serde(deserialize_with = "or_default")]
    sync_only: Vec<SyncedKind>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SyncedKind {
    #[serde(default, deserialize_with = "or_default")]
    group: String,
    version: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Exclusion {
    #[serde(deserialize_with = "or_default")]
    excluded_namespaces: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    processes: Vec<Process>,
}

impl Config {
    /// A document that is refused is left out, and reported in its turn.
    pub fn of(inputs: &[Input]) -> Self {
        let is_config =
            |it: &&Input| ["config.gatekeeper.sh", "syncset.gatekeeper.sh"].contains(&it.group());
        let mut config = Self::default();
        for spec in inputs.iter().filter(is_config).filter_map(|input| Spec::of(input).ok()) {
            let kinds = spec.sync.sync_only.iter().chain(&spec.gvks);
            config.synced.extend(kinds.map(|it| LookupKind::new(&it.group, &it.version, &it.kind)));
            for Exclusion { excluded_namespaces, processes } in spec.exclusions {
                for glob in excluded_namespaces {
                    config.excluded.entry(glob).or_default().extend(&processes);
                }
            }
        }
        let rules = inputs.iter().flat_map(webhook).flat_map(|it| it["rules"].as_array()).flatten();
        let operations = rules.flat_map(|rule| json::typed::<Vec<_>>(&rule["operations"]).ok());
        config.operations = operations.flatten().collect::<Vec<RuleOperation>>();
        config
    }

    /// The globs that all these processes leave out, and a condition for those that only some do.
    pub fn exclusions(&self, processes: &[Process]) -> (Vec<&String>, Option<String>) {
        let mut by_all = Vec::new();
        let mut terms = Vec::new();
        for (glob, leaving) in &self.excluded {
            let leaves = |it: &Process| leaving.contains(it) || leaving.contains(&Process::Any);
            if processes.iter().all(leaves) {
                by_all.push(glob);
            } else if processes.iter().any(leaves) {
                let pattern = json!(format!("^{}$", regex::escape(glob).replace(r"\*", ".*")));
                let is = if leaves(&Process::Audit) { "==" } else { "!=" };
                terms.push(format!(
                    "!(has(request.namespace) && request.namespace.matches({pattern}) && request.userInfo.username {is} '{AUDIT_USER}')"
                ));
            }
        }
        (by_all, (!terms.is_empty()).then(|| terms.join(" && ")))
    }
}

impl Spec {
    fn of(input: &Input) -> Result<Self, Reason> {
        let spec: Self = fields::spec(input)?;
        only(&spec.readiness, "spec.readiness.", &["statsEnabled"])?;
        only(&spec.validation, "spec.validation.", &["traces"])?;
        for trace in input.items("/spec/validation/traces") {
            only(trace, "spec.validation.traces[].", &["dump", "kind", "user"])?;
            only(&trace["kind"], "spec.validation.traces[].kind.", &["group", "kind", "version"])?;
        }
        Ok(spec)
    }
}

pub fn check(input: &Input) -> Result<(), Reason> {
    Spec::of(input).map(drop)
}

pub fn is_webhook(input: &Input) -> bool {
    webhook(input).is_some()
}

fn webhook(input: &Input) -> Option<&Value> {
    input.items("/webhooks").iter().find(|entry| entry["name"] == "validation.gatekeeper.sh")
}
