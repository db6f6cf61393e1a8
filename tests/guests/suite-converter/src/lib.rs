//! The converter of the suite in `tests/languages`.

use tollgate_sdk::prelude::*;

#[policy(convert)]
fn convert(mut object: Value, api_version: &str) -> Result<Option<Value>> {
    if object["kind"] != "Widget" || api_version != "example.com/v2" {
        return Ok(None);
    }
    let size = object["spec"].as_object_mut().and_then(|spec| spec.remove("size")?.as_i64());
    object["spec"]["replicas"] = json!(size.ok_or("spec.size is no integer")? + 1);
    object["apiVersion"] = json!(api_version);
    Ok(Some(object))
}
