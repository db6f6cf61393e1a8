//! `Documents` is the followed resources at one moment, without what no load reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_foreign::Input;
use tollgate_foreign::follow::followable;
use tollgate_objects::{Object, Objects};

use super::record::{Key, Record, Records, Text};
use super::{Follow, Followable, Followed, FollowedResource, Role};

/// kubectl's copy of the whole resource.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Default)]
pub(in crate::load) struct Documents {
    pub follow: Follow,
    pub(super) all: BTreeMap<Key, Arc<Document>>,
    /// The records in the cluster.
    pub(super) stored: Records,
    /// The same by their objects' names, so that each is parsed once.
    revisions: BTreeMap<String, (Object, Option<Arc<Revision>>)>,
    /// Whether these are all that there are, be it from the records.
    pub is_complete: bool,
    /// Why changes to some resources are not seen.
    pub unlisted: Vec<String>,
    /// What to tell the user of missing CRDs, and of records that cannot be read.
    pub warnings: Vec<String>,
}

pub(super) struct Document {
    pub key: Key,
    /// With nothing yet of what it becomes.
    pub resource: FollowedResource,
    pub text: Text,
    /// None if it is known only from a record.
    pub object: Option<Object>,
    /// Whether it is configuration that has been deleted. It counts only for a policy that does not
    /// load without it, as a mutator does not without its Provider.
    pub is_deleted: bool,
}

/// A ControllerRevision.
struct Revision {
    number: i64,
    record: Arc<Record>,
}

impl Documents {
    /// Reads what has changed since `self`. `remembered` are this replica's own records.
    pub fn refreshed(&self, followed: &Followed, remembered: &Records) -> Self {
        let mut next = Self { follow: followed.follow.clone(), ..Self::default() };
        if followed.follow.stages.is_empty() {
            return next;
        }
        let lists = followed.lists.borrow().clone();
        let mut has_records = true;
        if let Some(store) = &followed.records {
            let objects = store.last_known();
            has_records = is_filled(&objects);
            next.read_records(&objects, self);
            next.warnings.extend(store.staleness().map(|(cause, _)| {
                format!("cannot read the last good versions of followed resources: {cause}")
            }));
        }
        next.is_complete = has_records && lists.is_discovered;
        next.warnings.extend(lists.absences.values().cloned());
        next.unlisted.extend(
            lists
                .obstacle
                .iter()
                .map(|cause| format!("cannot find which kinds to follow: {cause}")),
        );
        let mut unread = Vec::new();
        for list in &lists.kinds {
            let objects = list.store.last_known();
            if !is_filled(&objects) {
                unread.push(list);
            }
            next.unlisted.extend(list.store.staleness().map(|(cause, _)| {
                format!("cannot follow {}'s {}: {cause}", list.engine, list.plural)
            }));
            let group = tollgate_api::kinds::split(&list.store.kind.api_version).0;
            for object in objects.iter(None) {
                let (namespace, name) = object.names();
                let key = Key {
                    engine: list.engine.into(),
                    group: group.into(),
                    kind: list.store.kind.kind.clone(),
                    namespace: namespace.into(),
                    name: name.into(),
                };
                let is_same =
                    |it: &&Arc<Document>| it.object.as_ref().is_some_and(|it| it.is(object));
                let known = self.all.get(&key).filter(is_same).cloned();
                let read = || Document::read(key.clone(), object, &next.follow).map(Arc::new);
                next.all.extend(known.or_else(read).map(|it| (key.clone(), it)));
            }
        }
        let is_unread = |key: &Key| {
            let api_version = format!("{}/v1", key.group);
            !lists.is_discovered || unread.iter().any(|it| it.holds(&api_version, &key.kind))
        };
        next.recall(remembered, is_unread);
        next
    }

    /// Adds from the records what cannot be listed, and configuration that has been deleted.
    fn recall(&mut self, remembered: &Records, is_unread: impl Fn(&Key) -> bool) {
        for record in self.stored.values().chain(remembered.values()) {
            let Record { key, good: Some(good), .. } = &**record else { continue };
            if self.all.contains_key(key) {
                continue;
            }
            let text = good.resource.clone();
            let Some(document) = Document::new(key.clone(), text, None, &self.follow) else {
                continue;
            };
            let is_deleted = !is_unread(key) && !is_setup(key, &self.follow);
            if !is_deleted || document.resource.role == Role::Configuration {
                self.all.insert(key.clone(), Arc::new(Document { is_deleted, ..document }));
            }
        }
    }

