//! This module keeps the reports current while objects, policies and exceptions change.
//!
//! One loop judges everything, in the order in which it arrives. A kind's watch alone says which
//! objects exist and what they hold. A reread only judges again the very copies that the watch has
//! brought, so the two never undo each other.

mod feed;
mod kind;
mod namespaces;
mod policies;
mod publisher;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tollgate_engine::load::Loaded;

use self::feed::{Feeds, KindId, Message};
use self::kind::Kind;
use self::namespaces::Namespaces;
use self::policies::Policies;
use self::publisher::Publisher;
use super::constraints::Constraint;
use super::ledger::Seen;
use super::reports::{CALL_TIMEOUT, is_a_report};
use super::targets::{self, Listable};
use super::{Auditor, Ledger};
use crate::ClusterError;
use crate::follow::{Event, within};
use crate::raw::Raw;

/// The time between two turns of writing, and of looking for stale results.
const TICK: Duration = Duration::from_secs(1);
const QUEUED_MESSAGES: usize = 64;
/// How soon to ask again for an API that could not be discovered.
const REDISCOVERY: Duration = Duration::from_secs(15);

struct Watcher {
    auditor: Auditor,
    feeds: Feeds,
    ledger: Ledger,
    publisher: Publisher,
    namespaces: Namespaces,
    /// None until the first load has been taken up.
    policies: Option<Policies>,
    listable: Vec<Listable>,
    /// What could not be discovered.
    undiscovered: Vec<String>,
    discovered_at: Instant,
    kinds: BTreeMap<KindId, Kind>,
    last_id: KindId,
    hasher: RandomState,
    /// Exceptions that expired before this have been heeded.
    expired_until: Timestamp,
    /// Whether every kind has been listed once. Until then reports would lose results for a moment.
    is_settled: bool,
}

/// Runs forever, unless the Namespaces cannot be listed at the start. Every `resync` it judges all
/// objects again. It calls `on_current` with their number once the reports are first current.
pub async fn watch(
    mut loaded: watch::Receiver<Arc<Loaded>>,
    resync: Duration,
    on_current: impl FnOnce(usize),
) -> Result<Infallible, ClusterError> {
    let (sender, mut messages) = mpsc::channel(QUEUED_MESSAGES);
    let mut watcher = Watcher::new(Auditor::connect().await?, sender);
    let _namespaces = watcher.feeds.follow(&super::namespaces(), Message::Namespace);
    let mut on_current = Some(on_current);
    let mut tick_at = Instant::now();
    let mut resync_at = tick_at + resync;
    loaded.mark_changed();
    loop {
        tokio::select! {
            biased;
            () = sleep_until(tick_at) => {}
            Some(message) = messages.recv() => {
                watcher.take(message).await?;
                continue;
            }
        }
        if watcher.namespaces.is_listed
            && (loaded.has_changed().unwrap_or(false) || watcher.should_rediscover())
        {
            let policies = Policies::of(&loaded.borrow_and_update().clone());
            if let Err(error) = watcher.adopt(policies).await {
                tracing::warn!("cannot read the cluster's kinds, and will try again: {error}");
                loaded.mark_changed();
            }
        }
        watcher.begin_rereads();
        watcher.publish().await;
        // Some writes wait until all is judged, so one resync must not run into the next.
        if Instant::now() >= resync_at && watcher.kinds.values().all(Kind::is_idle) {
            resync_at = Instant::now() + resync;
            watcher.kinds.values_mut().for_each(Kind::mark_everywhere);
        }
        if let Some(on_current) = on_current.take_if(|_| watcher.publisher.is_done()) {
            on_current(watcher.ledger.objects());
        }
        tick_at = Instant::now() + TICK;
    }
}

impl Watcher {
    fn new(auditor: Auditor, sender: mpsc::Sender<Message>) -> Self {
        Self {
            feeds: Feeds { client: auditor.client.clone(), sender },
            publisher: Publisher::new(auditor.client.clone()),
            auditor,
            ledger: Ledger::default(),
            namespaces: Namespaces::default(),
            policies: None,
            listable: Vec::new(),
            undiscovered: Vec::new(),
            discovered_at: Instant::now(),
            kinds: BTreeMap::new(),
            last_id: 0,
            hasher: RandomState::new(),
            expired_until: Timestamp::now(),
            is_settled: false,
        }
    }

