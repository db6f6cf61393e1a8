//! Through any change, a mutation is applied once.

use serde_json::{Value, json};
use tollgate_tests::{
    chart::MUTATING,
    client::Failure,
    documents::{Policy, rule},
    fleet::Fleet,
    load::Load,
    review::pod_manifest,
    wait,
};

fn on_pods(policy: Policy) -> Policy {
    policy.with("rules", json!([rule("CREATE", "", "pods")]))
}

/// The API server refuses a pod to which this has been done twice.
fn appending(name: &str) -> Policy {
    let sidecar = json!({"name": "sidecar", "image": "registry.example.com/sidecar:1.0"});
    let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]);
    on_pods(Policy::patching(name, patch))
}

/// A mutator that changes nothing, but keeps its entry registered.
fn idle(name: &str) -> Policy {
    on_pods(Policy::patching(name, json!([])))
}

fn start(policies: &[Policy]) -> Option<(Fleet, Load)> {
    let mut fleet = Fleet::install(json!({}))?;
    fleet.configure(policies);
    fleet.grow();
    fleet.grow();
    wait_until_settled(&fleet, policies);
    let admin = fleet.release.cluster.admin();
    let traffic = Load::start(3, move || {
        let pod = pod_manifest("load", false);
        let answer = admin.create("/api/v1/namespaces/default/pods?dryRun=All", &pod);
        match answer.body["spec"]["containers"].as_array().map(Vec::len) {
            Some(2) => Ok(()),
            count => Err(Failure::Call(format!("{count:?} containers: {}", answer.message()))),
        }
    });
    Some((fleet, traffic))
}

/// Waits until the policies are live, and the mutating entries are theirs and on their usual paths.
#[track_caller]
fn wait_until_settled(fleet: &Fleet, policies: &[Policy]) {
    fleet.wait_until_live(&policies.iter().map(Policy::name).collect::<Vec<_>>());
    let entry_path = |listed: &Value| {
        listed["sharedPath"].as_str().or(listed["path"].as_str()).unwrap().to_owned()
    };
    let listed = fleet.replicas[0].policies();
    let mutators = listed.iter().filter(|policy| policy["phase"] == "mutate");
    let mut wanted: Vec<_> = mutators.map(entry_path).collect();
    wanted.dedup();
    wait::until("the entries are the wanted ones", || fleet.release.paths(MUTATING) == wanted);
}

#[test]
fn a_mutator_that_appends_patches_once_while_it_is_renamed_and_moved() {
    let Some((fleet, traffic)) = start(&[idle("first"), appending("old")]) else { return };
    let validator = Policy::no_privileged().with("path", "/added");
    let fails_open = |policy: Policy| policy.with("failurePolicy", "Ignore");
    let edits = [
        // Renamed, by an edit that also adds a validator.
        vec![idle("first"), appending("renamed"), validator],
        // Moved to a new entry, from one that stays.
        vec![idle("first"), fails_open(appending("renamed"))],
        // Renamed and moved to an entry that is there already.
        vec![idle("first"), appending("second"), fails_open(idle("third"))],
        // Moved only because another kind of mutator now sorts before it.
        vec![idle("first"), fails_open(idle("middle")), appending("second")],
        vec![idle("first"), appending("second").with("path", "/own")],
    ];
    for (step, policies) in edits.iter().enumerate() {
        let early = step % 2;
        let before = fleet.replicas[early].policies();
        fleet.configure(policies);
        fleet.deliver(early);
        wait::until("one replica has it", || fleet.replicas[early].policies() != before);
        traffic.wait_for_calls(40);
        fleet.deliver(1 - early);
        wait_until_settled(&fleet, policies);
        traffic.wait_for_calls(40);
    }
    traffic.finish();
}

#[test]
fn a_mutator_that_only_new_pods_see_moved_patches_once_through_a_rolling_restart() {
    let Some((mut fleet, traffic)) = start(&[idle("first"), appending("old")]) else { return };
    let moved = [idle("first"), appending("new").with("path", "/own")];
    fleet.configure(&moved);
    // A new pod template, as in an upgrade, so the old pods are not waited for.
    let gate = r#"[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--feature-gates=Other=true"}]"#;
    let patch = ["patch", "deployment", "tollgate", "-n", "tollgate", "--type=json", "-p", gate];
    fleet.release.cluster.kubectl(&patch, "").exits(0);
    fleet.restart();
    wait_until_settled(&fleet, &moved);
    traffic.wait_for_calls(40);
    traffic.finish();
}
