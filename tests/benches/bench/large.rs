//! Pods that are made large, in the two ways that cost policies differently.

use serde_json::json;
use tollgate_tests::review::Review;

pub type Enlarge = fn(&Review, usize) -> Review;

/// The pod with about this many kilobytes of environment variables in its first container.
pub fn with_variables(pod: &Review, kilobytes: usize) -> Review {
    let variable = |number| json!({"name": format!("V{number}"), "value": "x".repeat(475)});
    let mut large = pod.clone();
    large.0["request"]["object"]["spec"]["containers"][0]["env"] =
        (0..2 * kilobytes).map(variable).collect();
    large
}

/// The pod with about this many kilobytes of copies of its first container.
pub fn with_containers(pod: &Review, kilobytes: usize) -> Review {
    let first = &pod.request()["object"]["spec"]["containers"][0];
    let copy = |number| {
        let mut container = first.clone();
        container["name"] = format!("c{number}").into();
        container
    };
    let count = kilobytes * 1000 / first.to_string().len();
    pod.clone().with("object/spec/containers", (0..count).map(copy).collect::<Vec<_>>())
}
