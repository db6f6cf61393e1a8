//! The type checker beside Kubernetes' own, whose verdict is a policy's `status.typeChecking`.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value, json};
use tollgate_tests::cluster::Cluster;
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::process::Process;
use tollgate_tests::{tools, wait};

use super::mutants::{self, Validation};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

/// What Kubernetes flags although it runs, in its words, and how many validations each covers. The
/// counts are exact, so that an excuse cannot come to hide a real miss.
const EXCUSES: [(&str, usize); 6] = [
    // A false warning, given even for the sound validation that reads a container's limits.
    ("undefined field 'limits'", 4),
    // Numbers compare across their types.
    ("applied to '(int, double)'", 2),
    // Any value may be compared with null.
    ("applied to '(string, null)'", 2),
    // A default of another type is simply unequal.
    ("'orValue' applied to 'optional_type(string).", 3),
    // An object is a map at run time.
    ("cannot be range of a comprehension", 2),
    ("'@in' applied to '(string, Deployment", 1),
];

fn admission_policy(name: &str, validations: &[&Validation]) -> Value {
    let mut rule = rule("CREATE", validations[0].group, validations[0].resource);
    // Kubernetes checks nothing under a wildcard.
    rule["apiVersions"] = json!(["v1"]);
    let validations: Vec<_> =
        validations.iter().map(|it| json!({"expression": it.expression})).collect();
    json!({
        "apiVersion": API_VERSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": name},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": validations},
    })
}

/// What Kubernetes says against each validation, when it is created or later in its status.
fn flagged_by_kubernetes(cluster: &Cluster, all: &[Validation]) -> BTreeMap<usize, String> {
    let mut flagged = BTreeMap::new();
    let mut accepted = BTreeMap::<_, Vec<_>>::new();
    for (index, validation) in all.iter().enumerate() {
        let policy = admission_policy("trial", &[validation]);
        let answer = cluster.create(&format!("{POLICIES}?dryRun=All"), &policy);
        if answer.status == 201 {
            accepted.entry(validation.resource).or_default().push(index);
        } else {
            flagged.insert(index, answer.is(422).message().to_owned());
        }
    }
    for (name, indexes) in accepted {
        let validations: Vec<_> = indexes.iter().map(|index| &all[*index]).collect();
        cluster.create(POLICIES, &admission_policy(name, &validations)).is(201);
        let checked = wait::for_value("the policy's types are checked", || {
            cluster.get(&format!("{POLICIES}/{name}")).body["status"].get("typeChecking").cloned()
        });
        for warning in checked["expressionWarnings"].as_array().into_iter().flatten() {
            let place = warning["fieldRef"].as_str().unwrap().split(['[', ']']).nth(1).unwrap();
            let index = indexes[place.parse::<usize>().unwrap()];
            flagged.insert(index, warning["warning"].as_str().unwrap().to_owned());
        }
    }
    flagged
}

/// A load stops at its first error, so what may not compile is loaded alone. The rest are loaded
/// together as Kubernetes' own policies, whose findings are warnings.
fn flagged_by_tollgate(
    all: &[Validation],
    may_not_compile: impl Fn(usize) -> bool,
) -> BTreeSet<usize> {
    let mut flagged = BTreeSet::new();
    let mut together = Vec::new();
    for (index, it) in all.iter().enumerate() {
        let name = format!("rule-{index}");
        if may_not_compile(index) {
            let rules = json!([rule("CREATE", it.group, it.resource)]);
            let policy = Policy::cel(&name, &it.expression).with("rules", rules);
            let output = super::check(&[policy.with("capabilities", json!({"authorizer": true}))]);
            let is_refused = output.code == Some(2) && output.stderr.trim_end().ends_with('^');
            flagged.extend(is_refused.then_some(index));
        } else {
            together.push(admission_policy(&name, &[it]));
            together.push(json!({
                "apiVersion": API_VERSION,
                "kind": "ValidatingAdmissionPolicyBinding",
                "metadata": {"name": name},
                "spec": {"policyName": name, "validationActions": ["Audit"]},
            }));
        }
    }
    let warnings = super::check_documents(&together, &["--allow-guesses"]).exits(0).stderr;
    let finding = Regex::new(r"policy rule-(\d+) has a finding").unwrap();
    flagged.extend(finding.captures_iter(&warnings).map(|it| it[1].parse::<usize>().unwrap()));
    flagged
}

#[test]
fn nothing_is_missed_that_kubernetes_flags_and_that_cannot_work() {
    if tools::skip_without(&["kube-controller-manager"]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    let mut controller = tools::command("kube-controller-manager");
    controller.arg("--kubeconfig").arg(cluster.kubeconfig()).args([
        "--controllers=validatingadmissionpolicy-status-controller",
        "--leader-elect=false",
        "--secure-port=0",
    ]);
    let _controller = Process::spawn(controller);

    let mut all = mutants::sound();
    let sound = all.len();
    all.extend(mutants::generate(24, 700));
    let flagged = flagged_by_kubernetes(&cluster, &all);
    // Tollgate alone refuses a bad literal for `cidr` or `quantity`.
    let refused = flagged_by_tollgate(&all, |index| {
        flagged.get(&index).is_some_and(|why| why.contains("is invalid"))
            || ["cidr('", "quantity('"].iter().any(|it| all[index].expression.contains(it))
    });
    assert_eq!(refused.range(..sound).next(), None, "a sound validation has a finding");
    let mut excused = [0; EXCUSES.len()];
    for (index, why) in flagged.iter().filter(|(index, _)| !refused.contains(index)) {
        let excuse = EXCUSES.iter().position(|(words, _)| why.contains(words));
        excused[excuse.unwrap_or_else(|| panic!("missed {}: {why}", all[*index].expression))] += 1;
    }
    assert_eq!(excused, EXCUSES.map(|(_, count)| count));
    let ours_alone = refused.iter().filter(|index| !flagged.contains_key(index));
    let ours_alone: Vec<_> = ours_alone.map(|index| &all[*index].expression).collect();
    assert_eq!(ours_alone, ["object.spec.externalIPs.all(a, isIP(a) && cidr('2').containsIP(a))"]);
    println!("of {}, Kubernetes flags {} and Tollgate {}", all.len(), flagged.len(), refused.len());
    assert!(flagged.len() > 500);
}
