//! This module tells from a write alone that it calls for no default, with no look at the object.
//!
//! Most patches set a field to a value that is complete. Proving that spares decoding the object's
//! surroundings between one mutator and the next.

use serde_json::Value;
use tollgate_kubernetes::{Schema, Type, is_go_type};

use super::decode::{Decoder, Route};
use super::{defaults, fields, go_types};
use crate::model::Model;

impl Model {
    /// Whether decoding keeps `value` as it is, once it is written at the JSON Pointer `pointer` of
    /// an object whose schema has this name, and fills in nothing else because of it. Where that
    /// depends on the rest of the object, the answer is no.
    pub fn is_settled(&self, schema_name: &str, pointer: &str, value: &Value) -> bool {
        let path: Vec<_> = pointer.split('/').skip(1).collect();
        let write = Write { decoder: Decoder { model: self, route: Route::Decoded }, value };
        is_go_type(schema_name) && write.in_structure(schema_name, &path)
    }
}

struct Write<'a> {
    decoder: Decoder<'a>,
    value: &'a Value,
}

impl Write<'_> {
    fn in_structure(&self, name: &str, path: &[&str]) -> bool {
        let Some(schema) = self.decoder.model.schema(name) else { return false };
        let [key, rest @ ..] = path else { return false };
        let Some(field) = schema.properties.get(*key) else { return false };
        let omits_zero =
            || go_types::get(name).is_some_and(|it| it.omits_zero.iter().any(|each| each == key));
        let is_dropped = rest.is_empty()
            && (self.value.is_null() || fields::is_zero(self.value) && omits_zero());
        !is_dropped && !defaults::depends_on(name, path) && self.within(field, name, rest)
    }

    /// `owner` names the type whose field has the schema `node`.
    fn within(&self, node: &Schema, owner: &str, path: &[&str]) -> bool {
        let [_, rest @ ..] = path else {
            return self.survives(self.value.clone(), node, owner);
        };
        if let Some(name) = &node.reference {
            return self.in_structure(name, path);
        }
        match (node.kind, &node.items) {
            (Some(Type::Array), Some(item)) => self.within(item, owner, rest),
            // A map decodes its own entries, and rounds them if it is a list of resources.
            (Some(Type::Object), _) if rest.is_empty() && node.additional_properties.is_some() => {
                self.survives(Value::from_iter([("key", self.value.clone())]), node, owner)
            }
            _ => false,
        }
    }

    fn survives(&self, written: Value, node: &Schema, owner: &str) -> bool {
        let mut decoded = written.clone();
        self.decoder.value(&mut decoded, node, owner).is_ok() && decoded == written
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod() -> Value {
        let resources = json!({"limits": {"cpu": "1"}});
        let container = json!({
            "name": "a", "image": "a:1", "resources": resources, "ports": [{"containerPort": 80}],
            "env": [{"name": "A", "value": "1"}], "securityContext": {"privileged": true},
            "livenessProbe": {"httpGet": {"port": 80}},
        });
        let spec = json!({
            "containers": [container], "initContainers": [container], "resources": resources,
            "volumes": [{"name": "a"}, {"name": "b", "secret": {"secretName": "b"}}],
            "nodeSelector": {"a": "b"}, "overhead": {"cpu": "1"}, "tolerations": [{"key": "a"}],
        });
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"a": "b"}}, "spec": spec})
    }

    /// The pointer and value of every part, and a pointer to each field that `spare` names.
    fn parts(value: &Value, pointer: &str, spare: &[&str], all: &mut Vec<(String, Value)>) {
        all.push((pointer.to_owned(), value.clone()));
        match value {
            Value::Object(members) => {
                for (key, member) in members {
                    parts(member, &format!("{pointer}/{key}"), spare, all);
                }
                all.extend(spare.iter().map(|key| (format!("{pointer}/{key}"), Value::Null)));
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    parts(item, &format!("{pointer}/{index}"), spare, all);
                }
            }
            _ => {}
        }
    }

    #[test]
    fn a_write_that_is_called_settled_leaves_a_decoded_object_decoded() {
        let model = Model::default();
        let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": pod()["spec"]});
        let workload = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "spec": {"template": template}});
        let mut on_host = pod();
        on_host["spec"]["hostNetwork"] = true.into();
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 1}]}});
        let objects = [
            pod(),
            on_host,
            workload("apps/v1", "Deployment"),
            workload("batch/v1", "Job"),
            service,
        ];
        let values = json!([
            null, true, false, 0, 7, "", "a", "Always", "1000m", "0.0001", {}, [], {"memory": "1Gi"},
            {"name": "n"}, {"containerPort": 81, "protocol": "TCP"}, {"limits": {"memory": "1Gi"}},
        ]);
        let spare = ["hostNetwork", "memory", "restartPolicy", "sizeLimit", "labels", "invented"];
        let mut settled = 0;
        for object in objects {
            let object = model.decoded(object).unwrap();
            let (api_version, kind) = fields::type_of(&object);
            let name = model.schema_name(api_version, kind).unwrap();
            let mut all = Vec::new();
            parts(&object, "", &spare, &mut all);
            for (pointer, own) in &all {
                let values = values.as_array().unwrap().iter().chain([own]);
                for value in values.filter(|value| model.is_settled(name, pointer, value)) {
                    let (parent, key) = pointer.rsplit_once('/').unwrap();
                    let mut written = object.clone();
                    match written.pointer_mut(parent).unwrap() {
                        Value::Array(items) => items[key.parse::<usize>().unwrap()] = value.clone(),
                        members => members[key] = value.clone(),
                    }
                    let is_typed = !matches!(&**pointer, "/apiVersion" | "/kind");
                    let decoded = model.decoded(written.clone());
                    assert!(
                        !is_typed || decoded.is_ok_and(|it| it == written),
                        "{pointer} {value}"
                    );
                    settled += 1;
                }
            }
        }
        assert!(settled > 500, "only {settled} writes were settled");
    }

    #[test]
    fn the_usual_writes_of_mutators_are_settled_unless_a_default_follows() {
        for (pointer, value, expected) in [
            ("/spec/securityContext/runAsGroup", json!(3000), true),
            ("/spec/volumes/2/emptyDir/sizeLimit", json!("100Mi"), true),
            ("/spec/containers/0/env/-", json!({"name": "A", "value": "1"}), true),
            ("/metadata/annotations/a~1b", json!("c"), true),
            ("/spec/volumes/2/emptyDir/sizeLimit", json!("1024Mi"), false),
            ("/spec/containers/0/image", json!("web"), false),
            ("/spec/containers/0/resources/limits/cpu", json!("1"), false),
            ("/spec/containers/0/livenessProbe", json!({"exec": {}}), false),
            ("/spec/hostNetwork", json!(true), false),
            ("/spec/hostPID", json!(false), false),
        ] {
            let is_settled = Model::default().is_settled("io.k8s.api.core.v1.Pod", pointer, &value);
            assert_eq!(is_settled, expected, "{pointer} {value}");
        }
    }
}
