//! Folders of small cases, each of which `tollgate check` must judge as the folder says.
//!
//! A case has `policy.yaml`, `object.yaml`, `expect.json` and perhaps `context.yaml`.
//!
//! | Key of `expect.json` | Meaning |
//! |---|---|
//! | `report`, `why` | Where it was seen, and the reason |
//! | `args` | More arguments for `check` |
//! | `allowed` | The verdict for each object. None may be a fault. |
//! | `patched` | Values in the last object after mutation, by JSON Pointer. Null means absent. |
//! | `loads: false` | The policy is refused at load |
//! | `refusal` | Text that the refusal must hold |
//! | `judged: false` | No policy runs, which otherwise fails the case |

use std::fs;

use serde_json::Value;

use crate::{cli::Tollgate, paths};

/// Defines a test for each case of a folder. `a_b` stands for the case `a-b`.
#[macro_export]
macro_rules! cases {
    ($folder:literal: $($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            $crate::cases::run($folder, stringify!($name));
        }
    )*};
}

/// `folder` is relative to the repository. The binary gets an empty PATH.
pub fn run(folder: &str, name: &str) {
    let folder = paths::root(folder).join(name.replace('_', "-"));
    let expected: Value =
        serde_json::from_slice(&fs::read(folder.join("expect.json")).unwrap()).unwrap();
    let why = &expected["why"];
    let mut check = Tollgate::new("check").env("PATH", "").flag("-o", "json");
    check = check.flag("-p", folder.join("policy.yaml"));
    if folder.join("context.yaml").exists() {
        check = check.flag("--context", folder.join("context.yaml"));
    }
    for argument in expected["args"].as_array().into_iter().flatten() {
        check = check.arg(argument.as_str().unwrap());
    }
    let output = check.arg(folder.join("object.yaml")).run();
    if expected["loads"] == false {
        let refusal = output.exits(2).stderr;
        crate::assert_contains!(refusal, "policy.yaml", expected["refusal"].as_str().unwrap_or(""));
        return;
    }

    let is_all_allowed = expected["allowed"].as_array().unwrap().iter().all(|it| it == true);
    let output = output.exits(i32::from(!is_all_allowed)).json();
    let results = output["results"].as_array().unwrap();
    let allowed: Value = results.iter().map(|result| result["allowed"].clone()).collect();
    assert_eq!(allowed, expected["allowed"], "{why}: {output}");
    let verdicts: Vec<_> =
        results.iter().flat_map(|it| it["verdicts"].as_array().unwrap()).collect();
    assert_eq!(verdicts.is_empty(), expected["judged"] == false, "whether none ran: {output}");
    assert!(verdicts.iter().all(|verdict| verdict["outcome"] != "fault"), "{output}");
    for (pointer, value) in expected["patched"].as_object().into_iter().flatten() {
        let found = results.last().unwrap()["object"].pointer(pointer);
        assert_eq!(found.unwrap_or(&Value::Null), value, "{pointer}: {why}: {output}");
    }
}
