//! `Requests` makes AdmissionReviews of a library's objects, as the API server completes them.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::{Value, json};
use tollgate_tests::cluster::{CRDS, Cluster};
use tollgate_tests::wait;

use super::{items, text};

/// It must be used before the engine is registered, which would judge its dry runs.
pub struct Requests<'a> {
    cluster: &'a Cluster,
    /// The resources that the API server has, by `apiVersion`.
    discovery: BTreeMap<String, Vec<Value>>,
    random: fastrand::Rng,
}

impl<'a> Requests<'a> {
    /// Makes the CRDs and namespaces that these objects need.
    pub fn for_objects(cluster: &'a Cluster, objects: &[&Value]) -> Self {
        let random = fastrand::Rng::with_seed(1);
        let mut requests = Self { cluster, discovery: BTreeMap::new(), random };
        requests.define_kinds(objects);
        let namespaces = objects.iter().map(|object| text(object, "/metadata/namespace"));
        for name in BTreeSet::from_iter(namespaces) {
            cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        }
        requests
    }

    /// A CREATE for each of up to `limit` objects that the API server accepts, and for some an
    /// UPDATE from another of them, or a DELETE.
    pub fn reviews(&mut self, objects: &[Value], limit: usize) -> Vec<Value> {
        let mut shuffled = Vec::from_iter(objects);
        self.random.shuffle(&mut shuffled);
        let complete = shuffled.into_iter().filter_map(|it| self.create(it, "?dryRun=All"));
        let complete: Vec<_> = complete.take(limit).collect();
        let mut reviews = Vec::new();
        for object in &complete {
            reviews.push(self.review("CREATE", object, &Value::Null));
            match self.random.u8(..10) {
                0..3 => {
                    let old = self.predecessor(object, &complete);
                    reviews.push(self.review("UPDATE", object, &old));
                }
                3 => reviews.push(self.review("DELETE", &Value::Null, object)),
                _ => {}
            }
        }
        reviews
    }

    /// Stores an object for look-ups to find, unless its name is taken or it is not valid.
    pub fn store(&mut self, object: &Value) {
        self.create(object, "");
    }

    fn predecessor(&mut self, object: &Value, others: &[Value]) -> Value {
        let is_alike = |other: &&Value| {
            other["apiVersion"] == object["apiVersion"] && other["kind"] == object["kind"]
        };
        let alike: Vec<_> = others.iter().filter(is_alike).collect();
        let mut old = self.random.choice(alike).unwrap().clone();
        for field in ["name", "namespace", "uid"] {
            if let Some(value) = object["metadata"].get(field) {
                old["metadata"][field] = value.clone();
            }
        }
        old
    }

    fn review(&mut self, operation: &str, object: &Value, old: &Value) -> Value {
        let either = if object.is_null() { old } else { object };
        let (group, version) = split(either);
        let kind = json!({"group": group, "version": version, "kind": either["kind"]});
        let plural = &self.resource(either).unwrap()["name"];
        let resource = json!({"group": group, "version": version, "resource": plural});
        let options = format!("{}{}Options", &operation[..1], operation[1..].to_lowercase());
        let namespace = match text(either, "/kind") {
            "Namespace" => text(either, "/metadata/name"),
            _ => text(either, "/metadata/namespace"),
        };
        let mut request = json!({
            "uid": format!("{:032x}", self.random.u128(..)),
            "kind": kind,
            "requestKind": kind,
            "resource": resource,
            "requestResource": resource,
            "name": either["metadata"]["name"],
            "operation": operation,
            "userInfo": {"username": "alice", "groups": ["dev", "system:authenticated"]},
            "object": object,
            "oldObject": old,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
        });
        if !namespace.is_empty() {
            request["namespace"] = namespace.into();
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
    }

    /// The object as the API server would store it.
    fn create(&mut self, object: &Value, query: &str) -> Option<Value> {
        let resource = self.resource(object)?;
        let scope = match (resource["namespaced"] == true, text(object, "/metadata/namespace")) {
            (false, _) => String::new(),
            (true, "") => "/namespaces/default".into(),
            (true, namespace) => format!("/namespaces/{namespace}"),
        };
        let collection = format!("{}{scope}/{}{query}", root(object), text(&resource, "/name"));
        let created = self.cluster.create(&collection, object);
        let is_alike = created.body["kind"] == object["kind"];
        (created.status == 201 && is_alike).then_some(created.body)
    }

    fn resource(&mut self, object: &Value) -> Option<Value> {
        let discover = || {
            let answer = self.cluster.request(Method::GET, &root(object)).send().unwrap();
            items(&answer.json::<Value>().unwrap_or_default()["resources"]).to_vec()
        };
        let known = self.discovery.entry(text(object, "/apiVersion").into());
        let is_it = |it: &&Value| it["kind"] == object["kind"] && !text(it, "/name").contains('/');
        known.or_insert_with(discover).iter().find(is_it).cloned()
    }

    /// Each custom kind gets a CRD that takes anything.
    fn define_kinds(&mut self, objects: &[&Value]) {
        let groups = self.cluster.get("/apis").body;
        let built_in: Vec<_> =
            items(&groups["groups"]).iter().map(|it| text(it, "/name")).collect();
        let mut kinds = BTreeMap::<_, BTreeMap<_, _>>::new();
        for &object in objects {
            let (group, version) = split(object);
            if group.contains('.') && !built_in.contains(&group) {
                kinds.entry((group, text(object, "/kind"))).or_default().insert(version, object);
            }
        }
        let mut defined = Vec::new();
        for ((group, kind), by_version) in kinds {
            let crd = crd(group, kind, by_version.keys().copied());
            if self.cluster.create(CRDS, &crd).status == 201 {
                defined.extend(by_version.into_values());
            }
        }
        wait::until("the custom kinds are served", || {
            self.discovery.clear();
            defined.iter().all(|object| self.resource(object).is_some())
        });
    }
}

fn crd<'a>(group: &str, kind: &str, versions: impl Iterator<Item = &'a str>) -> Value {
    let singular = kind.to_lowercase();
    let plural = match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e']) => format!("{stem}ies"),
        _ if singular.ends_with(['s', 'h']) => format!("{singular}es"),
        _ => format!("{singular}s"),
    };
    let version = |(index, name)| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({"name": name, "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": schema}})
    };
    json!({
        "metadata": {
            "name": format!("{plural}.{group}"),
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": group,
            "scope": if kind.starts_with("Cluster") { "Cluster" } else { "Namespaced" },
            "names": {"kind": kind, "plural": plural},
            "versions": Vec::from_iter(versions.enumerate().map(version)),
        },
    })
}

/// The group and the version.
fn split(object: &Value) -> (&str, &str) {
    let api_version = text(object, "/apiVersion");
    api_version.split_once('/').unwrap_or(("", api_version))
}

fn root(object: &Value) -> String {
    match text(object, "/apiVersion") {
        "v1" => "/api/v1".into(),
        other => format!("/apis/{other}"),
    }
}
