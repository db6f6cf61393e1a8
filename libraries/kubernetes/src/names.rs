//! Kubernetes' rules for names and labels.

/// The label that the API server gives every namespace.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Whether `text` is an RFC 1123 label, as the name of a namespace or a Service must be.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) =
        text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(|prefix| prefix.len() <= 253 && prefix.split('.').all(is_dns_word))
        && !name.is_empty()
        && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    const INNER: [char; 3] = ['-', '_', '.'];
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || INNER.contains(&c))
        && text.trim_matches(INNER) == text
}

/// A DNS label of any length.
pub fn is_dns_word(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        && text.trim_matches('-') == text
}
