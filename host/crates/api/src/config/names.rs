//! This module checks names and labels by Kubernetes' rules, and recognises reserved paths.
//!
//! The API server refuses a whole webhook configuration for one bad name, so each is checked when
//! its policy loads.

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

/// Whether `text` is an RFC 1123 label, as the name of a namespace or a Service must be.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

pub(super) fn is_label_key(text: &str) -> bool {
    let (prefix, name) =
        text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_dns_word))
        && !name.is_empty()
        && is_label_value(name)
}

pub(super) fn is_label_value(text: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || INNER.contains(&c))
        && text.trim_matches(INNER) == text
}

pub(super) fn is_dns_word(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && text.trim_matches('-') == text
}

pub(super) fn is_namespace_glob(text: &str) -> bool {
    let shortest_match = text.replace('?', "a").replace('*', "");
    shortest_match.len() <= 63 && is_dns_word(&text.replace(['*', '?'], "a"))
}
