//! This module gives certificates, requests and keys the fields of Go's types for them, as OPA does.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};
use tollgate_go::url::Url;
use x509_parser::asn1_rs::{Oid, Sequence};
use x509_parser::num_bigint::BigUint;
use x509_parser::prelude::*;

use super::chain::USAGES;
use super::keys;
use crate::Term;
use crate::json::{to_term, with_field};

const SIGNATURES: [(&str, u8); 10] = [
    ("1.2.840.113549.1.1.4", 2),
    ("1.2.840.113549.1.1.5", 3),
    ("1.2.840.113549.1.1.11", 4),
    ("1.2.840.113549.1.1.12", 5),
    ("1.2.840.113549.1.1.13", 6),
    ("1.2.840.10045.4.1", 9),
    ("1.2.840.10045.4.3.2", 10),
    ("1.2.840.10045.4.3.3", 11),
    ("1.2.840.10045.4.3.4", 12),
    ("1.3.101.112", 16),
];
/// RSA-PSS is told apart by its hash.
const PSS_HASHES: [(&str, u8); 3] = [
    ("2.16.840.1.101.3.4.2.1", 13),
    ("2.16.840.1.101.3.4.2.2", 14),
    ("2.16.840.1.101.3.4.2.3", 15),
];

fn bytes(bytes: impl AsRef<[u8]>) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

/// Go writes a list to which nothing was added as null.
fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    Some(items.into_iter().collect()).filter(|all| *all != json!([])).unwrap_or_default()
}

fn arcs(id: &Oid) -> Value {
    id.iter().into_iter().flatten().collect()
}

fn number<'a>(bytes: &[u8]) -> Term<'a> {
    crate::json::number(BigUint::from_bytes_be(bytes).to_string())
}

fn address(bytes: &[u8]) -> Option<String> {
    let address = <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some(address.ok()?.to_canonical().to_string())
}

fn extend(fields: &mut Value, more: Value) {
    if let (Value::Object(fields), Value::Object(more)) = (fields, more) {
        fields.extend(more);
    }
}

pub fn key<'a>(key: &Value) -> Option<Term<'a>> {
    let field = |name: &str| Some(number(&keys::part(key, name)?));
    // Adds those of Go's fields whose numbers the key has.
    let with_numbers = |base: Value, names: &[&str]| {
        let mut described = to_term(base);
        for name in names {
            let own_name = name.to_lowercase().replace("inv", "i");
            if key[&own_name].is_string() {
                described = with_field(&described, name, field(&own_name)?);
            }
        }
        Some(described)
    };
    match (key["kty"].as_str()?, key["d"].is_string()) {
        ("RSA", false) => with_numbers(json!({}), &["N", "E"]),
        ("RSA", true) => {
            let primes = Term::Array([field("p")?, field("q")?].into_iter().collect());
            let precomputed = with_numbers(json!({"CRTValues": []}), &["Dp", "Dq", "Qinv"])?;
            let described =
                with_field(&with_numbers(json!({}), &["N", "E", "D"])?, "Primes", primes);
            Some(with_field(&described, "Precomputed", precomputed))
        }
        ("EC", _) => with_numbers(json!({"Curve": {}}), &["X", "Y", "D"]),
        _ => {
            let seed = keys::part(key, "d").unwrap_or_default();
            Some(to_term(bytes([seed, keys::part(key, "x")?].concat())))
        }
    }
}

/// The JSON of Go's `url.URL`.
fn url(text: &str) -> Option<Value> {
    let url = Url::parse(text).ok()?;
    Some(json!({
        "Scheme": url.scheme(), "Opaque": url.opaque, "User": url.user.map(|_| json!({})),
        "Host": url.host(), "OmitHost": url.omits_host(), "Path": url.path(), "RawPath": url.raw_path(),
        "ForceQuery": url.query == Some(""), "RawQuery": url.query.unwrap_or_default(),
        "Fragment": url.fragment(), "RawFragment": url.raw_fragment(),
    }))
}

