//! Kyverno's own server does with each CEL expression what libraries/kyverno expects of Tollgate.

use std::fs;

use serde_json::json;
use tollgate_tests::cluster::Cluster;
use tollgate_tests::kyverno::cel_policy;
use tollgate_tests::peers::{self, Engine, Options};
use tollgate_tests::{paths, wait};

const POLICIES: &str = "/apis/policies.kyverno.io/v1/validatingpolicies";
const CONFIG_MAPS: &str = "/api/v1/namespaces/shop/configmaps";

#[test]
fn the_table_of_cel_expressions_is_what_kyverno_does() {
    if peers::skip_or_isolate(&[Engine::Kyverno]) {
        return;
    }
    let Some(cluster) = Cluster::start() else { return };
    Engine::Kyverno.install(&cluster);
    cluster.create_namespace("shop", json!({}));
    let limits =
        json!({"metadata": {"name": "limits", "labels": {"a": "b"}}, "data": {"most": "1"}});
    cluster.create(CONFIG_MAPS, &limits).is(201);
    cluster.create(CONFIG_MAPS, &json!({"metadata": {"name": "other"}})).is(201);
    let _kyverno = Engine::Kyverno.start(&cluster, Options::default());
    let policy = |name: &str, expression: &str| {
        // The second always fails, so that a denial shows that the policy is in force.
        let validations = json!([
            {"expression": expression, "message": "it is false"},
            {"expression": "false", "message": "it holds"},
        ]);
        let constraints = json!({"objectSelector": {"matchLabels": {"policy": name}}});
        let spec = json!({"validationActions": ["Deny"], "matchConstraints": constraints, "validations": validations});
        cel_policy("ValidatingPolicy", name, "configmaps", spec)
    };
    wait::until("Kyverno checks new policies", || {
        cluster.create(&format!("{POLICIES}?dryRun=All"), &policy("p", "1 +")).status != 201
    });

    let read =
        |name| fs::read_to_string(paths::root("libraries/kyverno/tests").join(name)).unwrap();
    let table = read("cel.txt");
    let mut loaded = Vec::new();
    for (number, line) in table.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
        let (wanted, expression) = line.split_once(' ').unwrap();
        let name = format!("line-{number}");
        let created = cluster.create(POLICIES, &policy(&name, expression));
        assert!(created.status == 201 || wanted == "fails", "{line}: {created:?}");
        loaded.extend((created.status == 201).then_some((name, wanted, line)));
    }
    let data = json!({"n": "3", "pem": read("certificate.pem")});
    for (name, wanted, line) in loaded {
        let object = json!({"metadata": {"name": "a", "labels": {"policy": name}}, "data": data});
        let create = || cluster.create(&format!("{CONFIG_MAPS}?dryRun=All"), &object);
        wait::until("the policy is in force", || create().status != 201);
        let answer = create();
        let sign = if wanted == "holds" { "it holds" } else { " error: " };
        assert!(answer.message().contains(sign), "{line}: {answer:?}");
    }
}
