//! The standard policies' own tests, and the worked example.

use std::fs;

use serde_json::Value;
use tollgate_tests::{assert_contains, cli::Tollgate, cluster::Cluster, paths, wait};

use crate::{behind_service, results};

#[test]
fn every_standard_policy_passes_its_policy_test_and_is_small() {
    for folder in fs::read_dir(paths::root("policies")).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let size =
            fs::metadata(paths::root(&format!("target/policies/{name}.wasm"))).unwrap().len();
        let limit = match &*name {
            "cel" | "rego" | "verify-images" => 2_500_000,
            "rego-builtins" => 3_000_000,
            "kyverno" => 4_000_000,
            "required-metadata" => 1_500_000,
            _ => 500_000,
        };
        assert!(size < limit, "{name}: {size}");
        // It serves other guests, and is no policy.
        if name == "rego-builtins" {
            continue;
        }
        Tollgate::new("test").arg(folder.path()).run().exits(0);
        let readme =
            fs::read_to_string(paths::root("docs/reference/standard-policies.md")).unwrap();
        assert_contains!(readme, &format!("../policies/{name})"));
    }
}

#[test]
fn the_api_server_stores_what_the_worked_example_expects() {
    const EXAMPLE: &str = "examples/cloud-controller";
    Tollgate::new("test").arg(paths::root(EXAMPLE)).run().exits(0);
    let Some(cluster) = Cluster::start() else { return };
    let file = |name: &str| paths::root(&format!("{EXAMPLE}/{name}"));
    let offline = results(
        Tollgate::new("check").flag("-p", file("policies.yaml")).arg(file("deployment.yaml")),
        0,
    );
    let create = |manifest: &str, flags: &[&str]| -> Value {
        let created = cluster
            .kubectl(&[&["create", "--filename=-", "--output=json"], flags].concat(), manifest);
        created.exits(0).json()["spec"].take()
    };
    let namespace = offline[0]["namespace"].as_str().unwrap();
    cluster.kubectl(&["create", "namespace", namespace], "");
    // With the API server's defaults, and before any webhook is registered.
    let expected = create(&offline[0]["object"].to_string(), &["--dry-run=server"]);

    let (server, _secret) = behind_service(&cluster, &format!("{EXAMPLE}/policies.yaml"));
    let manifests =
        Tollgate::new("manifests").flag("-p", file("policies.yaml")).arg("--include-kube-system");
    let manifests =
        manifests.flag("--service", format!("gate/tollgate:{}", server.endpoint.address.port()));
    cluster.apply(
        &manifests.arg("--ca-bundle").file("ca.crt", &server.endpoint.ca).run().exits(0).stdout,
    );
    let bare = fs::read_to_string(file("deployment.yaml")).unwrap();
    wait::until("the webhook is called", || {
        create(&bare, &["--dry-run=server"]).to_string().contains("scratch")
    });
    assert_eq!(create(&bare, &[]), expected);
}