fn name(name: &X509Name) -> Value {
    let text = |it: &AttributeTypeAndValue| String::from_utf8_lossy(it.as_slice()).into_owned();
    let all = |arc: u8| {
        name.iter_attributes()
            .filter(move |it| it.attr_type().as_bytes() == [0x55, 4, arc])
            .map(text)
    };
    json!({
        "CommonName": all(3).last().unwrap_or_default(), "SerialNumber": all(5).last().unwrap_or_default(),
        "Country": list(all(6)), "Locality": list(all(7)), "Province": list(all(8)), "StreetAddress": list(all(9)),
        "Organization": list(all(10)), "OrganizationalUnit": list(all(11)), "PostalCode": list(all(17)),
        "Names": list(name.iter_attributes().map(|it| json!({"Type": arcs(it.attr_type()), "Value": text(it)}))),
        "ExtraNames": null,
    })
}

#[derive(Default)]
struct Names<'a> {
    hosts: Vec<&'a str>,
    mail: Vec<&'a str>,
    uris: Vec<&'a str>,
    /// In a constraint, each is followed by its mask.
    addresses: Vec<&'a [u8]>,
}

impl<'a> Names<'a> {
    fn of(all: impl IntoIterator<Item = &'a GeneralName<'a>>) -> Self {
        let mut names = Self::default();
        for each in all {
            match *each {
                GeneralName::DNSName(text) => names.hosts.push(text),
                GeneralName::RFC822Name(text) => names.mail.push(text),
                GeneralName::URI(text) => names.uris.push(text),
                GeneralName::IPAddress(bytes) => names.addresses.push(bytes),
                _ => {}
            }
        }
        names
    }

    fn alternative(extensions: &[&'a X509Extension<'a>]) -> Self {
        let lists = extensions.iter().filter_map(|it| match it.parsed_extension() {
            ParsedExtension::SubjectAlternativeName(it) => Some(&it.general_names),
            _ => None,
        });
        Self::of(lists.flatten())
    }
}

/// What a certificate and a request both have.
fn common<'a>(
    subject: &X509Name,
    info: &SubjectPublicKeyInfo,
    algorithm: &AlgorithmIdentifier,
    extensions: &[&X509Extension],
    mut fields: Value,
) -> Option<Term<'a>> {
    let Names { hosts, mail, uris, addresses } = Names::alternative(extensions);
    let public = keys::public(info);
    let numbered = |table: &[(&str, u8)], id: &Oid| {
        table.iter().find(|(it, _)| *it == id.to_id_string()).map(|it| it.1)
    };
    let signature = match x509_parser::signature_algorithm::SignatureAlgorithm::try_from(algorithm)
    {
        Ok(x509_parser::signature_algorithm::SignatureAlgorithm::RSASSA_PSS(it)) => {
            numbered(&PSS_HASHES, it.hash_algorithm_oid())
        }
        _ => numbered(&SIGNATURES, &algorithm.algorithm),
    };
    let kind = ["", "RSA", "DSA", "EC", "OKP"]
        .iter()
        .position(|kind| public.as_ref().is_some_and(|it| it["kty"] == *kind));
    let extension = |it: &&X509Extension| json!({"Id": arcs(&it.oid), "Critical": it.critical, "Value": bytes(it.value)});
    let more = json!({
        "Subject": name(subject), "RawSubject": bytes(subject.as_raw()), "RawSubjectPublicKeyInfo": bytes(info.raw),
        "SignatureAlgorithm": signature.unwrap_or(0), "PublicKeyAlgorithm": kind.unwrap_or(0),
        "Extensions": list(extensions.iter().map(extension)), "ExtraExtensions": null,
        "DNSNames": list(hosts), "EmailAddresses": list(mail),
        "IPAddresses": list(addresses.into_iter().map(address).collect::<Option<Vec<_>>>()?),
        "URIs": list(uris.into_iter().map(url).collect::<Option<Vec<_>>>()?),
    });
    extend(&mut fields, more);
    Some(with_field(&to_term(fields), "PublicKey", public.map_or(Some(Term::Null), |it| key(&it))?))
}

