use tollgate_sdk::testing;

use super::*;

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({}), "nothing to check"),
        (json!({"labels": {"team": "("}}), "labels.team"),
        (json!({"labels": {"team": "a)|(b"}}), "not a regular expression"),
        (json!({"label": {}}), "unknown field"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|settings| check(&settings))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
