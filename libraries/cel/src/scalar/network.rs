//! IP addresses and CIDR ranges, as strict as Kubernetes: no zones, no leading zeros, and no IPv4
//! address mapped into IPv6.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::error::{Result, invalid};

pub fn parse_ip(text: &str) -> Result<IpAddr> {
    let (address, zone) = text.split_once('%').unwrap_or((text, ""));
    match address.parse() {
        Ok(IpAddr::V6(_)) if !zone.is_empty() => {
            Err(invalid!("IP address {text:?} with zone value is not allowed"))
        }
        Ok(IpAddr::V6(ip)) if ip.to_ipv4_mapped().is_some() => {
            Err(invalid!("IPv4-mapped IPv6 address {text:?} is not allowed"))
        }
        Ok(ip) if address == text => Ok(ip),
        _ => Err(invalid!("IP Address {text:?} parse error during conversion from string")),
    }
}

pub fn is_link_local_unicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

pub fn is_link_local_multicast(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
        IpAddr::V6(ip) => ip.segments()[0] & 0xff0f == 0xff02,
    }
}

/// As in Go, private addresses count as global.
pub fn is_global_unicast(ip: IpAddr) -> bool {
    let special = ip.is_unspecified() || ip.is_loopback() || ip.is_multicast();
    !(special || ip == Ipv4Addr::BROADCAST || is_link_local_unicast(ip))
}

/// An address and a prefix length. The bits after the prefix are kept as they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cidr {
    pub ip: IpAddr,
    pub prefix: u8,
}

impl Cidr {
    pub fn parse(text: &str) -> Result<Self> {
        let failed = |why: &dyn fmt::Display| {
            invalid!("network address parse error during conversion from string: {why}")
        };
        let (ip, digits) = text.rsplit_once('/').ok_or_else(|| failed(&"no '/'"))?;
        let ip = parse_ip(ip).map_err(|error| failed(&error))?;
        let plain = digits == "0" || !digits.starts_with(['0', '+']);
        match digits.parse() {
            Ok(prefix) if plain && prefix <= if ip.is_ipv4() { 32 } else { 128 } => {
                Ok(Self { ip, prefix })
            }
            _ => Err(failed(&"bad prefix length")),
        }
    }

    pub fn masked(self) -> Self {
        let mask = !u128::MAX.checked_shr(self.prefix.into()).unwrap_or(0);
        let ip = match self.ip {
            IpAddr::V4(ip) => Ipv4Addr::from_bits(ip.to_bits() & (mask >> 96) as u32).into(),
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & mask).into(),
        };
        Self { ip, ..self }
    }

    pub fn contains(self, ip: IpAddr) -> bool {
        Self { ip, ..self }.masked() == self.masked()
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.ip, self.prefix)
    }
}
