//! An `Object` is a cached object's name and JSON in one allocation, since a cache may hold very
//! many small ones.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

/// The length of the key in four bytes, the key, and the JSON. It dereferences to the JSON, and is
/// ordered and compared by the key alone.
#[derive(Clone)]
pub struct Object(Arc<[u8]>);

/// Sorts by namespace and then by name, since no namespace holds a NUL.
pub(super) fn key(namespace: &str, name: &str) -> Vec<u8> {
    [namespace.as_bytes(), b"\0", name.as_bytes()].concat()
}

impl Object {
    /// A cluster-scoped object is in the namespace `""`.
    pub fn new(namespace: &str, name: &str, json: &[u8]) -> Self {
        let key = key(namespace, name);
        Self([&(key.len() as u32).to_le_bytes()[..], &key, json].concat().into())
    }

    /// The namespace and the name.
    pub fn names(&self) -> (&str, &str) {
        str::from_utf8(self.parts().0).ok().and_then(|key| key.split_once('\0')).unwrap_or_default()
    }

    /// Whether both are the same stored copy, and so surely the same version.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The key and the JSON.
    fn parts(&self) -> (&[u8], &[u8]) {
        let (length, rest) = self.0.split_first_chunk().expect("`new` wrote the length");
        rest.split_at(u32::from_le_bytes(*length) as usize)
    }
}

impl Deref for Object {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.parts().1
    }
}

impl AsRef<[u8]> for Object {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<&Object> for Bytes {
    fn from(object: &Object) -> Self {
        Self::from_owner(object.clone())
    }
}

/// The key, by which a set finds the object.
impl Borrow<[u8]> for Object {
    fn borrow(&self) -> &[u8] {
        self.parts().0
    }
}

impl Ord for Object {
    fn cmp(&self, other: &Self) -> Ordering {
        self.parts().0.cmp(other.parts().0)
    }
}

impl PartialOrd for Object {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Object {}
