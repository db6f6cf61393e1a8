use tollgate_sdk::testing;

use super::*;

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({"policy": "on"}), "`enabled` or `disabled`"),
        (json!({"containerImage": "a"}), "unknown field"),
        (json!({"default": {"volume-name": ""}}), "default.volume-name is empty"),
        (json!({"resources": {"requests": {"memory": "1G"}}}), "its limit, 50M"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|read| settings::check(&read))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_second_call_keeps_what_the_api_server_filled_in() -> Result<()> {
    let settings = testing::settings(json!({}))?;
    let mut pod = testing::pod(json!({"containers": [{"name": "app"}]}));
    pod["metadata"]["annotations"] = json!({"config.scccmd.github.com/mapping": "a:/config/a"});
    let mut first = Request::create(pod);
    assert!(config_init(&mut first, &settings)?.allowed);

    let mut pod = first.mutated();
    assert_eq!(pod["spec"]["initContainers"][0]["name"], "config-init");
    pod["spec"]["initContainers"][0]["imagePullPolicy"] = "Always".into();
    let mut second = Request::create(pod);
    assert!(config_init(&mut second, &settings)?.allowed);
    assert!(second.patch().is_empty());
    Ok(())
}

#[test]
fn the_namespace_is_the_requests() -> Result<()> {
    let settings = testing::settings(json!({}))?;
    let request = Request::create(testing::pod(json!({"containers": [{"name": "app"}]})));
    assert!(config_init(&mut request.clone().with("namespace", "kube-system"), &settings)?.allowed);
    assert!(!config_init(&mut request.with("namespace", "shop"), &settings)?.allowed);
    Ok(())
}
