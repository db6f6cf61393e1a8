use serde::de::IgnoredAny;

use crate::prelude::*;
use crate::testing::{pod, settings};
use crate::{Operation, json};

#[derive(Deserialize)]
struct Named {
    name: String,
}

fn template(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

fn workload(api_version: &str, kind: &str, template: Value) -> Value {
    let spec = match kind {
        "Pod" => template["spec"].clone(),
        "CronJob" => json!({"jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"template": template}),
    };
    json!({"apiVersion": api_version, "kind": kind, "spec": spec})
}

fn nested(levels: usize) -> Request {
    let open = "[".repeat(levels - 1);
    let close = "]".repeat(levels - 1);
    let object =
        format!(r#"{{"deep":{open}{close},"name":"[\"[","kind":"Pod","apiVersion":"v1"}}"#);
    Request::new(b"{}".into(), Some(object.into()), None)
}

#[test]
fn every_workload_has_its_containers_found() -> Result<()> {
    for (api_version, kind, prefix) in [
        ("v1", "Pod", ""),
        ("v1", "ReplicationController", "spec.template."),
        ("apps/v1", "Deployment", "spec.template."),
        ("apps/v1", "ReplicaSet", "spec.template."),
        ("apps/v1", "StatefulSet", "spec.template."),
        ("apps/v1", "DaemonSet", "spec.template."),
        ("batch/v1", "Job", "spec.template."),
        ("batch/v1", "CronJob", "spec.jobTemplate.spec.template."),
    ] {
        let template = json!({"spec": {
            "containers": [{"name": "a"}, {"name": "b"}],
            "initContainers": null,
            "ephemeralContainers": [{"name": "c"}],
        }});
        let mut request = Request::create(workload(api_version, kind, template));
        let containers = request.containers::<Named>()?;
        let found: Vec<_> = containers.iter().map(|c| c.location.field(&c.name)).collect();
        let wanted = ["containers[0].a", "containers[1].b", "ephemeralContainers[0].c"];
        assert_eq!(found, wanted.map(|field| format!("{prefix}spec.{field}")));
        assert_eq!(request.pod_mut()?.unwrap()["spec"]["containers"][0]["name"], "a");
    }
    Ok(())
}

#[test]
fn a_custom_resource_named_like_a_workload_is_none() -> Result<()> {
    let mut request = Request::create(workload("example.com/v1", "Job", template("x")));
    assert!(request.pod::<IgnoredAny>()?.is_none());
    assert!(request.pod_mut()?.is_none());
    Ok(())
}

#[test]
fn an_update_is_denied_only_if_it_changes_the_pod_spec() -> Result<()> {
    let judge = |request: Request| request.judge_pod(["bad".to_owned()]).map(|v| v.allowed);
    let old = workload("apps/v1", "Deployment", template("x"));
    let mut scaled = old.clone();
    scaled["spec"]["replicas"] = 0.into();
    assert!(judge(Request::update(&old, scaled))?);
    assert!(!judge(Request::update(&old, workload("apps/v1", "Deployment", template("y"))))?);
    assert!(!judge(Request::create(&old))?);

    let text = |spec| Some(format!(r#"{{"apiVersion":"v1","kind":"Pod","spec":{spec}}}"#).into());
    assert!(judge(Request::new(vec![], text(r#"{"a":1,"b":2}"#), text(r#"{"b":2, "a":1}"#)))?);
    Ok(())
}

#[test]
fn an_update_is_editable_only_if_it_changes_a_mutable_template() -> Result<()> {
    for (api_version, kind, image, editable) in [
        ("apps/v1", "Deployment", "new", true),
        ("apps/v1", "Deployment", "old", false),
        ("batch/v1", "CronJob", "new", true),
        ("batch/v1", "Job", "new", false),
        ("v1", "Pod", "new", false),
    ] {
        let with = |image| workload(api_version, kind, template(image));
        let mut request = Request::update(with("old"), with(image));
        assert_eq!(request.pod_mut()?.is_some(), editable, "{kind} with the {image} image");
    }
    Ok(())
}

#[test]
fn a_controlled_workload_is_editable_only_if_it_is_a_pod() -> Result<()> {
    for (api_version, kind, controller, editable) in [
        ("apps/v1", "ReplicaSet", true, false),
        ("apps/v1", "ReplicaSet", false, true),
        ("v1", "Pod", true, true),
    ] {
        let mut object = workload(api_version, kind, template("x"));
        object["metadata"] = json!({"ownerReferences": [{"controller": controller}]});
        assert_eq!(Request::create(object).pod_mut()?.is_some(), editable, "{kind}");
    }
    Ok(())
}

#[test]
fn a_delete_has_only_an_old_object_and_no_patch() -> Result<()> {
    let mut request = Request::delete(pod(json!({})));
    assert!(request.object::<Value>()?.is_none());
    assert_eq!(request.old_object::<Value>()?.unwrap()["metadata"]["name"], "test");
    assert!(request.edit(|object: &mut Value| Ok(object.take()))?.is_none());
    assert!(request.patch().is_empty());
    Ok(())
}

#[test]
fn a_connect_is_readable_without_metadata() -> Result<()> {
    let options = json!({"apiVersion": "v1", "kind": "PodExecOptions", "command": ["sh"]});
    let request = Request::connect(&options)
        .with("subResource", "exec")
        .with("userInfo", json!({"username": "alice", "groups": null}));
    let envelope = request.envelope()?;
    assert_eq!(envelope.operation, Operation::Connect);
    assert_eq!((&*envelope.sub_resource, &*envelope.user_info.username), ("exec", "alice"));
    assert_eq!(request.object()?, Some(options));
    assert!(request.containers::<Named>()?.is_empty());
    Ok(())
}

#[test]
fn skimming_passes_any_depth() -> Result<()> {
    let request = nested(1_000_000);
    assert_eq!(request.pod::<Named>()?.unwrap().name, "[\"[");
    Ok(())
}

#[test]
fn a_tree_may_have_512_levels_and_no_more() -> Result<()> {
    let mut request = nested(512);
    let innermost = format!("/deep{}", "/0".repeat(510));
    *request.object_mut()?.unwrap().pointer_mut(&innermost).unwrap() = json!([1]);
    assert_eq!(request.patch(), [json!({"op": "add", "path": innermost + "/0", "value": 1})]);

    let error = json::tree(&nested(513).object.unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the object nests deeper than 512 levels");
    Ok(())
}

#[test]
fn refused_settings_name_the_field() {
    let error = settings::<Vec<Named>>(json!([{"name": 1}])).err().unwrap().to_string();
    assert_eq!(error, "[0].name: invalid type: integer `1`, expected a string");
    assert!(settings::<crate::roles::NoSettings>(json!({})).is_ok());
    assert!(settings::<crate::roles::NoSettings>(json!({"level": 1})).is_err());
}
