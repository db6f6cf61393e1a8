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
