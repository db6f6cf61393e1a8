//! What one rule costs in each SDK's language, against the same rule in `std:no-privileged`.

use std::time::{Duration, Instant};

use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, paths, projects, tools};

use crate::measure::{self, REVIEW, SERVER_CPU, Target};

struct Project {
    title: &'static str,
    /// Below this folder.
    folder: &'static str,
    toolchain: &'static str,
    /// The most that a request may cost, as a multiple of `std:no-privileged`.
    goal: f64,
}

const PROJECTS: &[Project] = &[
    Project { title: "Go, own structs", folder: "go/own-types", toolchain: "go", goal: 4.0 },
    Project { title: "Go, k8s.io/api's whole Pod", folder: "go/pod", toolchain: "go", goal: 8.0 },
    Project { title: "TypeScript", folder: "typescript", toolchain: "node", goal: 4.0 },
];
const WARM_START_GOAL: Duration = Duration::from_millis(200);

/// A server with one project's policy, and the times that it took to get there.
struct Served {
    project: &'static Project,
    server: Server,
    module_bytes: usize,
    cold_start: Duration,
    warm_start: Duration,
    _state: Folder,
}

fn serve(project: &'static Project) -> Served {
    let module = projects::build(&paths::root("tests/benches/bench").join(project.folder));
    let state = Folder::default();
    let policy = [Policy::new("p", state.write("p.wasm", &module).to_str().unwrap())];
    let start = |serve: cli::Tollgate| {
        let serve = serve.flag("--state-dir", state.path()).policies(&policy);
        let started = Instant::now();
        let server = Server::start_probed(serve);
        (started.elapsed(), server)
    };
    let cold_start = start(cli::serve()).0;
    let mut warm_starts = [(); 5].map(|()| start(cli::serve()).0);
    warm_starts.sort();
    Served {
        project,
        server: start(cli::serve_pinned(SERVER_CPU)).1,
        module_bytes: module.len(),
        cold_start,
        warm_start: warm_starts[warm_starts.len() / 2],
        _state: state,
    }
}

pub fn run() {
    let is_installed = |project: &&Project| {
        let is_missing = tools::skip_without(&[project.toolchain]);
        if is_missing {
            println!(
                "{} is left out, since {} is not installed.",
                project.title, project.toolchain
            );
        }
        !is_missing
    };
    let served: Vec<_> = PROJECTS.iter().filter(is_installed).map(serve).collect();
    let standard = crate::servers::tollgate(&[Policy::new("p", "std:no-privileged")]);

    let body = Review::path(REVIEW);
    let mut targets = vec![Target::of("no-privileged", &standard, "/validate/p", &body)];
    for Served { project, server, .. } in &served {
        targets.push(Target::of(project.title, server, "/validate/p", &body));
    }
    for target in &targets {
        target.admit(&Review::captured(REVIEW)).assert_passed();
        target.admit(&Review::privileged_pod()).assert_denied("is privileged");
    }
    let figures = measure::compare(&targets);

    let base = figures[0].cpu_micros;
    let note = |is_met: bool| if is_met { "" } else { ", over the goal" };
    println!(
        "| Policy | CPU per request | Against no-privileged | Module | Cold start | Warm start |"
    );
    println!("|---|---|---|---|---|---|\n| no-privileged | {base:.0} µs | | | | |");
    for (row, figures) in served.iter().zip(&figures[1..]) {
        assert_eq!(row.server.metrics().sum("tollgate_faults_total", &[]), 0.0);
        let ratio = figures.cpu_micros / base;
        println!(
            "| {} | {:.0} µs | {ratio:.1}×{} | {:.1} MB | {:.1?} | {:.0?}{} |",
            row.project.title,
            figures.cpu_micros,
            note(ratio <= row.project.goal),
            row.module_bytes as f64 / 1e6,
            row.cold_start,
            row.warm_start,
            note(row.warm_start < WARM_START_GOAL),
        );
    }
}
