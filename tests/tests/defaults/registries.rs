//! Which registries a policy reaches. Every host here is the test's own, on loopback.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};

use base64::prelude::*;
use serde_json::{Value, json};
use tollgate_tests::answer::Answer;
use tollgate_tests::assert_contains;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::{Policy, stamped};
use tollgate_tests::front::{Front, Reply};
use tollgate_tests::port::Port;
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

const UNREACHABLE: &str = "cannot reach the registry, and Tollgate's log says why";

/// A registry with the image `app:v1`, which the key `team` has signed, and `app:unsigned`.
struct Signed {
    registry: Registry,
    key: String,
}

impl Signed {
    fn start(format: Format) -> Option<Self> {
        let registry = Registry::start()?;
        let key = registry.new_key("team");
        registry.sign("team", "app", &registry.push_image("app:v1"), format);
        registry.push_image("app:unsigned");
        Some(Self { registry, key })
    }

    fn policy(&self, name: &str, grants: Value) -> Policy {
        Policy::new(name, "std:verify-images")
            .with("phase", "mutate")
            .with("capabilities", json!({"registries": grants}))
            .with("settings", json!({"rules": [{"images": ["*"], "keys": [self.key]}]}))
    }

    /// Sends every call on to `target`.
    fn redirecting(&self, target: String) -> Front {
        Front::start(self.registry.address(), move |call| {
            Some(Reply::status(307).with("location", format!("http://{target}{}", call.path)))
        })
    }
}

/// Speaks plain HTTP to these hosts, with none of the machine's credentials or proxies.
fn isolated(tollgate: Tollgate, plain: &[SocketAddr]) -> Tollgate {
    let docker = tollgate.work.join("docker");
    let mut tollgate = tollgate.env("DOCKER_CONFIG", docker);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        tollgate = tollgate.without_env(name).without_env(&name.to_uppercase());
    }
    plain.iter().fold(tollgate, |it, host| it.flag("--insecure-registry", host.to_string()))
}

fn admit(server: &Server, policy: &str, image: String) -> Answer {
    let pod = Review::pod().with("object/spec/containers", json!([{"name": "a", "image": image}]));
    server.admit(&format!("/mutate/{policy}?timeout=30s"), &pod)
}

#[track_caller]
fn assert_allowed(answer: &Answer) {
    assert!(answer.allowed, "{answer:?}");
}

/// A port that listens, and that nothing should connect to.
struct Bystander(TcpListener);

impl Bystander {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(self.0.accept().map(drop).map_err(|it| it.kind()), Err(ErrorKind::WouldBlock));
    }
}

#[test]
fn under_a_pattern_no_name_redirect_or_realm_leads_to_a_private_address() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let bystander = Bystander::start();
    let port = bystander.port();
    let challenging = |realm: String| {
        let challenge = format!(r#"Bearer realm="http://{realm}/token""#);
        Front::start(signed.registry.address(), move |_| {
            Some(Reply::status(401).with("www-authenticate", &challenge))
        })
    };
    let fronts = [
        signed.redirecting(format!("127.0.0.1:{port}")),
        signed.redirecting(format!("localhost:{port}")),
        challenging(format!("127.0.0.1:{port}")),
        challenging(format!("localhost:{port}")),
    ];
    let entries = fronts.each_ref().map(|front| front.address);
    let policies = [
        signed.policy("any", json!(["*"])),
        signed.policy("some", json!([format!("*.0.0.1:{port}")])),
    ];
    let mut server = Server::start(isolated(cli::serve(), &entries).policies(&policies));

    let spellings = ["127.0.0.1", "localhost", "0x7f.1", "2130706433", "[::ffff:7f00:1]"];
    let direct = spellings.map(|host| format!("{host}:{port}"));
    for host in direct.into_iter().chain(entries.map(|entry| entry.to_string())) {
        admit(&server, "any", format!("{host}/app:v1")).assert_fault("any", UNREACHABLE);
    }
    admit(&server, "some", format!("127.0.0.1:{port}/app:v1")).assert_fault("some", UNREACHABLE);
    assert!(fronts.iter().all(|front| !front.calls().is_empty()));
    bystander.assert_untouched();
    assert_contains!(server.stop(), "localhost has the private address");
}

#[test]
fn a_proxy_is_not_asked_for_a_private_address() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let proxy = Bystander::start();
    let serve = isolated(cli::serve(), &[])
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port()))
        .policies(&[signed.policy("any", json!(["*"]))]);
    let server = Server::start(serve);
    for host in ["127.0.0.1", "localhost"] {
        let image = format!("{host}:{}/app:v1", signed.registry.address().port());
        admit(&server, "any", image).assert_fault("any", UNREACHABLE);
    }
    proxy.assert_untouched();
}

#[test]
fn a_private_registry_is_reached_once_a_grant_or_a_flag_names_it() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let storage = format!("localhost:{}", signed.registry.address().port());
    let front = signed.redirecting(storage.clone());
    let image = || format!("{}/app:v1", front.address);
    let policies =
        [signed.policy("named", json!(["*", front.address])), signed.policy("any", json!(["*"]))];
    let serve = || isolated(cli::serve(), &[front.address]).policies(&policies);

    let server = Server::start(serve());
    assert_allowed(&admit(&server, "named", image()));
    // What the first policy was told is cached, and is not the second one's to read.
    admit(&server, "any", image()).assert_fault("any", UNREACHABLE);

    for named in [&storage, "127.0.0.0/8"] {
        let server = Server::start(serve().flag("--private-registry", named));
        assert_allowed(&admit(&server, "any", image()));
    }
}

