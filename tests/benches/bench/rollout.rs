//! What a shadow and a recording cost requests, and what a replay needs.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;

use serde_json::json;
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::Policy;
use tollgate_tests::folder::Folder;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;

use crate::measure::{self, Figures, REVIEW, SERVER_CPU, Target};
use crate::servers::tollgate;

const PATH: &str = "/validate/no-privileged";
const ROUNDS: usize = 41;
const RUN_SECONDS: u32 = 2;
/// Enough to fill the recording, so that deleting its oldest file is measured too.
const WARM_UP_ROUNDS: usize = 4;

fn recording(directory: &Folder) -> Server {
    let serve = cli::serve_pinned(SERVER_CPU).policies(&[Policy::no_privileged()]);
    Server::start(serve.flag("--record", directory.path()))
}

/// A shared machine changes speed within seconds, by more than what is being measured. So each
/// short round finds half load anew, and its runs are compared only with each other.
pub fn latency() {
    let directory = Folder::default();
    let shadowed = Policy::no_privileged().with("shadow", json!({"module": "std:no-privileged"}));
    let servers = [
        ("Plain", tollgate(&[Policy::no_privileged()]), None),
        ("Plain again, as a control", tollgate(&[Policy::no_privileged()]), None),
        ("With a shadow", tollgate(&[shadowed]), Some("tollgate_shadow_evaluations_total")),
        ("Recording", recording(&directory), Some("tollgate_records_total")),
    ];
    let target =
        |row: usize| Target::of(servers[row].0, &servers[row].1, PATH, &Review::path(REVIEW));
    let round = |number: usize| {
        let half = target(0).run(1).per_second / 2.0;
        let rows = (0..servers.len()).map(|turn| (number + turn) % servers.len());
        rows.map(|row| (row, target(row).at(half as u32).run(RUN_SECONDS))).collect()
    };
    let rounds: Vec<BTreeMap<usize, Figures>> = (0..WARM_UP_ROUNDS + ROUNDS).map(round).collect();
    let rounds = &rounds[WARM_UP_ROUNDS..];

    println!("| Server | Requests/s | CPU per request | p99 | Change | 95% interval | Dropped |");
    println!("|---|---|---|---|---|---|---|");
    for (row, (name, server, metric)) in servers.iter().enumerate() {
        let Figures { per_second, cpu_micros, p99_millis, .. } =
            Figures::over(rounds.iter().map(|round| &round[&row]));
        let rises = rounds.iter().map(|round| round[&row].p99_millis / round[&0].p99_millis - 1.0);
        let [low, rise, high] = median_with_interval(rises.collect()).map(|rise| rise * 100.0);
        let change = match row {
            0 => "|".to_owned(),
            _ => format!("{rise:+.0}% | {low:+.0}% to {high:+.0}%"),
        };
        let dropped = metric.map_or_else(String::new, |metric| {
            let metrics = server.metrics();
            let share = metrics.sum(metric, &[("result", "dropped")]) / metrics.sum(metric, &[]);
            format!("{:.1}%", share * 100.0)
        });
        println!(
            "| {name} | {per_second:.0} | {cpu_micros:.0} µs | {p99_millis:.2} ms | {change} | {dropped} |"
        );
    }
}

/// The median between the ends of its 95% interval. How many values fall below the true median is
/// binomial, so the interval assumes nothing of their distribution.
fn median_with_interval(mut values: Vec<f64>) -> [f64; 3] {
    let margin = 0.98 / (values.len() as f64).sqrt();
    [0.5 - margin, 0.5, 0.5 + margin].map(|fraction| measure::quantile(&mut values, fraction))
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
