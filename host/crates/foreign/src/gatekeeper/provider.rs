//! This module reads Gatekeeper's Providers of external data, as the settings of the modules that
//! ask them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::http::Url;

use crate::{Input, Reason, fields};

/// What Gatekeeper's mutators wait for a Provider that has no timeout.
const DEFAULT_TIMEOUT_SECONDS: u32 = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    url: String,
    timeout: Option<u32>,
    ca_bundle: String,
}

pub fn is_one(input: &Input) -> bool {
    input.group() == "externaldata.gatekeeper.sh" && input.kind() == "Provider"
}

/// Its `url`, `caBundle` and `timeoutSeconds`.
pub fn settings(input: &Input) -> Result<Value, Reason> {
    let Spec { url, timeout, ca_bundle } = fields::spec(input)?;
    let invalid = |why: &str| Err(Reason::Invalid(why.into()));
    match url.parse::<Url>() {
        Err(error) => return invalid(&format!("spec.url: {error}")),
        // The URL is also the grant, in which that would be a wildcard.
        Ok(_) if url.contains('*') => return invalid("spec.url: write a `*` as %2A"),
        Ok(url) if !url.as_str().starts_with("https:") => return invalid("spec.url must be https"),
        Ok(_) => {}
    }
    let pem = BASE64_STANDARD.decode(ca_bundle.replace(['\r', '\n'], "")).unwrap_or_default();
    let pem = String::from_utf8_lossy(&pem);
    if !pem.contains("-----BEGIN CERTIFICATE-----") {
        return invalid("spec.caBundle must be PEM certificates in base64");
    }
    let timeout = timeout.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Ok(json!({"url": url, "caBundle": pem, "timeoutSeconds": timeout}))
}

/// The settings of the Provider that `user` names.
pub fn named(name: &str, user: &Input, providers: &[&Input]) -> Result<Value, Reason> {
    let found = user.closest(providers.iter().copied().filter(|it| it.name() == name)).pop();
    let Some(found) = found else {
        return Err(Reason::Missing(format!("its Provider {name} is not among the files")));
    };
    settings(found).map_err(|why| Reason::Unsupported(format!("its {}: {why}", found.title())))
}

/// All that are valid, each with its `name`. `std:rego` is granted only those that its code can ask.
pub fn all(user: &Input, providers: &[&Input]) -> Vec<Value> {
    let mut names: Vec<_> = providers.iter().map(|it| it.name()).collect();
    names.sort_unstable();
    names.dedup();
    let with_name = |name: &str| {
        let mut settings = named(name, user, providers).ok()?;
        settings["name"] = name.into();
        Some(settings)
    };
    names.into_iter().filter_map(with_name).collect()
}
