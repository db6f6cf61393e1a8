//! This module lays out a policy's granted objects where Rego looks for them in `data`.

use std::collections::BTreeMap;

use bytes::Bytes;
use tollgate_api::json;

use crate::lookup::{Grants, LookupError};

/// Nested maps whose leaves stay JSON text.
#[derive(Default)]
struct Tree {
    leaf: Option<Bytes>,
    children: BTreeMap<String, Tree>,
}

/// `[plural][namespace][name]`, with no namespace for a cluster-scoped kind.
pub fn by_plural(grants: &Grants) -> Result<Vec<u8>, LookupError> {
    let mut tree = Tree::default();
    for store in grants.stores() {
        store.read(|objects| {
            let kind = tree.at(&[&objects.plural]);
            for (namespace, name, object) in objects.iter(None) {
                let place = if namespace.is_empty() { &[name][..] } else { &[namespace, name] };
                kind.at(place).leaf = Some(object.clone());
            }
        })?;
    }
    Ok(tree.json())
}

/// `cluster[apiVersion][kind][name]` and `namespace[namespace][apiVersion][kind][name]`.
pub fn by_scope(grants: &Grants) -> Result<Vec<u8>, LookupError> {
    let mut tree = Tree::default();
    for store in grants.stores() {
        store.read(|objects| {
            for (namespace, name, object) in objects.iter(None) {
                let scope = match namespace {
                    "" => tree.at(&["cluster"]),
                    _ => tree.at(&["namespace", namespace]),
                };
                scope.at(&[&store.kind.api_version, &store.kind.kind, name]).leaf =
                    Some(object.clone());
            }
        })?;
    }
    Ok(tree.json())
}

impl Tree {
    fn at(&mut self, path: &[&str]) -> &mut Self {
        path.iter().fold(self, |tree, key| tree.children.entry((*key).to_owned()).or_default())
    }

    fn json(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn write(&self, out: &mut Vec<u8>) {
        if let Some(leaf) = &self.leaf {
            return out.extend_from_slice(leaf);
        }
        out.push(b'{');
        for (index, (key, child)) in self.children.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend(json::bytes(key));
            out.push(b':');
            child.write(out);
        }
        out.push(b'}');
    }
}
