//! Which entries a configuration should hold. No I/O.

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_api::digest::Digest;
use tollgate_api::json;
use tollgate_engine::chain::Chain;
use tollgate_engine::load::Catalog;
use tollgate_engine::webhooks::Registration;

use crate::controller::replicas::{Roster, Serving};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EntryState {
    Current,
    /// For a replica to serve it, or for the API servers to learn of it.
    Waiting,
    Paused,
    Refused(String),
}

/// By path, which is the order in which mutators run.
pub struct Entries {
    existing: BTreeMap<String, Value>,
    wanted: BTreeMap<String, Value>,
    pub states: BTreeMap<String, EntryState>,
}

impl Entries {
    pub fn new(
        registration: &Registration,
        catalog: &Catalog,
        roster: &Roster,
        phase: Phase,
        existing: &[Value],
        bundle: Option<Value>,
        lacks_bundle: bool,
    ) -> Self {
        let with_bundle = |mut entry: Value| {
            bundle.iter().for_each(|bundle| entry["clientConfig"]["caBundle"] = bundle.clone());
            entry
        };
        let by_path = |entry: &Value| {
            Some((
                entry["clientConfig"]["service"]["path"].as_str()?.to_owned(),
                with_bundle(entry.clone()),
            ))
        };
        let mut entries = Self {
            existing: existing.iter().filter_map(by_path).collect(),
            wanted: BTreeMap::new(),
            states: BTreeMap::new(),
        };
        // A source that does not load may be what defines a path, so only one seen to go is dropped.
        let is_unknown = |path: &String| {
            !catalog.is_complete && catalog.routes.find(path, Instant::now().into_std()).is_none()
        };
        entries
            .wanted
            .extend(entries.existing.clone().into_iter().filter(|(path, _)| is_unknown(path)));

        for (path, chain) in catalog.routes.chains().filter(|(_, chain)| chain.phase == phase) {
            let entry = match registration.entry(path, chain) {
                Ok(entry) => entry,
                Err(error) => {
                    entries.refuse(path, error.to_string());
                    continue;
                }
            };
            let fit = Digest::of(json::bytes(&entry)).short();
            let serves = |replica: &Serving| replica.paths.get(path) == Some(&fit);
            let has_certificates =
                !lacks_bundle && roster.values().all(|replica| !replica.certificate.is_empty());
            let entry = with_bundle(entry);
            if roster.values().all(serves)
                && (has_certificates || entries.existing.get(path) == Some(&entry))
            {
                entries.wanted.insert(path.to_owned(), entry);
                entries.states.insert(path.to_owned(), EntryState::Current);
            } else if roster.values().any(|replica| has_withdrawn(replica, path, chain, catalog)) {
                entries.states.insert(path.to_owned(), EntryState::Waiting);
            } else {
                entries.hold(path, EntryState::Waiting);
            }
        }
        entries
    }

    fn hold(&mut self, path: &str, state: EntryState) {
        self.wanted.remove(path);
        self.wanted.extend(self.existing.get(path).map(|entry| (path.to_owned(), entry.clone())));
        self.states.insert(path.to_owned(), state);
    }

    pub fn refuse(&mut self, path: &str, cause: String) {
        self.hold(path, EntryState::Refused(cause));
    }

    pub fn pause(&mut self) {
        self.wanted.clear();
        self.states.values_mut().for_each(|state| *state = EntryState::Paused);
    }

    pub fn new_ones(&self) -> Vec<(String, Value)> {
        self.wanted
            .clone()
            .into_iter()
            .filter(|(path, entry)| self.existing.get(path) != Some(entry))
            .collect()
    }

    pub fn list(&self) -> Vec<Value> {
        self.wanted.values().cloned().collect()
    }
}

/// Whether a replica lacks the path on purpose, as a new pod does that has a gate off. It would
/// answer 404. One that has only not heard of a resource yet has withdrawn nothing.
fn has_withdrawn(replica: &Serving, path: &str, chain: &Chain, catalog: &Catalog) -> bool {
    let is_resource =
        |name: &str| catalog.resources.iter().any(|state| state.generation.name == name);
    replica.is_complete
        && !replica.paths.contains_key(path)
        && chain
            .members
            .iter()
            .all(|policy| !is_resource(&policy.name) || replica.gated_off.contains(&*policy.name))
}
