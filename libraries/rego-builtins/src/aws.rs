//! `providers.aws.sign_req` adds AWS's version 4 signature to a request. It sends nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha256};
use tollgate_go::url::Url;

use crate::hashes::mac;
use crate::json::{to_term, with_field};
use crate::{Builtin, Call, Term};

/// A proxy may change these on the way.
const UNSIGNED: [&str; 3] = ["authorization", "user-agent", "x-amzn-trace-id"];

pub(super) fn named(name: &str) -> Option<Builtin> {
    (name == "providers.aws.sign_req").then_some(|call| Ok(signed(call)))
}

fn hash(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn signed<'a>(call: &Call<'a, '_>) -> Option<Term<'a>> {
    let [request, config, _] = call.arguments else { return None };
    let setting = |name| config.field(name)?.as_str();
    let service = setting("aws_service")?;
    let url = Url::parse(request.field("url")?.as_str()?).ok()?;
    let host = url.host();
    let time = Timestamp::from_nanosecond(call.integer(2)?.into())
        .ok()?
        .strftime("%Y%m%dT%H%M%SZ")
        .to_string();
    let payload = match (config.field("disable_payload_signing"), request.field("raw_body")) {
        (Some(Term::Bool(true)), _) => "UNSIGNED-PAYLOAD".into(),
        (None | Some(Term::Bool(false)), Some(raw)) => hash(raw.as_str().unwrap_or_default()),
        (None | Some(Term::Bool(false)), None) => {
            hash(&request.field("body").map(Term::to_json).unwrap_or_default())
        }
        _ => return None,
    };
    let given: Vec<_> = match request.field("headers") {
        Some(Term::Object(all)) => all
            .entries()
            .iter()
            .map(|(key, it)| [key, it].map(|it| it.as_str().unwrap_or_default()).into())
            .collect(),
        None => Vec::new(),
        Some(_) => return None,
    };
    let mut added = vec![("host", &*host), ("x-amz-date", &time)];
    added.extend(
        ["s3", "glacier"].contains(&service).then_some(("x-amz-content-sha256", &*payload)),
    );
    added.extend(
        setting("aws_session_token")
            .filter(|it| !it.is_empty())
            .map(|it| ("x-amz-security-token", it)),
    );

    let mut covered: BTreeMap<_, _> =
        added.iter().chain(&given).map(|(name, it)| (name.to_lowercase(), it)).collect();
    covered.retain(|name, _| !UNSIGNED.contains(&name.as_str()));
    let names = covered.keys().cloned().collect::<Vec<_>>().join(";");
    let lines: String = covered.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let method = request.field("method")?.as_str()?;
    let query = url.query.unwrap_or_default();
    let canonical = [method, &url.escaped_path(), query, &lines, &names, &payload].join("\n");

    let parts = [&time[..8], setting("aws_region")?, service, "aws4_request"];
    let scope = parts.join("/");
    let statement = ["AWS4-HMAC-SHA256", &time, &scope, &hash(&canonical)].join("\n");
    let secret = format!("AWS4{}", setting("aws_secret_access_key")?).into_bytes();
    let signature = parts
        .into_iter()
        .chain([&*statement])
        .fold(secret, |key, text| mac::<Sha256>(&key, text.as_bytes()));
    let authorization = format!(
        "AWS4-HMAC-SHA256 Credential={}/{scope},SignedHeaders={names},Signature={}",
        setting("aws_access_key")?,
        hex::encode(signature)
    );
    let headers: BTreeMap<_, _> =
        given.into_iter().chain([("Authorization", &*authorization)]).chain(added).collect();
    Some(with_field(request, "headers", to_term(json!(headers))))
}
