//! Protocols, routes and status codes.

use reqwest::{Method, Version, tls};
use serde_json::json;
use tollgate_tests::{
    answer::Answer, assert_contains, connection::Connection, documents::Policy, review::Review,
    server::Server,
};

const PATH: &str = "/validate/no-privileged";
const BODY_LIMIT: usize = 48 << 20;

fn server() -> Server {
    Server::with(&[Policy::no_privileged().with("limits", json!({"timeout": "25s"}))])
}

#[test]
fn both_http_versions_work_over_both_tls_versions() {
    let server = server();
    let review = Review::privileged_pod();
    for tls in [tls::Version::TLS_1_2, tls::Version::TLS_1_3] {
        for http in [Version::HTTP_11, Version::HTTP_2] {
            let client = server.endpoint.client_with(|builder| {
                let builder = builder.tls_version_min(tls).tls_version_max(tls);
                if http == Version::HTTP_11 { builder.http1_only() } else { builder }
            });
            let response = client.post(PATH, review.0.to_string()).send().unwrap();
            assert_eq!(response.version(), http);
            assert_eq!(response.headers()["content-type"], "application/json");
            Answer::parse(&review, &response.bytes().unwrap()).unwrap().assert_denied("privileged");
        }
    }
}

#[test]
fn probes_answer_on_both_ports_and_the_rest_on_one() {
    let server = server();
    for path in ["/", "/healthz", "/livez", "/readyz", "/health"] {
        assert_eq!(server.probe(path).status(), 200, "{path}");
        assert_eq!(server.client.get(path).status(), 200, "{path}");
    }
    for path in ["/policies", "/metrics"] {
        assert_eq!(server.probe(path).status(), 200, "{path}");
        assert_eq!(server.client.get(path).status(), 404, "{path}");
    }
    assert_eq!(server.probe(PATH).status(), 404);
    assert_contains!(server.probe("/readyz?verbose").text().unwrap(), "policies", "certificate");
    let health = server.wait_for_health(200);
    for part in [&health, &health["parts"]["policies"], &health["parts"]["certificate"]] {
        assert_eq!(part["status"], "up");
    }
}

#[test]
fn a_malformed_body_gets_400() {
    let server = server();
    let good = Review::pod().0.to_string();
    let bodies = [
        String::new(),
        "not json".into(),
        "[]".into(),
        "{}".into(),
        "[".repeat(100_000),
        good[..good.len() / 2].into(),
        format!("{good} trailing"),
        good.replace(r#""restartPolicy":"Always""#, r#""restartPolicy":Always"#),
        good.replace("admission.k8s.io/v1", "admission.k8s.io/v2"),
        good.replace("AdmissionReview", "TokenReview"),
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}).to_string(),
        Review::pod().with("uid", 7).0.to_string(),
    ];
    for (n, body) in bodies.into_iter().enumerate() {
        assert_eq!(server.client.post(PATH, body).send().unwrap().status(), 400, "body {n}");
    }
    server.admit(PATH, &Review::pod()).assert_passed();
}

#[test]
fn a_wrong_path_method_or_type_gets_its_own_status() {
    let server = server();
    let cases = [
        (Method::POST, "/validate/other", Some("application/json"), 404),
        (Method::GET, PATH, Some("application/json"), 405),
        (Method::PUT, PATH, Some("application/json"), 405),
        (Method::POST, PATH, None, 415),
        (Method::POST, PATH, Some("text/plain"), 415),
        (Method::POST, PATH, Some("application/json-patch+json"), 415),
        (Method::POST, PATH, Some("application/json; charset=utf-8"), 200),
    ];
    for (method, path, content_type, status) in cases {
        // A connection of its own, as the server may close one whose body it has not read.
        let client = server.endpoint.client();
        let mut request = client.request(method.clone(), path).body(Review::pod().0.to_string());
        if let Some(content_type) = content_type {
            request = request.header("content-type", content_type);
        }
        assert_eq!(request.send().unwrap().status(), status, "{method} {path} {content_type:?}");
    }
    assert_eq!(server.metrics().sum("tollgate_http_requests_total", &[("code", "415")]), 3.0);
}

#[test]
fn a_body_of_48_mebibytes_is_judged() {
    let review = Review::privileged_pod().with("object/metadata/annotations/big", "FILL");
    let body = review.0.to_string();
    let body = body.replace("FILL", &"x".repeat(BODY_LIMIT - body.len() + "FILL".len()));
    server().client.try_admit_body(PATH, &review, body).unwrap().assert_denied("privileged");
}

#[test]
fn a_larger_body_gets_413_however_it_is_framed() {
    let server = server();
    let mut declared = Connection::open(&server.endpoint);
    declared.send_head(PATH, &[&format!("Content-Length: {}", BODY_LIMIT + 1)]);
    assert_eq!(declared.reply().status, 413);

    let mut chunked = Connection::open(&server.endpoint);
    chunked.send_head(&format!("{PATH}?timeout=30s"), &["Transfer-Encoding: chunked"]);
    chunked.send(format!("{:x}\r\n{}", BODY_LIMIT + 1, " ".repeat(BODY_LIMIT + 1))).unwrap();
    assert_eq!(chunked.reply().status, 413);
    server.admit(PATH, &Review::pod()).assert_passed();
}
