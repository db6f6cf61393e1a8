//! The crate's tests, through its public interface. They are one program, to be linked once.

mod additions;
mod kubernetes;
mod properties;
mod settings;

use serde_json::{Value, json};
use tollgate_admission::{
    Access, Answer, Fault, Host, Lookups, Prepared, Request, Verdict, evaluate, prepare,
};
use tollgate_kinds::{Kinds, Model};

/// Holds these objects, and lets anyone do anything but delete.
struct Cluster<'a>(&'a [Value], Model);

impl<'a> Cluster<'a> {
    fn of(objects: &'a [Value]) -> Self {
        let mut model = Model::default();
        for definition in objects.iter().filter(|it| it["kind"] == "CustomResourceDefinition") {
            model.learn_definition(definition).unwrap();
        }
        Self(objects, model)
    }

    fn of_kind(&self, kind: &str) -> impl Iterator<Item = (&Value, Option<&str>)> {
        let found = self.0.iter().filter(move |it| it["kind"] == kind);
        found.map(|it| (it, it["metadata"]["namespace"].as_str()))
    }
}

impl Lookups for Cluster<'_> {
    fn get(
        &self,
        _: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String> {
        let found =
            self.of_kind(kind).find(|it| it.1 == namespace && it.0["metadata"]["name"] == name);
        Ok(found.map(|it| bytes(it.0)))
    }

    fn list(&self, _: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Vec<u8>>, String> {
        Ok(self
            .of_kind(kind)
            .filter(|it| namespace.is_none() || it.1 == namespace)
            .map(|it| bytes(it.0))
            .collect())
    }

    fn find(
        &self,
        _: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String> {
        let found =
            self.of_kind(kind).filter(|it| it.0.pointer(pointer).is_some_and(|it| it == value));
        Ok(found.map(|it| bytes(it.0)).collect())
    }
}

impl Host for Cluster<'_> {
    fn kinds(&self) -> &dyn Kinds {
        &self.1
    }

    fn authorize(&self, access: &Access) -> Result<Answer, String> {
        let reason = format!("{} {}/{}", access.resource, access.namespace, access.name);
        Ok(Answer { allowed: access.verb != "delete", reason, error: None })
    }
}

fn bytes(json: &Value) -> Vec<u8> {
    json.to_string().into()
}

fn prepared(settings: &Value) -> Prepared {
    prepare(&bytes(settings)).unwrap_or_else(|error| panic!("{error}"))
}

fn envelope(object: &Value) -> Vec<u8> {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    let group = version.split_once('/').map_or("", |(group, _)| group);
    let resource = object["kind"].as_str().unwrap_or_default().to_lowercase() + "s";
    let mut envelope = json!({
        "uid": "1",
        "operation": "CREATE",
        "kind": {"group": group, "kind": object["kind"]},
        "resource": {"group": group, "resource": resource},
        "name": object["metadata"]["name"],
    });
    if let Some(namespace) = object["metadata"].get("namespace") {
        envelope["namespace"] = namespace.clone();
    }
    bytes(&envelope)
}

/// The verdict on creating `object`.
fn create(settings: &Value, object: &Value, cluster: &[Value]) -> Result<Verdict, Fault> {
    let request =
        Request { envelope: &envelope(object), object: Some(&bytes(object)), old_object: None };
    evaluate(&prepared(settings).bytes, request, &Cluster::of(cluster))
}

fn patched(object: &Value, verdict: &Verdict) -> Value {
    let mut object = object.clone();
    if let Some(patch) = &verdict.patch {
        json_patch::patch(
            &mut object,
            &serde_json::from_slice::<json_patch::Patch>(patch).unwrap(),
        )
        .unwrap();
    }
    object
}
