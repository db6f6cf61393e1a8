//! Patterns of registries, as `spec.capabilities.registries` holds them.

use super::registry::{DOCKER_HUB, canonical_host, is_registry, names_a_registry, split_port};

/// A `*` is any text within one label, and `**` is any text, dots included. The ports must be
/// equal. Letters are compared as they are, so both sides should be in lower case.
pub fn host_matches(pattern: &str, registry: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == registry;
    }
    let (pattern, wanted_port) = split_port(pattern);
    let (host, port) = split_port(registry);
    let host = host.as_bytes();

    // `matched[n]` says whether the pattern so far matches the first n bytes of the host.
    let mut matched = vec![false; host.len() + 1];
    matched[0] = true;
    let mut follows_star = false;
    for wanted in pattern.bytes() {
        if wanted == b'*' {
            for (at, found) in host.iter().enumerate() {
                matched[at + 1] |= matched[at] && (follows_star || *found != b'.');
            }
        } else {
            for (at, found) in host.iter().enumerate().rev() {
                matched[at + 1] = matched[at] && *found == wanted;
            }
            matched[0] = false;
        }
        follows_star = wanted == b'*';
    }
    wanted_port == port && matched[host.len()]
}

/// Whether this is a registry, or a pattern of them. The last two labels take no `*`, so that a
/// pattern always names a domain.
pub fn is_host_pattern(pattern: &str) -> bool {
    is_registry(&pattern.replace('*', "a"))
        && pattern.rsplit('.').take(2).all(|label| !label.contains('*'))
}

/// The narrowest grants for the images that another engine's pattern chooses. In such a pattern
/// `*` is any text and `?` is any one character.
///
/// A grant of `*` does not make the others needless, since only a registry that is named exactly
/// may have a private address.
pub fn grants_for(images: &str) -> Vec<String> {
    let first = images.split('/').next().unwrap_or_default();
    let has_path = images.contains('/');
    let is_host = |text: &str| names_a_registry(text) && is_registry(text);

    let Some(wildcard) = first.find(['*', '?']) else {
        let host = if has_path && is_host(first) { first } else { DOCKER_HUB };
        return vec![canonical_host(host)];
    };
    let hosts = first.replace(['*', '?'], "**");
    if has_path && is_host_pattern(&hosts) {
        return vec![canonical_host(&hosts)];
    }
    // `registry.example.com*` matches hosts in any domain, but is written for this one.
    let stem = first[..wildcard].trim_end_matches(':');
    let meant = is_host(stem).then(|| canonical_host(stem));
    ["*".to_owned()].into_iter().chain(meant).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_in_its_label_and_ports_are_equal() {
        for (pattern, host, matches) in [
            ("*.reg.example", "a.reg.example", true),
            ("*-docker.reg.example:5000", "eu-docker.reg.example:5000", true),
            ("*.reg.example", "reg.example", false),
            ("*.reg.example", "a.b.reg.example", false),
            ("*.reg.example", "a.reg.example.evil", false),
            ("*.reg.example", "a.reg.example:5000", false),
            ("reg.example", "reg.example:5000", false),
            ("**.reg.example", "a.reg.example", true),
            ("**.reg.example", "a.b.reg.example", true),
            ("**.reg.example", "reg.example", false),
            ("**.reg.example", "a.evil-reg.example", false),
            ("**.reg.example", "a.reg.example.evil", false),
            ("**.ecr.*.reg.example", "1.dkr.ecr.eu.reg.example", true),
            ("**.ecr.*.reg.example", "1.dkr.ecr.eu.x.reg.example", false),
        ] {
            assert_eq!(host_matches(pattern, host), matches, "{pattern} {host}");
        }
    }

    #[test]
    fn a_pattern_names_a_domain() {
        for pattern in ["localhost", "reg.example:5000", "**.reg.example", "[::1]:5000"] {
            assert!(is_host_pattern(pattern), "{pattern}");
        }
        for pattern in ["", "*", "*.example", "reg.example:*", "reg.example/team", "https://a.b"] {
            assert!(!is_host_pattern(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_pattern_of_images_is_granted_only_its_hosts() {
        for (images, grants) in [
            ("ghcr.io/team/*", &["ghcr.io"][..]),
            ("Reg.example:5000/app:1", &["reg.example:5000"]),
            ("localhost/*", &["localhost"]),
            ("index.docker.io/*", &["docker.io"]),
            ("team/*", &["docker.io"]),
            ("nginx:1.27", &["docker.io"]),
            ("*.corp.example.com/*", &["**.corp.example.com"]),
            ("eu?.corp.example.com:5000/a", &["eu**.corp.example.com:5000"]),
            ("*.dkr.ecr.*.amazonaws.com/*", &["**.dkr.ecr.**.amazonaws.com"]),
            ("*", &["*"]),
            ("*/app", &["*"]),
            ("*example.com/*", &["*"]),
            ("*.corp.example.com", &["*"]),
            ("reg.example*", &["*", "reg.example"]),
            ("reg.example:*/app", &["*", "reg.example"]),
        ] {
            assert_eq!(grants_for(images), grants, "{images}");
            assert!(grants.iter().all(|grant| *grant == "*" || is_host_pattern(grant)));
        }
    }
}
