//! Which rules coverage counts, and when each is covered.

use serde_json::json;
use tollgate_rego::admission;

use crate::support::{Cluster, judge};

const SOURCE: &str = r#"package names
name := input.review.object.name
violation[{"msg": "named"}] { print("once"); name == input.parameters.name }
violation[{"msg": input.review.missing}] { true }
violation[it] { found[it] }
found[{"msg": "x"}] { name == "x" } {
  name == "y" }
unused[{"msg": "never heard"}] { true }"#;

#[test]
fn a_rule_is_covered_only_if_it_can_reach_the_verdict() {
    let settings =
        json!({"version": "v0", "source": SOURCE, "parameters": {"name": "a"}}).to_string();
    let lines: Vec<_> =
        admission::list_checks(&settings).unwrap().iter().map(|it| it.line).collect();
    assert_eq!(lines, [3, 4, 5, 6, 7, 8]);
    for (policy, name, wanted) in [
        (r#"{"coverage": true}"#, "a", &[3][..]),
        (r#"{"coverage": true}"#, "x", &[5, 6]),
        (r#"{"coverage": true}"#, "y", &[5, 7]),
        (r#"{"coverage": true}"#, "z", &[]),
        ("{}", "a", &[]),
    ] {
        let prepared = admission::prepare(&settings, policy).unwrap();
        let cluster = Cluster::default();
        let verdict = judge(&prepared, &json!({"object": {"name": name}}), &cluster).unwrap();
        assert_eq!(verdict.allowed, name == "z");
        let failed: Vec<_> = cluster.failures.take().into_iter().map(|it| lines[it]).collect();
        assert_eq!(failed, wanted, "{name} under {policy}");
        assert_eq!(cluster.printed.take(), ["once"]);
    }
}
