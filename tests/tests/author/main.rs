//! The author's loop, and the standard policies.

mod bench;
mod checking;
mod conversion;
mod coverage;
mod debugging;
mod explaining;
mod files;
mod go;
mod harness;
mod languages;
mod manual;
mod mutators;
mod pitfalls;
mod pod_security;
mod pull_requests;
mod reads;
mod scaffold;
mod schema;
mod stacks;
mod standard;
mod sub_resources;
mod tutorial;
mod typescript;

use serde_json::Value;
use tollgate_tests::{
    cli::{self, Tollgate},
    cluster::Cluster,
    folder::{Folder, Update},
    pki::Authority,
    server::Server,
};

/// The results of a `check -o json` that exits with this code.
#[track_caller]
fn results(check: Tollgate, code: i32) -> Vec<Value> {
    let check = check.flag("-o", "json").arg("--show-secrets");
    check.run().exits(code).json()["results"].as_array().unwrap().clone()
}

/// A server behind the Service `gate/tollgate`, with its certificate's files.
fn behind_service(cluster: &Cluster, source: &str) -> (Server, Folder) {
    cluster.create_namespace("gate", serde_json::json!({}));
    cluster.create_loopback_service("gate", "tollgate");
    let secret = Folder::default();
    let authority = Authority::default();
    let files =
        authority.issue(&["tollgate.gate.svc", "localhost"]).install(&secret, Update::Rename);
    let serve = cli::serve().arg(tollgate_tests::paths::root(source)).tls(files);
    (Server::start_trusting(serve, &authority.pem()), secret)
}
