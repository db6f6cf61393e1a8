//! This module cuts an object down to the parts that policies declare in their `reads` hint, so
//! that a guest has less to parse.

use bytes::Bytes;
use tollgate_kubernetes::pointer;

use super::{Cursor, SyntaxError};

const ALWAYS: [&str; 5] =
    ["/apiVersion", "/kind", "/metadata/name", "/metadata/generateName", "/metadata/namespace"];

/// What tells the SDK to leave a pod alone: that it has a controller, or mirrors a static one.
const FOR_MUTATORS: [&str; 2] =
    ["/metadata/ownerReferences/controller", "/metadata/annotations/kubernetes.io~1config.mirror"];

/// A pointer is cut off after this many keys, and the subtree there is sent whole. That bounds the
/// recursion.
const MAX_KEYS: usize = 32;

/// A set of JSON Pointers without array indices: a pointer applies to every item of an array.
///
/// One that ends in `/~`, as no JSON Pointer does, is for a field that a policy loops over and may
/// find to be a map. It keeps all of a map, and of a list only what other pointers name.
#[derive(Debug, Default)]
pub struct Reads {
    whole: bool,
    /// Whether a map here is kept whole, though the items of a list are not.
    whole_if_map: bool,
    children: Vec<(Vec<u8>, Reads)>,
}

/// How much of a field an excerpt holds.
pub(super) enum Read {
    Whole,
    Partial,
    Nothing,
}

impl Reads {
    pub fn of_mutator<'a>(pointers: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(pointers.into_iter().chain(FOR_MUTATORS))
    }

    pub fn new<'a>(pointers: impl IntoIterator<Item = &'a str>) -> Self {
        let mut root = Self::default();
        for pointer in pointers.into_iter().chain(ALWAYS) {
            let looped_over = pointer.strip_suffix("/~");
            let pointer = looped_over.unwrap_or(pointer);
            // A string that is not a JSON Pointer has no keys, so it keeps the whole object.
            let keys = pointer::keys(pointer).take(MAX_KEYS);
            let leaf = keys.fold(&mut root, |node, key| node.child(key.into_bytes()));
            match looped_over {
                Some(_) if pointer.starts_with('/') && pointer.matches('/').count() <= MAX_KEYS => {
                    leaf.whole_if_map = true;
                }
                _ => leaf.whole = true,
            }
        }
        root
    }

    fn child(&mut self, key: Vec<u8>) -> &mut Self {
        let index = self.children.iter().position(|(name, _)| *name == key).unwrap_or_else(|| {
            self.children.push((key, Self::default()));
            self.children.len() - 1
        });
        &mut self.children[index].1
    }

    /// `keys` lead to the field, with no array indices.
    pub(super) fn extent(&self, keys: &[String]) -> Read {
        let Some((key, rest)) = keys.split_first().filter(|_| !self.whole) else {
            return if self.whole { Read::Whole } else { Read::Partial };
        };
        let child = self.children.iter().find(|(name, _)| name == key.as_bytes());
        child.map_or(Read::Nothing, |(_, child)| child.extent(rest))
    }

    /// The wanted parts of a request's new object. None if there is an old object too, which a
    /// policy may compare with the whole of the new one.
    pub fn excerpt(&self, object: Option<&Bytes>, old_object: Option<&Bytes>) -> Option<Bytes> {
        let object = object.filter(|_| old_object.is_none())?;
        let mut out = Vec::with_capacity(768);
        self.cut(&mut Cursor::over_valid(object), &mut out).ok().map(|()| out.into())
    }

    /// Consumes one value, and appends its wanted parts to `out`.
    pub fn cut(&self, cursor: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), SyntaxError> {
        if self.whole_if_map && cursor.peek() == Some(b'{') {
            out.extend_from_slice(cursor.value()?);
            return Ok(());
        }
        if self.whole || cursor.peek() != Some(b'[') {
            return self.cut_item(cursor, out);
        }
        out.push(b'[');
        cursor.items(|cursor| {
            separate(out);
            self.cut_item(cursor, out)
        })?;
        out.push(b']');
        Ok(())
    }

    fn cut_item(&self, cursor: &mut Cursor<'_>, out: &mut Vec<u8>) -> Result<(), SyntaxError> {
        if self.whole || cursor.peek() != Some(b'{') {
            out.extend_from_slice(cursor.value()?);
            return Ok(());
        }
        out.push(b'{');
        cursor.members(|key, cursor| {
            let name = key.decoded();
            let Some((_, child)) = self.children.iter().find(|(wanted, _)| **wanted == *name)
            else {
                return cursor.value().map(drop);
            };
            separate(out);
            out.extend_from_slice(key.raw);
            out.push(b':');
            child.cut(cursor, out)
        })?;
        out.push(b'}');
        Ok(())
    }
}

fn separate(out: &mut Vec<u8>) {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn cut(pointers: &[&str], object: &Value) -> Value {
        let mut out = Vec::new();
        let text = serde_json::to_vec_pretty(object).unwrap();
        Reads::new(pointers.iter().copied()).cut(&mut Cursor::new(&text), &mut out).unwrap();
        serde_json::from_slice(&out).unwrap()
    }

    #[test]
    fn keeps_the_named_parts_of_every_item() {
        let object = json!({
            "kind": "Pod",
            "metadata": {"name": "a", "labels": {"x/y": "1", "z": "2"}},
            "spec": {"containers": [{"name": "a", "env": []}, {"image": "b"}, 7], "other": 1},
        });
        assert_eq!(
            cut(&["/spec/containers/name", "/metadata/labels/x~1y"], &object),
            json!({
                "kind": "Pod",
                "metadata": {"name": "a", "labels": {"x/y": "1"}},
                "spec": {"containers": [{"name": "a"}, {}, 7]},
            })
        );
    }

    #[test]
    fn a_field_that_is_looped_over_is_cut_only_if_it_is_a_list() {
        let pointers = ["/ports/~", "/ports/name"];
        let port = json!({"name": "web", "port": 80});
        assert_eq!(cut(&pointers, &json!({"ports": [port]})), json!({"ports": [{"name": "web"}]}));
        let map = json!({"ports": {"first": port}});
        assert_eq!(cut(&pointers, &map), map);
    }

    #[test]
    fn a_wider_or_malformed_pointer_keeps_more() {
        let object = json!({"spec": {"a": {"b": 1, "c": 2}}});
        assert_eq!(cut(&["/spec/a/b", "/spec"], &object), object);
        assert_eq!(cut(&["spec.a.b"], &object), object);
    }
}
