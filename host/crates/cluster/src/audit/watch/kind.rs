//! A `Kind` is one target that is being watched. It knows whether its objects are all in, and where
//! their results are out of date although the objects have not changed.
//!
//! No object is kept, so judging them again means listing them again.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tollgate_api::config::LookupKind;
use tollgate_engine::policy::Policy;
use tollgate_kubernetes::wildcard;
use tollgate_objects::Objects;

use super::feed::{Feeds, KindId, Lane, Message, Task};
use crate::ClusterError;
use crate::audit::ledger::Key;
use crate::audit::{Ledger, Target};
use crate::raw::Raw;

/// An outage that is shorter than this, as when the API server restarts, changes no report.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);
/// What a policy looks up may change all the time. After judging again for that, the kind rests for
/// this many times as long.
const REST_FACTOR: u32 = 9;
const SHORTEST_REST: Duration = Duration::from_secs(2);

pub struct Kind {
    pub name: Arc<LookupKind>,
    pub target: Target,
    /// How many lists have begun.
    pub listing: u32,
    id: KindId,
    _feed: Task,
    is_listed: bool,
    outage: Option<(ClusterError, Instant)>,
    /// The last failure that was logged, so that one that repeats is logged once.
    logged: Option<String>,
    is_stale_everywhere: bool,
    stale_namespaces: BTreeSet<String>,
    rereads: [Option<Reread>; 2],
    /// No reread begins before this.
    retry_at: Instant,
    /// No change of what is looked up is heeded before this.
    rested_at: Instant,
    /// For each policy, the versions of the stores that it looks up, as its results reflect them.
    looked_up: HashMap<Arc<str>, Option<Vec<u64>>>,
}

struct Reread {
    _task: Task,
    began: Instant,
    namespaces: BTreeSet<String>,
}

impl Kind {
    pub fn start(id: KindId, target: Target, feeds: &Feeds) -> Self {
        let resource = &target.resource;
        let name =
            LookupKind { api_version: resource.api_version.clone(), kind: resource.kind.clone() };
        Self {
            name: name.into(),
            _feed: feeds.follow(resource, move |event| Message::Object(id, event)),
            looked_up: target
                .routes
                .policies()
                .map(|it| (it.name.clone(), looked_up(it)))
                .collect(),
            target,
            listing: 0,
            id,
            is_listed: false,
            outage: None,
            logged: None,
            is_stale_everywhere: false,
            stale_namespaces: BTreeSet::new(),
            rereads: [None, None],
            retry_at: Instant::now(),
            rested_at: Instant::now(),
        }
    }

    pub fn key(&self, object: &Raw) -> Key {
        Key { kind: self.name.clone(), name: object.name().into() }
    }

    pub fn note_listed(&mut self) {
        self.is_listed = true;
        self.outage = None;
    }

    pub fn note_resumed(&mut self) {
        self.outage = None;
        self.logged = None;
    }

    pub fn note_outage(&mut self, error: ClusterError, since: Instant) {
        self.log(&error);
        self.outage = Some((error, since));
    }

    fn log(&mut self, error: &ClusterError) {
        let text = error.to_string();
        if self.logged.as_ref() != Some(&text) {
            tracing::warn!("cannot follow {}, and will try again: {text}", self.target);
            self.logged = Some(text);
        }
    }

    /// Whether its objects are unknown or long out of date, with no end in sight.
    pub fn is_unavailable(&self) -> bool {
        self.outage.as_ref().is_some_and(|(error, since)| {
            since.elapsed() > PATIENCE || (!self.is_listed && error.is_absence())
        })
    }

    /// Whether there is no first list to wait for.
    pub fn is_settled(&self) -> bool {
        self.is_listed || self.is_unavailable()
    }

