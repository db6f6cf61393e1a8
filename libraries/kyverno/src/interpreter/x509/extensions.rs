//! The fields that Go derives from a certificate's extensions.

use std::net::IpAddr;

use tollgate_cel::Value::{Bool, Int, Null};

use super::der::{BOOLEAN, Element, INTEGER, MARKED, MARKED_BYTES, OCTET_STRING, OID};
use super::fields::Fields;

// The tags of the kinds of a general name.
const EMAIL: u8 = MARKED_BYTES + 1;
const DNS: u8 = MARKED_BYTES + 2;
const URI: u8 = MARKED_BYTES + 6;
const ADDRESS: u8 = MARKED_BYTES + 7;

struct Extension<'d> {
    id: Vec<u64>,
    is_critical: bool,
    value: Element<'d>,
}

pub fn describe(list: Element, fields: &mut Fields) -> Option<()> {
    let mut all = Vec::new();
    let mut described = Vec::new();
    for extension in list.children() {
        let mut parts = extension.children();
        let id = parts.of(OID)?;
        let is_critical = parts.of(BOOLEAN).is_some_and(Element::is_true);
        let wrapped = parts.of(OCTET_STRING)?;
        let mut one = fields.inner();
        one.set("Id", fields.identifier(id));
        one.set("Critical", Bool(is_critical));
        one.bytes("Value", wrapped.contents);
        described.push(one.finish());
        let value = wrapped.children().next().unwrap_or_default();
        all.push(Extension { id: id.arcs(), is_critical, value });
    }
    fields.list("Extensions", described);
    fields.set("ExtraExtensions", Null);

    // One that is absent reads as one that is empty.
    let find = |id: &[u64]| all.iter().find(|extension| extension.id == id);
    let value = |id: &[u64]| find(id).map(|extension| extension.value).unwrap_or_default();
    let standard = |last| value(&[2, 5, 29, last]);
    usages(standard(15), standard(37), fields);
    authority(standard(19), fields);
    alternative_names(&Vec::from_iter(standard(17).children()), fields);
    constraints(standard(30), fields);
    let is_critical = find(&[2, 5, 29, 30]).is_some_and(|extension| extension.is_critical);
    fields.set("PermittedDNSDomainsCritical", Bool(is_critical));
    fields.bytes("SubjectKeyId", standard(14).contents);
    let issuer_key = standard(35).children().of(MARKED_BYTES).unwrap_or_default();
    fields.bytes("AuthorityKeyId", issuer_key.contents);

    let policies = standard(32).children().filter_map(|policy| policy.children().of(OID));
    fields.list("PolicyIdentifiers", policies.map(|id| fields.identifier(id)).collect());
    let points =
        standard(31).children().filter_map(|it| it.children().of(MARKED)?.children().of(MARKED));
    let points = Vec::from_iter(points.flat_map(Element::children));
    fields.texts("CRLDistributionPoints", texts(&points, URI));
    for (last, field) in [(1, "OCSPServer"), (2, "IssuingCertificateURL")] {
        let locations = value(&[1, 3, 6, 1, 5, 5, 7, 1, 1]).children().filter_map(|access| {
            let mut parts = access.children();
            let is_it = parts.of(OID)?.arcs() == [1, 3, 6, 1, 5, 5, 7, 48, last];
            parts.next().filter(|_| is_it)
        });
        fields.texts(field, texts(&Vec::from_iter(locations), URI));
    }
    Some(())
}

fn usages(plain: Element, extended: Element, fields: &mut Fields) {
    let bytes = plain.bits().iter().take(2).rev();
    let usage = bytes.fold(0, |usage, byte| usage << 8 | i64::from(byte.reverse_bits()));
    fields.set("KeyUsage", Int(usage & 0x1ff));
    let numbers = extended.children().filter_map(|id| match id.arcs()[..] {
        [2, 5, 29, 37, 0] => Some(Int(0)),
        [1, 3, 6, 1, 5, 5, 7, 3, last @ 1..=9] => Some(Int(last as i64)),
        _ => None,
    });
    fields.list("ExtKeyUsage", numbers.collect());
}

fn authority(constraints: Element, fields: &mut Fields) {
    let is_given = !constraints.whole.is_empty();
    let mut parts = constraints.children();
    fields.set("BasicConstraintsValid", Bool(is_given));
    fields.set("IsCA", Bool(parts.of(BOOLEAN).is_some_and(Element::is_true)));
    let longest = parts.of(INTEGER).map(Element::low_bits);
    fields.set("MaxPathLen", Int(longest.unwrap_or(if is_given { -1 } else { 0 })));
    fields.set("MaxPathLenZero", Bool(longest == Some(0)));
}

fn alternative_names(names: &[Element], fields: &mut Fields) {
    fields.texts("DNSNames", texts(names, DNS));
    fields.texts("EmailAddresses", texts(names, EMAIL));
    let addresses = names.iter().filter(|name| name.tag == ADDRESS);
    fields.texts("IPAddresses", addresses.filter_map(|name| address(name.contents)).collect());
}

fn constraints(constraints: Element, fields: &mut Fields) {
    let mut parts = constraints.children();
    let sides = [
        [
            "PermittedDNSDomains",
            "PermittedEmailAddresses",
            "PermittedURIDomains",
            "PermittedIPRanges",
        ],
        ["ExcludedDNSDomains", "ExcludedEmailAddresses", "ExcludedURIDomains", "ExcludedIPRanges"],
    ];
    for (tag, [domains, emails, uris, networks]) in (MARKED..).zip(sides) {
        let subtrees = parts.of(tag).unwrap_or_default().children();
        let names = Vec::from_iter(subtrees.filter_map(|subtree| subtree.children().next()));
        fields.texts(domains, texts(&names, DNS));
        fields.texts(emails, texts(&names, EMAIL));
        fields.texts(uris, texts(&names, URI));
        let ranges = names.iter().filter(|name| name.tag == ADDRESS).filter_map(|name| {
            let (start, mask) = name.contents.split_at(name.contents.len() / 2);
            let mut range = fields.inner();
            range.text("IP", &address(start)?);
            range.bytes("Mask", mask);
            Some(range.finish())
        });
        fields.list(networks, ranges.collect());
    }
}

fn texts(names: &[Element], tag: u8) -> Vec<String> {
    names.iter().filter(|name| name.tag == tag).map(|name| name.text()).collect()
}

fn address(bytes: &[u8]) -> Option<String> {
    let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let address = short.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?;
    Some(address.to_canonical().to_string())
}