pub fn request<'a>(der: &[u8]) -> Option<Term<'a>> {
    let request = X509CertificationRequest::from_der(der).ok()?.1;
    let info = &request.certification_request_info;
    let mut extensions = Vec::new();
    let mut attributes = Vec::new();
    for attribute in info.iter_attributes() {
        if let ParsedCriAttribute::ExtensionRequest(asked) = attribute.parsed_attribute() {
            // Go takes an extension's second field for its value, which in a critical one is the flag.
            let pair = |it: &X509Extension| json!({"Type": arcs(&it.oid), "Value": if it.critical { json!(true) } else { bytes(it.value) }});
            attributes.push(json!({"Type": arcs(&attribute.oid), "Value": [list(asked.extensions.iter().map(pair))]}));
            extensions.extend(&asked.extensions);
        }
    }
    let fields = json!({
        "Raw": bytes(der), "RawTBSCertificateRequest": bytes(info.raw), "Version": info.version.0,
        "Signature": bytes(&request.signature_value.data), "Attributes": list(attributes),
    });
    common(&info.subject, &info.subject_pki, &request.signature_algorithm, &extensions, fields)
}

pub fn certificate<'a>(der: &[u8], with_uri_strings: bool) -> Option<Term<'a>> {
    let it = parse_x509_certificate(der).ok()?.1;
    let time =
        |time: ASN1Time| Timestamp::from_second(time.timestamp()).ok().map(|it| it.to_string());
    let mut fields = json!({
        "Raw": bytes(der), "RawTBSCertificate": bytes(&it.tbs_certificate), "Signature": bytes(&it.signature_value.data),
        "Version": it.version.0.checked_add(1)?, "Issuer": name(&it.issuer), "RawIssuer": bytes(it.issuer.as_raw()),
        "NotBefore": time(it.validity.not_before)?, "NotAfter": time(it.validity.not_after)?,
        "BasicConstraintsValid": false, "IsCA": false, "KeyUsage": 0, "PermittedDNSDomainsCritical": false,
    });
    let absent = "AuthorityKeyId SubjectKeyId ExtKeyUsage UnknownExtKeyUsage OCSPServer IssuingCertificateURL \
        CRLDistributionPoints Policies PolicyIdentifiers PolicyMappings";
    extend(&mut fields, absent.split(' ').map(|field| (field, Value::Null)).collect());
    for field in ["MaxPathLen", "InhibitAnyPolicy", "InhibitPolicyMapping", "RequireExplicitPolicy"]
    {
        extend(&mut fields, count(field, None));
    }
    ["Permitted", "Excluded"].iter().for_each(|side| extend(&mut fields, subtrees(side, &None)));
    let extensions = Vec::from_iter(it.extensions());
    let mut unhandled = Vec::new();
    for each in &extensions {
        let more = extension(each)?;
        unhandled.extend((more.is_empty() && each.critical).then(|| arcs(&each.oid)));
        more.into_iter().for_each(|more| extend(&mut fields, more));
    }
    fields["UnhandledCriticalExtensions"] = list(unhandled);
    if with_uri_strings {
        fields["URIStrings"] = list(Names::alternative(&extensions).uris);
    }
    let described =
        common(&it.subject, &it.subject_pki, &it.signature_algorithm, &extensions, fields)?;
    Some(with_field(&described, "SerialNumber", number(it.raw_serial())))
}

/// Go tells a count of zero from none by a second field.
fn count(field: &str, value: Option<u32>) -> Value {
    json!({field: value.unwrap_or(0), format!("{field}Zero"): value == Some(0)})
}

fn subtrees(side: &str, all: &Option<Vec<GeneralSubtree>>) -> Value {
    let Names { hosts, mail, uris, addresses } = Names::of(all.iter().flatten().map(|it| &it.base));
    let ranges = addresses
        .iter()
        .map(|it| it.split_at(it.len() / 2))
        .map(|(ip, mask)| json!({"IP": address(ip), "Mask": bytes(mask)}));
    let lists = [
        ("DNSDomains", list(hosts)),
        ("EmailAddresses", list(mail)),
        ("URIDomains", list(uris)),
        ("IPRanges", list(ranges)),
    ];
    lists.into_iter().map(|(field, list)| (format!("{side}{field}"), list)).collect()
}

