//! `audit --watch` among a hundredth of the pods and among all: its memory, and its work for one
//! change. `TOLLGATE_BENCH_OBJECTS` sets their number, which is 100,000.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::{Value, json};
use tollgate_tests::cli::{Running, Tollgate};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::review::pod_manifest;
use tollgate_tests::{paths, wait};

use crate::measure::{self, SERVER_CPU};

const IN_A_BATCH: usize = 125;
/// The number of pods in each namespace stays the same, and so does the size of its report.
const IN_A_NAMESPACE: usize = 500;
const CHANGES: usize = 20;
const MAX_MEBIBYTES: f64 = 200.0;
/// The work for one change may differ by this factor, which allows for noise.
const MAX_GROWTH: f64 = 2.0;
const PATIENCE: Duration = Duration::from_secs(600);

struct Figures {
    first_audit: Duration,
    peak_mebibytes: f64,
    cpu_millis_of_a_change: f64,
    latency: Duration,
}

/// Every pod fails one, with a message of its own. A tenth fail another.
fn policies() -> [Policy; 3] {
    let validation = json!({
        "expression": "has(object.metadata.labels) && 'team' in object.metadata.labels",
        "messageExpression": "'the pod ' + object.metadata.name + ' needs the label team'",
    });
    let team =
        Policy::new("team", "std:cel").with("settings", json!({"validations": [validation]}));
    let image = Policy::cel("image", "object.spec.containers.all(c, !c.image.endsWith(':latest'))");
    let pods = json!([rule("CREATE", "", "pods")]);
    [team, image, Policy::no_privileged()].map(|policy| policy.with("rules", pods.clone()))
}

/// The pods are copies of what the API server makes of one.
fn fill(cluster: &Cluster, numbers: Range<usize>) {
    let [plain, privileged] = [false, true].map(|privileged| {
        let manifest = pod_manifest("pod", privileged);
        cluster.create("/api/v1/namespaces/default/pods?dryRun=All", &manifest).is(201).body
    });
    let namespace = |number: usize| format!("n{}", number / IN_A_NAMESPACE);
    for first in numbers.clone().step_by(IN_A_NAMESPACE) {
        cluster.create_namespace(&namespace(first), json!({}));
    }
    let pod = |number: &usize| {
        let mut pod = if number.is_multiple_of(10) { privileged.clone() } else { plain.clone() };
        pod["metadata"]["namespace"] = namespace(*number).into();
        pod["metadata"]["name"] = format!("pod-{number}").into();
        pod["metadata"]["uid"] = format!("00000000-0000-4000-8000-{number:012}").into();
        pod
    };
    for batch in Vec::from_iter(numbers).chunks(IN_A_BATCH) {
        cluster.store("pods", &Vec::from_iter(batch.iter().map(pod)));
    }
}

fn start(cluster: &Cluster, count: usize) -> Running {
    let audit = Tollgate::pinned(SERVER_CPU, "audit").env("KUBECONFIG", cluster.kubeconfig());
    let mut running = audit.arg("--watch").arg("-p").policies(&policies()).spawn();
    wait::within(PATIENCE, "the reports are current", || {
        running.process.assert_running();
        running.process.stdout().contains("are current").then_some(())
    });
    assert!(running.process.stdout().starts_with(&format!("{count} objects")));
    running
}

fn failures(cluster: &Cluster) -> Value {
    let report = "/apis/wgpolicyk8s.io/v1alpha2/namespaces/n0/policyreports/tollgate";
    cluster.get(report).is(200).body["summary"]["fail"].take()
}

fn measure(cluster: &Cluster, count: usize) -> Figures {
    let began = Instant::now();
    let running = start(cluster, count);
    let first_audit = began.elapsed();
    let id = running.process.id();
    let cpu_before = measure::cpu_seconds(id);
    let began = Instant::now();
    // Each waits for the report, so that no two changes share a write.
    for change in 0..CHANGES {
        let before = failures(cluster);
        let team = (change % 2 == 0).then_some("shop");
        let patch = json!({"metadata": {"labels": {"team": team}}});
        cluster.merge_patch("/api/v1/namespaces/n0/pods/pod-1", &patch).is(200);
        wait::until("the report shows it", || failures(cluster) != before);
    }
    Figures {
        first_audit,
        peak_mebibytes: measure::mebibytes(id, "VmHWM"),
        cpu_millis_of_a_change: (measure::cpu_seconds(id) - cpu_before) * 1e3 / CHANGES as f64,
        latency: began.elapsed() / CHANGES as u32,
    }
}

pub fn run() {
    let many: usize =
        env::var("TOLLGATE_BENCH_OBJECTS").map_or(100_000, |text| text.parse().unwrap());
    let few = (many / 100).max(1).next_multiple_of(IN_A_NAMESPACE);
    let cluster = Cluster::start().expect("etcd and kube-apiserver are needed");
    cluster.apply(&fs::read_to_string(paths::root("deploy/policy-reports.yaml")).unwrap());
    // This compiles the modules, so that the compiler's memory is in neither figure.
    drop(start(&cluster, 0));

    println!("| Pods | First audit | Peak memory | CPU for one change | Until it is reported |");
    println!("|---|---|---|---|---|");
    let [among_few, among_many] = [0..few, few..many].map(|numbers| {
        let count = numbers.end;
        fill(&cluster, numbers);
        let figures = measure(&cluster, count);
        let Figures { first_audit, peak_mebibytes, cpu_millis_of_a_change, latency } = figures;
        println!(
            "| {count} | {first_audit:.1?} | {peak_mebibytes:.0} MiB | {cpu_millis_of_a_change:.1} ms | {latency:.1?} |"
        );
        figures
    });
    let growth = among_many.cpu_millis_of_a_change / among_few.cpu_millis_of_a_change;
    println!("\nOne change, with the write of its report, costs {growth:.2} times as much.");
    assert!(among_many.peak_mebibytes < MAX_MEBIBYTES, "it needs too much memory");
    assert!(growth < MAX_GROWTH, "the work for one change grows with the cluster");
}
