use tollgate_sdk::testing;

use super::*;

fn table(fields: Value) -> Value {
    json!({"group": "example.com", "kind": "Widget", "versions": ["v1", "v2", "v3"], "fields": fields})
}

fn widget(spec: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": spec})
}

#[test]
fn every_round_trip_of_every_subset_of_fields_loses_nothing() -> Result<()> {
    let settings = testing::settings(table(json!([
        {"v1": "/spec/a", "v2": "/spec/b", "v3": "/spec/deep/er/a"},
        {"v1": "/spec/b", "v2": "/spec/a"},
        {"v1": "/spec/c", "v2": "/spec/c/value", "v3": "/status/c"},
        {"v1": "/spec/d~1e"},
    ])))?;
    let fields =
        [("a", json!(0.1 + 0.2)), ("b", json!(null)), ("c", json!({})), ("d/e", json!([u64::MAX]))];
    for subset in 0..1 << fields.len() {
        let chosen = fields.iter().enumerate().filter(|(i, _)| subset >> i & 1 == 1);
        let mut original = widget(chosen.map(|(_, field)| field.clone()).collect());
        original["spec"]["unlisted"] = true.into();
        for route in
            [["v2", "v3", "v1"], ["v3", "v2", "v1"], ["v3", "v1", "v1"], ["v2", "v1", "v1"]]
        {
            let mut object = original.clone();
            for version in route {
                object = field_move(object, &format!("example.com/{version}"), &settings)?.unwrap();
            }
            assert_eq!(object, original, "through {route:?}");
        }
    }
    Ok(())
}

#[test]
fn another_kind_is_declined_and_a_loss_is_an_error() -> Result<()> {
    let settings = testing::settings(table(json!([{"v1": "/spec/a", "v2": "/spec/b"}])))?;
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget"});
    assert_eq!(field_move(gadget, "example.com/v2", &settings)?, None);

    let error =
        |to| field_move(widget(json!({"a": 1, "b": 2})), to, &settings).unwrap_err().to_string();
    assert!(error("example.com/v2").contains("/spec/b would overwrite"));
    assert!(error("example.com/v9").contains("not among the versions"));
    Ok(())
}

#[test]
fn bad_settings_are_refused_with_the_cause() {
    for (bad, cause) in [
        (json!({"group": "example.com"}), "missing field `kind`"),
        (table(json!([{"v1": "spec.a"}])), "not a JSON Pointer"),
        (table(json!([{"v1": "/metadata/name"}])), "same in every version"),
        (table(json!([{"v9": "/spec/a"}])), "not in versions"),
        (table(json!([{"v1": "/spec/a"}, {"v1": "/spec/a/b"}])), "overlaps"),
    ] {
        let error = testing::settings::<Settings>(bad)
            .and_then(|settings| check(&settings))
            .expect_err(cause)
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}
