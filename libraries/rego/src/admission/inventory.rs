//! The cluster's objects as a document that is fetched as rules read it.
//!
//! A path by name is one `get`. A loop takes a page at a time, and frees each object that it has
//! passed.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use tollgate_kubernetes::wildcard;

use crate::host::{Host, Kind};
use crate::value::{Entry, Object, Remote, Text, Value};

/// `data.inventory`, which has `cluster[apiVersion][kind][name]` and
/// `namespace[namespace][apiVersion][kind][name]`.
pub fn by_scope<'a>(host: &'a dyn Host, unsynced: &'a str) -> Value<'a> {
    Branch::root(host, unsynced, Level::Scopes)
}

/// `data.kubernetes`, which has `[plural][namespace][name]`, or `[plural][name]` for a
/// cluster-scoped kind.
pub fn by_plural<'a>(host: &'a dyn Host, unsynced: &'a str) -> Value<'a> {
    Branch::root(host, unsynced, Level::Plurals)
}

struct Cluster<'a> {
    host: &'a dyn Host,
    /// An array of globs. Those namespaces and all that is in them are left out.
    unsynced: Value<'a>,
    kinds: OnceCell<Vec<Granted>>,
}

struct Granted {
    kind: Kind,
    /// Listed only for a loop over namespaces.
    namespaces: OnceCell<Vec<String>>,
}

impl Cluster<'_> {
    fn kinds(&self) -> &[Granted] {
        let granted = |kind| Granted { kind, namespaces: OnceCell::new() };
        self.kinds.get_or_init(|| self.host.kinds().into_iter().map(granted).collect())
    }

    fn is_synced(&self, namespace: &str) -> bool {
        let globs = self.unsynced.items().unwrap_or_default().iter().filter_map(Value::as_str);
        namespace.is_empty() || !wildcard::any_matches(globs, namespace)
    }

    /// Whether an object is left out for being a Namespace that is not synced.
    fn hides(&self, kind: usize, name: &str) -> bool {
        let Kind { api_version, kind, .. } = &self.kinds()[kind].kind;
        api_version == "v1" && kind == "Namespace" && !self.is_synced(name)
    }

    fn namespaces<'g>(&self, granted: &'g Granted) -> &'g [String] {
        granted.namespaces.get_or_init(|| {
            let all = self.host.namespaces(&granted.kind);
            all.into_iter().filter(|it| self.is_synced(it)).collect()
        })
    }

    fn has_objects(&self, granted: &Granted, namespace: &str) -> bool {
        match granted.namespaces.get() {
            Some(all) => all.binary_search_by(|own| own.as_str().cmp(namespace)).is_ok(),
            None => !self.host.page(&granted.kind, namespace, "").0.is_empty(),
        }
    }
}

/// What the keys of a branch are. The first string of each is a namespace, and a number is the
/// index of a kind.
#[derive(Clone)]
enum Level {
    Scopes,
    Namespaces,
    Versions(Rc<str>),
    /// With an apiVersion.
    Kinds(Rc<str>, Rc<str>),
    Names(Rc<str>, usize),
    Plurals,
    /// Namespaces, or the names of cluster-scoped objects.
    OfPlural(usize),
}

#[derive(Clone)]
struct Branch<'a> {
    cluster: Rc<Cluster<'a>>,
    level: Level,
}

