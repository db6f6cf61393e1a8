//! Rules, prepared and evaluated natively against a small cluster.

mod exceptions;
mod fields;
mod images;
mod libraries;
mod manifests;
mod needs;
mod outside;
mod prepared;
mod verdicts;

use std::cell::RefCell;

use serde_json::{Value, json};
use tollgate_admission::{Access, Answer, Lookups, Request, Verdict};
use tollgate_kubernetes::{Kinds, NoKinds};
use tollgate_kyverno::{Prepared, Usage};
use tollgate_sdk::http::{Call, Response};
use tollgate_sdk::registry::{Check, Evidence};

fn yaml(text: &str) -> Value {
    let mut value = Value::Null;
    let read = tollgate_yaml::read(text, Default::default(), |document| {
        value = document.value;
        None
    });
    read.map(|()| value).unwrap()
}

fn merged(mut base: Value, changes: &Value) -> Value {
    json_patch::merge(&mut base, changes);
    base
}

/// Settings with one rule for Pods, named `r`, that has these fields too.
fn one_rule(fields: Value) -> Value {
    let rule = merged(json!({"name": "r", "match": {"resources": {"kinds": ["Pod"]}}}), &fields);
    let kinds = json!({"configmaps": "ConfigMap", "secrets": "Secret"});
    json!({"rules": [rule], "kinds": kinds})
}

/// Settings with the one rule of a policy of a CEL kind, which has these sections.
fn cel_kind(sections: Value) -> Value {
    one_rule(json!({"name": "", "cel": sections}))
}

/// The same, with one validation.
fn validating(expression: &str) -> Value {
    cel_kind(json!({"validations": [{"expression": expression, "message": "it is false"}]}))
}

/// None if it is allowed.
fn denial(settings: &Value, changes: Value) -> Option<String> {
    let verdict = judge(&prepare(settings, false).unwrap(), &request(&changes)).unwrap();
    verdict.denial.map(|denial| denial.message)
}

fn refusal(settings: &Value) -> String {
    prepare(settings, false).err().expect("it is refused")
}

fn prepare(settings: &Value, mutates: bool) -> Result<Prepared, String> {
    let usage = Usage { mutates, ignores_errors: false, webhook_rules: &json!([]) };
    let prepared = tollgate_kyverno::prepare(settings.to_string().as_bytes(), usage, &NoKinds);
    prepared.map_err(|error| error.to_string())
}

/// The creation of a pod in `shop`, with these changes to the request.
fn request(changes: &Value) -> Value {
    let base = yaml(
        "
operation: CREATE
namespace: shop
kind: {group: '', version: v1, kind: Pod}
resource: {group: '', version: v1, resource: pods}
userInfo: {username: 'system:serviceaccount:shop:robot', groups: [robots]}
object:
  apiVersion: v1
  kind: Pod
  metadata: {name: web, labels: {app: web, tier: front}, annotations: {owner: shop}}
  spec:
    containers: [{name: a, image: 'app:1'}, {name: b, image: 'app:2'}]
",
    );
    merged(base, changes)
}

fn judge(prepared: &Prepared, request: &Value) -> Result<Verdict, String> {
    judge_in(&Cluster::new(), prepared, request)
}

fn judge_in(cluster: &Cluster, prepared: &Prepared, request: &Value) -> Result<Verdict, String> {
    let mut envelope = request.clone();
    let [object, old_object] = ["object", "oldObject"]
        .map(|field| envelope.as_object_mut().unwrap().remove(field).map(|it| it.to_string()));
    let envelope = envelope.to_string();
    let request = Request {
        envelope: envelope.as_bytes(),
        object: object.as_deref().map(str::as_bytes),
        old_object: old_object.as_deref().map(str::as_bytes),
    };
    let verdict = tollgate_kyverno::evaluate(&prepared.bytes, request, cluster);
    verdict.map_err(|error| error.to_string())
}

struct Cluster {
    objects: Vec<Value>,
    model: Option<prepared::PodModel>,
    rng: RefCell<fastrand::Rng>,
    calls: RefCell<Vec<Call>>,
}

impl Cluster {
    fn new() -> Self {
        let objects = yaml(
            "
- {kind: Namespace, metadata: {name: shop, labels: {stage: live}}}
- {kind: Namespace, metadata: {name: shop-test, labels: {stage: test}}}
- {kind: Namespace, metadata: {name: bank, labels: {stage: live}}}
- {kind: ConfigMap, metadata: {name: limits, namespace: shop, labels: {a: b}}, data: {most: '1'}}
- {kind: ConfigMap, metadata: {name: other, namespace: shop}, data: {most: '9'}}
- kind: RoleBinding
  metadata: {namespace: shop}
  subjects: [{kind: Group, name: robots}, {kind: Group, name: editors}]
  roleRef: {kind: Role, name: editor}
- kind: ClusterRoleBinding
  subjects: [{kind: Group, name: robots}, {kind: Group, name: viewers}]
  roleRef: {kind: ClusterRole, name: view}
",
        );
        let objects = objects.as_array().unwrap().clone();
        Self {
            objects,
            model: None,
            rng: fastrand::Rng::with_seed(26).into(),
            calls: RefCell::default(),
        }
    }

    fn select(&self, kind: &str, keep: impl Fn(&Value) -> bool) -> Vec<Vec<u8>> {
        let found = self.objects.iter().filter(|object| object["kind"] == kind && keep(object));
        found.map(|object| object.to_string().into_bytes()).collect()
    }
}

impl Lookups for Cluster {
    fn get(
        &self,
        _: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        let is_it = |it: &Value| {
            it["metadata"]["name"] == name && it["metadata"]["namespace"].as_str() == namespace
        };
        Ok(self.select(kind, is_it).pop())
    }

    fn list(&self, _: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Vec<u8>>, String> {
        Ok(self.select(kind, |it| namespace.is_none_or(|own| it["metadata"]["namespace"] == own)))
    }

    fn find(&self, _: &str, kind: &str, _: &str, name: &str) -> Result<Vec<Vec<u8>>, String> {
        let has_subject =
            |it: &Value| it["subjects"].as_array().unwrap().iter().any(|it| it["name"] == name);
        Ok(self.select(kind, has_subject))
    }
}

impl tollgate_admission::Host for Cluster {
    fn kinds(&self) -> &dyn Kinds {
        self.model.as_ref().map_or(&NoKinds, |model| model)
    }

    fn authorize(&self, _: &Access) -> Result<Answer, String> {
        Err("no access is checked here".into())
    }
}

impl tollgate_kyverno::Host for Cluster {
    fn now(&self) -> i64 {
        0
    }

    fn random(&self) -> u64 {
        self.rng.borrow_mut().u64(..)
    }

    fn digests(&self, images: &[&str]) -> tollgate_sdk::Result<Vec<Option<String>>> {
        Ok(images.iter().map(|image| images::digest(image)).collect())
    }

    fn verify(&self, checks: &[Check]) -> tollgate_sdk::Result<Vec<Option<Evidence>>> {
        Ok(checks.iter().map(images::evidence).collect())
    }

    fn send(&self, call: &Call) -> tollgate_sdk::Result<Response> {
        self.calls.borrow_mut().push(call.clone());
        outside::answer(call)
    }
}
