//! Time to start, and memory at rest.

use std::fs;
use std::time::Instant;

use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::connection::Connection;
use tollgate_tests::documents::{Policy, stamp, stamped};
use tollgate_tests::folder::{Folder, Update};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{paths, wait};

use crate::measure::mebibytes;

fn standard_files() -> Vec<std::path::PathBuf> {
    let folders = fs::read_dir(paths::root("policies")).unwrap().map(|entry| entry.unwrap().path());
    // One needs a cluster, and the other is no policy.
    folders
        .filter(|folder| {
            !folder.ends_with("unique-ingress-host") && !folder.ends_with("rego-builtins")
        })
        .map(|folder| folder.join("policy.yaml"))
        .collect()
}

fn start(what: &str, serve: Tollgate) {
    let started = Instant::now();
    let server = Server::start_probed(serve);
    let elapsed = started.elapsed();
    let count = server.policies().len();
    println!(
        "| {what} | {count} | {elapsed:.0?} | {:.0} MiB |",
        mebibytes(server.process.id(), "VmRSS")
    );
}

pub fn run() {
    let state = Folder::default();
    let files = standard_files();
    let serve = || cli::serve().flag("--state-dir", state.path());
    println!("| Start | Policies | Ready in | Resident |\n|---|---|---|---|");
    for cache in ["Cold cache", "Warm cache"] {
        start(cache, files.iter().fold(serve(), Tollgate::arg));
    }
    let copies = (0..20)
        .flat_map(|copy| files.iter().map(move |file| (copy, fs::read_to_string(file).unwrap())));
    let renamed = copies.map(|(copy, text)| {
        format!(
            "---\n{}",
            text.replace("\nmetadata: {name: ", &format!("\nmetadata: {{name: copy{copy}-"))
        )
    });
    start("Twenty of each, warm", serve().file("many.yaml", renamed.collect::<String>()));
}

pub fn swaps() {
    let serve = cli::serve().cold();
    serve.work.write("p.wasm", stamped(0));
    let server = Server::start(serve.policies(&[Policy::new("p", "p.wasm")]));
    println!("| Swaps | Resident | Address space | Open files |\n|---|---|---|---|");
    for number in 1..=1000 {
        server.work.update(Update::Rename, &[("p.wasm", &stamped(number))]);
        wait::until("the swap is live", || {
            server.admit("/validate/p", &Review::pod()).message.contains(&stamp(number))
        });
        if [100, 500, 1000].contains(&number) {
            let id = server.process.id();
            let files = fs::read_dir(format!("/proc/{id}/fd")).unwrap().count();
            println!(
                "| {number} | {:.1} MiB | {:.0} MiB | {files} |",
                mebibytes(id, "VmRSS"),
                mebibytes(id, "VmSize")
            );
        }
    }
}

/// Each connection has carried one typical request.
pub fn connections() {
    const COUNT: usize = 5000;
    let server = Server::with(&[Policy::no_privileged()]);
    let body = Review::captured(crate::measure::REVIEW).0.to_string();
    let before = mebibytes(server.process.id(), "VmRSS");
    let open = |_| {
        let mut connection = Connection::open(&server.endpoint);
        assert_eq!(connection.post("/validate/no-privileged", &body).status, 200);
        connection
    };
    let mut connections: Vec<_> = (0..COUNT).map(open).collect();
    let held = mebibytes(server.process.id(), "VmRSS") - before;
    for connection in &mut connections {
        assert_eq!(connection.post("/validate/no-privileged", &body).status, 200);
    }
    println!("{COUNT} idle connections hold {held:.0} MiB.");
}
