//! `Given` is what a Kyverno test has in place of a cluster: its variables, context and user files.

use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Request;

use crate::suite::{Run, Submission, SuiteError};

#[derive(Default)]
pub struct Given {
    pub values: Value,
    pub context: Value,
    pub user: Value,
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn document(object: &Value) -> Document {
    let [api_version, kind] =
        ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default().to_owned());
    Document { api_version, kind, line: 1, json: json::bytes(object).into() }
}

/// Makes a tree of keys such as `request.object.metadata.labels."a.b"`.
fn tree<'a>(maps: impl Iterator<Item = &'a Value>) -> Value {
    let mut tree = json!({});
    for (path, value) in maps.filter_map(Value::as_object).flatten() {
        let mut is_quoted = false;
        let keys: Vec<_> = path
            .split(|letter| {
                is_quoted ^= letter == '"';
                letter == '.' && !is_quoted
            })
            .collect();
        json_patch::merge(
            &mut tree,
            &keys.iter().rfold(value.clone(), |inner, key| json!({key.trim_matches('"'): inner})),
        );
    }
    tree
}

impl Given {
    /// The objects that look-ups find. Every namespace exists.
    pub fn objects(&self, namespace: &str) -> Vec<Document> {
        let of = |metadata: &Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let mut objects = items(&self.context["spec"]["resources"]).to_vec();
        objects.extend(
            items(&self.values["namespaceSelector"])
                .iter()
                .chain(items(&self.values["namespaces"]).iter().map(|it| &it["metadata"]))
                .map(of),
        );
        if !objects
            .iter()
            .any(|it| it["kind"] == "Namespace" && it["metadata"]["name"] == namespace)
        {
            objects.push(of(&json!({"name": namespace})));
        }
        objects.iter().map(document).collect()
    }

    /// The request for one policy and one object, with the values that its rules are to see.
    pub fn request(&self, policy: &str, object: &Value, run: &Run) -> Result<Request, SuiteError> {
        let own = || items(&self.values["policies"]).iter().filter(|it| it["name"] == policy);
        let resources = own()
            .flat_map(|it| items(&it["resources"]))
            .filter(|it| it["name"] == object["metadata"]["name"]);
        let mut values = tree(
            [&self.values["globalValues"]].into_iter().chain(resources.map(|it| &it["values"])),
        );
        let of_rule = |rule: &Value| {
            // Kyverno's CLI gives every item of a `foreach` the first of its values.
            let firsts: Value = rule["foreachValues"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, all)| (key, all[0].clone()))
                .collect();
            (
                rule["name"].as_str().unwrap_or_default().to_owned(),
                tree([&rule["values"], &firsts].into_iter()),
            )
        };
        let rules: Value = own().flat_map(|it| items(&it["rules"])).map(of_rule).collect();
        let operation = values["request"]["operation"]
            .as_str()
            .filter(|it| ["UPDATE", "DELETE", "CONNECT"].contains(it))
            .unwrap_or("CREATE")
            .to_owned();
        // A rule judges the old object as a CREATE, and the value must not hide that.
        if values["request"]["operation"] == *operation {
            values["request"].as_object_mut().and_then(|it| it.remove("operation"));
        }
        let [new, old] = [
            ("object", operation != "DELETE"),
            ("oldObject", operation == "UPDATE" || operation == "DELETE"),
        ]
        .map(|(field, is_sent)| {
            let changes = values.get_mut("request").and_then(Value::as_object_mut);
            let mut object = object.clone();
            json_patch::merge(
                &mut object,
                &changes.filter(|_| is_sent).and_then(|it| it.remove(field)).unwrap_or(json!({})),
            );
            is_sent.then(|| json::bytes(&object))
        });
        let part = items(&self.values["subresources"])
            .iter()
            .find(|it| it["subresource"]["kind"] == object["kind"]);
        let parent = part.map(|it| &it["parentResource"]);
        let name = part.and_then(|it| it["subresource"]["name"].as_str()?.split_once('/'));
        let resource = parent.map(|it| {
            let group = it["group"].as_str().unwrap_or_default();
            json!({"group": group, "version": it["version"], "resource": it["name"]})
        });
        let mut request = run.harness.request(Submission {
            document: &document(object),
            object: new.as_deref(),
            old_object: old.as_deref(),
            operation: json::typed(&operation.into())?,
            namespace: "default",
            user_info: Some(self.user.get("userInfo").cloned().unwrap_or(json!({"username": ""}))),
            sub_resource: name.map(|(_, sub_resource)| sub_resource.to_owned()),
            resource,
            context: &[],
        })?;
        let given = json!({
            "values": values, "rules": rules, "images": self.context["spec"]["images"],
            "isAnonymous": self.user.is_null(), "roles": self.user["roles"], "clusterRoles": self.user["clusterRoles"],
        });
        request.extend_envelope("kyvernoTest", &json::bytes(&given));
        Ok(request)
    }
}