    /// Whether nothing remains to be judged.
    pub fn is_idle(&self) -> bool {
        let is_stale = self.is_stale_everywhere || !self.stale_namespaces.is_empty();
        self.is_unavailable()
            || (self.is_listed && !is_stale && self.rereads.iter().all(Option::is_none))
    }

    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.target.routes.policies().find(|policy| *policy.name == *name)
    }

    /// Takes the policies of a later load. Results are stale wherever one has come, gone or changed.
    pub fn retarget(&mut self, target: Target, ledger: &Ledger) {
        let before = std::mem::replace(&mut self.target, target);
        let identities = |target: &Target| -> HashMap<_, _> {
            let policies = target.routes.policies();
            policies.map(|it| ((it.name.clone(), it.revision.clone()), it.clone())).collect()
        };
        let old = identities(&before);
        let new = identities(&self.target);
        for (_, policy) in old.iter().filter(|(identity, _)| !new.contains_key(*identity)) {
            self.looked_up.remove(&policy.name);
            self.mark_policy(policy, ledger);
        }
        for (_, policy) in new.iter().filter(|(identity, _)| !old.contains_key(*identity)) {
            self.looked_up.insert(policy.name.clone(), looked_up(policy));
            self.mark_policy(policy, ledger);
        }
    }

    pub fn mark_everywhere(&mut self) {
        self.is_stale_everywhere = true;
    }

    /// Objects that have yet to arrive need no mark, since they are judged when they do.
    pub fn mark_namespace(&mut self, namespace: &str, ledger: &Ledger) {
        if self.target.namespaced && ledger.has_any(namespace, &self.name) {
            self.stale_namespaces.insert(namespace.to_owned());
        }
    }

    /// Marks all that the policy could match.
    pub fn mark_policy(&mut self, policy: &Policy, ledger: &Ledger) {
        let globs = &policy.spec.namespaces;
        if globs.is_empty() || !self.target.namespaced {
            return self.mark_everywhere();
        }
        for namespace in ledger.namespaces() {
            if globs.iter().any(|glob| wildcard::matches(glob, namespace)) {
                self.mark_namespace(namespace, ledger);
            }
        }
    }

    /// Marks what the policies match whose look-ups would now be answered otherwise.
    pub fn heed_lookups(&mut self, ledger: &Ledger) {
        if Instant::now() < self.rested_at || self.rereads.iter().any(Option::is_some) {
            return;
        }
        let policies = self.target.routes.policies().filter(|policy| policy.has_lookups());
        for policy in policies.cloned().collect::<Vec<_>>() {
            let now = looked_up(&policy);
            let before = self.looked_up.insert(policy.name.clone(), now.clone());
            // While a store cannot answer, the results that it gave are better than faults.
            if now.is_some() && before != Some(now) {
                self.mark_policy(&policy, ledger);
            }
        }
    }

    pub fn begin_rereads(&mut self, feeds: &Feeds) {
        // A kind that may be listed but not watched is always in a short outage.
        if Instant::now() < self.retry_at || self.is_unavailable() {
            return;
        }
        if self.is_stale_everywhere && self.rereads[Lane::Cluster as usize].is_none() {
            self.is_stale_everywhere = false;
            self.begin(Lane::Cluster, BTreeSet::new(), feeds);
        }
        if !self.stale_namespaces.is_empty() && self.rereads[Lane::Namespaces as usize].is_none() {
            let namespaces = std::mem::take(&mut self.stale_namespaces);
            self.begin(Lane::Namespaces, namespaces, feeds);
        }
    }

    fn begin(&mut self, lane: Lane, namespaces: BTreeSet<String>, feeds: &Feeds) {
        let places = match lane {
            Lane::Cluster => vec![None],
            Lane::Namespaces => namespaces.iter().cloned().map(Some).collect(),
        };
        let task = feeds.reread((self.id, lane), &self.target.resource, places);
        self.rereads[lane as usize] =
            Some(Reread { _task: task, began: Instant::now(), namespaces });
    }

    pub fn end_reread(&mut self, lane: Lane, result: Result<(), ClusterError>) {
        let Some(reread) = self.rereads[lane as usize].take() else { return };
        let rest = SHORTEST_REST.max(reread.began.elapsed() * REST_FACTOR);
        self.rested_at = self.rested_at.max(Instant::now() + rest);
        if let Err(error) = result {
            self.log(&error);
            self.retry_at = Instant::now() + RETRY;
            self.is_stale_everywhere |= matches!(lane, Lane::Cluster);
            self.stale_namespaces.extend(reread.namespaces);
        }
    }
}

/// The version of each store that the policy looks up. None if one cannot answer. The store for an
/// object's own Namespace is left out, since a change there concerns only that namespace.
fn looked_up(policy: &Policy) -> Option<Vec<u64>> {
    let grants = policy.grants()?;
    let is_for_home = |kind: &LookupKind| grants.rights().namespace && kind.is("v1", "Namespace");
    let stores = grants.stores().iter().filter(|store| !is_for_home(&store.kind));
    stores.map(|store| store.read(Objects::version).ok()).collect()
}
