//! What is worked out ahead of a request, or shared between policies, changes no result.

use std::cell::Cell;
use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_admission::{Arena, Request, Review};
use tollgate_kubernetes::{Kind, Kinds, NoKinds, Schema};
use tollgate_kyverno::Usage;

use crate::{Cluster, judge, one_rule, prepare, request, yaml};

fn with_owner(owner: &str) -> Value {
    request(&json!({"object": {"metadata": {"annotations": {"owner": owner}}}}))
}

#[test]
fn a_variable_in_a_json_patch_means_what_its_text_would() {
    let values = [
        "VALUE",
        "\"VALUE\"",
        "'VALUE'",
        "a/VALUE",
        "VALUE/VALUE",
        "\"1VALUE\"",
        "1VALUE",
        "[VALUE/a, \"VALUE\"]",
        "{k: a/VALUE}",
        "{VALUE: 1}",
        "a # VALUE",
        "!!int \"VALUE\"",
        "|\n    a/VALUE",
    ];
    let owners = [
        "shop",
        "12",
        "true",
        "null",
        "e3",
        "0x1f",
        "a:b",
        "a: b",
        "a:",
        "",
        "a b",
        "a#b",
        "a #b",
        "a\"b",
        "a'b",
        "a,b",
        "a]",
        "r.io/a@sha256:1",
        "2024-02-29",
        "-",
        "é",
        "a\nb",
    ];
    for value in values {
        let outcome = |written: &str, owner| {
            let value = value.replace("VALUE", written);
            let script = format!("- op: add\n  path: /spec/extra\n  value: {value}\n");
            let settings = one_rule(json!({"mutate": {"patchesJson6902": script}}));
            judge(&prepare(&settings, true).unwrap(), &with_owner(owner)).map(|it| it.patch)
        };
        for owner in owners {
            let filled = outcome("{{ request.object.metadata.annotations.owner }}", owner);
            assert_eq!(filled, outcome(owner, owner), "{value} with {owner:?}");
        }
    }
}

#[test]
fn a_written_regular_expression_matches_as_a_computed_one_does() {
    for pattern in [r"^v[0-9].[0-9]$", r"\bps\b", r"(?i)É", r"\Bo", "(?P<a>s)(?P<a>h)", "(", ""] {
        let denies = |argument: &str, owner| {
            let key = format!(
                "{{{{ regex_match({argument}, request.object.metadata.annotations.owner) }}}}"
            );
            let condition = json!({"key": key, "operator": "Equals", "value": true});
            let settings = one_rule(json!({"validate": {"deny": {"conditions": [condition]}}}));
            let verdict = judge(&prepare(&settings, false).unwrap(), &with_owner(owner));
            verdict.ok().map(|it| it.denial.is_some())
        };
        for owner in ["v1.2", "v1é2", "v1.22", "run ps now", "pseudo", "é", "shop", ""] {
            let computed = denies(&format!("to_string('{pattern}')"), owner);
            assert_eq!(denies(&format!("'{pattern}'"), owner), computed, "{pattern} on {owner}");
        }
    }
}

#[test]
fn policies_that_share_a_review_each_give_the_verdict_that_they_give_alone() {
    let rules = yaml(
        "
- validate: {pattern: {spec: {containers: [{image: '*:1'}]}}}
- validate: {deny: {conditions: [{key: '{{ images.containers.b.tag }}', operator: Equals, value: '2'}]}}
- validate: {deny: {conditions: [{key: '{{ request.object.absent }}', operator: Equals, value: 1}]}}
- validate: {cel: {expressions: [{expression: '!has(object.metadata.labels.added)'}]}}
- validate: {podSecurity: {level: restricted}}
- mutate: {patchStrategicMerge: {metadata: {labels: {added: x, app: null}}}}
- mutate: {patchesJson6902: '[{op: remove, path: /spec/containers/0}]'}
",
    );
    let prepare = |rule: &Value| prepare(&one_rule(rule.clone()), rule.get("mutate").is_some());
    let mut policies =
        Vec::from_iter(rules.as_array().unwrap().iter().map(|it| prepare(it).unwrap()));
    // Large maps are built by whichever policy first looks into them.
    let long = "x".repeat(500);
    let mut envelope = request(&json!({"object": {"metadata": {"labels": {"long": long}}}}));
    let whole = envelope.clone();
    let object = envelope.as_object_mut().unwrap().remove("object").unwrap().to_string();
    let envelope = envelope.to_string();
    let request = Request {
        envelope: envelope.as_bytes(),
        object: Some(object.as_bytes()),
        old_object: None,
    };
    let mut random = fastrand::Rng::with_seed(28);
    for _ in 0..20 {
        random.shuffle(&mut policies);
        let arena = Arena::new();
        let review = Review::new(request, &arena);
        for policy in &policies {
            let shared = tollgate_kyverno::judge(&policy.bytes, review, &Cluster::new());
            assert_eq!(shared.map_err(|error| error.to_string()), judge(policy, &whole));
        }
    }
}

