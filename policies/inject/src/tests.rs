use tollgate_sdk::testing;

use super::settings::check;
use super::*;

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({"sidecars": []}), "unknown field `sidecars`"),
        (json!({"containers": [{"name": "a"}]}), "needs `image`"),
        (json!({"volumes": ["tmp"]}), "volumes: every item needs `name`"),
        (json!({"env": [{"name": "A"}, {"name": "A"}]}), "given twice"),
        (json!({"env": [{"name": "PORT", "value": 80}]}), "quote it"),
        (json!({"labels": {"version": 1}}), "labels.version"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|settings| check(&settings))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_label_is_the_whole_patch() -> Result<()> {
    let spec = json!({"containers": [{"name": "app", "env": null}], "futureField": {"a": null}});
    let mut request = Request::create(testing::pod(spec));
    assert!(
        inject(&mut request, &testing::settings(json!({"labels": {"team": "shop"}}))?)?.allowed
    );
    assert_eq!(
        request.patch(),
        [json!({"op": "add", "path": "/metadata/labels", "value": {"team": "shop"}})]
    );
    Ok(())
}

#[test]
fn a_pod_is_left_alone_if_its_operating_system_forbids_a_containers_field() -> Result<()> {
    for (os, context, is_injected) in [
        (json!({"name": "windows"}), json!({"runAsUser": 0}), false),
        (json!({"name": "windows"}), json!({"privileged": false}), false),
        (json!({"name": "linux"}), json!({"windowsOptions": {}}), false),
        (json!({"name": "windows"}), json!({"runAsNonRoot": true}), true),
        (json!({"name": "linux"}), json!({"runAsUser": 1000}), true),
        (json!(null), json!({"runAsUser": 1000, "windowsOptions": {}}), true),
    ] {
        let sidecar = json!({"name": "sidecar", "image": "a:1", "securityContext": context});
        let settings = json!({"initContainers": [sidecar], "labels": {"sidecar": "yes"}});
        let mut request = Request::create(testing::pod(json!({"os": os, "containers": []})));
        let verdict = inject(&mut request, &testing::settings(settings)?)?;
        assert!(verdict.allowed);
        assert_eq!(!request.patch().is_empty(), is_injected, "{os} {context}");
        assert_eq!(verdict.warnings.is_empty(), is_injected, "{os} {context}");
    }
    Ok(())
}
