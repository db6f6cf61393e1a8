//! Against Docker's own registry, which can demand a password or a token, over TLS.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    thread,
};

use base64::prelude::*;
use rcgen::{CertificateParams, KeyPair, SigningKey};
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    documents::stamped,
    folder::{Folder, Update},
    pki::{Authority, LOOPBACK},
    port::Port,
    registry::Registry,
    server::Server,
    tools,
};

use crate::{assert_stamp, check, wait_for_stamp};

/// The user `ci` with the password `secret`.
const HTPASSWD: &str = "ci:$2y$04$c8YpbPnstW92LnN.0yg0kOmoSUPFZIymluv2z/09gPKbWV.mJ4iGK";

fn start(auth: impl FnOnce(&Folder) -> Value) -> Option<Registry> {
    if tools::skip_without(&["docker-registry"]) {
        return None;
    }
    let port = Port::reserve();
    let folder = Folder::default();
    let authority = Authority::default();
    let [certificate, key] = authority.issue(&LOOPBACK).install(&folder, Update::Rename);
    folder.write("ca.pem", authority.pem());
    let config = json!({
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": port.address(), "tls": {"certificate": certificate, "key": key}},
        "auth": auth(&folder),
    });
    let mut command = tools::command("docker-registry");
    command.arg("serve").arg(folder.write("registry.yaml", config.to_string()));
    Some(Registry::run(command, port, folder))
}

fn over_tls(registry: &Registry, tollgate: Tollgate) -> Tollgate {
    let tollgate = registry.allow(tollgate).without_env("TOLLGATE_INSECURE_REGISTRY");
    tollgate.flag("--registry-ca", registry.folder.join("ca.pem"))
}

fn login(registry: &Registry, password: &str) -> String {
    json!({"auths": {registry.proxy.address.to_string(): {"auth": BASE64_STANDARD.encode(format!("ci:{password}"))}}}).to_string()
}

fn push(registry: &Registry, number: usize) {
    let push = over_tls(registry, Tollgate::new("push"))
        .file("module.wasm", stamped(number))
        .arg(registry.reference("stamped:live"));
    push.arg("--pull-secret").file("login.json", login(registry, "secret")).run().exits(0);
}

fn with_password() -> Option<Registry> {
    start(
        |folder| json!({"htpasswd": {"realm": "test", "path": folder.write("htpasswd", HTPASSWD)}}),
    )
}

#[test]
fn dockers_config_and_its_helpers_give_the_password() {
    let Some(registry) = with_password() else { return };
    push(&registry, 1);
    let checking = || over_tls(&registry, check(&registry, "stamped:live"));
    assert_contains!(checking().run().exits(2).stderr, "refuses access");
    registry.folder.write("config.json", login(&registry, "secret"));
    assert_stamp(checking(), 1);
    let without_ca = check(&registry, "stamped:live").without_env("TOLLGATE_INSECURE_REGISTRY");
    assert_contains!(without_ca.run().exits(2).stderr, "--registry-ca");

    let helper = registry.folder.write(
        "bin/docker-credential-test",
        "#!/bin/sh\nread -r _\necho '{\"Username\": \"ci\", \"Secret\": \"secret\"}'\n",
    );
    fs::set_permissions(helper, Permissions::from_mode(0o755)).unwrap();
    registry.folder.write(
        "config.json",
        json!({"credHelpers": {registry.proxy.address.to_string(): "test"}}).to_string(),
    );
    assert_stamp(checking().env("PATH", registry.folder.join("bin")), 1);
}

#[test]
fn a_mounted_pull_secret_is_read_again_when_it_changes() {
    let Some(registry) = with_password() else { return };
    push(&registry, 1);
    let secret = Folder::default();
    let mount = |password| {
        secret.update(
            Update::DataSwap,
            &[(".dockerconfigjson", login(&registry, password).as_bytes())],
        )
    };
    mount("secret");
    let serve = over_tls(&registry, cli::serve())
        .flag("--poll-interval", "100ms")
        .flag("--pull-secret", secret.join(".dockerconfigjson"));
    let mut server = Server::start(serve.arg(registry.reference("stamped:live")));
    mount("revoked");
    server.wait_for_error("stamped", "refuses access");
    push(&registry, 2);
    mount("secret");
    wait_for_stamp(&server, 2);
    assert!(!server.stop().contains(&BASE64_STANDARD.encode("ci:secret")));
}

/// A token service that knows one user. Returns the registry's settings for it.
fn token_service(folder: &Folder) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    let certificate = CertificateParams::default().self_signed(&key).unwrap();
    let header =
        json!({"typ": "JWT", "alg": "RS256", "x5c": [BASE64_STANDARD.encode(certificate.der())]});
    let access = json!([{"type": "repository", "name": "stamped", "actions": ["pull", "push"]}]);
    let claims = json!({"iss": "test", "sub": "ci", "aud": "test", "exp": 4_000_000_000_u64, "access": access});
    let signed =
        [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let token =
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()).unwrap()));
    let realm = format!("http://{}/token", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten().take(100) {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let is_known =
                head.iter().any(|line| line.ends_with(&BASE64_STANDARD.encode("ci:secret")));
            let (status, body) =
                if is_known { (200, json!({"token": token})) } else { (401, json!({})) };
            write!(client, "HTTP/1.1 {status} Done\r\nconnection: close\r\n\r\n{body}").ok();
        }
    });
    json!({"token": {"realm": realm, "service": "test", "issuer": "test", "rootcertbundle": folder.write("tokens.pem", certificate.pem())}})
}

#[test]
fn a_password_is_traded_for_a_bearer_token() {
    let Some(registry) = start(token_service) else { return };
    push(&registry, 1);
    let checking = || over_tls(&registry, check(&registry, "stamped:live"));
    registry.folder.write("config.json", login(&registry, "wrong"));
    assert_contains!(checking().run().exits(2).stderr, "refuses access");
    registry.folder.write("config.json", login(&registry, "secret"));
    assert_stamp(checking(), 1);
}

#[test]
fn every_pull_secret_and_every_key_that_fits_is_tried() {
    for registry in [with_password(), start(token_service)].into_iter().flatten() {
        let host = registry.proxy.address;
        let user = |password| json!({"username": "ci", "password": password});
        let with_secrets = |tollgate: Tollgate, key: String| {
            let closest = format!("{host}/stamped");
            let second = json!({"auths": {closest: user("wrong"), key: user("secret")}});
            let first = tollgate.arg("--pull-secret").file("1.json", login(&registry, "revoked"));
            over_tls(&registry, first.arg("--pull-secret").file("2.json", second.to_string()))
        };
        let push = Tollgate::new("push").file("module.wasm", stamped(1));
        with_secrets(push.arg(registry.reference("stamped:live")), host.to_string()).run().exits(0);

        let checking = |key| with_secrets(check(&registry, "stamped:live"), key);
        assert_stamp(checking(format!("*.0.0.1:{}/stamp", host.port())), 1);
        for other in [format!("{host}/other"), host.ip().to_string()] {
            assert_contains!(checking(other).run().exits(2).stderr, "refuses access");
        }
    }
}
