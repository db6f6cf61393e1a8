//! The builtins for addresses and CIDRs.

use std::net::IpAddr;

use ipnet::{IpAddrRange, IpNet, Ipv4AddrRange, Ipv6AddrRange};
use tollgate_api::review::Fault;

use super::{Builtin, Call, MAX_ITEMS, Term, too_many};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "net.cidr_is_valid" => plain!(|call| call.is(cidr)),
        "net.cidr_expand" => |call| call.text(0).and_then(cidr).map(expanded).transpose(),
        "net.cidr_merge" => |call| Ok(merged(call)),
        "net.cidr_contains_matches" => |call| matches(call).transpose(),
        _ => return None,
    })
}

fn cidr(text: &str) -> Option<IpNet> {
    // The standard library refuses a leading zero in an address, as Go does.
    let (address, length) = text.split_once('/')?;
    Some(IpNet::new(address.parse().ok()?, length.parse().ok()?).ok()?.trunc())
}

fn set_of(items: impl IntoIterator<Item = impl ToString>) -> Term {
    Term::Set(items.into_iter().map(|item| Term::String(item.to_string())).collect())
}

fn expanded(network: IpNet) -> Result<Term, Fault> {
    if u32::from(network.max_prefix_len() - network.prefix_len()) > MAX_ITEMS.ilog2() {
        return Err(too_many("net.cidr_expand"));
    }
    Ok(set_of(match network {
        IpNet::V4(it) => IpAddrRange::from(Ipv4AddrRange::new(it.network(), it.broadcast())),
        IpNet::V6(it) => Ipv6AddrRange::new(it.network(), it.broadcast()).into(),
    }))
}

fn merged(call: &Call) -> Option<Term> {
    // A bare IPv4 address stands for the network of its class.
    let of_class = |address: IpAddr| {
        let IpAddr::V4(bare) = address else { return None };
        IpNet::new(address, [8, 8, 16, 24][usize::from(bare.octets()[0] >> 6)]).ok()
    };
    let network = |item: &&Term| {
        item.as_str().and_then(|text| text.parse().map_or_else(|_| cidr(text), of_class))
    };
    let networks: Vec<_> =
        call.arguments.first()?.items()?.iter().map(network).collect::<Option<_>>()?;
    // OPA leaves a bare address as it was if nothing merges with it.
    let as_given =
        |merged: IpNet| *networks.iter().find(|it| it.trunc() == merged).unwrap_or(&merged);
    Some(set_of(IpNet::aggregate(&networks).into_iter().map(as_given)))
}

fn matches(call: &Call) -> Option<Result<Term, Fault>> {
    let (outer, inner) = (keyed(call.arguments.first()?)?, keyed(call.arguments.get(1)?)?);
    if outer.len() * inner.len() > MAX_ITEMS * 64 {
        return Some(Err(too_many("net.cidr_contains_matches")));
    }
    let address = |text: &str| cidr(text).or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    let inner: Vec<_> =
        inner.iter().map(|(key, text)| Some((key, address(text)?))).collect::<Option<_>>()?;
    let mut pairs = Vec::new();
    for (key, text) in &outer {
        let network = cidr(text)?;
        let within = inner.iter().filter(|(_, each)| network.contains(each));
        pairs.extend(within.map(|(other, _)| Term::Array(vec![key.clone(), (*other).clone()])));
        if pairs.len() > MAX_ITEMS {
            return Some(Err(too_many("net.cidr_contains_matches")));
        }
    }
    Some(Ok(Term::Set(pairs.into_iter().collect())))
}

/// Each address with its index or key. An item may also be an array that starts with the address.
fn keyed(term: &Term) -> Option<Vec<(Term, &str)>> {
    let pairs: Vec<_> = match term {
        Term::String(_) => vec![(term.clone(), term)],
        Term::Array(items) => (0_i64..).map(Term::integer).zip(items).collect(),
        Term::Set(items) => items.iter().map(|item| (item.clone(), item)).collect(),
        Term::Object(members) => members.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => return None,
    };
    let with_text = pairs.into_iter().map(|(key, item)| match item {
        Term::Array(tuple) => Some((key, tuple.first()?.as_str()?)),
        other => Some((key, other.as_str()?)),
    });
    with_text.collect()
}
