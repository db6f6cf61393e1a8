//! A shared entry visits only the policies that could match, and must miss none.

use serde_json::{Value, json};
use tollgate_tests::documents::{Policy, rule};
use tollgate_tests::{cli, review::Review, server::Server};

#[test]
fn a_shared_entry_gives_the_denials_of_all_its_policies_own_paths() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut pick = |choices: Value| choices[rng.usize(..choices.as_array().unwrap().len())].clone();
    let rules = ["pods", "nodes", "*"].map(|resource| [rule("*", "*", resource)]);
    let having = |operator| json!({"matchExpressions": [{"key": "a", "operator": operator, "values": ["1", "2"]}]});
    let selectors = json!([{}, {"matchLabels": {"a": "1"}}, {"matchLabels": {"a": "2", "b": "1"}}, having("In"), having("NotIn")]);
    let names: Vec<_> = (10..70).map(|number| format!("p{number}")).collect();
    let policy = |name: &String| {
        Policy::denying(name, "no")
            .with("rules", pick(json!(rules)))
            .with("namespaces", pick(json!([[], [], ["x"], ["x", "y"], ["y*"]])))
            .with("objectSelector", pick(selectors.clone()))
    };
    let policies: Vec<_> = names.iter().map(policy).collect();
    let registered = cli::manifests(&policies).arg("--shared").flag("--service", "a/b").run();
    let registered = registered.exits(0).stdout;
    let mut paths = registered.lines().filter_map(|line| line.trim().strip_prefix("path: "));
    let (Some(shared), None) = (paths.next(), paths.next()) else { panic!("{registered}") };
    let server = Server::with(&policies);
    for _ in 0..40 {
        let labels = json!([{}, {"a": "1"}, {"a": "2", "b": "1"}, {"a": "3"}]);
        let old = json!([null, {"metadata": {"labels": pick(labels.clone())}}]);
        let review = Review::pod()
            .with("resource/resource", pick(json!(["pods", "nodes", "services"])))
            .with("namespace", pick(json!(["", "x", "y", "yes", "z"])))
            .with("object/metadata/labels", pick(labels))
            .with("oldObject", pick(old));
        let own = names.iter().map(|name| server.admit(&format!("/validate/{name}"), &review));
        let denials: Vec<_> = own.filter(|it| !it.allowed).map(|it| it.message).collect();
        assert!(!denials.is_empty());
        assert_eq!(server.admit(shared, &review).message, denials.join("; "));
    }
}
