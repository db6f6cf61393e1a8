//! An `Inventory` lays out a policy's granted objects as the one document that Rego reads.
//!
//! It is built once for each change, and shared by all policies with the same kinds. It points to
//! the stores' JSON and copies none of it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tollgate_objects::{LookupError, Object, Objects, Store};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// `[plural][namespace][name]`, with no namespace for a cluster-scoped kind.
    ByPlural,
    /// `cluster[apiVersion][kind][name]` and `namespace[namespace][apiVersion][kind][name]`.
    ByScope,
}

pub struct Inventory {
    layout: Layout,
    /// The one namespace that it holds, if it is for a NamespacedPolicy.
    only: Option<String>,
    /// Of each store's objects.
    versions: Vec<u64>,
    /// The document without its objects.
    frame: Vec<u8>,
    /// Each object, with the offset in `frame` at which it belongs.
    objects: Vec<(usize, Object)>,
}

/// The inventory that one policy last used.
#[derive(Default)]
pub struct Latest(Mutex<Option<Arc<Inventory>>>);

static IN_USE: Mutex<Vec<Weak<Inventory>>> = Mutex::new(Vec::new());

impl Latest {
    pub fn current(
        &self,
        layout: Layout,
        stores: &[Arc<Store>],
        only: Option<&str>,
    ) -> Result<Arc<Inventory>, LookupError> {
        let versions = stores.iter().map(|store| store.read(Objects::version));
        let versions = versions.collect::<Result<Vec<_>, _>>()?;
        let fits = |it: &Arc<Inventory>| {
            it.layout == layout && it.only.as_deref() == only && it.versions == versions
        };
        if let Some(unchanged) = self.0.try_lock().ok().and_then(|it| it.clone()).filter(fits) {
            return Ok(unchanged);
        }
        // Other requests may wait for the lock while this one builds.
        building(stores, || {
            let mut latest = lock(&self.0);
            let shared = lock(&IN_USE).iter().filter_map(Weak::upgrade).find(fits);
            let inventory = match shared {
                Some(shared) => shared,
                None => {
                    let built = Arc::new(Inventory::of(layout, stores, only, |_, stored| stored)?);
                    let mut in_use = lock(&IN_USE);
                    in_use.retain(|each| each.strong_count() > 0);
                    in_use.push(Arc::downgrade(&built));
                    built
                }
            };
            Ok(latest.insert(inventory).clone())
        })
    }
}

/// Runs `build`, which takes milliseconds in a large cluster.
pub fn building<T>(stores: &[Arc<Store>], build: impl FnOnce() -> T) -> T {
    const BYTES_PER_OBJECT: usize = 256;
    let count: usize = stores.iter().filter_map(|store| store.read(Objects::count).ok()).sum();
    crate::sized_work(count * BYTES_PER_OBJECT, build)
}

