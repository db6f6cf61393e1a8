//! From Kyverno and Gatekeeper at once to Tollgate alone, with requests flowing.

use serde_json::{Value, json};
use tollgate_tests::{
    client::Failure,
    cluster::{Admin, ApiResponse, Cluster},
    fleet::Fleet,
    load::Load,
    peers::{self, Engine},
    wait,
};

use super::definitions::without_descriptions;
use super::engines::Engines;
use super::{CLUSTER_POLICIES, CRDS, TEMPLATES, apply, documents, wait_for_status};

const STAGES: [&str; 3] = ["observe", "enforce", "replace"];
/// The validators that are there from the start, each of which the traffic breaks.
const STEADY: [&str; 3] = ["classic", "cel", "rego"];
const STAMPS: [&str; 2] = ["kyverno-stamp", "gatekeeper-stamp"];
/// The validators from which each stage's namespace is freed at first, as Tollgate names them.
const EXCUSING: [(&str, &str); 2] = [
    ("kyverno-excused", "clusterpolicy.kyverno-excused"),
    ("gatekeeper-excused", "forbid.gatekeeper-excused"),
];
/// An object of each kind that has a status, with a field that shows when its engine has written it.
const WITH_STATUS: [(&str, &str); 6] = [
    ("/apis/kyverno.io/v1/clusterpolicies/classic", "/conditions/0/status"),
    ("/apis/policies.kyverno.io/v1/validatingpolicies/cel", "/conditionStatus/ready"),
    ("/apis/templates.gatekeeper.sh/v1/constrainttemplates/forbid", "/created"),
    ("/apis/constraints.gatekeeper.sh/v1beta1/forbid/rego", "/byPod/0/enforced"),
    ("/apis/mutations.gatekeeper.sh/v1/assignmetadata/gatekeeper-stamp", "/byPod/0/enforced"),
    (
        "/apis/expansion.gatekeeper.sh/v1alpha1/expansiontemplate/jobs",
        "/byPod/0/observedGeneration",
    ),
];

struct Switch {
    engines: Engines,
    fleet: Fleet,
}

#[test]
fn no_verdict_is_wrong_from_the_real_engines_to_tollgate_alone() {
    if peers::skip_or_isolate(&Engine::ALL) {
        return;
    }
    let Some(mut switch) = Switch::begin(Engines::real) else { return };
    let theirs = switch.statuses();
    let crd = |cluster: &Cluster, name: &str| {
        cluster.get(&format!("{CRDS}/{name}.constraints.gatekeeper.sh")).is(200).body
    };
    let made_by_gatekeeper = crd(switch.cluster(), "forbid");
    wait::until("the engines are in force", || judge(switch.cluster(), true).is_ok());
    let traffic = switch.traffic(true);

    switch.fleet.grow();
    switch.fleet.grow();
    switch.change_policies("observe");
    switch.enter("enforce");
    switch.change_policies("enforce");
    assert!(!switch.has_written_a_status());
    switch.replace();
    switch.change_policies("replace");
    traffic.wait_for_calls(10);
    println!("{} rounds of one good and three bad pods, none judged wrongly", traffic.finish());

    for (theirs, ours) in theirs.iter().zip(switch.statuses()) {
        assert_eq!(what_readers_see(&ours), what_readers_see(theirs));
    }
    assert_eq!(crd(switch.cluster(), "forbid"), made_by_gatekeeper);
    let ours = crd(switch.cluster(), "replace")["spec"].to_string();
    let ours: Value =
        serde_json::from_str(&ours.replace("Replace", "Forbid").replace("replace", "forbid"))
            .unwrap();
    assert_eq!(
        without_descriptions(ours),
        without_descriptions(made_by_gatekeeper["spec"].clone())
    );
}

#[test]
fn each_stage_does_its_part_and_the_guide_loses_no_policy() {
    let Some(mut switch) = Switch::begin(Engines::idle) else { return };
    switch.fleet.grow();
    switch.fleet.grow();
    switch.change_policies("observe");
    for label in STEADY {
        let admitted = try_pod(switch.cluster(), "default", label).is(201).body;
        assert_eq!(admitted["metadata"]["labels"], json!({label: "yes"}));
    }

    switch.enter("enforce");
    wait::until("Tollgate validates", || judge(switch.cluster(), false).is_ok());
    let traffic = switch.traffic(false);
    switch.change_policies("enforce");
    let admitted = try_pod(switch.cluster(), "default", "good").is(201).body;
    assert_eq!(admitted["metadata"]["labels"], json!({"good": "yes"}));
    assert!(!switch.has_written_a_status());

    switch.replace();
    switch.change_policies("replace");
    traffic.finish();
    judge(switch.cluster(), true).unwrap();
}

