//! A `Guard` keeps a client from the addresses inside a network.
//!
//! Under a grant that is a pattern, whoever writes an image chooses the host that is called. That
//! host's DNS, redirects and token service must not lead to what only the server can reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tollgate_kubernetes::image::{canonical_host, host_matches, is_host_pattern};
use url::{Host, Url};

use super::client::authority;
use crate::RegistryError;

/// The IPv4 networks that do not lead to the internet, as an address and the length of its prefix.
const NOT_PUBLIC: [(Ipv4Addr, u32); 11] = [
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    // Carriers' NAT, which many clusters use for pods.
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    // Azure's platform services.
    (Ipv4Addr::new(168, 63, 129, 16), 32),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    // Multicast, and the reserved block after it.
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// The clouds' services for a machine that are not link-local: Alibaba's, Azure's, AWS's and Google's.
const CLOUD_METADATA: [IpAddr; 5] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V4(Ipv4Addr::new(168, 63, 129, 16)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// One value of `--private-registry`.
#[derive(Clone, Debug)]
pub enum PrivateRegistry {
    /// A canonical `host[:port]`, or a pattern of them.
    Hosts(String),
    Network(IpNet),
}

impl FromStr for PrivateRegistry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            hosts if is_host_pattern(hosts) => Ok(Self::Hosts(canonical_host(hosts))),
            network => network.parse().map(Self::Network).map_err(|_| {
                "give HOST[:PORT], a pattern such as *.corp.example.com, or a network such as 10.1.0.0/16"
            }),
        }
    }
}

/// What the operator has named. Any other host must have a public address.
#[derive(Clone)]
pub(super) struct Guard {
    named: Arc<[PrivateRegistry]>,
    proxies: Arc<Matcher>,
}

/// Which HTTP client may call a URL.
#[derive(Debug, PartialEq)]
pub(super) enum Route {
    /// The ordinary one, which uses the environment's proxy and connects to any address.
    Ordinary,
    /// One that has the guard as its resolver. It connects to the very addresses that were checked,
    /// so a name cannot change its answer in between.
    Guarded,
}

impl Guard {
    pub fn new(named: Vec<PrivateRegistry>) -> Self {
        Self { named: named.into(), proxies: Arc::new(Matcher::from_system()) }
    }

    /// Fails if the URL is already known to lead to an address that is not allowed.
    pub async fn route(&self, url: &Url) -> Result<Route, RegistryError> {
        if self.names(url) {
            return Ok(Route::Ordinary);
        }
        // An address in a URL never reaches the resolver.
        let addresses = match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            // A proxy resolves the name itself, and may know names that this machine does not. So
            // all that can be checked is what the name means here.
            Some(Host::Domain(name)) if self.is_proxied(url) => {
                look_up(name).await.unwrap_or_default()
            }
            _ => return Ok(Route::Guarded),
        };
        match addresses.into_iter().find(|address| !self.allows(*address)) {
            Some(address) => Err(RegistryError::Unreachable(refusal(authority(url), address))),
            None => Ok(Route::Ordinary),
        }
    }

    fn names(&self, url: &Url) -> bool {
        let host = canonical_host(authority(url));
        self.named.iter().any(|named| match named {
            PrivateRegistry::Hosts(pattern) => host_matches(pattern, &host),
            PrivateRegistry::Network(_) => false,
        })
    }

    fn allows(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let holds = |named: &PrivateRegistry| match named {
            PrivateRegistry::Network(network) => network.contains(&address),
            PrivateRegistry::Hosts(_) => false,
        };
        is_public(address) || self.named.iter().any(holds)
    }

    fn is_proxied(&self, url: &Url) -> bool {
        url.as_str().parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some())
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = look_up(name.as_str()).await?;
            sockets(found, |address| guard.allows(address))
                .map_err(|address| refusal(name.as_str(), address).into())
        })
    }
}

/// Resolves the name of a granted service. Whoever owns that name, such as a team with an
/// ExternalName Service, must not point it at the server's own ports or at its cloud's metadata.
/// A grant may still give such an address itself, which never reaches a resolver.
pub(crate) struct ServiceResolver;

impl Resolve for ServiceResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let name = name.as_str();
            sockets(look_up(name).await?, |address| may_be_a_service(name, address)).map_err(
                |address| {
                    format!("{name} has the local address {address}; grant that address itself")
                        .into()
                },
            )
        })
    }
}

