//! This module compares registries' hosts with patterns, by the kubelet's rule for pull secrets.

use tollgate_kubernetes::wildcard;

pub(super) const DOCKER_HUB: &str = "docker.io";
const MAX_HOST: usize = 260;

/// Lower case, with one spelling for Docker Hub.
pub fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase() {
        hub if hub == "index.docker.io" || hub == "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        other => other,
    }
}

/// A `*` stays within one label, and the ports must be equal. Both sides must be canonical.
pub fn host_matches(pattern: &str, host: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == host;
    }
    let ((pattern, wanted_port), (host, port)) = (split_port(pattern), split_port(host));
    wanted_port == port
        && pattern.split('.').count() == host.split('.').count()
        && (pattern.split('.').zip(host.split('.')))
            .all(|(glob, label)| wildcard::matches(glob, label))
}

/// Whether this can be granted. The last two labels take no `*`, so a grant names a domain.
pub fn is_host_pattern(pattern: &str) -> bool {
    is_host(&pattern.replace('*', "a")) && pattern.rsplit('.').take(2).all(|it| !it.contains('*'))
}

pub(super) fn is_host(text: &str) -> bool {
    let made_of =
        |text: &str, allowed: fn(u8) -> bool| !text.is_empty() && text.bytes().all(allowed);
    let (host, port) = split_port(text);
    let is_name = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(|it| made_of(it, |c| c.is_ascii_alphanumeric() || c == b'-')),
    };
    text.len() <= MAX_HOST
        && is_name
        && port.is_none_or(|port| made_of(port, |c| c.is_ascii_digit()))
}

fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (text, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stays_in_its_label_and_ports_are_equal() {
        for (pattern, host, matches) in [
            ("*.reg.example", "a.reg.example", true),
            ("*-docker.reg.example:5000", "eu-docker.reg.example:5000", true),
            ("*.reg.example", "reg.example", false),
            ("*.reg.example", "a.b.reg.example", false),
            ("*.reg.example", "a.reg.example.evil", false),
            ("*.reg.example", "a.reg.example:5000", false),
            ("reg.example", "reg.example:5000", false),
        ] {
            assert_eq!(host_matches(pattern, host), matches, "{pattern} {host}");
        }
    }

    #[test]
    fn a_grant_names_a_domain() {
        for pattern in ["localhost", "reg.example:5000", "*.reg.example", "[::1]:5000"] {
            assert!(is_host_pattern(pattern), "{pattern}");
        }
        for pattern in ["", "*", "*.example", "reg.example:*", "reg.example/team", "https://a.b"] {
            assert!(!is_host_pattern(pattern), "{pattern}");
        }
    }
}