impl Switch {
    /// The engines with their policies, and Tollgate's chart at `observe` with no replica yet.
    fn begin(start: fn(&Cluster) -> Engines) -> Option<Self> {
        let fleet = Fleet::install(json!({"follow": follow("observe")}))?;
        let cluster = &fleet.release.cluster;
        let engines = start(cluster);
        engines.apply_template(cluster, "Forbid");
        let mut all = vec![
            documents::cluster_policy("classic"),
            documents::cluster_policy("kyverno-excused"),
            documents::validating_policy("cel"),
            documents::kyverno_mutator("kyverno-stamp"),
            documents::constraint("Forbid", "rego"),
            documents::constraint("Forbid", "gatekeeper-excused"),
            documents::gatekeeper_mutator("gatekeeper-stamp"),
            documents::expansion_template("jobs"),
            documents::gatekeeper_config(&excluded_after(None)),
        ];
        for stage in STAGES {
            cluster.create_namespace(stage, json!({}));
            all.push(documents::kyverno_exception(stage, "kyverno-excused"));
        }
        apply(cluster, &all);
        Some(Self { engines, fleet })
    }

    fn cluster(&self) -> &Cluster {
        &self.fleet.release.cluster
    }

    fn traffic(&self, is_mutated: bool) -> Load {
        let admin = self.cluster().admin();
        Load::start(2, move || judge(&admin, is_mutated))
    }

    /// Upgrades the chart with one value changed, and rolls the replicas.
    fn enter(&mut self, stage: &str) {
        for template in ["templates/rbac.yaml", "templates/server.yaml"] {
            let objects = self.fleet.release.render_with("follow", follow(stage), template);
            self.cluster().apply(&objects);
        }
        self.fleet.restart();
    }

    /// The last stage, and then the removal of the engines.
    fn replace(&mut self) {
        self.enter("replace");
        self.wait_for_problems(&["kyverno still has", "gatekeeper still has"]);
        assert!(!self.has_written_a_status());
        self.engines.remove(&self.fleet.release.cluster);
        self.wait_for_problems(&[]);
        for (path, _) in WITH_STATUS {
            wait::until(&format!("Tollgate writes {path}"), || self.has_written(path));
        }
        self.statuses();
    }

    /// Adds a policy and deletes an exception of each engine, and sees that Tollgate follows.
    fn change_policies(&self, stage: &str) {
        let cluster = self.cluster();
        let kind = stage[..1].to_uppercase() + &stage[1..];
        let [classic, rego] = ["classic", "rego"].map(|language| format!("{language}-{stage}"));
        match stage {
            "replace" => apply(cluster, &[documents::template(&kind)]),
            _ => self.engines.apply_template(cluster, &kind),
        }
        apply(cluster, &[documents::cluster_policy(&classic), documents::constraint(&kind, &rego)]);
        self.wait_for_denial(stage, "default", &classic, &format!("clusterpolicy.{classic}"));
        self.wait_for_denial(stage, "default", &rego, &format!("{stage}.{rego}"));
        if stage == "replace" {
            wait_for_status(cluster, &format!("{TEMPLATES}/replace"), "/created", true);
            let policy = format!("{CLUSTER_POLICIES}/{classic}");
            wait_for_status(cluster, &policy, "/conditions/0/status", "True");
        }

        for (label, policy) in EXCUSING {
            let before = self.denials(policy);
            try_pod(cluster, stage, label).is(201);
            assert_eq!(self.denials(policy), before, "{policy} at {stage}");
        }
        let exceptions = format!("/apis/kyverno.io/v2/namespaces/{stage}/policyexceptions");
        cluster.delete(&format!("{exceptions}/kyverno-excused")).is(200);
        apply(cluster, &[documents::gatekeeper_config(&excluded_after(Some(stage)))]);
        for (label, policy) in EXCUSING {
            self.wait_for_denial(stage, stage, label, policy);
        }
    }

    /// Waits until Tollgate's own policy denies the pod, and the API server refuses it if it should.
    #[track_caller]
    fn wait_for_denial(&self, stage: &str, namespace: &str, label: &str, policy: &str) {
        let is_refused = stage != "observe" || self.engines.are_real();
        let before = self.denials(policy);
        wait::until(&format!("{policy} denies at {stage}"), || {
            let answer = try_pod(self.cluster(), namespace, label);
            self.denials(policy) > before && is_refusal(&answer, label) == is_refused
        });
    }

