//! Describes a certificate, or a request for one, in the JSON that Go makes of it.

mod der;

mod extensions;
mod fields;

use base64::prelude::{BASE64_STANDARD, Engine};
use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Int, Null};

use self::der::{BIT_STRING, Element, Elements, INTEGER, MARKED, OID, SEQUENCE, UTC_TIME};
use self::fields::Fields;
use super::error::{Result, invalid};
use super::json;

/// Printing a modulus takes time that grows with its square. This allows 16,384 bits.
const MAX_NUMBER_BYTES: usize = 2049;
const RSA: [u64; 7] = [1, 2, 840, 113_549, 1, 1, 1];
const EXTENSION_REQUEST: [u64; 7] = [1, 2, 840, 113_549, 1, 9, 14];

/// The fields of a name, each after the last number of its identifier, which begins 2.5.4.
const NAME_FIELDS: [(u64, &str); 7] = [
    (6, "Country"),
    (10, "Organization"),
    (11, "OrganizationalUnit"),
    (7, "Locality"),
    (8, "Province"),
    (9, "StreetAddress"),
    (17, "PostalCode"),
];

/// As in Kyverno, the key must be RSA's.
pub fn decode<'a>(pem: &str, arena: &'a Arena) -> Result<Value<'a>> {
    let (label, der) = first_block(pem).ok_or_else(|| invalid("failed to decode PEM block"))?;
    let mut fields = Fields::new(arena);
    let described = match label {
        "CERTIFICATE" => certificate(&der, &mut fields),
        "CERTIFICATE REQUEST" => request(&der, &mut fields),
        _ => return Err(invalid("the PEM block is neither a certificate nor a request for one")),
    };
    described.ok_or_else(|| invalid("the certificate is malformed, or its key is not RSA's"))?;
    Ok(fields.finish())
}

fn first_block(pem: &str) -> Option<(&str, Vec<u8>)> {
    let (label, rest) = pem.split_once("-----BEGIN ")?.1.split_once("-----")?;
    let body: String = rest.split_once("-----END ")?.0.split_ascii_whitespace().collect();
    Some((label, BASE64_STANDARD.decode(body).ok()?))
}

fn certificate(der: &[u8], fields: &mut Fields) -> Option<()> {
    let mut body = signed(der, "RawTBSCertificate", fields)?;
    let version = body.of(MARKED).and_then(|marked| marked.children().of(INTEGER));
    fields.set("Version", Int(version.map_or(0, Element::low_bits).wrapping_add(1)));
    fields.set("SerialNumber", Int(body.of(INTEGER)?.low_bits()));
    body.of(SEQUENCE)?;
    name(body.of(SEQUENCE)?, "Issuer", "RawIssuer", fields);
    let mut validity = body.of(SEQUENCE)?.children();
    fields.text("NotBefore", &time(validity.next()?)?);
    fields.text("NotAfter", &time(validity.next()?)?);
    name(body.of(SEQUENCE)?, "Subject", "RawSubject", fields);
    public_key(body.of(SEQUENCE)?, fields)?;
    let marked = body.find(|element| element.tag == MARKED + 3).unwrap_or_default();
    extensions::describe(marked.children().of(SEQUENCE).unwrap_or_default(), fields)
}

fn request(der: &[u8], fields: &mut Fields) -> Option<()> {
    let mut body = signed(der, "RawTBSCertificateRequest", fields)?;
    fields.set("Version", Int(body.of(INTEGER)?.low_bits()));
    name(body.of(SEQUENCE)?, "Subject", "RawSubject", fields);
    public_key(body.of(SEQUENCE)?, fields)?;
    let requested = body.of(MARKED).unwrap_or_default().children().find_map(|attribute| {
        let mut parts = attribute.children();
        let is_it = parts.of(OID)?.arcs() == EXTENSION_REQUEST;
        parts.next()?.children().of(SEQUENCE).filter(|_| is_it)
    });
    extensions::describe(requested.unwrap_or_default(), fields)
}