impl Inventory {
    /// The document's text, in order.
    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let starts = std::iter::once(0).chain(self.objects.iter().map(|(at, _)| *at));
        let pairs = starts.zip(&self.objects);
        let rest = &self.frame[self.objects.last().map_or(0, |(at, _)| *at)..];
        pairs.flat_map(|(from, (to, object))| [&self.frame[from..*to], &**object]).chain([rest])
    }

    /// `amend` is given each store's objects in order, and returns those to lay out.
    pub fn of(
        layout: Layout,
        stores: &[Arc<Store>],
        only: Option<&str>,
        amend: impl Fn(&Store, Vec<Object>) -> Vec<Object>,
    ) -> Result<Self, LookupError> {
        let mut versions = Vec::new();
        let mut listed = Vec::new();
        for store in stores {
            let (plural, stored) = store.read(|objects| {
                versions.push(objects.version());
                (objects.plural.clone(), objects.iter(only).cloned().collect())
            })?;
            listed.push((plural, amend(store, stored)));
        }
        let mut maps: Vec<(Vec<&str>, &[Object])> = Vec::new();
        for (store, (plural, all)) in stores.iter().zip(&listed) {
            let version = &*store.kind.api_version;
            let kind = &*store.kind.kind;
            let plural = plural.as_str();
            for members in all.chunk_by(|a, b| a.names().0 == b.names().0) {
                let path = match (layout, members[0].names().0) {
                    (Layout::ByPlural, "") => vec![plural],
                    (Layout::ByPlural, namespace) => vec![plural, namespace],
                    (Layout::ByScope, "") => vec!["cluster", version, kind],
                    (Layout::ByScope, namespace) => vec!["namespace", namespace, version, kind],
                };
                maps.push((path, members));
            }
            if all.is_empty() && layout == Layout::ByPlural {
                maps.push((vec![plural], &[]));
            }
        }
        maps.sort_by(|a, b| a.0.cmp(&b.0));
        let mut inventory = Self {
            layout,
            only: only.map(Into::into),
            versions,
            frame: b"{".into(),
            objects: Vec::new(),
        };
        let mut open: &[&str] = &[];
        for (path, members) in &maps {
            let shared = open.iter().zip(path).take_while(|(a, b)| a == b).count();
            inventory.frame.extend(b"}".repeat(open.len() - shared));
            for key in &path[shared..] {
                inventory.write_key(key);
                inventory.frame.push(b'{');
            }
            for object in *members {
                inventory.write_key(object.names().1);
                inventory.objects.push((inventory.frame.len(), object.clone()));
            }
            open = path;
        }
        inventory.frame.extend(b"}".repeat(open.len() + 1));
        Ok(inventory)
    }

    fn write_key(&mut self, key: &str) {
        if self.frame.last() != Some(&b'{') {
            self.frame.push(b',');
        }
        serde_json::to_writer(&mut self.frame, key).expect("memory can be written");
        self.frame.push(b':');
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tollgate_api::config::LookupKind;

    use super::*;

    #[test]
    fn held_writes_are_laid_out_with_the_stored_objects_and_change_no_store() {
        let kind = LookupKind::new("", "v1", "Pod");
        let stores = [Arc::new(Store::new(kind))];
        let mut objects = Objects::new("pods".into());
        objects.insert(Object::new("a", "x", b"1"));
        objects.insert(Object::new("b", "x", b"2"));
        stores[0].fill(objects);
        let amend = |_: &Store, stored| [stored, vec![Object::new("a", "y", b"3")]].concat();
        let inventory = Inventory::of(Layout::ByPlural, &stores, Some("a"), amend).unwrap();
        assert_eq!(
            inventory.pieces().collect::<Vec<_>>().concat(),
            br#"{"pods":{"a":{"x":1,"y":3}}}"#
        );
        assert_eq!(stores[0].read(Objects::count).unwrap(), 2);
    }

    #[test]
    fn it_is_built_again_only_after_a_change() {
        let stores =
            ["Pod", "Node"].map(|kind| Arc::new(Store::new(LookupKind::new("", "v1", kind))));
        stores[0].fill(Objects::new("pods".into()));
        stores[1].fill(Objects::new("nodes".into()));
        let add = |at: usize, namespace, name| {
            stores[at].update(|objects| objects.insert(Object::new(namespace, name, b"{}")));
        };
        let one = Latest::default();
        let other = Latest::default();
        let current = |latest: &Latest, layout| latest.current(layout, &stores, None).unwrap();
        let tree = |inventory: &Inventory| -> Value {
            serde_json::from_slice(&inventory.pieces().collect::<Vec<_>>().concat()).unwrap()
        };
        add(0, "a", "x");
        let first = current(&one, Layout::ByPlural);
        assert!(
            [&one, &other].iter().all(|it| Arc::ptr_eq(&first, &current(it, Layout::ByPlural)))
        );
        assert_eq!(tree(&first), json!({"pods": {"a": {"x": {}}}, "nodes": {}}));

        for (at, namespace, name) in [(0, "a", "y"), (0, "b", "x"), (1, "", "n\"")] {
            add(at, namespace, name);
        }
        assert_eq!(tree(&current(&one, Layout::ByPlural))["nodes"], json!({"n\"": {}}));
        assert_eq!(
            tree(&current(&one, Layout::ByScope)),
            json!({
                "cluster": {"v1": {"Node": {"n\"": {}}}},
                "namespace": {"a": {"v1": {"Pod": {"x": {}, "y": {}}}}, "b": {"v1": {"Pod": {"x": {}}}}},
            })
        );
    }
}
