//! This module recognises the names and paths that Tollgate reserves.

use tollgate_kubernetes::names::{is_dns_label, is_dns_word};

/// The prefix of the paths of webhook entries that several policies share.
pub const SHARED_PATHS: &str = "/entries/";

/// The user in whose name `tollgate audit` judges stored objects.
pub const AUDIT_USER: &str = "system:tollgate:audit";
/// The prefix of the paths of the entries that serve NamespacedPolicies.
pub const TEAM_PATHS: &str = "/entries/team-";

/// The namespace of a NamespacedPolicy, whose full name is `NAMESPACE/NAME`. No other policy's name
/// holds a slash, so a team cannot take a cluster policy's name.
pub fn team_of(policy: &str) -> Option<&str> {
    policy.split_once('/').map(|(namespace, _)| namespace).filter(|it| is_dns_label(it))
}

/// Whether `path` starts with `/entries/PHASE/DIGEST`.
pub fn is_shared_path(path: &str) -> bool {
    let digest = path.strip_prefix(SHARED_PATHS).and_then(|rest| rest.split('/').nth(1));
    digest.is_some_and(|digest| digest.len() == 16 && digest.chars().all(|c| c.is_ascii_hexdigit()))
}

pub(super) fn is_namespace_glob(text: &str) -> bool {
    let shortest_match = text.replace('?', "a").replace('*', "");
    shortest_match.len() <= 63 && is_dns_word(&text.replace(['*', '?'], "a"))
}
