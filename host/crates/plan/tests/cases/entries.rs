//! Which policies share an entry, what it sends, and how it is stored.

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_api::config::Phase;
use tollgate_plan::{
    Endpoint, Layout, Registration, Service, Style, Version, is_never_intercepted, usual_path,
};

use crate::fixture::*;

fn written(versions: Versions) -> Value {
    registration().write(&entries(versions)[0]).unwrap()
}

fn with_rules(name: &str, group: &str, resource: &str, version: &str) -> Arc<Version> {
    let mut rule = rule(group, resource);
    rule["apiVersions"] = json!([version]);
    policy(name, json!({"path": "/a", "rules": [rule]}))
}

fn with_preconditions(version: &Version, test: &str) -> Arc<Version> {
    Version::with_preconditions(version.document(), &[], version.modules, vec![test.into()])
}

/// Whether the entry that was written for one policy sends another all its requests.
fn sends(stored: &Arc<Version>, version: &Arc<Version>) -> bool {
    let mut replica = Replica::serving(&[version]);
    replica.store(entries(&[stored]));
    replica.state(&version.name) == "live"
}

#[test]
fn a_plain_entry_is_written_with_the_api_servers_defaults() {
    let excluded = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "tollgate"]});
    let service = json!({"namespace": "tollgate", "name": "tollgate", "path": "/a/b", "port": 443});
    let version = at("a", "/a/b");
    let expected = json!({
        "name": "a.b.tollgate.dev",
        "clientConfig": {"service": service},
        "rules": version.rules,
        "failurePolicy": "Fail",
        "matchPolicy": "Equivalent",
        "namespaceSelector": {"matchExpressions": [excluded]},
        "objectSelector": {},
        "sideEffects": "None",
        "timeoutSeconds": 10,
        "admissionReviewVersions": ["v1", "v1beta1"],
    });
    assert_eq!(written(&[&version]), expected);
    let excluding = policy("a", json!({"path": "/a/b", "excludeNamespaces": ["kube-system"]}));
    assert_eq!(written(&[&excluding]), expected);
    let has_digest = |path: &str| {
        written(&[&at("a", path)])["name"].as_str().unwrap().ends_with(".path.tollgate.dev")
    };
    assert!(has_digest("/a.b") && has_digest(&format!("{}b", "/a".repeat(100))));
    assert!(!has_digest(&"/a".repeat(100)));
}

#[test]
fn what_is_written_reads_back() {
    let selector = json!({"matchLabels": {"a": "b"}});
    let fields = json!({
        "phase": "mutate", "failurePolicy": "Ignore", "reinvocationPolicy": "Never",
        "namespaceSelector": selector, "objectSelector": selector, "limits": {"timeout": "20s"},
        "namespaces": ["shop"], "excludeNamespaces": ["lab"], "rules": [rule("*", "pods")],
    });
    let version = with_preconditions(&policy("a", fields), "true");
    let layout = layout(&[&version, &plain("b")]);
    let stored = registration().configuration(&layout, Style::Shared, Phase::Mutate).unwrap();
    assert_eq!(stored["kind"], "MutatingWebhookConfiguration");
    assert_eq!(registration().read(Phase::Mutate, &stored), entries(&[&version]));
}

#[test]
fn what_a_cluster_needs_to_recover_is_never_sent() {
    let condition = |group| written(&[&with_rules("a", group, "*", "*")])["matchConditions"].take();
    assert_eq!(condition("apps"), Value::Null);
    assert_eq!(
        condition("tollgate.dev")[0]["expression"],
        "request.resource.group != 'tollgate.dev'"
    );
    assert!(is_never_intercepted("tollgate.dev", "policies"));
    assert!(is_never_intercepted("coordination.k8s.io", "leases"));
    assert!(!is_never_intercepted("coordination.k8s.io", "leasecandidates"));
    assert!(!is_never_intercepted("apps", "leases"));
    let endpoint = Endpoint::Url("https://localhost".into());
    let everywhere = Registration { endpoint, include_kube_system: true, ..registration() };
    assert!(everywhere.always_excluded().is_empty());
}