impl<'a> Branch<'a> {
    fn root(host: &'a dyn Host, unsynced: &'a str, level: Level) -> Value<'a> {
        let cluster =
            Rc::new(Cluster { host, unsynced: Value::lazy(unsynced), kinds: OnceCell::new() });
        Value::Object(Object::unfetched(Self { cluster, level }))
    }

    fn at(&self, level: Level) -> Self {
        Self { cluster: self.cluster.clone(), level }
    }

    fn find(&self, wanted: impl Fn(&Kind) -> bool) -> Option<usize> {
        self.cluster.kinds().iter().position(|granted| wanted(&granted.kind))
    }

    /// The keys that may lead to branches.
    fn keys(&self) -> BTreeSet<&str> {
        let kinds = self.cluster.kinds();
        let namespaces = |granted| self.cluster.namespaces(granted).iter().map(String::as_str);
        match &self.level {
            Level::Scopes => ["cluster", "namespace"].into(),
            Level::Namespaces => kinds.iter().flat_map(namespaces).collect(),
            Level::Versions(_) => kinds.iter().map(|it| it.kind.api_version.as_str()).collect(),
            Level::Kinds(..) => kinds.iter().map(|it| it.kind.kind.as_str()).collect(),
            Level::Names(..) => BTreeSet::new(),
            Level::Plurals => kinds.iter().map(|it| it.kind.plural.as_str()).collect(),
            Level::OfPlural(kind) => namespaces(&kinds[*kind]).collect(),
        }
    }

    fn object(&self, kind: usize, namespace: &str, name: &str) -> Option<Value<'a>> {
        if self.cluster.hides(kind, name) {
            return None;
        }
        self.cluster.host.get(&self.cluster.kinds()[kind].kind, namespace, name).map(Value::lazy)
    }

    fn objects(
        &self,
        kind: usize,
        namespace: Rc<str>,
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let cluster = self.cluster.clone();
        let mut after = Some(String::new());
        let pages = std::iter::from_fn(move || {
            let (mut page, has_more) =
                cluster.host.page(&cluster.kinds()[kind].kind, &namespace, &after.take()?);
            after = page.last().filter(|_| has_more).map(|(name, _)| name.clone());
            page.retain(|(name, _)| !cluster.hides(kind, name));
            Some(page)
        });
        pages.flatten().map(|(name, json)| (name.into(), Value::lazy(json)))
    }
}

impl<'a> Remote<'a> for Branch<'a> {
    fn member(&self, name: &str) -> Option<Value<'a>> {
        let level = match &self.level {
            _ if name.is_empty() => return None,
            Level::Scopes if name == "cluster" => Level::Versions("".into()),
            Level::Scopes if name == "namespace" => Level::Namespaces,
            Level::Scopes => return None,
            Level::Namespaces if self.cluster.is_synced(name) => Level::Versions(name.into()),
            Level::Namespaces => return None,
            Level::Versions(namespace) => Level::Kinds(namespace.clone(), name.into()),
            Level::Kinds(namespace, version) => {
                let kind = self.find(|it| it.api_version == **version && it.kind == name)?;
                Level::Names(namespace.clone(), kind)
            }
            Level::Names(namespace, kind) => return self.object(*kind, namespace, name),
            Level::Plurals => Level::OfPlural(self.find(|it| it.plural == name)?),
            Level::OfPlural(kind) => match self.object(*kind, "", name) {
                Some(object) => return Some(object),
                None if self.cluster.is_synced(name) => Level::Names(name.into(), *kind),
                None => return None,
            },
        };
        Some(Value::Object(Object::unfetched(self.at(level))))
    }

    fn exists(&self) -> bool {
        let mut kinds = self.cluster.kinds().iter();
        match &self.level {
            Level::Scopes | Level::Plurals | Level::OfPlural(_) => true,
            Level::Namespaces => self.keys().iter().any(|namespace| !namespace.is_empty()),
            Level::Versions(namespace) => kinds.any(|it| self.cluster.has_objects(it, namespace)),
            Level::Kinds(namespace, version) => kinds.any(|it| {
                it.kind.api_version == **version && self.cluster.has_objects(it, namespace)
            }),
            Level::Names(namespace, kind) => {
                self.cluster.has_objects(&self.cluster.kinds()[*kind], namespace)
            }
        }
    }

    fn members(&self) -> Box<dyn Iterator<Item = Entry<'a>> + 'a> {
        let keys = self.keys();
        match &self.level {
            Level::Names(namespace, kind) => Box::new(self.objects(*kind, namespace.clone())),
            Level::OfPlural(kind) if keys.contains("") => Box::new(self.objects(*kind, "".into())),
            _ => {
                let branch = self.clone();
                let keys: Vec<_> = keys.into_iter().map(Text::copy).collect();
                Box::new(keys.into_iter().filter_map(move |key| {
                    let member = branch.member(&key).filter(Value::exists)?;
                    Some((Value::String(key), member))
                }))
            }
        }
    }
}
