//! A registry's name is `host[:port]`, and one registry can have many spellings.

use super::{is_path_component, made_of};

pub const DOCKER_HUB: &str = "docker.io";
/// The host that answers for Docker Hub.
pub const DOCKER_HUB_API: &str = "registry-1.docker.io";
const DOCKER_HUB_NAMES: [&str; 4] =
    [DOCKER_HUB, DOCKER_HUB_API, "index.docker.io", "registry.hub.docker.com"];
/// The longest name in DNS, and a port.
const MAX_REGISTRY: usize = 260;

pub fn is_docker_hub(registry: &str) -> bool {
    let (host, port) = split_port(registry);
    port.is_none_or(is_https_port)
        && DOCKER_HUB_NAMES.iter().any(|name| name.eq_ignore_ascii_case(host))
}

/// The spelling in which registries are compared: in lower case, without the port 443, and with one
/// name for Docker Hub.
pub fn canonical_host(registry: &str) -> String {
    if is_docker_hub(registry) {
        return DOCKER_HUB.into();
    }
    let (host, port) = split_port(registry);
    let mut canonical = host.to_ascii_lowercase();
    if let Some(port) = port.filter(|port| !is_https_port(port)) {
        canonical.push(':');
        canonical.push_str(port.trim_start_matches('0'));
    }
    canonical
}

/// Whether a reference's first component is a registry, and not an account on Docker Hub.
pub fn names_a_registry(component: &str) -> bool {
    component == "localhost"
        || component.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

/// Whether this is a well-formed `host[:port]`.
pub fn is_registry(registry: &str) -> bool {
    let is_label = |label: &str| {
        made_of(label, |c| c.is_ascii_alphanumeric() || *c == b'-')
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    let (host, port) = split_port(registry);
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(ipv6) => made_of(ipv6, |c| c.is_ascii_hexdigit() || *c == b':'),
        None => host.split('.').all(is_label),
    };
    let has_valid_port = port.is_none_or(|port| made_of(port, u8::is_ascii_digit));
    // The grammar has no underscore in a host. Runtimes still take one wherever the whole name is
    // also a valid path.
    registry.len() <= MAX_REGISTRY && ((is_host && has_valid_port) || is_path_component(registry))
}

pub(super) fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

fn is_https_port(port: &str) -> bool {
    port.trim_start_matches('0') == "443"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_registry_has_one_canonical_spelling() {
        for (written, canonical) in [
            ("Index.Docker.IO", "docker.io"),
            ("registry-1.docker.io:443", "docker.io"),
            ("registry.hub.docker.com", "docker.io"),
            ("index.docker.io:5000", "index.docker.io:5000"),
            ("Example.com:0443", "example.com"),
            ("example.com:05000", "example.com:5000"),
            ("[::A]", "[::a]"),
            ("[::1]:443", "[::1]"),
        ] {
            assert_eq!(canonical_host(written), canonical);
        }
    }
}
