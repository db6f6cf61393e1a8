use tollgate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    owner: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self { owner: "platform".into() }
    }
}

/// Edit the object, and the SDK works out the patch. A second pass must change nothing.
#[policy(mutate, rule(groups = [""], versions = ["v1"], resources = ["pods"], operations = [CREATE]))]
fn mutate(request: &mut Request, settings: &Settings) -> Result<Verdict> {
    if let Some(pod) = request.object_mut()?
        && pod["metadata"]["labels"].get("owner").is_none()
    {
        pod["metadata"]["labels"]["owner"] = json!(settings.owner);
    }
    Ok(allow())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_a_pod_without_an_owner() {
        let mut request = Request::create(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}),
        );
        mutate(&mut request, &Settings::default()).unwrap();
        assert_eq!(request.mutated()["metadata"]["labels"], json!({"owner": "platform"}));
    }
}
