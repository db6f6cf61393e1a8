//! What Kyverno's policies cost: for each request, for each policy, and in `check` against Kyverno's own CLI.

use std::time::Instant;

use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::kyverno::{no_privileged, restricted, stream, workloads};
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{process, tools};

use crate::measure::{self, REVIEW, SERVER_CPU, Target};
use crate::servers::tollgate;

pub fn run() {
    requests();
    many();
    check();
}

fn requests() {
    let seventeen = stream(&restricted());
    let registered = Tollgate::new("manifests")
        .arg("-p")
        .file("p.yaml", &seventeen)
        .arg("--shared")
        .flag("--service", "a/b")
        .run()
        .exits(0)
        .stdout;
    let mut paths = registered.lines().filter_map(|line| line.trim().strip_prefix("path: "));
    let (Some(shared), None) = (paths.next(), paths.next()) else { panic!("{registered}") };
    let plain = tollgate(&[Policy::no_privileged()]);
    let body = Review::path(REVIEW);
    let server = Server::start(cli::serve_pinned(SERVER_CPU).file("p.yaml", seventeen));
    let targets = [
        Target::of("no-privileged", &plain, "/validate/no-privileged", &body),
        Target::of("The same as a pattern", &server, "/validate/privileged", &body),
        Target::of("Seventeen", &server, shared, &body),
    ];
    for target in &targets {
        target.admit(&Review::captured(REVIEW)).assert_passed();
        target.admit(&Review::privileged_pod()).assert_denied("privileged");
    }
    let figures = measure::compare(&targets);
    measure::print_table(&targets, &figures);
    let [one, all] = [1, 2].map(|row| figures[row].cpu_micros / figures[0].cpu_micros);
    println!("\nA pattern costs {one:.2} times no-privileged, and seventeen {all:.1} times.");
}

fn many() {
    let state = Folder::default();
    let mut policies = Vec::new();
    for (number, mut policy) in restricted().into_iter().cycle().take(400).enumerate() {
        (policy["metadata"]["name"], policy["spec"]["rules"][0]["name"]) =
            (format!("p{number}").into(), format!("r{number}").into());
        policies.push(policy);
    }
    let serve = |policies: &[_]| {
        cli::serve().flag("--state-dir", state.path()).file("p.yaml", stream(policies))
    };
    drop(Server::start_probed(serve(&[no_privileged("p")])));
    let serve = serve(&policies);
    let started = Instant::now();
    let server = Server::start_probed(serve);
    let ready = started.elapsed();
    let resident = measure::mebibytes(server.process.id(), "VmRSS");
    println!(
        "{} policies are ready in {ready:.0?} from a warm cache, in {resident:.0} MiB.",
        server.policies().len()
    );
}

fn check() {
    let folder = Folder::default();
    let [policies, objects] = [("p.yaml", restricted()), ("o.yaml", workloads(1000))]
        .map(|(name, all)| folder.write(name, stream(&all)));
    let ours = || measure::command(Tollgate::new("check").flag("-p", &policies).arg(&objects));
    ours();
    let (output, time, _) = ours();
    output.exits(1);
    let mut kyverno = tools::command("kyverno");
    let started = Instant::now();
    kyverno.arg("apply").arg(&policies).arg("-r").arg(&objects);
    let said = process::run(kyverno).exits(1).stdout;
    assert!(said.contains("pass: "), "{said}");
    let theirs = started.elapsed();
    println!(
        "On 1,000 manifests, check takes {time:.2?} and kyverno apply {theirs:.1?}: {:.0} times as long.",
        theirs.div_duration_f64(time)
    );
}