#[test]
fn namespaces_are_left_out_by_the_request_where_a_user_could_forge_their_labels() {
    for (group, resource, is_forgeable) in [
        ("", "namespaces", true),
        ("example.com", "namespaces", true),
        ("example.com", "*", true),
        ("*", "*/*", true),
        ("", "namespaces/finalize", false),
        ("apps", "*", false),
        ("*", "pods", false),
    ] {
        let own =
            json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["own"]});
        let fields = json!({
            "rules": [rule(group, resource)],
            "excludeNamespaces": ["lab"],
            "namespaceSelector": {"matchExpressions": [own]},
        });
        let version = policy("a", fields);
        let entry = written(&[&version]);
        let is_by_label = entry["namespaceSelector"].to_string().contains("kube-system");
        let by_request = r#"in [\"kube-system\",\"lab\",\"tollgate\"])"#;
        let is_by_request = entry["matchConditions"].to_string().contains(by_request);
        assert_eq!((is_by_label, is_by_request), (!is_forgeable, is_forgeable), "{entry}");
        let read = registration().read(Phase::Validate, &json!({"webhooks": [entry]}));
        assert_eq!(read, entries(&[&version]));
    }
}

#[test]
fn the_entry_of_a_team_or_a_tenant_leaves_out_what_admins_govern_with() {
    let everything = json!([rule("*", "*/*")]);
    let of_a_team = policy("shop/a", json!({"rules": everything}));
    let of_a_tenant =
        policy("a", json!({"rules": everything, "tenant": "shop", "namespaces": ["shop"]}));
    let of_the_cluster = policy("a", json!({"rules": everything, "namespaces": ["shop"]}));
    for (version, is_left_out) in [(of_a_team, true), (of_a_tenant, true), (of_the_cluster, false)]
    {
        let conditions = written(&[&version])["matchConditions"].to_string();
        for word in ["rbac.authorization", "resourcequotas", "limitranges", "system:masters"] {
            assert_eq!(conditions.contains(word), is_left_out, "{conditions}");
        }
        assert!(sends(&version, &version));
    }
}

#[test]
fn a_policy_that_could_never_be_registered_is_refused() {
    let is_accepted = |fields| registration().check(&policy("A", fields)).is_ok();
    assert!(is_accepted(json!({})) && is_accepted(json!({"phase": "convert", "rules": []})));
    assert!(!is_accepted(json!({"rules": []})) && !is_accepted(json!({"path": "/A"})));

    let service: Service = "a/b:8443".parse().unwrap();
    assert_eq!(format!("{service} {} {}", service.dns_name(), service.port), "a/b b.a.svc 8443");
    assert!(["a", "a/b:0", "A/b", "a/B"].iter().all(|text| text.parse::<Service>().is_err()));
}

#[test]
fn policies_share_an_entry_unless_the_api_server_would_treat_them_differently() {
    let shares = |fields| entries(&[&plain("a"), &policy("b", fields)]).len() == 1;
    assert!(shares(json!({"objectSelector": {"matchLabels": {"a": "b"}}})));
    assert!(!shares(json!({"failurePolicy": "IgnoreOutage"})) && !shares(json!({"mode": "audit"})));
    assert!(!shares(json!({"reinvocationPolicy": "Never"})) && !shares(json!({"path": "/b"})));
    assert_eq!(entries(&[&policy("a", json!({"phase": "convert"}))]), []);

    let mutator =
        |name, failure| policy(name, json!({"phase": "mutate", "failurePolicy": failure}));
    let runs = entries(&[
        &mutator("a", "Fail"),
        &mutator("b", "Ignore"),
        &mutator("c", "Fail"),
        &mutator("d", "Fail"),
        &mutator("z/a", "Fail"),
    ]);
    let runs: Vec<_> = runs.iter().map(|entry| entry.path.rsplit('/').next().unwrap()).collect();
    assert_eq!(runs[1..], ["1", "1", "2"]);

    let own_paths = |count: usize| {
        let versions = (0..count).map(|number| at(&format!("p{number}"), &format!("/p{number}")));
        Layout::new(versions.chain([mutator_at("m", "/m")])).unwrap().entries(Style::Shared).len()
    };
    assert_eq!(own_paths(200), 201);
    assert_eq!(own_paths(201), 2);
    assert_eq!(own_paths(202), 2);
}