#[test]
fn a_denial_holds_no_socket_error() {
    let Some(signed) = Signed::start(Format::Older) else { return };
    let closed = Port::reserve();
    // The registry speaks plain HTTP, so a handshake with it fails.
    let hosts = [closed.address(), signed.registry.address()];
    let policy = signed.policy("named", json!(hosts));
    let mut server = Server::start(isolated(cli::serve(), &[]).policies(&[policy]));
    let [refused, garbled] = hosts.map(|host| {
        let answer = admit(&server, "named", format!("{host}/app:v1"));
        answer.assert_fault("named", UNREACHABLE);
        answer.message.replace(&host.to_string(), "HOST")
    });
    assert_eq!(refused, garbled);
    assert_contains!(server.stop(), "Connection refused");
}

#[test]
fn a_registry_without_the_referrers_api_may_answer_that_path_in_any_way() {
    for format in [Format::Older, Format::Bundle] {
        let Some(signed) = Signed::start(format) else { return };
        let answering = |reply: fn() -> Reply| {
            Front::start(signed.registry.address(), move |call| {
                call.path.contains("/referrers/").then(reply)
            })
        };
        let lacking: [fn() -> Reply; 6] = [
            || Reply::ok("<!doctype html><title>Registry</title>"),
            || Reply::ok(r#"{"errors": []}"#),
            || Reply::ok(""),
            || Reply::status(401),
            || Reply::status(403),
            || Reply::status(501),
        ];
        let lacking = lacking.map(answering);
        let failing = answering(|| Reply::status(500));
        let hosts: Vec<_> = lacking.iter().chain([&failing]).map(|front| front.address).collect();
        let policy = signed.policy("signed", json!(hosts));
        let server = Server::start(isolated(cli::serve(), &hosts).policies(&[policy]));
        let admit =
            |front: &Front, tag| admit(&server, "signed", format!("{}/app:{tag}", front.address));
        for front in &lacking {
            assert_allowed(&admit(front, "v1"));
            admit(front, "unsigned").assert_denied("must be signed by");
        }
        admit(&failing, "unsigned").assert_fault("signed", "500");
        match format {
            Format::Older => assert_allowed(&admit(&failing, "v1")),
            Format::Bundle => admit(&failing, "v1").assert_fault("signed", "500"),
        }
    }
}

#[test]
fn a_file_or_helper_that_cannot_be_used_blocks_no_other_login() {
    let Some(registry) = Registry::start() else { return };
    let basic = format!("Basic {}", BASE64_STANDARD.encode("ci:secret"));
    let front = Front::start(registry.address(), move |call| {
        let challenge = Reply::status(401).with("www-authenticate", r#"Basic realm="a""#);
        (call.authorization.as_ref() != Some(&basic)).then_some(challenge)
    });
    let host = front.address.to_string();
    let push = |secrets: &[&str]| {
        let push = Tollgate::new("push").file("module.wasm", stamped(1));
        let mut push = isolated(push.arg(format!("oci://{host}/a:1")), &[front.address]);
        for (number, secret) in secrets.iter().enumerate() {
            push = push.arg("--pull-secret").file(&format!("{number}.json"), secret);
        }
        push.run()
    };
    let helpers = json!({"credsStore": "absent", "credHelpers": {&host: "absent"}}).to_string();
    let good = json!({"auths": {&host: {"username": "ci", "password": "secret"}}}).to_string();

    push(&[&helpers, "not JSON", &good]).exits(0);
    assert_contains!(push(&[&helpers]).exits(2).stderr, "refuses access");
    assert_contains!(push(&[&helpers, "not JSON"]).exits(2).stderr, "1.json");
}

#[test]
fn a_push_that_the_registry_turns_down_gives_its_reason() {
    let Some(registry) = Registry::start() else { return };
    let locked = r#"{"errors": [{"code": "TAG_INVALID", "message": "the tag is immutable"}]}"#;
    let front = Front::start(registry.address(), move |call| {
        call.path.contains("/manifests/").then(|| Reply::status(400).with_body(locked))
    });
    let push = Tollgate::new("push").file("module.wasm", stamped(1));
    let push = isolated(push.arg(format!("oci://{}/a:1", front.address)), &[front.address]);
    assert_contains!(push.run().exits(2).stderr, "the tag is immutable");
}

/// Through the binary, since the policy sees `spec.os` only if it says that it reads it.
#[test]
fn a_sidecar_for_linux_stays_out_of_a_windows_pod() {
    let sidecar = json!({"name": "sidecar", "image": "a:1", "securityContext": {"runAsUser": 1}});
    let server = Server::with(&[Policy::inject("sidecar", json!({"containers": [sidecar]}))]);
    let pod = Review::pod().with("object/spec/os", json!({"name": "windows"}));
    let answer = server.admit("/mutate/sidecar", &pod);
    answer.assert_warned(&["securityContext.runAsUser, and this pod runs on Windows"]);
}