/// The groups of fields that an extension sets. There are none for one that Go does not know.
fn extension(extension: &X509Extension) -> Option<Vec<Value>> {
    Some(match extension.parsed_extension() {
        ParsedExtension::ParseError { .. } => return None,
        ParsedExtension::SubjectAlternativeName(_) => vec![json!({})],
        ParsedExtension::SubjectKeyIdentifier(it) => vec![json!({"SubjectKeyId": bytes(it.0)})],
        ParsedExtension::AuthorityKeyIdentifier(it) => {
            vec![json!({"AuthorityKeyId": it.key_identifier.as_ref().map(|it| bytes(it.0))})]
        }
        ParsedExtension::KeyUsage(it) => vec![json!({"KeyUsage": it.flags})],
        ParsedExtension::BasicConstraints(it) => vec![
            count("MaxPathLen", it.path_len_constraint),
            json!({"BasicConstraintsValid": true, "IsCA": it.ca, "MaxPathLen": it.path_len_constraint.map_or(-1, i64::from)}),
        ],
        ParsedExtension::ExtendedKeyUsage(_) => {
            let all = Sequence::from_der(extension.value).ok()?.1;
            let all: Vec<Oid> = all.der_sequence_of::<_, x509_parser::asn1_rs::Error>().ok()?;
            let known = |id: &Oid| USAGES.iter().position(|(_, it)| *it == id.to_id_string());
            let unknown = all.iter().filter(|id| known(id).is_none()).map(arcs);
            vec![
                json!({"ExtKeyUsage": list(all.iter().filter_map(known)), "UnknownExtKeyUsage": list(unknown)}),
            ]
        }
        ParsedExtension::NameConstraints(it) => vec![
            subtrees("Permitted", &it.permitted_subtrees),
            subtrees("Excluded", &it.excluded_subtrees),
            json!({"PermittedDNSDomainsCritical": extension.critical}),
        ],
        ParsedExtension::CertificatePolicies(all) => {
            let ids = all.iter().map(|it| &it.policy_id);
            vec![
                json!({"Policies": list(ids.clone().map(Oid::to_id_string)), "PolicyIdentifiers": list(ids.map(arcs))}),
            ]
        }
        ParsedExtension::PolicyMappings(it) => {
            let pair = |it: &PolicyMapping| {
                json!({
                    "IssuerDomainPolicy": it.issuer_domain_policy.to_id_string(),
                    "SubjectDomainPolicy": it.subject_domain_policy.to_id_string(),
                })
            };
            vec![json!({"PolicyMappings": list(it.mappings.iter().map(pair))})]
        }
        ParsedExtension::InhibitAnyPolicy(it) => {
            vec![count("InhibitAnyPolicy", Some(it.skip_certs))]
        }
        ParsedExtension::PolicyConstraints(it) => {
            vec![
                count("InhibitPolicyMapping", it.inhibit_policy_mapping),
                count("RequireExplicitPolicy", it.require_explicit_policy),
            ]
        }
        ParsedExtension::CRLDistributionPoints(points) => {
            let names = points.iter().filter_map(|it| match &it.distribution_point {
                Some(DistributionPointName::FullName(names)) => Some(names),
                _ => None,
            });
            vec![json!({"CRLDistributionPoints": list(Names::of(names.flatten()).uris)})]
        }
        ParsedExtension::AuthorityInfoAccess(access) => {
            let by = |method: &str| {
                let chosen = access.iter().filter(|it| it.access_method.to_id_string() == method);
                list(Names::of(chosen.map(|it| &it.access_location)).uris)
            };
            vec![
                json!({"OCSPServer": by("1.3.6.1.5.5.7.48.1"), "IssuingCertificateURL": by("1.3.6.1.5.5.7.48.2")}),
            ]
        }
        _ => Vec::new(),
    })
}
