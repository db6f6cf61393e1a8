//! Verdicts that need neither a registry nor Kyverno's own program.

use serde_json::{Value, json};

use crate::{denial, judge, merged, one_rule, prepare, request};

fn shown(text: &str, context: Value) -> String {
    let settings = one_rule(json!({"context": context, "validate": {"message": text, "deny": {}}}));
    denial(&settings, json!({})).unwrap().trim_start_matches("rule r: ").to_owned()
}

#[test]
fn random_gives_texts_that_match_also_with_variables_within_it() {
    let text = "{{ random('{{ request.namespace }}-[a-f]{8}\\d+(x|y)?') }}";
    let both = shown(&format!("{text} {text}"), json!([]));
    let (first, second) = both.split_once(' ').unwrap();
    let pattern = tollgate_go::regex::Regex::new(r"^shop-[a-f]{8}\d+[xy]?$").unwrap();
    assert!(pattern.is_match(first) && pattern.is_match(second) && first != second, "{both}");
    let endless = tollgate_kyverno::search("random('((a{1000}){1000}){1000}')", b"{}", 0);
    assert!(endless.unwrap_err().to_string().contains("too long"));
}

#[test]
fn a_limit_counts_the_objects_that_the_selectors_leave() {
    for (query, names) in [
        ("limit=1", r#"["limits"]"#),
        ("limit=0&resourceVersion=0", r#"["limits","other"]"#),
        ("limit=1&labelSelector=!a", r#"["other"]"#),
    ] {
        let call = json!({"urlPath": format!("/api/v1/configmaps?{query}")});
        let context = json!([{"name": "all", "apiCall": call}]);
        assert_eq!(shown("{{ all.items[].metadata.name }}", context), names);
    }
}

#[test]
fn a_tenants_exception_holds_only_for_objects_within_its_namespace() {
    let mut settings =
        one_rule(json!({"match": {"resources": {"kinds": ["*"]}}, "validate": {"deny": {}}}));
    let namespace = json!({"kind": {"kind": "Namespace"}, "resource": {"resource": "namespaces"}});
    for covering in [
        json!({"match": {"resources": {"kinds": ["*"]}}}),
        json!({"matchConditions": [{"name": "all", "expression": "true"}]}),
    ] {
        settings["exceptions"] =
            json!([merged(json!({"ruleNames": ["r"], "namespace": "shop"}), &covering)]);
        assert_eq!(denial(&settings, json!({})), None);
        for outside in [json!({"namespace": "bank"}), json!({"namespace": null}), namespace.clone()]
        {
            assert!(denial(&settings, outside).is_some());
        }
    }
}

#[test]
fn a_tenants_exception_cannot_read_the_rules_context() {
    let context = json!([{"name": "hidden", "variable": {"value": "a"}}]);
    let mut settings = one_rule(json!({"context": context, "validate": {"deny": {}}}));
    let guess = json!([{"key": "{{ hidden }}", "operator": "Equals", "value": "a"}]);
    let pods = json!({"resources": {"kinds": ["Pod"]}});
    settings["exceptions"] = json!([{"ruleNames": ["r"], "match": pods, "conditions": guess}]);
    assert_eq!(denial(&settings, json!({})), None);
    settings["exceptions"][0]["namespace"] = "shop".into();
    assert!(denial(&settings, json!({})).is_some());
}

#[test]
fn an_exception_must_name_a_copy_to_cover_its_workloads() {
    let mut settings = one_rule(json!({"validate": {"pattern": {"spec": {"hostPID": false}}}}));
    settings["autogen"] = json!(["Job", "CronJob"]);
    let anything = json!({"resources": {"kinds": ["*"]}});
    settings["exceptions"] = json!([{"ruleNames": ["r", "autogen-r"], "match": anything}]);
    let of_kind = |kind| denial(&settings, json!({"kind": {"kind": kind}}));
    assert_eq!(["Pod", "Job", "Deployment"].map(of_kind), [None, None, None]);
    assert!(of_kind("CronJob").unwrap().starts_with("rule autogen-cronjob-r: "));
}

#[test]
fn an_image_that_another_entry_skips_need_not_be_verified() {
    let mut settings = one_rule(json!({"verifyImages": [{"image": "*", "verifyDigest": false}]}));
    assert!(denial(&settings, json!({})).unwrap().contains("no rule of this policy"));
    let signed = json!([{"entries": [{"keys": {"publicKeys": "KEY"}}]}]);
    let skipping = json!({"image": "*", "skipImageReferences": ["*/app:*"], "attestors": signed});
    let later = one_rule(json!({"name": "later", "verifyImages": [skipping]}))["rules"][0].take();
    settings["rules"].as_array_mut().unwrap().push(later);
    assert_eq!(denial(&settings, json!({})), None);
}

/// Autogen cuts expressions at offsets, which must never fall within a character.
#[test]
fn no_mix_of_tokens_and_wide_characters_panics() {
    let parts = [
        "{{",
        "}}",
        "{{-",
        "\\",
        "é",
        "'",
        "\"",
        "`",
        " ",
        "\u{a0}",
        ".",
        "(",
        ")",
        "{",
        "}",
        "1",
        "request.object.spec",
        "object.spec",
        "Object",
        "random",
        "//",
        "\n",
    ];
    let mut rng = fastrand::Rng::with_seed(27);
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..12)).map(|_| rng.choice(parts).unwrap()).collect();
        tollgate_kyverno::fuzz::expression(format!("{{{{{text}}}}}").as_bytes());
        tollgate_kyverno::fuzz::expression(text.as_bytes());
    }
}

