//! Every command reads the same tree, and passes over what is no policy.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::{Policy, rule},
    folder::{Folder, Update},
    kyverno::stream,
    registry::Registry,
    review::Review,
    server::Server,
    wait,
};

use super::{
    admission_policy, check, constraint, folder, object, pod, refusing, template, with_spec,
};

fn of_pods(name: &str) -> Value {
    refusing(name, json!({"kinds": ["Pod"]}))
}

fn test_of(policy: &str, case: Value) -> Value {
    with_spec(
        "tollgate.dev/v1",
        "PolicyTest",
        policy,
        json!({"policies": [policy], "cases": [case]}),
    )
}

/// Two policies at different depths, among all that must not be read.
fn project() -> Folder {
    let case = json!({"name": "a pod", "object": "pods/web.yaml", "expect": {"message": "the template refuses"}});
    let project = folder(&[
        ("team/deep/kyverno.yaml", &[of_pods("deep")]),
        ("templates/refuse.yaml", &[template()]),
        ("constraints/pods.yaml", &[constraint("constrained", &[""], &["Pod"])]),
        ("tests/constrained.yaml", &[test_of("constrained", case)]),
        ("tests/pods/web.yaml", &[pod()]),
        ("team/secret.yaml", &[object("v1", "Secret", "beside")]),
    ]);
    project.write("team/kustomization.yaml", "resources: [deep/kyverno.yaml]");
    for unread in [".git", "target/debug", "node_modules"] {
        project.write(&format!("{unread}/broken.yaml"), "broken: [");
    }
    project.write("target/CACHEDIR.TAG", "");
    symlink("..", project.join("team/loop")).unwrap();
    symlink("../..", project.join("team/above")).unwrap();
    symlink("team", project.join("alias")).unwrap();
    symlink("../templates/refuse.yaml", project.join("tests/refuse.yaml")).unwrap();
    project
}

#[test]
fn every_command_reads_the_same_tree() {
    let project = project();
    let checked = check(&[&project], &pod()).run().exits(1);
    assert_contains!(checked.stdout, "deep refuses", "the template refuses");
    assert_contains!(checked.stderr, "passed over 2 documents: 1 Secret, 1 with no kind");
    assert_eq!(checked.stderr.matches("passed over").count(), 1);

    assert_contains!(Tollgate::new("test").arg(project.path()).run().exits(0).stdout, "1 passed");
    let manifests = Tollgate::new("manifests").flag("-p", project.path()).flag("--service", "a/b");
    assert_contains!(manifests.run().exits(0).stdout, "/validate/deep", "/validate/constrained");
    let imported = Folder::default();
    let import = Tollgate::new("import").arg(project.path()).flag("-o", imported.path());
    assert_contains!(import.run().exits(0).stdout, "2 imported", "0 not imported");
    assert_eq!(Server::start(cli::serve().arg(project.path())).policies().len(), 2);
}

#[test]
fn a_server_follows_subdirectories_as_they_come_and_go() {
    let source = folder(&[("top.yaml", &[of_pods("top"), object("v1", "ConfigMap", "beside")])]);
    let mut server = Server::start(cli::serve().arg(source.path()));
    let is_served = |name| !server.policy(name).is_null();
    source.write("a/b/new.yaml", stream(&[of_pods("new")]));
    wait::until("the new directory is read", || is_served("new"));
    fs::remove_dir_all(source.join("a")).unwrap();
    wait::until("its policy is gone", || !is_served("new"));
    assert_eq!(server.stop().matches("passed over 1 document: 1 ConfigMap").count(), 1);
}

