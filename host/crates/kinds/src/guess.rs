//! What can be said of a kind from its spelling alone.

use tollgate_api::kinds::split;

/// Whether no API server could have this kind. A policy would ignore such an object as an unknown
/// kind, and so allow it.
pub fn is_misspelt(api_version: &str, kind: &str) -> bool {
    let group = split(api_version).0;
    let is_built_in = !group.contains('.') || group == "admission.k8s.io";
    let is_camel_case = kind.starts_with(char::is_uppercase) && kind.contains(char::is_lowercase);
    !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') || (is_built_in && !is_camel_case)
}

/// The English plural, which most CRDs choose.
pub fn plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    let before_y =
        singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'i', 'o', 'u']));
    match before_y {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "x", "z", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => {
            format!("{singular}es")
        }
        None => format!("{singular}s"),
    }
}
