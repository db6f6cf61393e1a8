use tollgate_sdk::testing;

use super::*;

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({}), "nothing to check"),
        (json!({"max": {"memory": "2GB"}}), "max.memory"),
        (json!({"max": {"cpu": -1}}), "negative"),
        (json!({"require": ["memroy"]}), "not a resource"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|settings| check(&settings))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_maximum_requires_a_limit_on_what_a_container_gets_without_asking() -> Result<()> {
    for (settings, limits, is_allowed) in [
        (json!({"max": {"cpu": 2}}), json!({}), false),
        (json!({"max": {"memory": "1Gi"}}), json!({"cpu": 1}), false),
        (json!({"max": {"ephemeral-storage": "1Gi"}}), json!({}), false),
        (json!({"max": {"ephemeral-storage": "1Gi"}}), json!({"ephemeral-storage": 0}), false),
        (json!({"max": {"cpu": 2}}), json!({"cpu": 1}), true),
        (json!({"max": {"hugepages-2Mi": "1Gi", "example.com/gpu": 1}}), json!({}), true),
        (json!({"require": ["example.com/gpu"]}), json!({}), false),
    ] {
        let container = json!({"name": "app", "resources": {"limits": limits}});
        let request = Request::create(testing::pod(json!({"containers": [container]})));
        let verdict = resource_limits(&request, &testing::settings(settings.clone())?)?;
        assert_eq!(verdict.allowed, is_allowed, "{settings} {limits}");
    }
    Ok(())
}
