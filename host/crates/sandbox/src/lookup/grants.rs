//! `Grants` is all that one policy can reach outside its request. Every look-up and capability
//! passes through it, so a guest gets nothing that its `Rights` do not name.

use std::sync::Arc;

use bytes::Bytes;
use tollgate_api::config::{Capabilities, LookupKind};
use tollgate_api::review::{Fault, Request};
use tollgate_objects::{Field, LookupError, Object, Store};

use super::inventory::{Inventory, Latest, Layout, building};
use super::{NoContext, OfflineLookups, Provider};
use crate::capability::{Answer, Answerer, Destination, Granted, Question, Watched};
use crate::runtime::{Transcript, cpu};

#[derive(Clone, Default)]
pub struct Rights {
    /// The kinds to get and list, each from a store.
    pub lookups: Vec<LookupKind>,
    /// Those of them that count as empty where there is neither a cluster nor a context.
    pub optional: Vec<LookupKind>,
    /// Whether the request's own Namespace is asked for when its store lacks it.
    pub namespace: bool,
    /// Whether a CustomResourceDefinition is asked for by name. With no store for them, a policy
    /// that never meets a custom kind needs no cluster.
    pub definitions: bool,
    pub capabilities: Capabilities,
    /// For a NamespacedPolicy, the one namespace that it can see.
    pub confined_to: Option<String>,
}

impl Rights {
    /// Whether they reach no kind, registry, Secret or service that the others do not.
    pub fn are_within(&self, others: &Self) -> bool {
        let Capabilities {
            authorizer,
            dns,
            registries,
            pull_secrets,
            key_secrets,
            urls,
            detected: _,
        } = &self.capabilities;
        let granted = &others.capabilities;
        self.lookups.iter().all(|kind| others.lookups.contains(kind))
            && (!authorizer || granted.authorizer)
            && (!dns || granted.dns)
            && registries.iter().all(|host| granted.registries.contains(host))
            && (!pull_secrets || granted.pull_secrets)
            && key_secrets.iter().all(|secret| granted.key_secrets.contains(secret))
            && urls.iter().all(|url| granted.urls.contains(url))
    }
}

#[derive(Clone)]
pub struct Grants(Arc<Opened>);

struct Opened {
    rights: Rights,
    stores: Vec<Arc<Store>>,
    answerer: Arc<dyn Answerer>,
    inventory: Latest,
    /// Writes that look-ups take as done, with their kind. They are in order of name.
    held: Option<(LookupKind, Vec<Object>)>,
}

impl Default for Grants {
    fn default() -> Self {
        Self::open(&NoContext, Rights::default())
    }
}

impl Grants {
    pub fn open(provider: &dyn Provider, rights: Rights) -> Self {
        let open = |kind| match rights.optional.contains(kind) && provider.is_absent() {
            true => OfflineLookups::default().open(kind),
            false => provider.open(kind),
        };
        let stores = rights.lookups.iter().map(open).collect();
        Self(Arc::new(Opened {
            rights,
            stores,
            answerer: Arc::new(Watched(provider.answerer())),
            inventory: Latest::default(),
            held: None,
        }))
    }

    /// The same grants, in a cluster where these writes are done.
    pub fn with_held(&self, kind: LookupKind, writes: Vec<Object>) -> Self {
        Self(Arc::new(Opened {
            rights: self.0.rights.clone(),
            stores: self.0.stores.clone(),
            answerer: self.0.answerer.clone(),
            inventory: Latest::default(),
            held: Some((kind, writes)),
        }))
    }

    /// The same rights, with answers from another provider.
    pub fn reopen(&self, provider: &dyn Provider) -> Self {
        Self::open(provider, self.0.rights.clone())
    }

    pub fn rights(&self) -> &Rights {
        &self.0.rights
    }

    pub fn stores(&self) -> &[Arc<Store>] {
        &self.0.stores
    }

    /// Waits a bounded time for the stores to fill, then fails if any cannot answer.
    pub async fn ready(&self) -> Result<(), LookupError> {
        for store in self.stores() {
            store.settled_or_slow().await;
        }
        self.check()
    }

    /// Fails if any store cannot answer now.
    pub fn check(&self) -> Result<(), LookupError> {
        self.stores().iter().try_for_each(|store| store.read(|_| ()))
    }

