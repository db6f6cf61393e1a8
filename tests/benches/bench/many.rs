//! What many policies cost: those that a request does not match, and each Policy resource.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tollgate_tests::chart::POLICIES;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::fleet::Fleet;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, wait};

use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

/// A third each is for another resource, another namespace and another label.
fn unmatched(n: usize) -> Policy {
    let policy = Policy::new(&format!("p{n}"), "std:no-privileged");
    match n % 3 {
        0 => {
            // With other versions than the rest, it would get an entry of its own.
            let mut rule = rule("CREATE", "example.com", &format!("things{n}"));
            rule["apiVersions"] = json!(["v1"]);
            policy.with("rules", json!([rule]))
        }
        1 => policy.with("namespaces", json!([format!("team-{n}")])),
        _ => policy.with("objectSelector", json!({"matchLabels": {"team": format!("team-{n}")}})),
    }
}

pub fn entry() {
    let policies: Vec<_> = (1..1000).map(unmatched).chain([Policy::no_privileged()]).collect();
    let registered = cli::manifests(&policies).arg("--shared").flag("--service", "a/b").run();
    let registered = registered.exits(0).stdout;
    let mut paths = registered.lines().filter_map(|line| line.trim().strip_prefix("path: "));
    let (Some(shared), None) = (paths.next(), paths.next()) else { panic!("{registered}") };
    let alone = tollgate(&[Policy::no_privileged()]);
    let among = tollgate(&policies);
    let body = Review::path(REVIEW);
    let targets = [
        Target::of("One policy alone", &alone, "/validate/no-privileged", &body),
        Target::of("One that matches among 1,000", &among, shared, &body),
    ];
    for target in &targets {
        target.admit(&Review::privileged_pod()).assert_denied("no-privileged: ");
    }
    let figures = measure::compare(&targets);
    measure::print_table(&targets, &figures);
    println!("\nIt costs {:.2} times as much.", figures[1].cpu_micros / figures[0].cpu_micros);
}

/// Two replicas, as the chart runs them.
pub fn resources() {
    const EDITS: usize = 7;
    let fleet = Fleet::start(json!({})).expect("etcd, kube-apiserver and helm are needed");
    let release = &fleet.release;
    let cpu = || fleet.replicas.iter().map(|it| measure::cpu_seconds(it.process.id())).sum::<f64>();
    println!(
        "| Resources | All in force after the last is made | One more is Ready in | CPU for it, on both replicas |"
    );
    println!("|---|---|---|---|");
    let mut costs = Vec::new();
    for numbers in [0..100, 100..1000] {
        let count = numbers.end;
        numbers.for_each(|n| release.apply(&unmatched(n)));
        let all_ready = wait::until("all are in force", || {
            sleep(Duration::from_millis(500));
            let mut listed = release.cluster.get(POLICIES).body;
            let items = listed["items"].take();
            // A third are registered and served like the rest, but their resources have no CRD.
            let is_in_force = |policy: &Value| {
                let reason = &policy["status"]["conditions"][0]["reason"];
                reason == "Enforced" || reason == "WaitingForCRD"
            };
            items.as_array().unwrap().iter().all(is_in_force)
        });
        let before = cpu();
        let one_more = |n| {
            let started = Instant::now();
            release.enforce(&Policy::new(&format!("more-{count}-{n}"), "std:no-privileged"));
            started.elapsed().as_secs_f64()
        };
        let mut seconds: Vec<_> = (0..EDITS).map(one_more).collect();
        let millis = (cpu() - before) * 1e3 / EDITS as f64;
        let longest = measure::quantile(&mut seconds, 1.0);
        println!("| {count} | {all_ready:.1?} | {longest:.1} s at worst | {millis:.0} ms |");
        costs.push(millis);
    }
    println!("\nAmong 1,000 it costs {:.2} times as much as among 100.", costs[1] / costs[0]);
    release.try_pod(true).is(403);
}

/// A cold start on both cores, and a healthy path while the standard policies compile beside it.
pub fn compiles() {
    let all = || {
        let cel = Policy::cel("cel", "true");
        let security = Policy::new("security", "std:pod-security")
            .with("settings", json!({"level": "baseline"}));
        let metadata = Policy::new("metadata", "std:required-metadata")
            .with("rules", json!([rule("CREATE", "", "pods")]))
            .with("settings", json!({"labels": {"team": "[a-z]+"}}));
        [Policy::no_privileged(), cel, security, metadata]
    };
    let serve = cli::serve_pinned("0,1").cold().policies(&all());
    let started = Instant::now();
    let server = Server::start_probed(serve);
    let wall = started.elapsed().as_secs_f64();
    let cpu = measure::cpu_seconds(server.process.id());
    println!("A cold start takes {wall:.1} s, and keeps {:.2} of two cores busy.", cpu / wall);

    let server = tollgate(&[Policy::no_privileged()]);
    let target = Target::of("", &server, "/validate/no-privileged", &Review::path(REVIEW)).at(4000);
    let quiet = target.run(2);
    server.rewrite(&all());
    let beside = target.run(2);
    assert_eq!(server.policies().len(), 1, "the compilation ended before the measurement");
    wait::until("they are compiled", || server.policies().len() == all().len());
    println!(
        "On one core at {:.0} requests/s, p99 is {:.1} ms at rest and {:.1} ms during a compilation.",
        beside.per_second, quiet.p99_millis, beside.p99_millis
    );
}
