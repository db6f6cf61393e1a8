//! Gatekeeper's ExpansionTemplates and `match.source`, served and in suites.

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains, cli::Tollgate, folder::Folder, process::Output, review::Review,
};

use crate::gatekeeper::{constraint, template};
use crate::import::{file_of, import, names, serve_as_they_are};
use crate::mutators::mutator;

/// Refuses everything, with its name and labels.
const SHOWING: &str = r#"package showing
violation[{"msg": msg}] {
  o := input.review.object
  msg := sprintf("%v/%v %v", [input.review.namespace, o.metadata.name, object.get(o.metadata, "labels", {})])
}"#;

pub fn showing() -> Value {
    template("Show", json!({"target": "admission.k8s.gatekeeper.sh", "rego": SHOWING}))
}

pub fn of_pods(name: &str, mut matching: Value) -> Value {
    matching["kinds"] = json!([{"apiGroups": [""], "kinds": ["Pod"]}]);
    constraint("Show", name, json!({"match": matching}))
}

/// The kinds are a group and a kind.
pub fn expanding(name: &str, from: [&str; 2], source: &str, to: [&str; 2]) -> Value {
    json!({
        "apiVersion": "expansion.gatekeeper.sh/v1beta1",
        "kind": "ExpansionTemplate",
        "metadata": {"name": name},
        "spec": {
            "applyTo": [{"groups": [from[0]], "versions": ["v1"], "kinds": [from[1]]}],
            "templateSource": source,
            "generatedGVK": {"group": to[0], "version": "v1", "kind": to[1]},
        },
    })
}

pub fn deployments() -> Value {
    expanding("deployments", ["apps", "Deployment"], "spec.template", ["", "Pod"])
}

/// From a CronJob to a Job, and from that to a Pod, which is only warned of.
pub fn jobs() -> [Value; 2] {
    let mut jobs = expanding("jobs", ["batch", "Job"], "spec.template", ["", "Pod"]);
    jobs["spec"]["enforcementAction"] = "warn".into();
    [expanding("crons", ["batch", "CronJob"], "spec.jobTemplate", ["batch", "Job"]), jobs]
}

pub fn labelling(key: &str, mut matching: Value) -> Value {
    let location = format!("metadata.labels.{key}");
    let mut mutator = mutator("AssignMetadata", key, &location, json!({"assign": {"value": "x"}}));
    matching["kinds"] = json!([{"apiGroups": [""], "kinds": ["Pod"]}]);
    mutator["spec"]["match"] = matching;
    mutator
}

pub fn workload(group: &str, kind: &str, spec: Value) -> Review {
    let version = json!({"group": group, "version": "v1", "kind": kind});
    let resource = json!({"group": group, "version": "v1", "resource": kind.to_lowercase() + "s"});
    let metadata = json!({"name": "web", "namespace": "demo"});
    let object = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata, "spec": spec});
    let review = Review::pod().with("kind", version.clone()).with("requestKind", version);
    let review = review.with("resource", resource.clone()).with("requestResource", resource);
    review.with("name", "web").with("object", object)
}

pub fn deployment(labels: Value) -> Review {
    let spec = json!({"containers": [{"name": "a", "image": "web"}]});
    workload(
        "apps",
        "Deployment",
        json!({"template": {"metadata": {"labels": labels}, "spec": spec}}),
    )
}

pub fn cron_job() -> Review {
    let job =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "a", "image": "web"}]}}}});
    workload("batch", "CronJob", json!({"jobTemplate": job}))
}

#[test]
fn a_generated_pod_is_mutated_and_matched_as_a_pod() {
    let server = serve_as_they_are(&[
        showing(),
        deployments(),
        of_pods("all", json!({})),
        of_pods(
            "picky",
            json!({"name": "*-pod", "labelSelector": {"matchLabels": {"a": "b", "made": "x"}}}),
        ),
        labelling("any", json!({})),
        labelling("made", json!({"source": "Generated"})),
        labelling("sent", json!({"source": "Original"})),
    ]);
    let denied = server.admit("/validate/all.deployments", &deployment(json!({})));
    let implied = r#"[Implied by deployments] demo/web-pod {"any": "x", "made": "x"}"#;
    assert_eq!(denied.message, format!("all.deployments: {implied}"));
    let picky = |labels| server.admit("/validate/picky.deployments", &deployment(labels));
    picky(json!({"a": "b"})).assert_denied("web-pod");
    picky(json!({"a": "c"})).assert_passed();
    server
        .admit("/validate/all.deployments", &workload("apps", "Deployment", json!({})))
        .assert_fault("all.deployments", "it has no spec.template");
}

