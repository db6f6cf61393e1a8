use std::collections::BTreeMap;

use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    label: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { label: "owner".into() }
    }
}

/// Only the fields named here are parsed.
#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<BTreeMap<String, String>>,
}

#[policy(validate, rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]))]
fn validate(request: &Request, settings: &Settings) -> Result<Verdict> {
    let Some(pod) = request.object::<Pod>()? else { return Ok(allow()) };
    if !pod.metadata.labels.unwrap_or_default().contains_key(&settings.label) {
        return Ok(deny!("the label {:?} is missing", settings.label));
    }
    Ok(allow())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn denies_a_pod_without_the_label() {
        let request = Request::create(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}),
        );
        assert!(!validate(&request, &Settings::default()).unwrap().allowed);
    }
}