    fn denials(&self, policy: &str) -> f64 {
        self.fleet.replicas.iter().map(|each| each.metrics().decisions(policy, "denied")).sum()
    }

    /// Waits until the replicas' health names these problems, or with none given, no problem.
    #[track_caller]
    fn wait_for_problems(&self, fragments: &[&str]) {
        wait::until(&format!("the problems are {fragments:?}"), || {
            let answers = self.fleet.replicas.iter().map(|each| each.probe("/health"));
            let unwell = answers.filter(|answer| answer.status() != 200);
            let problems: String = unwell.map(|answer| answer.text().unwrap()).collect();
            problems.is_empty() == fragments.is_empty()
                && fragments.iter().all(|fragment| problems.contains(fragment))
        });
    }

    fn has_written(&self, path: &str) -> bool {
        let object = self.cluster().get(path).is(200).body;
        let writers = object["metadata"]["managedFields"].as_array().unwrap();
        writers.iter().any(|writer| writer["manager"] == "tollgate")
    }

    fn has_written_a_status(&self) -> bool {
        WITH_STATUS.iter().any(|(path, _)| self.has_written(path))
    }

    /// The status of each kind, once it says that all is well.
    fn statuses(&self) -> [Value; 6] {
        WITH_STATUS.map(|(path, pointer)| {
            wait::for_value(&format!("{path} is ready"), || {
                let status = self.cluster().get(path).body["status"].take();
                let sign = status.pointer(pointer)?;
                [json!("True"), json!(true), json!(1)].contains(sign).then_some(status.clone())
            })
        })
    }
}

fn follow(stage: &str) -> Value {
    json!({"kyverno": stage, "gatekeeper": stage})
}

/// Each stage has a namespace of its name, which is freed until that stage.
fn excluded_after(stage: Option<&str>) -> Vec<String> {
    let done = STAGES.iter().position(|each| Some(*each) == stage).map_or(0, |index| index + 1);
    STAGES[done..].iter().chain(&["gatekeeper-system"]).map(ToString::to_string).collect()
}

fn try_pod(admin: &Admin, namespace: &str, label: &str) -> ApiResponse {
    admin.create(&format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), &documents::pod(label))
}

fn is_refusal(answer: &ApiResponse, label: &str) -> bool {
    answer.status >= 400 && answer.message().contains(&format!("{label} is forbidden"))
}

/// Sends one good pod, and one that breaks each steady validator.
fn judge(admin: &Admin, is_mutated: bool) -> Result<(), Failure> {
    let wrong = |label: &str, answer: ApiResponse| {
        Err(Failure::Call(format!("the pod {label} got {}: {}", answer.status, answer.body)))
    };
    let good = try_pod(admin, "default", "good");
    let is_stamped = STAMPS.iter().all(|stamp| good.body["metadata"]["labels"][stamp] == "yes");
    if good.status != 201 || is_mutated && !is_stamped {
        return wrong("good", good);
    }
    for label in STEADY {
        let bad = try_pod(admin, "default", label);
        if !is_refusal(&bad, label) {
            return wrong(label, bad);
        }
    }
    Ok(())
}

/// A status without what names its writer, and without the differences that the guide lists.
fn what_readers_see(status: &Value) -> Value {
    let condition = |condition: &Value| {
        ["type", "status", "reason", "message"].map(|field| condition[field].clone())
    };
    let cel_conditions = status["conditionStatus"]["conditions"].as_array().into_iter().flatten();
    let configured = cel_conditions.filter(|it| it["type"] == "WebhookConfigured").map(condition);
    let mut pod = status["byPod"][0].clone();
    if let Some(fields) = pod.as_object_mut() {
        // The last is about the ValidatingAdmissionPolicy that Gatekeeper may generate.
        fields
            .retain(|name, _| !["id", "operations", "enforcementPointsStatus"].contains(&&**name));
    }
    json!({
        "conditions": status["conditions"].as_array().map(|all| Vec::from_iter(all.iter().map(condition))),
        "rulecount": status["rulecount"],
        "ready": status["conditionStatus"]["ready"],
        "configured": Vec::from_iter(configured),
        "created": status["created"],
        "pods": status["byPod"].as_array().map(Vec::len),
        "pod": pod,
    })
}
