//! The libraries for IP addresses, CIDR ranges and URLs.

use std::collections::BTreeMap;
use std::net::IpAddr;

use tollgate_go::url;

use super::{Function, function, overloads, scanned};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::scalar;
use crate::scalar::network::{self, parse_ip};
use crate::value::Value::{self, *};

pub const FUNCTIONS: &[Function] = &[
    function(
        "ip",
        1..=1,
        overloads!(cx; [String(text)] => Ip(cx.arena.alloc(parse_ip(scanned(cx, text)?)?))),
    ),
    function(
        "isIP",
        1..=1,
        overloads!(cx; [String(text)] => Bool(parse_ip(scanned(cx, text)?).is_ok())),
    ),
    function(
        "ip.isCanonical",
        1..=1,
        overloads!(cx;
            [String(text)] => Bool(parse_ip(scanned(cx, text)?)?.to_string() == scanned(cx, text)?),
        ),
    ),
    function(
        ".family",
        1..=1,
        overloads!(cx costs 1; [Ip(ip)] => Int(if ip.is_ipv4() { 4 } else { 6 })),
    ),
    function(".isUnspecified", 1..=1, |cx, of| test(cx, of, |ip| ip.is_unspecified())),
    function(".isLoopback", 1..=1, |cx, of| test(cx, of, |ip| ip.is_loopback())),
    function(".isLinkLocalMulticast", 1..=1, |cx, of| {
        test(cx, of, network::is_link_local_multicast)
    }),
    function(".isLinkLocalUnicast", 1..=1, |cx, of| test(cx, of, network::is_link_local_unicast)),
    function(".isGlobalUnicast", 1..=1, |cx, of| test(cx, of, network::is_global_unicast)),
    function(
        "cidr",
        1..=1,
        overloads!(cx;
            [String(text)] => Cidr(cx.arena.alloc(scalar::Cidr::parse(scanned(cx, text)?)?)),
        ),
    ),
    function(
        "isCIDR",
        1..=1,
        overloads!(cx;
            [String(text)] => Bool(scalar::Cidr::parse(scanned(cx, text)?).is_ok()),
        ),
    ),
    function(
        ".containsIP",
        2..=2,
        overloads!(cx costs 1;
            [Cidr(range), Ip(ip)] => Bool(range.contains(*ip)),
            [Cidr(range), String(text)] => Bool(range.contains(parse_ip(scanned(cx, text)?)?)),
        ),
    ),
    function(
        ".containsCIDR",
        2..=2,
        overloads!(cx costs 3;
            [Cidr(range), Cidr(inner)] => covers(*range, *inner),
            [Cidr(range), String(text)] => covers(*range, scalar::Cidr::parse(scanned(cx, text)?)?),
        ),
    ),
    function(".ip", 1..=1, overloads!(cx costs 1; [Cidr(range)] => Ip(&range.ip))),
    function(
        ".masked",
        1..=1,
        overloads!(cx costs 1; [Cidr(range)] => Cidr(cx.arena.alloc(range.masked()))),
    ),
    function(
        ".prefixLength",
        1..=1,
        overloads!(cx costs 1; [Cidr(range)] => Int(range.prefix.into())),
    ),
    function(
        "url",
        1..=1,
        overloads!(cx;
            [String(text)] => Url(cx.arena.alloc(parse_url(scanned(cx, text)?)?)),
        ),
    ),
    function(
        "isURL",
        1..=1,
        overloads!(cx costs 1; [String(text)] => {
            cx.reserve(text.len())?;
            Bool(url::Url::parse_request(text).is_ok())
        }),
    ),
    function(".getScheme", 1..=1, overloads!(cx costs 1; [Url(url)] => cx.string(&url.scheme())?)),
    function(".getHost", 1..=1, overloads!(cx costs 1; [Url(url)] => cx.string(&url.host())?)),
    function(
        ".getHostname",
        1..=1,
        overloads!(cx costs 1; [Url(url)] => cx.string(&url.hostname())?),
    ),
    function(".getPort", 1..=1, overloads!(cx costs 1; [Url(url)] => String(url.port()))),
    function(
        ".getEscapedPath",
        1..=1,
        overloads!(cx costs 1; [Url(url)] => cx.string(&url.escaped_path())?),
    ),
    function(".getQuery", 1..=1, overloads!(cx costs 1; [Url(url)] => query(cx, url)?)),
];

fn test<'a>(cx: &Context, arguments: &[Value], holds: fn(IpAddr) -> bool) -> Result<Value<'a>> {
    let [Ip(ip)] = *arguments else { return Err(Error::overload()) };
    cx.charge(1).map(|()| Bool(holds(*ip)))
}

fn covers<'a>(outer: scalar::Cidr, inner: scalar::Cidr) -> Value<'a> {
    Bool(outer.prefix <= inner.prefix && outer.contains(inner.ip))
}

/// Kubernetes checks the text as a request's URI, and then parses it with its fragment.
fn parse_url(text: &str) -> Result<url::Url<'_>> {
    url::Url::parse_request(text).and_then(|_| url::Url::parse(text)).map_err(|why| {
        Error::invalid(format_args!("URL parse error during conversion from string: {why}"))
    })
}

fn query<'a>(cx: &Context<'a>, url: &url::Url) -> Result<Value<'a>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in url.query_pairs() {
        grouped.entry(key).or_default().push(cx.string(&value)?);
    }
    let entries = grouped.iter().map(|(key, values)| Ok((cx.string(key)?, cx.list(values)?)));
    cx.map(&entries.collect::<Result<Vec<_>>>()?).map(Map)
}
