//! The builtins for addresses and CIDRs.

use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};

use crate::{Builtin, Call, Term};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "net.cidr_is_valid" => plain!(|call| call.parses(cidr)),
        "net.cidr_contains" | "net.cidr_overlap" => {
            plain!(|call| cidr(call.text(0)?)?.contains(&cidr_or_address(call.text(1)?)?))
        }
        "net.cidr_intersects" => {
            plain!(|call| { intersect(cidr(call.text(0)?)?, cidr(call.text(1)?)?) })
        }
        "net.cidr_expand" => |call| Ok(call.text(0).and_then(cidr).map(expanded)),
        "net.cidr_merge" => |call| Ok(merged(call)),
        "net.cidr_contains_matches" => |call| Ok(matches(call)),
        _ => return None,
    })
}

/// As in Go, IPv4 addresses that are written as IPv6 count as IPv4.
fn cidr(text: &str) -> Option<IpNet> {
    const MAPPED_BITS: u8 = 96;
    // The standard library refuses a leading zero in an address, as Go does.
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    let network = IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc();
    match network.addr().to_canonical() {
        plain if plain == network.addr() => Some(network),
        mapped => IpNet::new(mapped, network.prefix_len().checked_sub(MAPPED_BITS)?).ok(),
    }
}

fn cidr_or_address(text: &str) -> Option<IpNet> {
    text.parse().map_or_else(|_| cidr(text), |address: IpAddr| Some(address.to_canonical().into()))
}

fn intersect(first: IpNet, second: IpNet) -> bool {
    first.contains(&second) || second.contains(&first)
}

fn set_of<'a>(items: impl IntoIterator<Item = impl ToString>) -> Term<'a> {
    // An address range knows its length, and reserving for billions would panic. Growing meets the
    // memory limit, which says what went wrong.
    let mut texts = Vec::new();
    items.into_iter().for_each(|item| texts.push(Term::from(item.to_string())));
    Term::Set(texts.into_iter().collect())
}

fn expanded<'a>(network: IpNet) -> Term<'a> {
    set_of(match network {
        IpNet::V4(it) => IpAddrRange::from(Ipv4AddrRange::new(it.network(), it.broadcast())),
        IpNet::V6(it) => Ipv6AddrRange::new(it.network(), it.broadcast()).into(),
    })
}

fn merged<'a>(call: &Call) -> Option<Term<'a>> {
    // A bare IPv4 address stands for the network of its class.
    let of_class = |address: IpAddr| {
        let IpAddr::V4(bare) = address else { return None };
        IpNet::new(address, [8, 8, 16, 24][usize::from(bare.octets()[0] >> 6)]).ok()
    };
    let network = |item: &Term| {
        item.as_str().and_then(|text| text.parse().map_or_else(|_| cidr(text), of_class))
    };
    let networks: Vec<_> =
        call.arguments.first()?.items()?.iter().map(network).collect::<Option<_>>()?;
    // OPA leaves a bare address as it was if nothing merges with it.
    let as_given = |merged: IpNet| {
        let mut within = networks.iter().filter(|it| merged.contains(*it));
        match (within.next(), within.next()) {
            (Some(only), None) => *only,
            _ => merged,
        }
    };
    Some(set_of(IpNet::aggregate(&networks).into_iter().map(as_given)))
}

/// The keys of each pair of a network of the first argument and one of the second within it.
fn matches<'a>(call: &Call<'a, '_>) -> Option<Term<'a>> {
    let outer = keyed(call.arguments.first()?, cidr)?;
    let inner = keyed(call.arguments.get(1)?, cidr_or_address)?;
    let mut pairs = Vec::new();
    for (key, network) in &outer {
        for (other, _) in inner.iter().filter(|(_, each)| network.contains(each)) {
            pairs.push(Term::Array([key.clone(), other.clone()].into_iter().collect()));
        }
    }
    Some(Term::Set(pairs.into_iter().collect()))
}

/// Each network with its index or key. An item may also be an array that starts with the network.
fn keyed<'a>(term: &Term<'a>, parse: fn(&str) -> Option<IpNet>) -> Option<Vec<(Term<'a>, IpNet)>> {
    let pairs: Vec<_> = match term {
        Term::String(_) => vec![(term.clone(), term)],
        Term::Array(array) => (0..).map(Term::Int).zip(array.items()).collect(),
        Term::Set(set) => set.items().iter().map(|item| (item.clone(), item)).collect(),
        Term::Object(object) => {
            object.entries().iter().map(|(key, it)| (key.clone(), it)).collect()
        }
        _ => return None,
    };
    let parsed = pairs.into_iter().map(|(key, item)| match item {
        Term::Array(tuple) => Some((key, parse(tuple.items().first()?.as_str()?)?)),
        other => Some((key, parse(other.as_str()?)?)),
    });
    parsed.collect()
}
