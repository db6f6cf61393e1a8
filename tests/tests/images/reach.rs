//! Where a policy's questions, and the credentials for them, may go.

use std::net::SocketAddr;

use base64::prelude::*;
use serde_json::json;
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::registry::Format;
use tollgate_tests::server::Server;

use crate::{PATH, Signed, admit, assert_pinned, pod, policy, serving};

fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode("ci:secret"))
}

/// Grants `host`, and has a password for it.
fn serve_with_password(signed: &Signed, host: SocketAddr) -> Server {
    let secret = json!({"auths": {host.to_string(): {"username": "ci", "password": "secret"}}});
    let serve = serving(&[host], &[policy(&[host], &signed.rule)]);
    Server::start(serve.arg("--pull-secret").file("secret.json", secret.to_string()))
}

#[test]
fn no_name_leads_to_a_host_that_is_not_granted() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let granted = signed.registry.address();
    let bystander = Front::start(signed.registry.address(), |_| None);
    let other = bystander.address;
    let mut elsewhere = signed.rule.clone();
    elsewhere["signatureRepository"] = format!("{other}/app").into();
    let named = |name: &str, hosts: &[SocketAddr], rule| {
        let mut policy = policy(hosts, rule);
        policy.0["metadata"]["name"] = name.into();
        policy
    };
    let policies = [
        named("signed", &[granted], &signed.rule),
        named("elsewhere", &[granted], &elsewhere),
        named("wider", &[other], &signed.rule),
    ];
    let server = Server::start(serving(&[granted, other], &policies));
    let refusal = format!("{other} is not granted");
    admit(&server, other, "app:v1").assert_fault("signed", &refusal);
    admit(&server, other, &format!("app@{}", signed.digest)).assert_fault("signed", &refusal);
    let answer = server.admit("/mutate/elsewhere", &pod(&[format!("{granted}/app:v1")]));
    answer.assert_fault("elsewhere", &refusal);
    for image in [
        format!("{granted}@{other}/app:v1"),
        format!("{other}#{granted}/app:v1"),
        format!("{other}?{granted}/app:v1"),
        format!("{granted}/../{other}/app:v1"),
        format!("http://{other}/app:v1"),
    ] {
        server.admit(PATH, &pod(&[image])).assert_denied("is not an image reference");
    }
    assert!(bystander.calls().is_empty());

    // What another policy was told is not this one's to read.
    assert!(server.admit("/mutate/wider", &pod(&[format!("{other}/app:v1")])).allowed);
    admit(&server, other, "app:v1").assert_fault("signed", &refusal);
}

#[test]
fn the_password_goes_to_the_token_service_and_nothing_follows_a_redirect() {
    let Some(signed) = Signed::start(Format::Bundle) else { return };
    let backend = signed.registry.address();
    let storage = Front::start(backend, |_| None);
    let tokens = Front::start(backend, |call| {
        let is_known = call.authorization == Some(basic());
        Some(if is_known { Reply::ok(r#"{"access_token": "t0"}"#) } else { Reply::status(401) })
    });
    let to = storage.address;
    let realm = tokens.address;
    let front = Front::start(backend, move |call| {
        let challenge = format!(r#"Bearer realm="http://{realm}/token",service="a&b""#);
        Some(match call.authorization.as_deref() {
            Some("Bearer t0") => {
                Reply::status(307).with("location", format!("http://{to}{}", call.path))
            }
            _ => Reply::status(401).with("www-authenticate", challenge),
        })
    });
    let server = serve_with_password(&signed, front.address);
    assert_pinned(&server, front.address, "app:v1", &signed.digest);

    let asked: Vec<_> = tokens.calls().into_iter().map(|call| call.path).collect();
    assert_eq!(asked, ["/token?service=a%26b&scope=repository%3Aapp%3Apull"]);
    assert!(front.calls().iter().all(|call| call.authorization != Some(basic())));
    assert!(storage.calls().iter().any(|call| call.path.contains("/blobs/")));
    assert!(storage.calls().iter().all(|call| call.authorization.is_none()));
}

#[test]
fn a_challenge_from_where_a_redirect_led_is_not_answered() {
    let Some(signed) = Signed::start(Format::Bundle) else { return };
    let backend = signed.registry.address();
    let tokens = Front::start(backend, |_| Some(Reply::ok(r#"{"token": "t0"}"#)));
    let challenge = format!(r#"Bearer realm="http://{}/token""#, tokens.address);
    let storage = Front::start(backend, move |_| {
        Some(Reply::status(401).with("www-authenticate", &challenge))
    });
    let to = storage.address;
    let front = Front::start(backend, move |call| {
        Some(match call.authorization == Some(basic()) {
            true => Reply::status(302).with("location", format!("http://{to}{}", call.path)),
            false => Reply::status(401).with("www-authenticate", r#"Basic realm="a""#),
        })
    });
    let server = serve_with_password(&signed, front.address);
    for _ in ["logging in", "logged in"] {
        admit(&server, front.address, "app:v1").assert_fault("signed", "refuses access");
    }
    let sent: Vec<_> = storage.calls().into_iter().map(|call| call.authorization).collect();
    assert_eq!((sent, tokens.calls().len()), (vec![None, None], 0));
}
