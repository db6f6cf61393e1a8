use tollgate_sdk::prelude::*;

/// `spec.size` in v1alpha1 is `spec.replicas` in v1.
#[policy(convert)]
fn convert(mut object: Value, api_version: &str) -> Result<Option<Value>> {
    let (from, to) = match (object["kind"].as_str(), api_version) {
        (Some("Widget"), "example.com/v1") => ("size", "replicas"),
        (Some("Widget"), "example.com/v1alpha1") => ("replicas", "size"),
        // Not ours: the next converter on the path is asked.
        _ => return Ok(None),
    };
    if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut)
        && let Some(value) = spec.remove(from)
    {
        spec.insert(to.into(), value);
    }
    object["apiVersion"] = json!(api_version);
    Ok(Some(object))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_there_and_back() {
        let old =
            json!({"apiVersion": "example.com/v1alpha1", "kind": "Widget", "spec": {"size": 3}});
        let new = convert(old.clone(), "example.com/v1").unwrap().unwrap();
        assert_eq!(new["spec"], json!({"replicas": 3}));
        assert_eq!(convert(new, "example.com/v1alpha1").unwrap(), Some(old));
    }
}
