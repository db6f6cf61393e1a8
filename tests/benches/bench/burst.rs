//! A burst of pods against the public libraries' policies, on one core and on a tenth of one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use tollgate_tests::client::Client;
use tollgate_tests::kyverno::stream;
use tollgate_tests::review::Review;
use tollgate_tests::server::Server;
use tollgate_tests::{cli, throttle};

use crate::large::with_variables;
use crate::library::{Clones, Constrained, policy_files};
use crate::measure::{self, REVIEW, SERVER_CPU};

const POLICIES: usize = 144;

pub fn run() {
    let Some(clones) = Clones::named() else { return };
    let pair = |each: Constrained| stream(&[each.template, each.constraint]);
    let mut texts: Vec<_> = clones.constraints().into_iter().map(pair).collect();
    let of_gatekeeper = texts.len();
    texts.extend(cluster_policies(&clones.kyverno).take(POLICIES - of_gatekeeper));
    let serve = cli::serve_pinned(SERVER_CPU).file("library.yaml", texts.join("\n---\n"));
    let mut server = Server::start(serve);
    let policies = server.policies();
    assert_eq!(policies.len(), POLICIES);
    let entries: BTreeSet<_> =
        policies.iter().map(|policy| policy["sharedPath"].as_str().unwrap()).collect();
    println!(
        "{of_gatekeeper} of Gatekeeper's and {} of Kyverno's policies for pods, in {} shared entries, with default limits and 10 s for a call.\n",
        POLICIES - of_gatekeeper,
        entries.len(),
    );

    let pod = Review::captured(REVIEW).in_namespace("default");
    let bursts =
        [("60 pods", vec![pod.clone(); 60]), ("4 of 500 KB", vec![with_variables(&pod, 500); 4])];
    send(&server.client, &entries, &[pod]);
    println!(
        "| Burst | CPU | Judged | Past the request's deadline | Past `limits.timeout` | First | Median | Last | CPU time |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for (name, reviews) in &bursts {
        for cpu in ["One core", "A tenth"] {
            let timeouts =
                |server: &Server| server.process.stderr().matches("(limits.timeout)").count();
            let timeouts_before = timeouts(&server);
            let cpu_before = measure::cpu_seconds(server.process.id());
            let burst = || send(&server.client, &entries, reviews);
            let mut times = match cpu {
                "One core" => burst(),
                _ => throttle::to_a_tenth(&mut server.process, burst),
            };
            times.sort();
            let judged = times.iter().filter(|time| **time < DEADLINE).count();
            let timeouts = timeouts(&server) - timeouts_before;
            println!(
                "| {name} | {cpu} | {judged} | {} | {timeouts} | {:.2?} | {:.2?} | {:.2?} | {:.2} s |",
                times.len() - judged,
                times[0],
                times[times.len() / 2],
                times[times.len() - 1],
                measure::cpu_seconds(server.process.id()) - cpu_before,
            );
            assert_eq!(timeouts, 0);
        }
    }
}

/// What the server makes of `?timeout=10s`.
const DEADLINE: Duration = Duration::from_millis(9500);

/// Sends each review to every entry, all at once. Returns how long each review took.
fn send(client: &Client, entries: &BTreeSet<&str>, reviews: &[Review]) -> Vec<Duration> {
    let call = |entry: &str, review| {
        let started = Instant::now();
        let answer = client.try_admit(&format!("{entry}?timeout=10s"), review);
        let time = started.elapsed();
        let is_judged = answer.as_ref().is_ok_and(|answer| answer.code != Some(500));
        assert!(is_judged || time >= DEADLINE, "{answer:?}");
        time
    };
    thread::scope(|scope| {
        let calls = |review| -> Vec<_> {
            entries.iter().map(|entry| scope.spawn(move || call(entry, review))).collect()
        };
        let all: Vec<_> = reviews.iter().map(calls).collect();
        all.into_iter()
            .map(|calls| calls.into_iter().map(|call| call.join().unwrap()).max().unwrap())
            .collect()
    })
}

/// The ClusterPolicies that only validate pods and ask nothing of a cluster, in order of name.
/// There are too few, so the library's CEL versions of them follow, under other names.
fn cluster_policies(clone: &Path) -> impl Iterator<Item = String> {
    const WANTED: [&str; 3] = ["kind: ClusterPolicy", "validate:", "- Pod\n"];
    const UNWANTED: [&str; 8] = [
        "apiCall:",
        "configMap:",
        "imageRegistry:",
        "mutate:",
        "generate:",
        "verifyImages:",
        "namespaceSelector:",
        "paramKind:",
    ];
    let mut by_name = BTreeMap::new();
    for file in policy_files(clone) {
        let name = file.file_stem().unwrap().display().to_string();
        let text = fs::read_to_string(file).unwrap();
        if WANTED.iter().all(|word| text.contains(word))
            && !UNWANTED.iter().any(|word| text.contains(word))
        {
            let is_cel = text.contains(" cel:\n");
            let prefix = if is_cel { "\n  name: cel-" } else { "\n  name: " };
            by_name.insert((is_cel, name), text.replacen("\n  name: ", prefix, 1));
        }
    }
    by_name.into_values()
}