    async fn take(&mut self, message: Message) -> Result<(), ClusterError> {
        match message {
            Message::Namespace(event) => {
                if let Some(name) = self.namespaces.take(event, &mut self.auditor.cluster)? {
                    self.heed_namespace(&name);
                }
            }
            Message::Object(id, event) => self.take_event(id, event).await,
            Message::Reread(id, object) => {
                let digest = self.digest(&object);
                if self.seen(id, &object).is_some_and(|seen| seen.digest == digest) {
                    self.judge(id, &object).await;
                }
            }
            Message::RereadEnded(id, lane, result) => {
                if let Some(kind) = self.kinds.get_mut(&id) {
                    kind.end_reread(lane, result);
                }
            }
        }
        Ok(())
    }

    async fn take_event(&mut self, id: KindId, event: Event<Raw>) {
        let Some(kind) = self.kinds.get_mut(&id) else { return };
        match event {
            Event::Listing => kind.listing += 1,
            Event::Item(object) | Event::Applied(object) => {
                let listing = kind.listing;
                let digest = self.digest(&object);
                if self.seen(id, &object).is_none_or(|seen| seen.digest != digest) {
                    self.judge(id, &object).await;
                }
                if let Some(seen) = self.seen(id, &object) {
                    seen.listing = listing;
                }
            }
            Event::Deleted(object) => self.ledger.remove(object.namespace(), &kind.key(&object)),
            Event::Listed => {
                kind.note_listed();
                self.ledger.retain(&kind.name, |seen| seen.listing == kind.listing);
            }
            Event::Resumed => kind.note_resumed(),
            Event::Broken { error, since } => kind.note_outage(error, since),
        }
    }

    /// Tells one copy of an object from another.
    fn digest(&self, object: &Raw) -> u64 {
        self.hasher.hash_one((&object.metadata.uid, &object.metadata.resource_version))
    }

    fn seen(&mut self, id: KindId, object: &Raw) -> Option<&mut Seen> {
        self.ledger.seen(object.namespace(), &self.kinds.get(&id)?.key(object))
    }

    async fn judge(&mut self, id: KindId, object: &Raw) {
        let listing = self.seen(id, object).map_or(0, |seen| seen.listing);
        let seen = Seen { digest: self.digest(object), listing };
        let Some((kind, policies)) = self.kinds.get(&id).zip(self.policies.as_ref()) else {
            return;
        };
        // A result about a report would change the report, perhaps without end.
        if is_a_report(&kind.target.resource, object.name()) {
            return;
        }
        match self.auditor.judge(object, &kind.target).await {
            Ok((audited, decision)) => {
                self.ledger.put(&audited, &decision, &policies.headings, seen)
            }
            Err(error) => {
                let namespace = object.namespace();
                tracing::warn!(
                    namespace,
                    "cannot judge {} {}: {error}",
                    kind.target,
                    object.name()
                );
                self.ledger.remove(namespace, &kind.key(object));
            }
        }
    }

    fn heed_namespace(&mut self, name: &str) {
        for kind in self.kinds.values_mut() {
            if kind.target.routes.policies().any(|policy| policy.reads_namespaces()) {
                kind.mark_namespace(name, &self.ledger);
            }
        }
    }

    fn should_rediscover(&self) -> bool {
        !self.undiscovered.is_empty() && self.discovered_at.elapsed() >= REDISCOVERY
    }

