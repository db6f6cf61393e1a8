//! Checks the settings once, at load, and compiles their conditions.
//!
//! The prepared bytes are the length of the settings' JSON, that JSON, and the CEL program.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tollgate_cel::{Checker, Compiler, Scope, Type, Wanted};
use tollgate_kubernetes::{Finding, NoKinds};
use tollgate_sdk::{Image, Result};

use crate::settings::{Rule, Settings};
use crate::sites;

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";
/// The host takes no more keys in one check.
const MAX_SIGNERS: usize = 64;
const MAX_ROOT_BYTES: usize = 128 << 10;

/// Returns the prepared bytes and the needs.
pub fn prepare(json: &[u8]) -> Result<(Vec<u8>, Value)> {
    let mut written: Value = serde_json::from_slice(json)?;
    if let Some(root @ Value::Object(_)) = written.get_mut("trustedRoot") {
        *root = root.to_string().into();
    }
    let settings: Settings = tollgate_sdk::__private::read_tracked(&serde_json::to_vec(&written)?)?;
    if settings.rules.is_empty() {
        return Err("nothing to check: rules is empty".into());
    }
    settings.trusted_root.as_deref().map(check_root).transpose()?;
    let mut compiler = Compiler::default();
    for (index, rule) in settings.rules.iter().enumerate() {
        let keys =
            check(rule).and_then(|()| compile(rule, &mut compiler)).and_then(|()| keys(rule));
        written["rules"][index]["keys"] =
            keys.map_err(|why| format!("rules[{index}].{why}"))?.into();
    }
    let json = serde_json::to_vec(&written)?;
    let length = u32::try_from(json.len())?.to_le_bytes();
    Ok(([&length[..], &json, &compiler.finish().bytes].concat(), needs(&settings)))
}

/// The settings, and the program of their conditions.
pub fn unpack(prepared: &[u8]) -> Result<(Settings, &[u8])> {
    let parts = prepared
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize));
    let (json, program) = parts.ok_or("the policy was not prepared")?;
    let (mut settings, mut count): (Settings, _) = (serde_json::from_slice(json)?, 0);
    for attestation in settings.rules.iter_mut().flat_map(|rule| &mut rule.attestations) {
        attestation.first_condition = count;
        count += attestation.conditions.len();
    }
    Ok((settings, program))
}

fn needs(settings: &Settings) -> Value {
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": ["CREATE", "UPDATE"]});
    json!({
        "capabilities": ["registries"],
        "findings": findings(settings),
        "reads": sites::reads(),
        "rules": [
            rule("", &["pods", "pods/ephemeralcontainers", "replicationcontrollers"]),
            rule("apps", &["daemonsets", "deployments", "replicasets", "statefulsets"]),
            rule("batch", &["cronjobs", "jobs"]),
        ],
    })
}

/// A predicate has no schema, so these are about what a condition does with it.
fn findings(settings: &Settings) -> Vec<Finding> {
    let mut checker = Checker::new(&NoKinds);
    checker.declare("checkedAt", Type::named("string"));
    for (index, rule) in settings.rules.iter().enumerate() {
        for (place, attestation) in rule.attestations.iter().enumerate() {
            for (number, condition) in attestation.conditions.iter().enumerate() {
                let field = format!("rules[{index}].attestations[{place}].conditions[{number}]");
                checker.expression(field, condition, Wanted::Bool);
            }
        }
    }
    checker.finish()
}

fn check_root(text: &str) -> Result<()> {
    let root: Value = serde_json::from_str(text).unwrap_or_default();
    let has_authority = root["certificateAuthorities"].as_array().is_some_and(|it| !it.is_empty());
    if !has_authority || !root["mediaType"].is_string() || text.len() > MAX_ROOT_BYTES {
        return Err(
            "trustedRoot: give a trusted_root.json of up to 128 KiB, with a certificate authority"
                .into(),
        );
    }
    Ok(())
}

/// An error starts with the name of its field.
fn check(rule: &Rule) -> Result<(), String> {
    let signers = rule.keys.len() + rule.keyless.len();
    let is_reachable = |threshold| (1..=signers).contains(&threshold);
    let is_repository = |text: &String| {
        text.parse::<Image>().is_ok_and(|it| it.tag.is_none() && it.digest.is_none())
    };
    let problem = if rule.images.is_empty() {
        "images: it is empty, so the rule would match nothing"
    } else if !(1..=MAX_SIGNERS).contains(&signers) {
        "keys: name from 1 to 64 signers, in keys and keyless"
    } else if !is_reachable(rule.threshold()) {
        "threshold: it must be from 1 to the number of signers"
    } else if rule.keyless.iter().any(|it| it.issuer.is_empty() || it.subject.is_empty()) {
        "keyless: each needs an issuer and a subject"
    } else if !rule.requires_signature() && rule.attestations.is_empty() {
        "requireSignature: with no attestations either, the rule would check nothing"
    } else if !rule.requires_signature() && !rule.annotations.is_empty() {
        "annotations: they are a signature's, and requireSignature is false"
    } else if rule.attestations.iter().any(|it| !it.predicate_type.contains(':')) {
        "attestations: a predicateType is a URI, such as https://slsa.dev/provenance/v1"
    } else if rule.attestations.iter().any(|it| !it.threshold.is_none_or(is_reachable)) {
        "attestations: a threshold must be from 1 to the number of signers"
    } else if !rule.signature_repository.as_ref().is_none_or(is_repository) {
        "signatureRepository: write HOST/REPOSITORY, with no tag or digest"
    } else {
        return Ok(());
    };
    Err(problem.into())
}

fn compile(rule: &Rule, compiler: &mut Compiler) -> Result<(), String> {
    let scope = Scope { inputs: &["predicate", "checkedAt"], ..Scope::default() };
    for (index, attestation) in rule.attestations.iter().enumerate() {
        for (number, condition) in attestation.conditions.iter().enumerate() {
            let compiled = compiler.expression(condition, scope);
            compiled.map_err(|why| format!("attestations[{index}].conditions[{number}]: {why}"))?;
        }
    }
    Ok(())
}

/// The keys in one form, however YAML folded their lines.
fn keys(rule: &Rule) -> Result<Vec<String>, String> {
    let mut keys = Vec::new();
    for (index, pem) in rule.keys.iter().enumerate() {
        let inside = pem.trim().strip_prefix(BEGIN).and_then(|rest| rest.strip_suffix(END));
        let body: String = inside.unwrap_or_default().split_whitespace().collect();
        let der = BASE64_STANDARD.decode(&body).unwrap_or_default();
        if spki::SubjectPublicKeyInfoRef::try_from(&*der).is_err() {
            return Err(format!(
                "keys[{index}]: it is not one public key in PEM, such as cosign.pub"
            ));
        }
        let key = format!("{BEGIN}\n{body}\n{END}");
        if keys.contains(&key) {
            return Err(format!("keys[{index}]: it repeats an earlier key"));
        }
        keys.push(key);
    }
    Ok(keys)
}
