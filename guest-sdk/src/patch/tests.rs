use std::collections::BTreeMap;

use crate::prelude::*;
use crate::testing::pod;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Pod {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    volumes: Vec<Volume>,
    containers: Vec<Nameless>,
    weight: f64,
}

#[derive(Deserialize, Serialize)]
struct Volume {
    name: String,
    medium: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Nameless {
    image: String,
}

/// The patch of a typed edit, checked against an independent implementation of JSON Patch.
fn edited(mut object: Value, change: impl FnOnce(&mut Pod)) -> Result<Value> {
    let mut request = Request::create(&object);
    request.edit(|pod| {
        change(pod);
        Ok(())
    })?;
    let patch = Value::from(request.patch());
    json_patch::patch(&mut object, &json_patch::Patch::deserialize(&patch)?)?;
    assert_eq!(object, request.mutated());
    Ok(patch)
}

fn annotate(pod: &mut Pod, key: &str) {
    pod.metadata.annotations.get_or_insert_default().insert(key.into(), "v".into());
}

fn three_volumes() -> Value {
    pod(json!({"volumes": [{"name": "a", "x": 1}, {"name": "b", "x": 2}, {"name": "c", "x": 3}]}))
}

#[test]
fn a_missing_map_is_created() -> Result<()> {
    assert_eq!(
        edited(pod(json!({})), |pod| annotate(pod, "k"))?,
        json!([{"op": "add", "path": "/metadata/annotations", "value": {"k": "v"}}])
    );
    assert_eq!(
        edited(json!({"metadata": {"annotations": null}}), |pod| annotate(pod, "k"))?,
        json!([{"op": "replace", "path": "/metadata/annotations", "value": {"k": "v"}}])
    );
    Ok(())
}

#[test]
fn keys_land_literally_beside_those_present() -> Result<()> {
    let patch = edited(json!({"metadata": {"annotations": {"old": "kept"}}}), |pod| {
        annotate(pod, "a~b");
        annotate(pod, "example.com/owner");
    })?;
    assert_eq!(
        patch,
        json!([
            {"op": "add", "path": "/metadata/annotations/a~0b", "value": "v"},
            {"op": "add", "path": "/metadata/annotations/example.com~1owner", "value": "v"},
        ])
    );
    Ok(())
}

#[test]
fn removing_the_first_and_third_item_leaves_the_second() -> Result<()> {
    assert_eq!(
        edited(three_volumes(), |pod| pod.spec.volumes.retain(|volume| volume.name == "b"))?,
        json!([{"op": "remove", "path": "/spec/volumes/2"}, {"op": "remove", "path": "/spec/volumes/0"}])
    );
    Ok(())
}

#[test]
fn rotating_a_list_is_one_move() -> Result<()> {
    assert_eq!(
        edited(three_volumes(), |pod| pod.spec.volumes.rotate_left(1))?,
        json!([{"op": "move", "from": "/spec/volumes/0", "path": "/spec/volumes/2"}])
    );
    Ok(())
}

#[test]
fn a_renamed_item_keeps_its_unknown_fields() -> Result<()> {
    assert_eq!(
        edited(three_volumes(), |pod| pod.spec.volumes[1].name = "z".into())?,
        json!([{"op": "replace", "path": "/spec/volumes/1/name", "value": "z"}])
    );
    Ok(())
}

#[test]
fn a_new_item_has_no_nulls_and_inherits_nothing() -> Result<()> {
    let patch = edited(three_volumes(), |pod| {
        pod.spec.volumes.remove(0);
        pod.spec.volumes.push(Volume { name: "d".into(), medium: None });
    })?;
    assert_eq!(
        patch,
        json!([
            {"op": "remove", "path": "/spec/volumes/0"},
            {"op": "add", "path": "/spec/volumes/2", "value": {"name": "d"}},
        ])
    );
    Ok(())
}

#[test]
fn unknown_fields_and_big_integers_stay_out_of_the_patch() -> Result<()> {
    let object = pod(json!({"future": {"a": null}, "weight": 9007199254740993_u64}));
    assert_eq!(
        edited(object, |pod| _ = pod.metadata.labels.insert("team".into(), "shop".into()))?,
        json!([{"op": "add", "path": "/metadata/labels", "value": {"team": "shop"}}])
    );
    Ok(())
}

#[test]
fn nameless_items_are_edited_in_place() -> Result<()> {
    let object =
        pod(json!({"containers": [{"name": "a", "image": "x"}, {"name": "b", "image": "x"}]}));
    assert_eq!(
        edited(object, |pod| pod.spec.containers[0].image = "y".into())?,
        json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "y"}])
    );
    Ok(())
}

#[test]
fn an_edit_that_cannot_be_followed_is_an_error_not_a_guess() {
    let object =
        pod(json!({"containers": [{"name": "a", "image": "x"}, {"name": "b", "image": "x"}]}));
    let error = edited(object, |pod| _ = pod.spec.containers.remove(0)).unwrap_err();
    assert!(error.to_string().contains("which item of /spec/containers"), "{error}");
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    let error = edited(pod(json!({"volumes": [{"name": 1}]})), |_| {}).unwrap_err();
    assert!(error.to_string().contains("spec.volumes[0].name"), "{error}");
}

#[test]
fn a_json_edit_adds_no_null() -> Result<()> {
    let mut request = Request::create(json!({"old": null, "gone": 1}));
    let object = request.object_mut()?.unwrap();
    object["only_looked_at"].take();
    object["gone"].take();
    assert_eq!(request.patch(), [json!({"op": "remove", "path": "/gone"})]);
    assert_eq!(request.mutated(), json!({"old": null}));
    Ok(())
}

#[cfg(feature = "k8s-openapi")]
#[test]
fn k8s_openapi_types_read_and_edit() -> Result<()> {
    use k8s_openapi::api::core::v1::{Container, Pod, PodTemplateSpec};

    let mut request = Request::create(pod(json!({"containers": [
        {"name": "a", "future": 1, "resources": {"limits": {"cpu": 1}}},
    ]})));
    assert_eq!(request.object::<Pod>()?.unwrap().metadata.name.unwrap(), "test");
    request.edit_pod(|pod: &mut PodTemplateSpec| {
        let containers = &mut pod.spec.get_or_insert_default().containers;
        containers[0].stdin = Some(true);
        containers.insert(0, Container { name: "first".into(), ..Container::default() });
        Ok(())
    })?;
    assert_eq!(
        request.patch(),
        [
            json!({"op": "add", "path": "/spec/containers/0/stdin", "value": true}),
            json!({"op": "add", "path": "/spec/containers/0", "value": {"name": "first"}}),
        ]
    );
    Ok(())
}