/// Knows that a Pod's containers merge by name, and counts the schemas that it is asked for.
#[derive(Default)]
pub struct PodModel {
    pub asked: Cell<usize>,
}

impl Kinds for PodModel {
    fn matched(&self, _: &Value) -> Option<Vec<Kind>> {
        Some(Vec::from_iter(self.kind("v1", "Pod")))
    }

    fn kind(&self, api_version: &str, kind: &str) -> Option<Kind> {
        Some(Kind {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: "pods".into(),
            namespaced: true,
            schema: Some("io.k8s.api.core.v1.Pod".into()),
        })
    }

    fn schema(&self, _: &str) -> Option<Arc<Schema>> {
        self.asked.set(self.asked.get() + 1);
        let containers = json!({
            "type": "array",
            "patchStrategy": "merge",
            "patchMergeKey": "name",
        });
        let pod = json!({"properties": {"spec": {"properties": {"containers": containers}}}});
        Some(Arc::new(serde_json::from_value(pod).unwrap()))
    }

    fn with_defaults(&self, object: &[u8]) -> Result<Vec<u8>, String> {
        NoKinds.with_defaults(object)
    }

    fn minor_version(&self) -> Option<u32> {
        None
    }
}

#[test]
fn a_request_asks_how_a_list_merges_only_if_that_was_not_known_at_load() {
    let patch = json!({"spec": {"containers": [{"name": "a", "tty": true}]}});
    let settings = one_rule(json!({"mutate": {"patchStrategicMerge": patch}})).to_string();
    let webhook_rules = &json!([{"apiGroups": [""], "resources": ["pods"]}]);
    let usage = Usage { mutates: true, ignores_errors: false, webhook_rules };
    let models: [(&dyn Kinds, usize); 2] = [(&PodModel::default(), 0), (&NoKinds, 1)];
    for (model, questions) in models {
        let prepared = tollgate_kyverno::prepare(settings.as_bytes(), usage, model).unwrap();
        let cluster = Cluster { model: Some(PodModel::default()), ..Cluster::new() };
        let verdict = crate::judge_in(&cluster, &prepared, &request(&json!({}))).unwrap();
        let expected = br#"[{"op":"add","path":"/spec/containers/0/tty","value":true}]"#;
        assert_eq!(verdict.patch.unwrap(), expected);
        assert_eq!(cluster.model.unwrap().asked.get(), questions);
    }
}

#[test]
fn a_mutator_asks_for_all_that_it_may_change_and_little_more() {
    let cases = yaml(
        r#"
- [{patchStrategicMerge: {metadata: {labels: {a/b: c}}}}, [/metadata/labels]]
- [{patchStrategicMerge: {spec: {+(a/b): 1, containers: [{(name): x}]}}}, [/spec/a~1b, /spec/containers]]
- [{patchStrategicMerge: {spec: {$patch: replace, a: 1}}}, [/spec]]
- [{patchStrategicMerge: {spec: {'{{ request.name }}': 1}}}, [/spec]]
- [{patchStrategicMerge: {spec: null}}, [/spec]]
- [{patchStrategicMerge: '{{ request.options }}'}, null]
- [{patchesJson6902: '[{op: move, from: /spec/a/b, path: /spec/c/0}]'}, [/spec/a, /spec/c]]
- [{patchesJson6902: '[{op: remove, path: /spec/0/a}]'}, [/spec]]
- [{patchesJson6902: '[{op: remove, path: "/spec/a{{ request.name }}/b"}]'}, [/spec]]
- [{patchesJson6902: '[{op: remove, path: "{{ request.name }}"}]'}, null]
- [{patchesJson6902: '{{ request.options }}'}, null]
- - foreach:
    - list: request.object.spec.volumes
      patchesJson6902: '[{op: remove, path: "/spec/a/{{ elementIndex }}"}]'
  - [/spec/a, /spec/volumes]
"#,
    );
    let reads = |settings| prepare(&one_rule(settings), true).unwrap().needs["reads"].take();
    let always = reads(json!({"mutate": {"patchesJson6902": "[]"}}));
    for case in cases.as_array().unwrap() {
        // `one_rule` merges its fields, which would drop a null.
        let mut settings = one_rule(json!({}));
        settings["rules"][0]["mutate"] = case[0].clone();
        let mut found = prepare(&settings, true).unwrap().needs["reads"].take();
        if let Some(pointers) = found.as_array_mut() {
            pointers.retain(|pointer| !always.as_array().unwrap().contains(pointer));
        }
        assert_eq!(found, case[1], "{}", case[0]);
    }
}
