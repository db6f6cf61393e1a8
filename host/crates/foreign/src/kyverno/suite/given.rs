//! `Given` is what a Kyverno test has in place of a cluster: its variables, context and user files,
//! and the stand-ins for its look-ups.

use serde_json::{Value, json};
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_api::review::Request;

use super::stand_ins::{StandIns, wrap_answer};
use crate::suite::{Run, Submission, SuiteError};

pub struct Given {
    pub values: Value,
    pub context: Value,
    pub user: Value,
    pub stand_ins: StandIns,
}

/// One object, as one policy is to be sent it.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub policy: &'a str,
    pub object: &'a Value,
    /// That of an entry of `results`, which wins over the one among the values.
    pub operation: Option<&'a str>,
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn document(object: &Value) -> Document {
    let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
    Document {
        api_version: text("apiVersion"),
        kind: text("kind"),
        line: 1,
        json: json::bytes(object).into(),
    }
}

/// Makes a tree of keys such as `request.object.metadata.labels."a.b"`.
fn tree<'a>(maps: impl Iterator<Item = &'a Value>) -> Value {
    let mut tree = json!({});
    for (path, value) in maps.filter_map(Value::as_object).flatten() {
        let mut is_quoted = false;
        let ends_a_key = |letter| {
            is_quoted ^= letter == '"';
            letter == '.' && !is_quoted
        };
        let keys: Vec<_> = path.split(ends_a_key).map(|key| key.trim_matches('"')).collect();
        let branch = keys.into_iter().rfold(value.clone(), |inner, key| json!({key: inner}));
        json_patch::merge(&mut tree, &branch);
    }
    tree
}

/// Takes a field of `request` out of the values.
fn take_of_request(values: &mut Value, field: &str) -> Option<Value> {
    values.get_mut("request")?.as_object_mut()?.remove(field)
}

impl Given {
    /// The objects that look-ups find. Every namespace exists.
    pub fn objects(&self, namespace: &str, is_for_cel: bool) -> Vec<Document> {
        let namespace_with = |metadata: &Value| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let mut objects = self.stand_ins.objects.clone();
        if is_for_cel {
            objects.iter_mut().for_each(wrap_answer);
        }
        objects.extend_from_slice(items(&self.context["spec"]["resources"]));
        objects.extend(items(&self.values["namespaceSelector"]).iter().map(namespace_with));
        let whole = items(&self.values["namespaces"]).iter();
        objects.extend(whole.map(|it| namespace_with(&it["metadata"])));
        let is_it = |it: &Value| it["kind"] == "Namespace" && it["metadata"]["name"] == namespace;
        if !objects.iter().any(is_it) {
            objects.push(namespace_with(&json!({"name": namespace})));
        }
        objects.iter().map(document).collect()
    }

    /// The request, with the values that the policy's rules are to see. `context` may hold the CRD
    /// of the object.
    pub fn request(
        &self,
        Occasion { policy, object, operation }: Occasion,
        context: &[Document],
        run: &Run,
    ) -> Result<Request, SuiteError> {
        let mut values = self.values_of(policy, object);
        let among_values = values["request"]["operation"].as_str();
        let sent = operation.or(among_values).unwrap_or_default();
        let sent = ["UPDATE", "DELETE", "CONNECT"].into_iter().find(|it| *it == sent);
        let sent = sent.unwrap_or("CREATE");
        // A rule judges the old object as a CREATE, and the value must not hide that.
        if operation.is_some() || among_values == Some(sent) {
            take_of_request(&mut values, "operation");
        }
        let mut changed = |field: &str| {
            let mut object = object.clone();
            let changes = take_of_request(&mut values, field).unwrap_or(json!({}));
            json_patch::merge(&mut object, &changes);
            json::bytes(&object)
        };
        let new = (sent != "DELETE").then(|| changed("object"));
        let old = (sent == "UPDATE" || sent == "DELETE").then(|| changed("oldObject"));

        let mut parts = items(&self.values["subresources"]).iter();
        let part = parts.find(|it| it["subresource"]["kind"] == object["kind"]);
        let name = part.and_then(|it| it["subresource"]["name"].as_str()?.split_once('/'));
        let resource = part.map(|it| &it["parentResource"]).map(|parent| {
            let group = parent["group"].as_str().unwrap_or_default();
            json!({"group": group, "version": parent["version"], "resource": parent["name"]})
        });
        let definitions = context.iter().filter(|it| it.kind == "CustomResourceDefinition");
        let mut request = run.harness.request(Submission {
            document: &document(object),
            object: new.as_deref(),
            old_object: old.as_deref(),
            operation: json::typed(&sent.into())?,
            namespace: "default",
            user_info: Some(self.user.get("userInfo").cloned().unwrap_or(json!({"username": ""}))),
            sub_resource: name.map(|(_, sub_resource)| sub_resource.to_owned()),
            resource,
            context: &Vec::from_iter(definitions.cloned()),
        })?;
        let given = json!({
            "values": values,
            "rules": self.values_by_rule(policy),
            "images": self.context["spec"]["images"],
            "globalContext": self.stand_ins.global_entries,
            "isAnonymous": self.user.is_null(),
            "roles": self.user["roles"],
            "clusterRoles": self.user["clusterRoles"],
        });
        request.extend_envelope("kyvernoTest", &json::bytes(&given));
        Ok(request)
    }

    /// The items of one list in what the variables say of a policy.
    fn listed<'a>(&'a self, policy: &'a str, list: &'a str) -> impl Iterator<Item = &'a Value> {
        let own = items(&self.values["policies"]).iter().filter(move |it| it["name"] == policy);
        own.flat_map(move |it| items(&it[list]))
    }

    fn values_of(&self, policy: &str, object: &Value) -> Value {
        let name = &object["metadata"]["name"];
        let own = self.listed(policy, "resources").filter(|it| it["name"] == *name);
        tree([&self.values["globalValues"]].into_iter().chain(own.map(|it| &it["values"])))
    }

    fn values_by_rule(&self, policy: &str) -> Value {
        let of_rule = |rule: &Value| {
            // Kyverno's CLI gives every item of a `foreach` the first of its values.
            let lists = rule["foreachValues"].as_object().into_iter().flatten();
            let firsts: Value = lists.map(|(key, all)| (key, all[0].clone())).collect();
            let name = rule["name"].as_str().unwrap_or_default().to_owned();
            (name, tree([&rule["values"], &firsts].into_iter()))
        };
        self.listed(policy, "rules").map(of_rule).collect()
    }
}