    fn read_records(&mut self, objects: &Objects, earlier: &Self) {
        let mut newest = BTreeMap::<Key, Arc<Revision>>::new();
        for object in objects.iter(None) {
            let name = object.names().1;
            let known = earlier.revisions.get(name).filter(|(known, _)| known.is(object));
            let revision = known.map_or_else(|| Revision::read(object), |(_, it)| it.clone());
            self.revisions.insert(name.to_owned(), (object.clone(), revision.clone()));
            let Some(revision) = revision else { continue };
            let key = &revision.record.key;
            if newest.get(key).is_none_or(|other| other.number < revision.number) {
                newest.insert(key.clone(), revision);
            }
        }
        self.stored = newest.into_iter().map(|(key, it)| (key, it.record.clone())).collect();
    }

    /// Whether a load would make the same of both. A record counts only for a resource that fails.
    pub fn loads_like(&self, other: &Self, has_failed: impl Fn(&FollowedResource) -> bool) -> bool {
        let is_alike = |(one, two): (&Arc<Document>, &Arc<Document>)| {
            one.text == two.text
                && one.object.is_some() == two.object.is_some()
                && one.is_deleted == two.is_deleted
                && (self.stored.get(&one.key) == other.stored.get(&one.key)
                    || !has_failed(&one.resource))
        };
        self.is_complete == other.is_complete
            && self.unlisted == other.unlisted
            && self.warnings == other.warnings
            && self.all.len() == other.all.len()
            && self.all.values().zip(other.all.values()).all(is_alike)
    }

    /// One engine's, oldest first, so that a bound refuses the newest on every replica.
    pub(super) fn of(&self, engine: &dyn Followable) -> Vec<Arc<Document>> {
        let own = self.all.values().filter(|it| it.key.engine == engine.name());
        let mut own: Vec<_> = own.cloned().collect();
        own.sort_by_cached_key(|it| it.text.value["metadata"]["creationTimestamp"].to_string());
        own
    }
}

/// A store that has never been filled gives objects of no version.
fn is_filled(objects: &Objects) -> bool {
    objects.version() != 0
}

fn is_setup(key: &Key, follow: &Follow) -> bool {
    let setup = followable(&key.engine).map(|engine| engine.setup(follow)).unwrap_or_default();
    setup
        .iter()
        .any(|it| it.kind == key.kind && it.namespace == key.namespace && it.name == key.name)
}

impl Revision {
    fn read(object: &Object) -> Option<Arc<Self>> {
        #[derive(Deserialize)]
        struct Stored {
            revision: i64,
            data: Record,
        }
        let Stored { revision, data } = json::tree(object).ok()?;
        Some(Arc::new(Self { number: revision, record: data.into() }))
    }
}

impl Document {
    fn read(key: Key, object: &Object, follow: &Follow) -> Option<Self> {
        // One that is nested too deeply has no spec, and so is refused by its translation.
        let mut value: Value = json::tree(object).unwrap_or_else(|_| {
            let member = |name| json::member(object, name).and_then(|it| json::tree::<Value>(it).ok());
            json!({"apiVersion": member("apiVersion"), "kind": key.kind, "metadata": member("metadata"), "spec": "nested too deeply"})
        });
        remove(&mut value, "", "status");
        for field in ["resourceVersion", "finalizers", "ownerReferences"] {
            remove(&mut value, "/metadata", field);
        }
        remove(&mut value, "/metadata/annotations", LAST_APPLIED);
        Self::new(key, value.into(), Some(object.clone()), follow)
    }

    /// None if its engine is not followed, or would pass it over.
    fn new(key: Key, text: Text, object: Option<Object>, follow: &Follow) -> Option<Self> {
        let engine = followable(&key.engine)?;
        let stage = follow.stage(&key.engine)?;
        let of_setup = || is_setup(&key, follow).then_some(Role::Configuration);
        let role = engine.role(&key.group, &key.kind).or_else(of_setup)?;
        if !engine.heeds(&text.input(), follow) {
            return None;
        }
        let field =
            |pointer| text.value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let resource = FollowedResource {
            engine: engine.name(),
            stage,
            role,
            api_version: field("/apiVersion").into(),
            kind: key.kind.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid: field("/metadata/uid").into(),
            generation: text.value["metadata"]["generation"].as_i64().unwrap_or_default(),
            policies: Vec::new(),
            error: None,
            left: Vec::new(),
        };
        Some(Self { key, resource, text, object, is_deleted: false })
    }
}

impl Text {
    pub fn input(&self) -> Input {
        Input::new(0, Value::clone(&self.value))
    }
}

fn remove(value: &mut Value, parent: &str, field: &str) {
    if let Some(fields) = value.pointer_mut(parent).and_then(Value::as_object_mut) {
        fields.remove(field);
    }
}
