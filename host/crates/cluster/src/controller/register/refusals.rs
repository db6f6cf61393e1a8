//! This module finds the webhook entries that the API server refuses, so the rest can be written.
//!
//! A configuration is written whole, and only if that fails are its new entries tried in halves.
//! The usual write thus costs one request, however many entries it has.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::Api;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::time::Instant;
use tollgate_api::json;
use tollgate_plan::{Plan, Refusals, hide_tokens};

use crate::controller::error::CONTENT_CODES;
use crate::controller::term::put_by_name;

/// After this a refused entry is tried again, since the API server may have been upgraded.
const MEMORY: Duration = Duration::from_secs(60);
/// etcd takes 1.5 MiB by default.
const MAX_CONFIGURATION_BYTES: usize = 1400 << 10;
/// What the API server adds to each entry in `managedFields`.
const BYTES_ADDED_TO_AN_ENTRY: usize = 700;

/// An entry as it is to be written, with its path before the token is added.
pub type Written = (String, Value);

#[derive(Default)]
pub struct Refused(BTreeMap<String, Refusal>);

struct Refusal {
    /// The digest of the refused entry. The refusal lapses when another entry is wanted on its
    /// path.
    digest: Option<String>,
    cause: String,
    at: Instant,
}

impl Refused {
    /// The refusals that still hold. `digest_at` gives the digest of the entry that is wanted on a
    /// path.
    pub fn current(&mut self, digest_at: impl Fn(&str) -> Option<String>) -> Refusals {
        self.0.retain(|path, each| each.at.elapsed() < MEMORY && digest_at(path) == each.digest);
        self.0.iter().map(|(path, each)| (path.clone(), each.cause.clone())).collect()
    }

    /// Records refusals, and returns whether any is new.
    pub fn add(&mut self, refusals: Refusals, digest_at: impl Fn(&str) -> Option<String>) -> bool {
        let known = self.0.len();
        for (path, cause) in refusals {
            let digest = digest_at(&path);
            self.0.entry(path).or_insert(Refusal { digest, cause, at: Instant::now() });
        }
        self.0.len() > known
    }
}

/// For each path that can be refused, a text that changes with the entry that is wanted there.
pub fn digests(plan: &Plan) -> impl Fn(&str) -> Option<String> + Copy {
    move |path| match plan.selection.layout.chain(path).filter(|it| it.shared_path.is_some()) {
        Some(chain) => Some(chain.members.iter().map(|member| member.revision.as_str()).collect()),
        None => plan.announcement.paths.get(path).cloned(),
    }
}

/// The `new` entries that would take the configuration over its size limit, beside the `kept` ones.
pub fn beyond_the_limit(kept: &[Written], new: &[Written]) -> Refusals {
    let size = |(_, entry): &Written| json::bytes(entry).len() + BYTES_ADDED_TO_AN_ENTRY;
    let mut total: usize = kept.iter().map(size).sum();
    let is_beyond = |entry: &&Written| {
        total += size(entry);
        total > MAX_CONFIGURATION_BYTES
    };
    let cause = "the configuration is full; let more policies share a namespaceSelector";
    new.iter().filter(is_beyond).map(|(path, _)| (path.clone(), cause.to_owned())).collect()
}

/// Bisects `entries` with dry runs, and returns those that the API server refuses even alone.
pub async fn find(
    api: &Api<DynamicObject>,
    stored: &DynamicObject,
    entries: &[Written],
) -> Refusals {
    let mut refusals = Refusals::new();
    // If even an empty configuration is refused, the cause is another, such as a missing right.
    if entries.is_empty() || refusal(api, stored, &[]).await.is_some() {
        return refusals;
    }
    let mut suspects = vec![entries];
    while let Some(entries) = suspects.pop() {
        match (refusal(api, stored, entries).await, entries) {
            (Some(cause), [(path, _)]) => drop(refusals.insert(path.clone(), cause)),
            (Some(_), _) => suspects.extend(entries.chunks(entries.len().div_ceil(2))),
            (None, _) => {}
        }
    }
    refusals
}

/// Why the API server would not take a configuration of just these entries.
async fn refusal(
    api: &Api<DynamicObject>,
    stored: &DynamicObject,
    entries: &[Written],
) -> Option<String> {
    let webhooks: Vec<_> = entries.iter().map(|(_, entry)| entry).collect();
    match put_by_name(api, &stored.clone().data(json!({"webhooks": webhooks})), true).await {
        Err(kube::Error::Api(status)) if CONTENT_CODES.contains(&status.code) => {
            Some(hide_tokens(&status.message))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_lapses_once_another_entry_is_wanted_on_its_path() {
        let on_a = |text: &str| BTreeMap::from([("/a".to_owned(), text.to_owned())]);
        let wanting = |digest: &'static str| move |_: &str| Some(digest.to_owned());
        let mut refused = Refused::default();
        assert!(refused.add(on_a("no wildcards"), wanting("first")));
        assert!(!refused.add(on_a("no wildcards"), wanting("first")));
        assert_eq!(refused.current(wanting("first")), on_a("no wildcards"));
        assert!(refused.current(wanting("second")).is_empty());
    }

    #[test]
    fn only_new_entries_are_refused_for_lack_of_room() {
        let entry =
            |path: &str, kibibytes: usize| (path.into(), json!("x".repeat(kibibytes << 10)));
        let refused = |kept| {
            let new = [entry("/fits", 100), entry("/beyond", 400)];
            Vec::from_iter(beyond_the_limit(&[entry("/kept", kept)], &new).into_keys())
        };
        assert!(refused(800).is_empty());
        assert_eq!(refused(1000), ["/beyond"]);
        assert_eq!(refused(2000), ["/beyond", "/fits"]);
    }
}
