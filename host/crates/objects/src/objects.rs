//! `Objects` is the objects of one kind in order of namespace and name, with their indexes.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::atomic::{AtomicU64, Ordering};

use super::index::{Field, Index};
use super::object::{Object, key};

/// Past this many for one kind the oldest is dropped, so that no policy can fill memory with them.
const MAX_INDEXES: usize = 16;

/// The JSON is without `managedFields`.
#[derive(Default)]
pub struct Objects {
    /// The kind's plural, such as `ingresses`.
    pub plural: String,
    all: BTreeSet<Object>,
    indexes: Vec<Index>,
    version: u64,
}

impl Objects {
    pub fn new(plural: String) -> Self {
        Self { plural, version: next_version(), ..Self::default() }
    }

    /// Differs after every change, and between any two sets of objects.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn insert(&mut self, object: Object) {
        let earlier = self.all.replace(object.clone());
        self.note_change(earlier.as_ref(), Some(&object));
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        let earlier = self.all.take(&*key(namespace, name));
        self.note_change(earlier.as_ref(), None);
    }

    fn note_change(&mut self, before: Option<&Object>, after: Option<&Object>) {
        self.version = next_version();
        for index in &mut self.indexes {
            before.into_iter().for_each(|object| index.remove(object));
            after.into_iter().for_each(|object| index.add(object));
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object> {
        self.all.get(&*key(namespace, name))
    }

    /// The objects in order. `only` limits them to one namespace.
    pub fn iter<'a>(&'a self, only: Option<&'a str>) -> impl Iterator<Item = &'a Object> + Clone {
        let first = only.map(|namespace| key(namespace, "")).unwrap_or_default();
        let from_there = self.all.range::<[u8], _>((Bound::Included(&*first), Bound::Unbounded));
        from_there.take_while(move |object| only.is_none_or(|only| object.names().0 == only))
    }

    /// A copy that shares the JSON, and has no index.
    pub(super) fn snapshot(&self) -> Self {
        let Self { plural, all, version, .. } = self;
        Self { plural: plural.clone(), all: all.clone(), indexes: Vec::new(), version: *version }
    }

    /// The objects that have `value` in `field`, in order. With no index this visits them all.
    pub fn find(&self, field: &Field, value: &[u8]) -> Vec<Object> {
        let has_it = |object: &&Object| field.has(object, value);
        match self.index(field) {
            Some(index) => index.candidates(value).filter(has_it).cloned().collect(),
            None => self.all.iter().filter(has_it).cloned().collect(),
        }
    }

    pub(super) fn index(&self, field: &Field) -> Option<&Index> {
        self.indexes.iter().find(|index| index.field == *field)
    }

    /// Whether one more index would push out the oldest.
    pub(super) fn has_all_indexes(&self) -> bool {
        self.indexes.len() == MAX_INDEXES
    }

    /// Takes an index that was built from `snapshot`, and applies what has changed since.
    pub(super) fn adopt(&mut self, mut index: Index, snapshot: &Self) {
        if snapshot.version != self.version {
            snapshot.not_in(self).for_each(|object| index.remove(object));
            self.not_in(snapshot).for_each(|object| index.add(object));
        }
        if self.has_all_indexes() {
            self.indexes.remove(0);
        }
        self.indexes.push(index);
    }

    /// The stored copies that `other` does not share.
    fn not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Object> {
        let mut others = other.all.iter().peekable();
        self.all.iter().filter(move |object| {
            while others.next_if(|other| other < object).is_some() {}
            !others.peek().is_some_and(|other| other.is(object))
        })
    }
}

fn next_version() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::json;

    use super::*;

    fn change(rng: &mut Rng, objects: &mut Objects) {
        let namespace = ["", "a", "a-b"][rng.usize(..3)];
        let name = rng.u8(..8).to_string();
        let rules: Vec<_> = (0..rng.u8(..3)).map(|_| json!({"host": rng.u8(..4)})).collect();
        match rng.u8(..4) {
            0 => objects.remove(namespace, &name),
            _ => {
                let json = json!({"rules": rules}).to_string();
                objects.insert(Object::new(namespace, &name, json.as_bytes()));
            }
        }
    }

    #[test]
    fn an_index_finds_what_a_scan_does_through_changes_during_and_after_its_building() {
        let field = Field::parse("/rules/host").unwrap();
        let mut found = 0;
        for seed in 0..200 {
            let rng = &mut Rng::with_seed(seed);
            let objects = &mut Objects::default();
            (0..20).for_each(|_| change(rng, objects));
            let snapshot = objects.snapshot();
            let index = Index::of(field.clone(), snapshot.iter(None));
            (0..rng.u8(..10)).for_each(|_| change(rng, objects));
            objects.adopt(index, &snapshot);
            (0..rng.u8(..10)).for_each(|_| change(rng, objects));
            for value in [b"0", b"1", b"2", b"3"] {
                let [indexed, scanned] =
                    [&*objects, &objects.snapshot()].map(|it| it.find(&field, value));
                assert_eq!(indexed.len(), scanned.len(), "seed {seed}");
                assert!(indexed.iter().zip(&scanned).all(|(a, b)| a.is(b)), "seed {seed}");
                found += indexed.len();
            }
        }
        assert!(found > 1000, "{found}");
    }
}
