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