#[test]
fn the_source_and_the_templates_decide_which_policies_there_are() {
    let mut documents = vec![
        showing(),
        deployments(),
        of_pods("made", json!({"source": "Generated"})),
        of_pods("sent", json!({"source": "Original"})),
        labelling("made", json!({"source": "Generated"})),
    ];
    documents.extend(jobs());
    let (output, out) = import(&documents);
    output.exits(0);
    assert_eq!(names(&out), ["made.deployments.yaml", "made.jobs.yaml", "sent.yaml"]);
    let check = |review: Review| {
        Tollgate::new("check").flag("-p", out.path()).file("in.json", review.0.to_string()).run()
    };
    assert_contains!(check(cron_job()).exits(0).stdout, "[Implied by jobs] demo/web-job-pod");
    assert_contains!(check(deployment(json!({}))).exits(1).stdout, r#"{"made": "x"}"#);
}

#[test]
fn the_api_server_is_given_no_condition_on_a_generated_object() {
    let source = json!({
        "matchConditions": [{"name": "n", "expression": "object.metadata.name == 'web-pod'"}],
        "validations": [{"expression": "!has(object.spec.containers)", "message": "has some"}],
    });
    let matching =
        json!({"source": "Generated", "labelSelector": {"matchLabels": {"picked": "b"}}});
    let documents = [
        template("Show", json!({"code": [{"engine": "K8sNativeValidation", "source": source}]})),
        deployments(),
        of_pods("p", matching),
    ];
    let manifests = Tollgate::new("manifests").arg("--strict").flag("--service", "a/b").arg("-p");
    let manifests = manifests.file("in.yaml", file_of(&documents)).run().exits(0).stdout;
    assert_contains!(manifests, "deployments");
    assert!(!manifests.contains("web-pod") && !manifests.contains("picked"), "{manifests}");
    serve_as_they_are(&documents)
        .admit("/validate/p.deployments", &deployment(json!({"picked": "b"})))
        .assert_denied("[Implied by deployments] has some");
}

fn run_suite(constraint: Value, assertions: Value) -> Output {
    let folder = Folder::default();
    let twin = expanding("twin", ["apps", "Deployment"], "spec.template", ["", "Pod"]);
    folder.write("template.yaml", showing().to_string());
    folder.write("constraint.yaml", constraint.to_string());
    folder.write("expansion.yaml", file_of(&[deployments(), twin]));
    folder.write("object.yaml", deployment(json!({})).request()["object"].to_string());
    let test = json!({
        "name": "t",
        "template": "template.yaml",
        "constraint": "constraint.yaml",
        "expansion": "expansion.yaml",
        "cases": [{"name": "c", "object": "object.yaml", "assertions": assertions}],
    });
    let suite =
        json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": [test]});
    folder.write("suite.yaml", suite.to_string());
    Tollgate::new("test").arg(folder.path()).run()
}

#[test]
fn a_suite_counts_the_violations_of_the_object_and_of_all_that_it_generates() {
    let assertions =
        json!([{"violations": 3}, {"violations": 1, "message": r"^\[Implied by twin\] "}]);
    run_suite(constraint("Show", "p", json!({})), assertions).exits(0);
    let failed = run_suite(of_pods("p", json!({})), json!([{"violations": "no"}]));
    assert_contains!(failed.exits(1).stdout, "but got 2");
}

#[test]
fn a_suite_sees_a_scoped_constraint_only_at_gators_point() {
    for (point, count) in [("gator.gatekeeper.sh", 3), ("*", 3), ("validation.gatekeeper.sh", 0)] {
        let actions = json!([{"action": "warn", "enforcementPoints": [{"name": point}]}]);
        let spec = json!({"enforcementAction": "scoped", "scopedEnforcementActions": actions});
        run_suite(constraint("Show", "p", spec), json!([{"violations": count}])).exits(0);
    }
}