    /// `namespace` is None for a cluster-scoped object.
    pub fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Bytes>, LookupError> {
        let is_a_namespace = (api_version, kind) == ("v1", "Namespace");
        self.check_place(if is_a_namespace { name } else { namespace.unwrap_or_default() })?;
        let namespace = namespace.unwrap_or_default();
        let store = self.store(api_version, kind)?;
        let held = self.held(store).iter().find(|write| write.names() == (namespace, name));
        let found = store.read(|objects| held.or(objects.get(namespace, name)).map(Bytes::from))?;
        note_secrets(&store.kind, || found.clone());
        Ok(found)
    }

    /// In one namespace or all, ordered by namespace and name.
    pub fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Object>, LookupError> {
        self.list_first(api_version, kind, namespace, usize::MAX)
    }

    /// The first `count` objects of [`Self::list`], at a cost that does not grow with the rest.
    pub(crate) fn list_first(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        count: usize,
    ) -> Result<Vec<Object>, LookupError> {
        namespace.map_or(Ok(()), |namespace| self.check_place(namespace))?;
        let namespace = namespace.or(self.0.rights.confined_to.as_deref());
        let store = self.store(api_version, kind)?;
        let stored =
            store.read(|objects| objects.iter(namespace).take(count).cloned().collect())?;
        let is_there = |write: &Object| namespace.is_none_or(|only| write.names().0 == only);
        let mut found = self.with_writes(store, stored, is_there);
        found.truncate(count);
        note_secrets(&store.kind, || found.iter().map(Bytes::from));
        Ok(found)
    }

    /// The objects that have `value` at `pointer`, ordered by namespace and name.
    pub(crate) async fn search(
        &self,
        kind: LookupKind,
        pointer: String,
        value: String,
    ) -> Result<Vec<Object>, Fault> {
        let store = self.store(&kind.api_version, &kind.kind)?;
        let field = Field::parse(&pointer)?;
        if self.0.rights.confined_to.is_none() {
            build_index(store, &field).await?;
            let stored = store.read(|objects| objects.find(&field, value.as_bytes()))?;
            let found = self.with_writes(store, stored, |write| field.has(write, value.as_bytes()));
            note_secrets(&store.kind, || found.iter().map(Bytes::from));
            return Ok(found);
        }
        // An index spans all namespaces, and a team's could push out one that the cluster needs.
        let mut own = self.list(&kind.api_version, &kind.kind, None)?;
        crate::sized_work(own.len() << 10, || {
            own.retain(|object| field.has(object, value.as_bytes()))
        });
        Ok(own)
    }

    /// All the granted objects as one document.
    pub(crate) fn inventory(&self, layout: Layout) -> Result<Arc<Inventory>, LookupError> {
        let only = self.0.rights.confined_to.as_deref();
        for store in self.stores() {
            let all = || store.read(|objects| Vec::from_iter(objects.iter(only).map(Bytes::from)));
            note_secrets(&store.kind, || all().unwrap_or_default());
        }
        if self.0.held.is_none() {
            return self.0.inventory.current(layout, self.stores(), only);
        }
        // No other request has these writes, so this inventory is not kept.
        let is_there = |write: &Object| only.is_none_or(|only| write.names().0 == only);
        let amend = |store: &Store, stored| self.with_writes(store, stored, is_there);
        building(self.stores(), || Inventory::of(layout, self.stores(), only, amend)).map(Arc::new)
    }

    /// The request's namespace and any manifest of it, if the policy is sure to find that one.
    pub(crate) fn home(&self, request: &Request) -> Option<Home> {
        self.0.rights.namespace.then(|| Home {
            name: request.attributes.namespace.clone(),
            manifest: request.namespace_object.clone(),
        })
    }

    /// Gets a cluster-scoped object, and asks for it where the rights allow that.
    pub(crate) async fn find(
        &self,
        kind: LookupKind,
        name: String,
        home: Option<&Home>,
    ) -> Result<Option<Bytes>, LookupError> {
        let home = home.filter(|home| home.name == name && kind == LookupKind::namespaces());
        if let Some(manifest) = home.and_then(|home| home.manifest.clone()) {
            return Ok(Some(manifest));
        }
        let stored = self.get(&kind.api_version, &kind.kind, None, &name);
        let is_definition = || self.0.rights.definitions && kind == LookupKind::definitions();
        if matches!(stored, Ok(Some(_))) || !(home.is_some() || is_definition()) {
            return stored;
        }
        let answer = self.0.answerer.answer(&Question::Object(kind.clone(), name)).await;
        answer.map_err(|reason| LookupError::Unavailable { kind, reason })
    }