#[test]
fn an_update_may_go_on_failing_only_where_kyverno_judges_the_old_object() {
    let always = json!([{"key": 1, "operator": "Equals", "value": 1}]);
    let robots = json!([{"kind": "Group", "name": "robots"}]);
    let update = json!({"operation": "UPDATE", "oldObject": request(&json!({}))["object"]});
    for (fields, is_allowed) in [
        (json!({}), true),
        (json!({"preconditions": always}), false),
        (json!({"match": {"subjects": robots}}), false),
    ] {
        let settings = one_rule(merged(json!({"validate": {"deny": {}}}), &fields));
        assert_eq!(denial(&settings, update.clone()).is_none(), is_allowed, "{fields}");
    }
}

#[test]
fn a_loop_passes_over_only_a_missing_list_and_an_error_in_preconditions() {
    let containers = "request.object.spec.containers";
    // It errs for the first container alone.
    let erring = "{{ element.name == 'b' || abs(element.name) }}";
    let erring = json!([{"key": erring, "operator": "Equals", "value": false}]);
    for (each, errs) in [
        (json!({"list": "request.object.spec.absent", "deny": {}}), false),
        (json!({"list": "abs(request.namespace)", "deny": {}}), true),
        (json!({"list": containers, "preconditions": erring, "deny": {}}), false),
        (json!({"list": containers, "deny": {"conditions": erring}}), true),
    ] {
        let prepared = prepare(&one_rule(json!({"validate": {"foreach": [each]}})), false).unwrap();
        let verdict = judge(&prepared, &request(&json!({})));
        assert_eq!(verdict.map(|it| it.denial.is_none()).ok(), (!errs).then_some(true), "{each}");
    }
}

#[test]
fn a_delete_has_no_images() {
    let each = json!({"list": "images.containers.*", "deny": {}});
    let settings = one_rule(json!({"validate": {"foreach": [each]}}));
    let pod = request(&json!({}))["object"].take();
    assert!(denial(&settings, json!({})).is_some());
    let delete = json!({"operation": "DELETE", "object": null, "oldObject": pod});
    assert_eq!(denial(&settings, delete), None);
}
