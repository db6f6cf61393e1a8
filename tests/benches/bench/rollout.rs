//! What a shadow and a recording cost requests, and what a replay needs.

use std::fs;
use std::io::Write;

use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{self, REVIEW, SERVER_CPU, Target};
use crate::servers::tollgate;

const PATH: &str = "/validate/no-privileged";

fn recording(directory: &Folder) -> Server {
    let serve = cli::serve_pinned(SERVER_CPU).policies(&[Policy::no_privileged()]);
    Server::start(serve.flag("--record", directory.path()))
}

pub fn latency() {
    let directory = Folder::default();
    let shadowed = Policy::no_privileged().with("shadow", json!({"module": "std:no-privileged"}));
    let servers = [
        ("Plain", tollgate(&[Policy::no_privileged()])),
        ("Shadow", tollgate(&[shadowed])),
        ("Recording", recording(&directory)),
    ];
    let target =
        |(name, server): &(&str, Server)| Target::of(name, server, PATH, &Review::path(REVIEW));
    let half = measure::compare(&[target(&servers[0])])[0].per_second / 2.0;
    let targets = servers.each_ref().map(|server| target(server).at(half as u32));
    // From run to run, p99 differs by as much as what is being measured.
    let figures = measure::compare_over::<11>(&targets);
    measure::print_table(&targets, &figures);

    let dropped = |row: usize, metric: &str| {
        let metrics = servers[row].1.metrics();
        100.0 * metrics.sum(metric, &[("result", "dropped")]) / metrics.sum(metric, &[])
    };
    let rise = |row: usize| 100.0 * (figures[row].p99_millis / figures[0].p99_millis - 1.0);
    println!(
        "\nAt half load p99 changes by {:+.0}% with a shadow ({:.1}% dropped) and {:+.0}% when recording ({:.1}% dropped).",
        rise(1),
        dropped(1, "tollgate_shadow_evaluations_total"),
        rise(2),
        dropped(2, "tollgate_records_total"),
    );
}

pub fn replay() {
    let directory = Folder::default();
    let mut server = recording(&directory);
    server.admit(PATH, &Review::captured(REVIEW)).assert_passed();
    server.stop();
    let file = fs::read_dir(directory.path()).unwrap().next().unwrap().unwrap().path();
    let line = fs::read(&file).unwrap();
    println!("| Records | Time | Peak memory |\n|---|---|---|");
    for count in [1_000, 100_000] {
        let mut lines = fs::File::create(&file).unwrap();
        (0..count).for_each(|_| lines.write_all(&line).unwrap());
        let replay = || {
            Tollgate::new("replay").arg("-p").policies(&[Policy::denying("new", "no")]).arg(&file)
        };
        if count == 1_000 {
            replay().run().exits(1);
        }
        let (output, elapsed, peak) = measure::command(replay());
        assert!(output.stdout.contains(&format!("{count} of {count}")), "{}", output.stdout);
        println!("| {count} | {elapsed:.1?} | {peak:.0} MiB |");
    }
}