fn may_be_a_service(name: &str, address: IpAddr) -> bool {
    match address.to_canonical() {
        address if address.is_loopback() => name == "localhost",
        address if address.is_unspecified() || CLOUD_METADATA.contains(&address) => false,
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    }
}

/// The addresses that are allowed. If there are only others, the error is one of those.
fn sockets(found: Vec<IpAddr>, allows: impl Fn(IpAddr) -> bool) -> Result<Addrs, IpAddr> {
    let (allowed, refused): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| allows(*it));
    match refused.first().filter(|_| allowed.is_empty()) {
        Some(address) => Err(*address),
        // The client puts the URL's port in place of zero.
        None => Ok(Box::new(allowed.into_iter().map(|address| SocketAddr::new(address, 0)))),
    }
}

async fn look_up(name: &str) -> std::io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.map(|socket| socket.ip()).collect())
}

fn refusal(host: &str, address: IpAddr) -> String {
    format!("{host} has the private address {address}, and --private-registry names neither")
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let holds = |(network, prefix): &(Ipv4Addr, u32)| {
        (address.to_bits() ^ network.to_bits()) >> (32 - prefix) == 0
    };
    !NOT_PUBLIC.iter().any(holds)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)))
        }
        // Teredo is a tunnel to any IPv4 address.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

/// These only decide. None of them connects to anything, or looks a name up.
#[cfg(test)]
mod tests {
    use super::*;

    fn guard(named: &[&str]) -> Guard {
        Guard {
            named: named.iter().map(|text| text.parse().unwrap()).collect(),
            proxies: Arc::new(Matcher::builder().build()),
        }
    }

    #[test]
    fn only_the_internets_addresses_are_allowed() {
        let private = "0.0.0.0 10.255.0.1 100.64.0.1 100.127.255.255 127.0.0.2 168.63.129.16 \
            169.254.0.1 172.16.0.1 172.31.255.255 192.0.0.1 192.168.0.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 \
            2002:a00:1:: 2001::1 fd00::1 fe80::1 fec0::1 ff02::1";
        let public = "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 \
            203.0.113.1 223.255.255.255 ::ffff:203.0.113.1 64:ff9b::203.0.113.1 2001:db8::1";
        let guard = guard(&[]);
        for (addresses, is_allowed) in [(private, false), (public, true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(guard.allows(address.parse().unwrap()), is_allowed, "{address}");
            }
        }
    }

    #[tokio::test]
    async fn a_url_is_called_only_if_it_is_named_or_can_be_checked() {
        let guard = guard(&["*.Corp.example", "10.9.9.9:5000", "10.1.0.0/16"]);
        for (url, route) in [
            ("https://a.corp.example/v2/", Some(Route::Ordinary)),
            ("https://a.corp.example:8443/", Some(Route::Guarded)),
            ("https://other.example/", Some(Route::Guarded)),
            ("https://203.0.113.1/", Some(Route::Ordinary)),
            ("https://10.9.9.9:5000/", Some(Route::Ordinary)),
            ("https://10.1.2.3:1/", Some(Route::Ordinary)),
            ("https://10.9.9.9:5001/", None),
            ("https://10.2.0.1/", None),
            ("https://a.corp.example@10.2.0.1/", None),
            ("https://0x7f.1/", None),
            ("https://2130706433/", None),
            ("https://[::ffff:7f00:1]/", None),
        ] {
            assert_eq!(guard.route(&url.parse().unwrap()).await.ok(), route, "{url}");
        }
    }

    #[test]
    fn a_services_name_may_lead_into_the_cluster_but_not_to_the_machine() {
        let local = "0.0.0.0 127.0.0.1 ::1 ::ffff:127.0.0.1 169.254.0.1 fe80::1 168.63.129.16";
        for (addresses, is_allowed) in [(local, false), ("10.96.0.7 fd00::7 203.0.113.1", true)] {
            for address in addresses.split_whitespace() {
                let may_be = may_be_a_service("a.shop.svc", address.parse().unwrap());
                assert_eq!(may_be, is_allowed, "{address}");
            }
        }
        assert!(may_be_a_service("localhost", Ipv4Addr::LOCALHOST.into()));
    }

    #[test]
    fn a_flag_that_names_nothing_is_refused() {
        for text in ["", "*", "https://reg.example", "reg.example/team", "10.0.0.0/33"] {
            assert!(text.parse::<PrivateRegistry>().is_err(), "{text}");
        }
    }
}
