//! Policies whose verdict once differed between `check` and a cluster. Each folder of `cases/` has
//! the policy, the objects, and what a cluster says of them.

use std::fs;

use serde_json::Value;
use tollgate_tests::{cli::Tollgate, paths};

fn run(name: &str) {
    let folder = paths::root("tests/tests/model/sent/cases").join(name.replace('_', "-"));
    let expected: Value =
        serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
    let mut check =
        Tollgate::new("check").flag("-p", folder.join("policy.yaml")).flag("-o", "json");
    if folder.join("context.yaml").exists() {
        check = check.flag("--context", folder.join("context.yaml"));
    }
    let is_all_allowed = expected["allowed"].as_array().unwrap().iter().all(|it| it == true);
    let output =
        check.arg(folder.join("object.yaml")).run().exits(i32::from(!is_all_allowed)).json();
    let results = output["results"].as_array().unwrap();
    let allowed: Value = results.iter().map(|result| result["allowed"].clone()).collect();
    assert_eq!(allowed, expected["allowed"], "{}: {output}", expected["why"]);
    let verdicts = results.iter().flat_map(|result| result["verdicts"].as_array().unwrap());
    assert!(verdicts.clone().count() > 0, "no policy ran: {output}");
    assert!(verdicts.clone().all(|verdict| verdict["outcome"] != "fault"), "{output}");
    for (pointer, value) in expected["patched"].as_object().into_iter().flatten() {
        assert_eq!(results[0]["object"].pointer(pointer), Some(value));
    }
}

macro_rules! cases {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            run(stringify!($name));
        }
    )*};
}

cases! {
    built_in_defaults,
    cluster_object_with_namespace,
    crd_defaults,
    defaults_between_mutations,
    duplicate_key,
    empty_values,
    kustomization_among_policies,
    namespace_name_label,
    null_fields,
    quantity_as_number,
    rendered_chart,
    request_options,
    secret_stringdata,
    template_without_metadata,
}
