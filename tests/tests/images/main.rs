//! `std:verify-images` and the `registries` capability, with a real registry and the real cosign.

mod cluster;
mod keyless;
mod kubewarden;
mod kyverno;
mod load;
mod logged;
mod offline;
mod protocol;
mod reach;
mod rotation;
mod sdk;
mod signing;

use std::net::SocketAddr;

use serde_json::{Value, json};
use tollgate_tests::answer::Answer;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::registry::{Format, Registry};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

const PATH: &str = "/mutate/signed?timeout=30s";
const PROVENANCE: &str = "https://example.com/provenance";

/// A registry with the image `app:v1`, which the key `team` has signed.
struct Signed {
    registry: Registry,
    digest: String,
    /// Accepts that key for every image.
    rule: Value,
}

impl Signed {
    fn start(format: Format) -> Option<Self> {
        let registry = Registry::start()?;
        let key = registry.new_key("team");
        let digest = registry.push_image("app:v1");
        registry.sign("team", "app", &digest, format);
        Some(Self { registry, digest, rule: json!({"images": ["*"], "keys": [key]}) })
    }

    /// Serves the rule, with only these hosts granted.
    fn serve(&self, hosts: &[SocketAddr]) -> Server {
        Server::start(serving(hosts, &[policy(hosts, &self.rule)]))
    }
}

fn policy(hosts: &[SocketAddr], rule: &Value) -> Policy {
    Policy::new("signed", "std:verify-images")
        .with("phase", "mutate")
        .with("capabilities", json!({"registries": hosts}))
        .with("settings", json!({"rules": [rule]}))
}

/// Lets a command speak plain HTTP to these hosts, with no credentials.
fn reaching(hosts: &[SocketAddr], tollgate: Tollgate) -> Tollgate {
    let empty = tollgate.work.join("docker");
    let plain = |it: Tollgate, host: &SocketAddr| it.flag("--insecure-registry", host.to_string());
    hosts.iter().fold(tollgate.env("DOCKER_CONFIG", empty), plain)
}

fn serving(hosts: &[SocketAddr], policies: &[Policy]) -> Tollgate {
    reaching(hosts, cli::serve()).policies(policies)
}

fn pod(images: &[String]) -> Review {
    let container = |(number, image)| json!({"name": format!("c{number}"), "image": image});
    let containers: Value = images.iter().enumerate().map(container).collect();
    Review::pod().with("object/spec/containers", containers)
}

fn admit(server: &Server, host: SocketAddr, image: &str) -> Answer {
    server.admit(PATH, &pod(&[format!("{host}/{image}")]))
}

#[track_caller]
fn assert_pinned(server: &Server, host: SocketAddr, image: &str, digest: &str) {
    let review = pod(&[format!("{host}/{image}")]);
    let pinned = server.admit(PATH, &review).patched(&review);
    assert_eq!(pinned["spec"]["containers"][0]["image"], format!("{host}/{image}@{digest}"));
}

/// The tag under which a digest's referrers are kept, and with `.sig` its older signatures.
fn tag_of(digest: &str) -> String {
    digest.replace(':', "-")
}
