use tollgate_sdk::testing;

use super::*;

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({"seccompProfile": "Unconfined"}), "RuntimeDefault"),
        (json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}), "above its limit"),
        (json!({"dnsPolicy": "None"}), "needs dnsConfig.nameservers"),
        (json!({"dnsPolicy": "clusterfirst"}), "one of"),
        (json!({"dnsConfig": {"nameserver": []}}), "only the lists"),
        (json!({"probes": true}), "unknown field"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|read| settings::check(&read))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn without_settings_nothing_changes() -> Result<()> {
    let container = json!({"name": "app", "livenessProbe": {"grpc": {"port": 1}}});
    let spec = json!({"containers": [container], "volumes": [{"name": "tmp", "emptyDir": {}}]});
    let mut request = Request::create(testing::pod(spec));
    assert!(workload_defaults(&mut request, &Settings::default())?.allowed);
    assert!(request.patch().is_empty());
    Ok(())
}

#[test]
fn overrides_are_read_from_the_workload_itself() -> Result<()> {
    let mut request = Request::create(json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"annotations": {OVERRIDES_ANNOTATION: r#"{"app": {"limits": {"cpu": 2}}}"#}},
        "spec": {"template": {"spec": {"containers": [{"name": "app"}]}}},
    }));
    let settings = testing::settings(json!({"resources": {"limits": {"cpu": 1}}}))?;
    assert!(workload_defaults(&mut request, &settings)?.allowed);
    let container = &request.mutated()["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"], json!({"limits": {"cpu": "2"}}));
    Ok(())
}

#[test]
fn a_field_of_the_wrong_type_is_named() {
    let mut request = Request::create(testing::pod(json!({"containers": [{"resources": "1Gi"}]})));
    let error = workload_defaults(&mut request, &Settings::default()).unwrap_err();
    assert!(error.to_string().contains("/resources must be a map"), "{error}");
}