#[test]
fn policies_on_one_path_must_want_the_same_call() {
    let conflict = |versions: Versions| {
        Layout::new(versions.iter().copied().cloned()).err().map(|conflict| conflict.to_string())
    };
    let beside = |fields| conflict(&[&at("a", "/a"), &policy("b", fields)]).unwrap();
    assert!(
        beside(json!({"path": "/a", "reinvocationPolicy": "Never"})).contains("reinvocationPolicy")
    );
    assert!(
        beside(json!({"path": "/a", "namespaceSelector": {"matchLabels": {"a": "b"}}}))
            .contains("namespaceSelector")
    );
    assert!(conflict(&[&at("a", "/a"), &at("team/b", "/a")]).unwrap().contains("owner"));
    let clashes = |group, resource, one, other| {
        let first = with_rules("b", group, resource, one);
        conflict(&[&at("a", "/a"), &first, &with_rules("c", group, resource, other)]).is_some()
    };
    assert!(clashes("example.com", "widgets", "v1", "v2"));
    assert!(clashes("autoscaling", "horizontalpodautoscalers", "v1", "*"));
    assert!(clashes("autoscaling", "*", "v1", "*"));
    assert!(clashes("apps", "deployments", "v2", "*") && clashes("apps", "deployments", "*", "v2"));
    assert!(!clashes("apps", "deployments", "v1", "*") && !clashes("apps", "*", "v1", "*"));
}

#[test]
fn versions_are_compared_resource_by_resource() {
    let versioned = |resource: &str, version: &str| json!({"apiGroups": ["example.com"], "apiVersions": [version], "resources": [resource], "operations": ["*"]});
    let mixed = json!([versioned("gadgets", "v1"), versioned("widgets", "v2")]);
    let plain_v1 = json!([versioned("widgets", "v1")]);
    assert_eq!(
        entries(&[&policy("a", json!({"rules": mixed})), &policy("b", json!({"rules": plain_v1}))])
            .len(),
        2
    );

    let on_one_path = |one: &Value, other: &Value| {
        let [a, b] = [("a", one), ("b", other)]
            .map(|(name, rules)| policy(name, json!({"path": "/a", "rules": rules})));
        Layout::new([a, b]).err().map(|conflict| conflict.to_string())
    };
    assert_eq!(on_one_path(&mixed, &json!([versioned("gadgets", "v1")])), None);
    let conflict = on_one_path(&json!([versioned("*", "v2")]), &plain_v1).unwrap();
    assert!(conflict.contains("different versions of widgets"), "{conflict}");
}

#[test]
fn an_entry_has_time_for_its_slowest_validator_or_for_all_its_mutators() {
    let timeout = |phase: &str, path: Option<&str>, each: &str| {
        let fields = json!({"phase": phase, "path": path, "limits": {"timeout": each}});
        entries(&[&policy("a", fields.clone()), &policy("b", fields)])[0].timeout_seconds
    };
    assert_eq!(timeout("validate", None, "9s"), 11);
    assert_eq!(timeout("mutate", None, "9s"), 20);
    assert_eq!(timeout("mutate", Some("/a"), "9s"), 11);
    assert_eq!(timeout("mutate", None, "20s"), 30);
}

#[test]
fn an_entry_leaves_out_only_what_no_member_is_for() {
    let entry = |one, other| entries(&[&policy("a", one), &policy("b", other)]).remove(0);
    let only = |namespaces: &[&str]| json!({"namespaces": namespaces});
    let except = |namespaces: &[&str]| json!({"excludeNamespaces": namespaces});
    let both = entry(only(&["a"]), only(&["a"]));
    assert!(json!(both.included) == json!(["a"]) && both.filter.is_none());
    let either = entry(only(&["a"]), only(&["b"]));
    assert!(json!(either.included) == json!(["a", "b"]) && either.filter.is_some());
    assert!(entry(only(&["a"]), only(&["b*"])).included.is_empty());
    assert!(entry(only(&["a"]), json!({})).filter.is_none());
    assert!(entry(except(&["a"]), except(&["a"])).filter.is_none());
    let partly = entry(except(&["a", "b", "c*"]), except(&["a", "c*"]));
    assert!(json!(partly.excluded) == json!(["a"]) && partly.filter.is_some());
    let of_namespaces = json!({"namespaces": ["a"], "rules": [rule("", "namespaces")]});
    assert!(entry(of_namespaces.clone(), of_namespaces).included.is_empty());
    let of_a_team = entries(&[&policy("a/a", only(&["a"]))]).remove(0);
    assert!(of_a_team.included.is_empty() && of_a_team.filter.is_none());
    let selective = || json!({"objectSelector": {"matchLabels": {"a": "b"}}});
    assert!(!entry(selective(), selective()).object_selector.is_empty());
    assert!(entry(selective(), json!({})).object_selector.is_empty());
}

