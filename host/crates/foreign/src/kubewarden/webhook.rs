//! A `policies.yml` has no rules, since a webhook configuration holds them. This module finds an
//! entry's webhook among the documents.

use serde_json::Value;

use crate::{Input, Reason, unsupported};

/// The fields of a webhook that a policy's resource has too, and means the same by.
const CARRIED: [&str; 7] = [
    "failurePolicy",
    "matchConditions",
    "matchPolicy",
    "namespaceSelector",
    "objectSelector",
    "reinvocationPolicy",
    "rules",
];

/// The webhooks of a configuration that call the entry with this name.
pub fn calling<'a>(input: &'a Input, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    let is_configuration = input.group() == "admissionregistration.k8s.io"
        && input.kind().ends_with("WebhookConfiguration");
    let path = format!("/validate/{name}");
    input.items("/webhooks").iter().filter(move |webhook| {
        let client = &webhook["clientConfig"];
        let address = client["service"]["path"].as_str().or(client["url"].as_str());
        is_configuration && address.is_some_and(|address| address.ends_with(&path))
    })
}

/// The entry's spec, with what its webhook says. An entry that has rules of its own needs no webhook.
pub fn completed(entry: &Input, all: &[Input]) -> Result<Value, Reason> {
    let mut spec = entry.value["spec"].clone();
    if !spec["rules"].is_null() {
        return Ok(spec);
    }
    let calls_it = |input: &&Input| calling(input, entry.name()).next().is_some();
    let configurations = entry.closest(all.iter().filter(calls_it));
    let mut webhooks = configurations.into_iter().flat_map(|input| calling(input, entry.name()));
    match (webhooks.next(), webhooks.next()) {
        (Some(_), Some(_)) => return unsupported("two webhooks call it; give it rules of its own"),
        (Some(webhook), None) => {
            for field in CARRIED {
                if spec[field].is_null() && !webhook[field].is_null() {
                    spec[field] = webhook[field].clone();
                }
            }
        }
        (None, _) => {}
    }
    Ok(spec)
}
