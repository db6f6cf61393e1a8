//! The time and the memory that both sets together take to be ready, on two cores.

use std::time::Instant;

use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::folder::Folder;
use tollgate_tests::kyverno::stream;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use super::documents;
use super::peers::Engine;
use crate::library::Clones;
use crate::measure::{REVIEW, cpu_seconds, mebibytes};

pub fn run() {
    let Some(clones) = Clones::named() else { return };
    let both = stream(&Engine::ALL.map(|engine| documents(&clones, engine)).concat());
    let serve = || cli::serve_pinned("0,1").file("sets.yaml", &both);
    let precompiled = Folder::default();
    Tollgate::new("precompile").flag("--output", precompiled.path()).run().exits(0);
    let state = Folder::default();

    println!("| Start | Policies | Ready in | CPU | Peak | Resident after a request |");
    println!("|---|---|---|---|---|---|");
    start(
        "Cold cache, as in the image",
        serve().cold().flag("--precompiled-dir", precompiled.path()),
    );
    start("Cold cache, nothing precompiled", serve().flag("--state-dir", state.path()));
    start("Warm cache", serve().flag("--state-dir", state.path()));
}

fn start(what: &str, serve: Tollgate) {
    let started = Instant::now();
    let server = Server::start_probed(serve);
    let seconds = started.elapsed().as_secs_f64();
    let id = server.process.id();
    let cpu = cpu_seconds(id);
    let policies = server.policies();
    server.admit(policies[0]["sharedPath"].as_str().unwrap(), &Review::captured(REVIEW));
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    println!(
        "| {what} | {} | {seconds:.2} s | {cpu:.2} s | {:.0} MiB | {:.0} MiB |",
        policies.len(),
        mebibytes(id, "VmHWM"),
        mebibytes(id, "VmRSS"),
    );
}
