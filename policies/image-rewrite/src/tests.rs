use tollgate_sdk::testing;

use super::*;

fn tags(version: &str, images: Value) -> Value {
    json!({"tags": {"kubernetesVersion": version, "images": images}})
}

#[test]
fn a_tag_is_chosen_by_minor_version() -> Result<()> {
    let images = json!({"app": {"1.26": "a", "1.27": "b", "default": "c"}});
    for (version, wanted) in [("1.26", "app:a"), ("v1.27.3-gke.1", "app:b"), ("1.2", "app:c")] {
        assert_eq!(rewrite("app:old", &testing::settings(tags(version, images.clone()))?)?, wanted);
    }
    Ok(())
}

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({}), "nothing to do"),
        (json!({"rules": [{"from": "bitnami", "to": "a.b"}]}), "rules[0].from"),
        (
            json!({"rules": [{"from": "a.b", "to": "c.d"}, {"from": "a.b/", "to": "e.f"}]}),
            "earlier rule",
        ),
        (tags("latest", json!({})), "kubernetesVersion"),
        (tags("1.27", json!({"app:1": {}})), "no tag or digest"),
        (tags("1.27", json!({"app": {"v1.27": "a"}})), "neither like 1.27"),
        (tags("1.27", json!({"app": {"default": "a b"}})), "its tag"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|settings| check(&settings))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