#[test]
fn a_config_map_with_paths_is_read_once_and_followed() {
    let mount = Folder::default();
    let project = |version: &str, policy: &str| {
        mount.write(&format!("{version}/team/policy.yaml"), stream(&[of_pods(policy)]));
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    project("..1", "first");
    symlink("..data/team", mount.join("team")).unwrap();
    let server = Server::start(cli::serve().arg(mount.path()));
    assert_eq!(server.policies().len(), 1);
    project("..2", "second");
    wait::until("the swap is seen", || !server.policy("second").is_null());
    server.admit("/validate/second", &Review::pod()).assert_denied("second refuses");

    let flat = Folder::default();
    flat.update(Update::DataSwap, &[("policy.yaml", stream(&[of_pods("flat")]).as_bytes())]);
    assert_eq!(check(&[&flat], &pod()).run().exits(1).stdout.matches("flat refuses").count(), 1);
}

#[test]
fn a_tests_parameters_are_not_the_policys() {
    let limit = |most: &str| {
        let mut map = object("v1", "ConfigMap", "limit");
        map["data"] = json!({"most": most});
        map
    };
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule("CREATE", "", "pods")]},
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "validations": [{"expression": "false", "messageExpression": "'most is ' + params.data.most"}],
    });
    let reference =
        json!({"name": "limit", "namespace": "default", "parameterNotFoundAction": "Allow"});
    let case = json!({"name": "a", "object": pod(), "context": ["./limit.yaml", "../limit.yaml"], "expect": {"allowed": false}});
    let mut kyvernos = object("cli.kyverno.io/v1alpha1", "Test", "other");
    kyvernos["resources"] = json!(["limit.yaml"]);
    let source = folder(&[
        ("policy.yaml", &admission_policy("short", policy, json!({"paramRef": reference}))),
        ("limit.yaml", &[limit("real")]),
        ("a-test/test.yaml", &[test_of("short", case)]),
        ("a-test/limit.yaml", &[limit("a fixture")]),
        ("b-test/kyverno-test.yaml", &[kyvernos]),
        ("b-test/limit.yaml", &[limit("a fixture")]),
    ]);
    assert_contains!(check(&[&source], &pod()).run().exits(1).stdout, "most is real");
}

#[test]
fn other_objects_are_passed_over_and_a_near_miss_is_not() {
    let others = [
        object("kustomize.config.k8s.io/v1beta1", "Kustomization", ""),
        with_spec("networking.k8s.io/v1", "NetworkPolicy", "beside", json!({"podSelector": {}})),
        object("nvidia.com/v1", "ClusterPolicy", "gpus"),
    ];
    let source = folder(&[("chart.yaml", &[&others[..], &[of_pods("p")]].concat())]);
    assert_contains!(check(&[&source], &pod()).run().exits(1).stderr, "passed over 3 documents");
    let alone = folder(&[("chart.yaml", &others)]);
    assert_contains!(check(&[&alone, &source], &pod()).run().exits(2).stderr, "no Policy");

    for (api_version, kind, hint) in [
        ("tollgate.dev/v1", "Polcy", "Policy of tollgate.dev/v1"),
        ("tolgate.dev/v1", "Policy", "Policy of tollgate.dev/v1"),
        ("kyvreno.io/v1", "ClusterPolicy", "ClusterPolicy of kyverno.io/v1"),
        ("kyverno.io/v1", "ClusterPolcy", "ClusterPolcy"),
        (
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmisionPolicy",
            "ValidatingAdmissionPolicy of",
        ),
        ("constraint.gatekeeper.sh/v1beta1", "Refuse", "constraints.gatekeeper.sh"),
    ] {
        source.write("more/slip.yaml", object(api_version, kind, "slip").to_string());
        assert_contains!(check(&[&source], &pod()).run().exits(2).stderr, "slip.yaml", hint);
    }
}

#[test]
fn a_pushed_bundle_has_its_subdirectories_and_an_older_one_means_what_it_did() {
    let Some(registry) = Registry::start() else { return };
    let check = |repository| {
        let check =
            registry.allow(Tollgate::new("check")).flag("-p", registry.reference(repository));
        check.file("pod.json", pod().to_string()).run().exits(1)
    };
    let project = project();
    registry.push(project.path().into(), "nested:v1");
    assert_contains!(check("nested:v1").stdout, "deep refuses", "the template refuses");
    let manifest = registry.oras(&["manifest", "fetch", &registry.name("nested:v1")]).stdout;
    assert_contains!(manifest, "application/vnd.tollgate.bundle.v2");
    assert!(!manifest.contains("secret.yaml"), "{manifest}");

    let top = Policy::cel("top", "false").with("rules", json!([rule("CREATE", "", "pods")]));
    registry.folder.write("top.yaml", top.0.to_string());
    registry.folder.write("old/deep.yaml", stream(&[of_pods("deep")]));
    let first_type = ["--artifact-type", "application/vnd.tollgate.bundle.v1"];
    registry.oras(
        &[&["push", &registry.name("flat:v1"), "top.yaml", "old/deep.yaml"], &first_type[..]]
            .concat(),
    );
    let flat = check("flat:v1");
    assert!(!flat.stdout.contains("deep refuses"), "{}", flat.stdout);
    assert_contains!(flat.stderr, "its subdirectories are not read", "old/deep.yaml");
}
