//! Which parts of its inputs a program can read.
//!
//! The compiler follows each value that may be part of an input. Selecting a field lengthens its
//! path, and any use that is not understood needs everything below the path, so the answer errs
//! only towards more. A path has no indexes: it stands for a list and for its items alike.

use std::collections::{BTreeMap, BTreeSet};

use tollgate_kubernetes::pointer;

/// A value that may come from more places than this is needed whole.
const MAX_ORIGINS: usize = 16;
const MAX_PATH_BYTES: usize = 1024;

/// Looping over a map needs all of its keys, and with no schema any field might be a map. These
/// are lists wherever Kubernetes' own kinds have them. The evaluator refuses a map in their place.
const LISTS: [&str; 10] = [
    "containers",
    "initContainers",
    "ephemeralContainers",
    "volumes",
    "volumeMounts",
    "env",
    "envFrom",
    "ports",
    "tolerations",
    "ownerReferences",
];

/// The places that a value may come from, each the name of an input and then a JSON Pointer.
pub type Origins = BTreeSet<String>;

/// Each path that is reached, and whether everything below it is needed.
#[derive(Debug, Default)]
pub struct Reads(BTreeMap<String, bool>);

impl Reads {
    pub fn input(&mut self, name: &str) -> Origins {
        self.0.entry(name.into()).or_default();
        [name.into()].into()
    }

    pub fn field(&mut self, of: &Origins, name: &str) -> Origins {
        if of.iter().any(|path| path.len() + name.len() > MAX_PATH_BYTES) {
            return self.whole(of);
        }
        let name = pointer::escape(name);
        let paths: Origins = of.iter().map(|path| format!("{path}/{name}")).collect();
        paths.iter().for_each(|path| _ = self.0.entry(path.clone()).or_default());
        paths
    }

    /// Gives no origins, as there is nothing more to learn about what is made from this value.
    pub fn whole(&mut self, of: &Origins) -> Origins {
        self.0.extend(of.iter().map(|path| (path.clone(), true)));
        Origins::new()
    }

    pub fn either(&mut self, a: &Origins, b: &Origins) -> Origins {
        let both = a | b;
        if both.len() > MAX_ORIGINS { self.whole(&both) } else { both }
    }

    pub fn are_lists(of: &Origins) -> bool {
        of.iter().all(|path| path.rsplit_once('/').is_some_and(|(_, name)| LISTS.contains(&name)))
    }

    pub fn are_whole(&self, of: &Origins) -> bool {
        of.iter().all(|path| self.0.get(path) == Some(&true) || self.is_covered(path))
    }

    fn is_covered(&self, path: &str) -> bool {
        path.match_indices('/').any(|(end, _)| self.0.get(&path[..end]) == Some(&true))
    }

    pub fn uses(&self, input: &str) -> bool {
        self.0.contains_key(input)
    }

    /// A path that is only tested for presence is kept whole, unless a longer one keeps it there.
    pub fn pointers(&self, input: &str) -> Option<Vec<String>> {
        if self.0.get(input) == Some(&true) {
            return None;
        }
        let below = |path: &str| self.0.range(format!("{path}/")..format!("{path}0"));
        let needed = below(input).filter(|(path, whole)| {
            !self.is_covered(path) && (**whole || below(path).next().is_none())
        });
        Some(needed.map(|(path, _)| path[input.len()..].into()).collect())
    }
}
