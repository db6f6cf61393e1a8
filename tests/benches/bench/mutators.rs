//! What mutators cost: one, a chain of them, and one with a very long patch.

use serde_json::{Value, json};
use tollgate_tests::documents::Policy;
use tollgate_tests::review::Review;

use crate::measure::{self, REVIEW, Target};
use crate::servers::tollgate;

fn labelling(name: &str) -> Policy {
    Policy::inject(name, json!({"labels": {name: "yes"}}))
}

pub fn run() {
    single_and_chained();
    long_patches();
}

fn single_and_chained() {
    let sidecar = json!({
        "containers": [{"name": "agent", "image": "registry.example.com/agent:1.0", "args": ["--port=9000"]}],
        "env": [{"name": "AGENT_URL", "value": "http://127.0.0.1:9000"}],
    });
    let mut policies =
        vec![Policy::no_privileged(), labelling("label"), Policy::inject("sidecar", sidecar)];
    for length in [10, 50] {
        let link = |n| labelling(&format!("link-{length}-{n}")).with("path", format!("/{length}"));
        policies.extend((0..length).map(link));
    }
    let server = tollgate(&policies);
    let body = Review::path(REVIEW);
    let review = Review::captured(REVIEW);
    let targets = [
        Target::of("no-privileged", &server, "/validate/no-privileged", &body),
        Target::of("inject, a label", &server, "/mutate/label", &body),
        Target::of("inject, a sidecar and a variable", &server, "/mutate/sidecar", &body),
        Target::of("Ten labels, chained", &server, "/10", &body),
        Target::of("Fifty labels, chained", &server, "/50", &body),
    ];
    for (target, added) in targets[1..].iter().zip([1, 3, 10, 50]) {
        let object = target.admit(&review).patched(&review).to_string();
        assert_eq!(object.matches("\"yes\"").chain(object.matches("AGENT_URL")).count(), added);
    }
    let figures = measure::compare(&targets);
    assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
    measure::print_table(&targets, &figures);
    let ratio = |row: usize, base: usize| figures[row].cpu_micros / figures[base].cpu_micros;
    println!(
        "\nA label costs {:.1} times no-privileged, a sidecar {:.1} times, and fifty {:.1} times ten.\n",
        ratio(1, 0),
        ratio(2, 0),
        ratio(4, 3),
    );
}

/// Half the operations fill a list or a map, and the rest empty it, each at the costliest place.
fn long_patches() {
    let add = |path: String| json!({"op": "add", "path": path, "value": {}});
    let remove = |path: String| json!({"op": "remove", "path": path});
    let patch = |shape: &str, half: usize| -> Value {
        let list = |at| format!("/spec/tolerations/{at}");
        let map = |n| format!("/spec/key-{n}");
        match shape {
            "list" => {
                let filling = 0..half;
                let emptying = (1..half).rev();
                filling
                    .map(|n| add(list(n / 2)))
                    .chain(emptying.map(|n| remove(list(n / 2))))
                    .collect()
            }
            _ => (0..half).map(|n| add(map(n))).chain((1..half).map(|n| remove(map(n)))).collect(),
        }
    };
    println!("| Operations on | 10,000 | 100,000 | Ratio |\n|---|---|---|---|");
    for shape in ["list", "map"] {
        let policy = |half| {
            let limits = json!({"timeout": "9s"});
            let script = json!({"patchText": patch(shape, half).to_string()});
            let policy = Policy::mutator("long", script).with("limits", limits);
            tollgate(&[policy])
        };
        let servers = [5_000, 50_000].map(policy);
        let targets = servers
            .each_ref()
            .map(|server| Target::of("", server, "/mutate/long", &Review::path(REVIEW)).over(1));
        let figures = measure::compare(&targets);
        for server in &servers {
            assert!(server.metrics().decisions("long", "patched") > 0.0);
            assert_eq!(server.metrics().sum("tollgate_faults_total", &[]), 0.0);
        }
        let [short, long] = [0, 1].map(|row| figures[row].cpu_micros / 1e3);
        println!("| A {shape} | {short:.0} ms | {long:.0} ms | {:.1} |", long / short);
    }
}