/// Describes the signature, and gives the elements that are signed.
fn signed<'d>(der: &'d [u8], raw: &'static str, fields: &mut Fields) -> Option<Elements<'d>> {
    let whole = Elements(der).of(SEQUENCE).filter(|it| it.whole.len() == der.len())?;
    let mut parts = whole.children();
    let body = parts.of(SEQUENCE)?;
    // Go's numbers for RSA with MD5, SHA-1, SHA-256, -384 and -512, for ECDSA and for Ed25519.
    let algorithm = match parts.of(SEQUENCE)?.children().of(OID)?.arcs()[..] {
        [1, 2, 840, 113_549, 1, 1, last @ (4 | 5)] => last - 2,
        [1, 2, 840, 113_549, 1, 1, last @ 11..=13] => last - 7,
        [1, 2, 840, 10_045, 4, 1] => 9,
        [1, 2, 840, 10_045, 4, 3, last @ 2..=4] => last + 8,
        [1, 3, 101, 112] => 16,
        _ => 0,
    };
    fields.bytes("Raw", der);
    fields.bytes(raw, body.whole);
    fields.set("SignatureAlgorithm", Int(algorithm as i64));
    fields.bytes("Signature", parts.of(BIT_STRING)?.bits());
    Some(body.children())
}

fn public_key(info: Element, fields: &mut Fields) -> Option<()> {
    let mut parts = info.children();
    parts.of(SEQUENCE)?.children().of(OID).filter(|algorithm| algorithm.arcs() == RSA)?;
    let mut numbers = Elements(parts.of(BIT_STRING)?.bits()).of(SEQUENCE)?.children();
    let modulus = numbers.of(INTEGER).filter(|it| it.contents.len() <= MAX_NUMBER_BYTES)?;
    let mut key = fields.inner();
    key.text("N", &modulus.decimal());
    key.set("E", Int(numbers.of(INTEGER)?.low_bits()));
    fields.set("PublicKey", key.finish());
    fields.set("PublicKeyAlgorithm", Int(1));
    fields.bytes("RawSubjectPublicKeyInfo", info.whole);
    Some(())
}

fn name(sequence: Element, field: &'static str, raw: &'static str, fields: &mut Fields) {
    let mut attributes = Vec::new();
    for attribute in sequence.children().flat_map(Element::children) {
        let mut parts = attribute.children();
        attributes.extend(parts.of(OID).zip(parts.next()));
    }
    let values = |last| {
        let own = attributes.iter().filter(move |(id, _)| id.arcs() == [2, 5, 4, last]);
        own.map(|(_, value)| value.text())
    };
    let mut name = fields.inner();
    for (last, field) in NAME_FIELDS {
        name.texts(field, values(last).collect());
    }
    name.text("CommonName", &values(3).next_back().unwrap_or_default());
    name.text("SerialNumber", &values(5).next_back().unwrap_or_default());
    let described = attributes.iter().map(|(id, value)| {
        let mut attribute = fields.inner();
        attribute.set("Type", fields.identifier(*id));
        attribute.set("Value", json::string(&value.text(), fields.arena));
        attribute.finish()
    });
    name.list("Names", described.collect());
    name.set("ExtraNames", Null);
    fields.set(field, name.finish());
    fields.bytes(raw, sequence.whole);
}

/// In RFC 3339.
fn time(element: Element) -> Option<String> {
    let written = element.text();
    let century = match element.tag {
        UTC_TIME if written.as_str() < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    let digits = format!("{century}{}", written.strip_suffix('Z')?);
    if digits.len() != 14 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let [month, day, hour, minute, second] = [4, 6, 8, 10, 12].map(|at| &digits[at..at + 2]);
    Some(format!("{}-{month}-{day}T{hour}:{minute}:{second}Z", &digits[..4]))
}