#[test]
fn a_match_condition_names_each_rule_with_its_members_tests() {
    let condition = |versions: Versions| {
        let expression = written(versions)["matchConditions"][0]["expression"].take();
        let namespace = r#"(has(request.namespace) ? request.namespace : "")"#;
        expression.as_str().unwrap_or_default().replace(namespace, "NS")
    };
    let fields = json!({"namespaces": ["a-*"], "excludeNamespaces": ["a-b", "a-?"], "rules": [rule("", "events")]});
    let expected = r#"request.operation in ["CREATE"] && request.resource.group in ["","events.k8s.io"] && request.resource.resource in ["events"] && (has(request.subResource) ? request.subResource : "") in [""] && (NS == "" || NS.matches("^(a-.*)$") && !(NS.matches("^(a-b|a-.)$"))) && (x)"#;
    assert_eq!(condition(&[&with_preconditions(&policy("a", fields), "x")]), expected);

    // With no room for every test, those of wildcards stay.
    let long = |bytes: usize| with_preconditions(&plain("a"), &"y".repeat(bytes));
    let wild = with_preconditions(&policy("b", json!({"rules": [rule("apps", "*")]})), "z");
    assert!(condition(&[&long(15_900), &wild]).contains("yyy"));
    let short = condition(&[&long(16_300), &wild]);
    assert!(
        !short.contains("yyy") && short.contains("(z)") && short.contains(r#"[""] && request"#)
    );
}

#[test]
fn an_entry_serves_a_version_only_if_it_sends_all_its_requests_and_fails_as_it_would() {
    let on_a = |mut fields: Value| {
        fields["path"] = "/a".into();
        policy("a", fields)
    };
    let all = on_a(json!({}));
    let selector = json!({"matchLabels": {"a": "b"}});
    let narrower = [
        on_a(json!({"failurePolicy": "Ignore"})),
        on_a(json!({"excludeNamespaces": ["a"]})),
        on_a(json!({"namespaces": ["a"]})),
        on_a(json!({"namespaces": ["a*"]})),
        on_a(json!({"objectSelector": selector})),
        with_preconditions(&all, "x"),
    ];
    for narrow in &narrower {
        assert!(sends(narrow, narrow) && sends(&all, narrow) && !sends(narrow, &all), "{narrow:?}");
    }
    let others = [
        on_a(json!({"phase": "mutate"})),
        on_a(json!({"namespaceSelector": selector})),
        on_a(json!({"rules": [rule("", "services")]})),
    ];
    assert!(others.iter().all(|other| !sends(other, &all)));

    // While replicas differ, an entry serves both what is stored and what is wanted.
    let services = &others[2];
    let wide = on_a(json!({"rules": [rule("", "*")], "limits": {"timeout": "20s"}}));
    let versions: Vec<_> = narrower.iter().chain([&all, services, &wide]).collect();
    for old in &versions {
        for new in &versions {
            let mut leader = Replica::serving(&[old]);
            leader.see(&[tollgate_plan::Announcement { is_complete: false, ..peer(&[new]) }]);
            leader.load(&[new]);
            leader.lead();
            for version in [old, new] {
                let mut replica = Replica::serving(&[version]);
                replica.neighbours.webhooks = leader.neighbours.webhooks.clone();
                replica.wait(0.0);
                assert_eq!(replica.state("a"), "live", "{old:?} to {new:?}");
            }
        }
    }
}

#[test]
fn a_fault_denies_unless_the_policy_ignores_faults_or_does_not_enforce() {
    let denies = |fields| policy("a", fields).denies_on_a_fault();
    assert!(denies(json!({"failurePolicy": "IgnoreOutage"})));
    assert!(!denies(json!({"failurePolicy": "Ignore"})) && !denies(json!({"mode": "warn"})));
    assert_eq!(json!(plain("team/a").rules)[0]["scope"], "Namespaced");
}

#[test]
fn only_a_detour_has_another_usual_path() {
    assert_eq!(usual_path("/entries/detour/0123456789abcdef/a/b"), "/a/b");
    assert_eq!(usual_path("/entries/detour/mine/a"), "/entries/detour/mine/a");
}