    /// Like [`Self::get`], but asks the API server and not the cache.
    pub(crate) async fn latest(
        &self,
        kind: LookupKind,
        namespace: String,
        name: String,
    ) -> Result<Option<Bytes>, LookupError> {
        self.get(&kind.api_version, &kind.kind, Some(&namespace), &name)?;
        let answer = self.0.answerer.answer(&Question::Latest(kind.clone(), namespace, name)).await;
        note_secrets(&kind, || answer.clone().unwrap_or_default());
        answer.map_err(|reason| LookupError::Unavailable { kind, reason })
    }

    /// For the host itself, which checks an object's lineage. No guest reaches this.
    pub async fn workload(&self, kind: LookupKind, namespace: &str, name: &str) -> Answer {
        self.0.answerer.answer(&Question::Workload(kind, namespace.into(), name.into())).await
    }

    /// For the host itself, which matches a namespace selector. No guest reaches this.
    pub async fn namespace(&self, name: &str) -> Answer {
        self.0.answerer.answer(&Question::Object(LookupKind::namespaces(), name.into())).await
    }

    /// For the host itself, which runs Gatekeeper's mutators on a generated object. It needs the
    /// same grant as a guest's call.
    pub async fn ask_provider(
        &self,
        url: String,
        ca_bundle: Option<String>,
        timeout_ms: Option<u32>,
        keys: Vec<String>,
    ) -> Result<Bytes, Fault> {
        let destination = Destination { url, ca_bundle, timeout_ms };
        self.capabilities().ask_provider(destination, keys, false).await
    }

    fn check_place(&self, namespace: &str) -> Result<(), LookupError> {
        match &self.0.rights.confined_to {
            Some(own) if own != namespace => Err(LookupError::Outside(own.clone())),
            _ => Ok(()),
        }
    }

    pub(crate) fn capabilities(&self) -> Granted<'_> {
        Granted::new(&self.0.rights.capabilities, &*self.0.answerer)
    }

    fn held(&self, store: &Store) -> &[Object] {
        let of_its_kind = self.0.held.as_ref().filter(|(kind, _)| *kind == store.kind);
        of_its_kind.map_or(&[], |(_, writes)| writes)
    }

    /// Adds the held writes that `fit`, each in place of the stored object of its name.
    fn with_writes(
        &self,
        store: &Store,
        mut stored: Vec<Object>,
        fit: impl Fn(&Object) -> bool,
    ) -> Vec<Object> {
        for write in self.held(store).iter().filter(|write| fit(write)) {
            match stored.binary_search(write) {
                Ok(position) => stored[position] = write.clone(),
                Err(position) => stored.insert(position, write.clone()),
            }
        }
        stored
    }

    fn store(&self, api_version: &str, kind: &str) -> Result<&Arc<Store>, LookupError> {
        let found = self.stores().iter().find(|store| store.kind.is(api_version, kind));
        found.ok_or_else(|| {
            LookupError::NotGranted(LookupKind {
                api_version: api_version.into(),
                kind: kind.into(),
            })
        })
    }
}

/// Notes the objects that a guest is handed, if they are Secrets, so that it cannot quote them.
fn note_secrets<I: IntoIterator<Item = Bytes>>(kind: &LookupKind, objects: impl FnOnce() -> I) {
    if kind.is("v1", "Secret") {
        Transcript::note_secrets(objects());
    }
}

/// The first search by a field builds its index, on another thread.
async fn build_index(store: &Arc<Store>, field: &Field) -> Result<(), LookupError> {
    let Some(job) = store.missing_index(field).await? else { return Ok(()) };
    // The first indexes serve all later requests, so whoever comes first does not pay for them. A
    // guest that searches by ever new fields does.
    let is_charged = job.pushes_out_another();
    let built = tokio::task::spawn_blocking(|| cpu::timed(|| job.run())).await;
    if is_charged && let Ok(((), time)) = built {
        cpu::charge(time);
    }
    Ok(())
}

/// The namespace that a request is in.
pub(crate) struct Home {
    name: String,
    manifest: Option<Bytes>,
}
