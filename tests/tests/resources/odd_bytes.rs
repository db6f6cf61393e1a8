//! A byte that is not UTF-8, which the API server stores in `managedFields` and passes on.

use reqwest::Method;
use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::cluster::{ApiResponse, Cluster};
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

use crate::{INGRESSES, creating_ingress, ingress, unique_hosts};

/// Puts the byte 0xff in place of each `~`.
fn with_odd_byte(json: &serde_json::Value) -> Vec<u8> {
    json.to_string().bytes().map(|byte| if byte == b'~' { 0xff } else { byte }).collect()
}

fn create_odd(cluster: &Cluster, name: &str, host: &str) -> ApiResponse {
    let mut object = ingress(name, host);
    object["metadata"]["managedFields"] = json!([{
        "manager": "odd", "operation": "Update", "apiVersion": "networking.k8s.io/v1",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:a~": {}}}},
    }]);
    let request = cluster.request(Method::POST, INGRESSES).body(with_odd_byte(&object));
    ApiResponse::to(request.header("content-type", "application/json"))
}

#[test]
fn an_object_with_one_is_judged_cached_and_audited_like_any_other() {
    let Some(cluster) = Cluster::start() else { return };
    create_odd(&cluster, "listed", "a.example.com").is(201);
    create_odd(&cluster, "twin", "a.example.com").is(201);
    let stored = cluster.request(Method::GET, INGRESSES).send().unwrap().bytes().unwrap();
    assert!(stored.contains(&0xff), "the API server no longer keeps the byte");

    let lenient = [unique_hosts().with("failurePolicy", "Ignore")];
    let server =
        Server::start(cli::serve().env("KUBECONFIG", cluster.kubeconfig()).policies(&lenient));
    let claim = |host: &str| {
        let review = creating_ingress("new", host)
            .with("object/metadata/managedFields", json!([{"fieldsV1": {"f:a~": {}}}]));
        server.client.try_admit_body("/validate/hosts", &review, with_odd_byte(&review.0)).unwrap()
    };
    claim("a.example.com").assert_denied("belongs to Ingress default/listed");
    claim("b.example.com").assert_passed();
    create_odd(&cluster, "watched", "b.example.com").is(201);
    wait::until("the watch brings it", || !claim("b.example.com").allowed);

    let audit = Tollgate::new("audit").env("KUBECONFIG", cluster.kubeconfig()).arg("-p");
    assert_contains!(
        audit.policies(&lenient).run().exits(1).stdout,
        "3 objects audited, 2 violations"
    );
}