    /// Takes up a load: watches the kinds that it names, and marks the results that it outdates.
    async fn adopt(&mut self, policies: Policies) -> Result<(), ClusterError> {
        if self.should_rediscover()
            || self.policies.as_ref().is_none_or(|known| !known.name_the_kinds_of(&policies))
        {
            within(CALL_TIMEOUT, self.discover(&policies)).await?;
        }
        let mut before = std::mem::take(&mut self.kinds);
        for target in targets::targets(&self.listable, &policies.validators) {
            let is_same = |_: &KindId, kind: &mut Kind| kind.target.resource == target.resource;
            let known = before.extract_if(.., is_same).next();
            if let Some((id, mut kind)) = known {
                kind.retarget(target, &self.ledger);
                self.kinds.insert(id, kind);
            } else {
                self.last_id += 1;
                self.kinds.insert(self.last_id, Kind::start(self.last_id, target, &self.feeds));
            }
        }
        before.values().for_each(|unwanted| self.ledger.retain(&unwanted.name, |_| false));

        let earlier = self.policies.take().unwrap_or_default();
        if self.is_settled {
            let new =
                policies.validators.policies().filter(|it| !earlier.headings.has(&it.version));
            new.for_each(|policy| self.ledger.begin_policy(policy.name.clone()));
        }
        for namespace in policies.validators.exemptions.differences(&earlier.validators.exemptions)
        {
            self.kinds.values_mut().for_each(|kind| kind.mark_namespace(namespace, &self.ledger));
        }
        for constraint in policies.constraints.iter().filter(|it| !earlier.constraints.contains(it))
        {
            self.publisher.mark_constraint(constraint);
        }
        self.policies = Some(policies);
        Ok(())
    }

    async fn discover(&mut self, policies: &Policies) -> Result<(), ClusterError> {
        let mut problems = Vec::new();
        let mut listable =
            targets::discover(&self.auditor.client, &policies.validators, &mut problems).await?;
        self.auditor.cluster.kinds = crate::discovery::model(&Default::default()).await?;
        if !problems.is_empty() {
            // An API that is down for a moment must not lose its objects' results.
            let lost: Vec<_> = self.listable.extract_if(.., |it| !listable.contains(it)).collect();
            listable.extend(lost);
        }
        for problem in problems.iter().filter(|problem| !self.undiscovered.contains(problem)) {
            tracing::warn!("cannot discover {problem}");
        }
        self.listable = listable;
        self.undiscovered = problems;
        self.discovered_at = Instant::now();
        Ok(())
    }

    fn begin_rereads(&mut self) {
        let Some(policies) = &self.policies else { return };
        let since = std::mem::replace(&mut self.expired_until, Timestamp::now());
        let has_expired = |expiry| since < expiry && expiry <= self.expired_until;
        let exemptions = policies.validators.exemptions.iter();
        let of_teams: Vec<_> = exemptions.filter(|it| has_expired(it.exemption.expiry)).collect();
        let all = policies.validators.policies();
        let with_expired: Vec<_> = all
            .filter(|policy| policy.matcher.exemptions().iter().any(|it| has_expired(it.expiry)))
            .collect();
        for kind in self.kinds.values_mut() {
            for exemption in &of_teams {
                kind.mark_namespace(&exemption.namespace, &self.ledger);
            }
            for policy in &with_expired {
                if kind.policy(&policy.name).is_some() {
                    kind.mark_policy(policy, &self.ledger);
                }
            }
            kind.heed_lookups(&self.ledger);
            kind.begin_rereads(&self.feeds);
        }
    }

    async fn publish(&mut self) {
        let Some(policies) = &self.policies else { return };
        let kinds = self.kinds.values();
        self.is_settled |= kinds.clone().all(Kind::is_settled);
        if !self.is_settled {
            return;
        }
        self.ledger.finish_policies(|policy| {
            kinds.clone().all(|kind| kind.is_idle() || kind.policy(policy).is_none())
        });
        let unavailable = kinds.clone().filter(|kind| kind.is_unavailable());
        let is_complete = policies.is_complete
            && self.undiscovered.is_empty()
            && unavailable.clone().count() == 0;
        self.publisher.write_reports(&mut self.ledger, &policies.constraints, is_complete).await;

        // A total has no way to say that it is partial, so it waits until all is judged.
        if kinds.clone().all(Kind::is_idle) {
            let is_complete = |constraint: &Constraint| {
                let judges =
                    |kind: &Kind| constraint.policies.iter().any(|it| kind.policy(it).is_some());
                let is_running =
                    |name: &Arc<str>| policies.validators.policies().any(|it| it.name == *name);
                constraint.policies.iter().any(is_running) && !unavailable.clone().any(judges)
            };
            self.publisher
                .write_constraints(&self.ledger, &policies.constraints, is_complete)
                .await;
        }
    }
}
