//! This module reads, verifies and signs JSON Web Tokens.

use serde::Deserialize;
use serde_json::{Value, json};

use super::keys::{self, decode, encode};
use super::signature;
use crate::Host;

const KNOWN_HEADERS: [&str; 5] = ["alg", "kid", "typ", "cty", "crit"];

struct Token {
    /// The text that the signature covers.
    signed: String,
    signature: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Constraints {
    cert: Option<String>,
    secret: String,
    alg: String,
    iss: String,
    aud: String,
    /// In nanoseconds.
    time: Option<f64>,
}

fn object(json: &[u8]) -> Option<Value> {
    serde_json::from_slice(json).ok().filter(Value::is_object)
}

fn shared_key(secret: &str) -> Value {
    json!({"k": encode(secret)})
}

impl Token {
    fn parse(text: &str) -> Option<Self> {
        let (signed, signature) =
            text.rsplit_once('.').filter(|_| text.matches('.').count() == 2)?;
        Some(Self { signed: signed.into(), signature: decode(signature)? })
    }

    /// None for an encrypted token.
    fn header(&self) -> Option<Value> {
        object(&decode(self.signed.split_once('.')?.0)?)
            .filter(|header| header.get("enc").is_none())
    }

    fn payload(&self) -> Option<Vec<u8>> {
        decode(self.signed.split_once('.')?.1)
    }

    /// The token that is this one's payload, if its header says that there is one.
    fn inner(&self, header: &Value) -> Option<Option<Self>> {
        match header["cty"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("JWT")) {
            true => Self::parse(str::from_utf8(&self.payload()?).ok()?.trim_matches('"')).map(Some),
            false => Some(None),
        }
    }

    /// A key that the header names is the only one tried.
    fn is_signed(&self, host: &dyn Host, header: &Value, algorithm: &str, keys: &[Value]) -> bool {
        let is_by = |key| signature::is_valid(host, algorithm, key, &self.signed, &self.signature);
        match keys.iter().find(|key| header["kid"].is_string() && key["kid"] == header["kid"]) {
            Some(named) => is_by(named),
            None => keys
                .iter()
                .filter(|key| key["alg"].is_null() || key["alg"] == header["alg"])
                .any(is_by),
        }
    }
}

pub fn decoded(text: &str) -> Option<Value> {
    let mut token = Token::parse(text)?;
    while let Some(inner) = token.inner(&token.header()?)? {
        token = inner;
    }
    Some(json!([token.header()?, object(&token.payload()?)?, hex::encode(&token.signature)]))
}

pub fn is_signed(host: &dyn Host, algorithm: &str, token: &str, key: &str) -> Option<bool> {
    let token = Token::parse(token)?;
    Some(match algorithm.starts_with("HS") {
        true => token.is_signed(host, &Value::Null, algorithm, &[shared_key(key)]),
        false => token.is_signed(host, &token.header()?, algorithm, &keys::trusted(key)?),
    })
}

/// Whether the token is valid, and if so its header and its claims.
pub fn checked(host: &dyn Host, text: &str, constraints: &Value) -> Option<Value> {
    let wanted = Constraints::deserialize(constraints)
        .ok()
        .filter(|it| it.time.is_none_or(|it| it >= 0.0))?;
    let keys = match (&wanted.cert, wanted.secret.is_empty()) {
        (Some(text), true) => keys::trusted(text)?,
        (None, false) => vec![shared_key(&wanted.secret)],
        _ => return None,
    };
    let mut token = Token::parse(text)?;
    let refusal = Some(json!([false, {}, {}]));
    let header = loop {
        let header = token.header()?;
        let algorithm = header.get("alg").map_or(Some(""), Value::as_str)?;
        let mut critical =
            header["crit"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if critical.any(|name| !KNOWN_HEADERS.contains(&name) && header.get(name).is_some())
            || !["", algorithm].contains(&&*wanted.alg)
            || !token.is_signed(host, &header, algorithm, &keys)
        {
            return refusal;
        }
        match token.inner(&header)? {
            Some(inner) => token = inner,
            None => break header,
        }
    };
    let claims = object(&token.payload()?)?;
    let is_for_us = match claims.get("aud") {
        Some(Value::Array(all)) => all.iter().any(|it| *it == wanted.aud),
        Some(one) => *one == wanted.aud,
        None => wanted.aud.is_empty(),
    };
    let seconds = wanted.time.unwrap_or(host.now_ns() as f64) / 1e9;
    let limit = |claim, otherwise| claims.get(claim).map_or(Some(otherwise), Value::as_f64);
    let is_valid = (wanted.iss.is_empty() || claims["iss"] == wanted.iss)
        && is_for_us
        && seconds < limit("exp", f64::MAX)?
        && seconds >= limit("nbf", 0.0)?;
    if is_valid { Some(json!([true, header, claims])) } else { refusal }
}

pub fn encoded(host: &dyn Host, header: &str, payload: &str, key: &str) -> Option<String> {
    let fields = object(header.as_bytes())?;
    if fields["typ"].as_str().is_none_or(|it| it == "JWT") {
        serde_json::from_str::<Value>(payload).ok()?;
    }
    let signed = format!("{}.{}", encode(header), encode(payload));
    let signature =
        signature::sign(host, fields["alg"].as_str()?, keys::set(key)?.first()?, &signed)?;
    Some(format!("{signed}.{}", encode(signature)))
}
