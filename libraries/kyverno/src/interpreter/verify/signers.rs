//! The host verifies an image's signatures, and this module decides whether they suffice.

use std::collections::BTreeMap;

use tollgate_go::regex::Regex;
use tollgate_kubernetes::wildcard::matches;
use tollgate_sdk::registry::{Check, Evidence, Identity, Statement, Trust};

use crate::document::{Attestor, AttestorSet, Conditions, Keyless, Verification};
use crate::interpreter::conditions;
use crate::interpreter::error::{Result, fault, invalid};
use crate::interpreter::image::Image;
use crate::interpreter::json::{self, Json};
use crate::interpreter::scope::Scope;
use crate::interpreter::variables::fill_written;

/// The signatures, or the attestations of one type, that an entry asks for.
struct Demand<'a> {
    /// None for signatures.
    predicate_type: Option<&'a str>,
    /// With their variables filled in.
    sets: Vec<AttestorSet>,
    conditions: &'a [Conditions],
}

/// The digest that verifies, or why the image is refused.
pub fn verify<'a>(
    scope: Scope<'a>,
    wanted: &'a Verification,
    image: &'a str,
) -> Result<Result<String, String>> {
    let variable = Image::parse(image)?.variable("", scope.arena());
    let scope = scope.with("image", variable);
    let demands = demands(scope, wanted)?;
    let mut trust = Trust::default();
    for demand in &demands {
        trust.predicate_types.extend(demand.predicate_type.map(String::from));
        demand.sets.iter().for_each(|set| gather(set, &mut trust));
    }
    let mut annotations = wanted.annotations.clone();
    for value in annotations.values_mut() {
        *value = fill_written(scope, value)?.into();
    }
    let mut check = Check::new(image, trust);
    check.signature_repository =
        Some(fill_written(scope, &wanted.repository)?.to_owned()).filter(|it| !it.is_empty());
    check.fresh = wanted.use_cache == Some(false);
    loop {
        let found = scope.cluster.host.verify(std::slice::from_ref(&check));
        let found = found.map_err(fault)?.pop().flatten();
        let Some(evidence) = found else { return Ok(Err("is not in its registry".into())) };
        let judge = Judge { scope, keys: &check.trust.keys, annotations: &annotations };
        let lack = demands.iter().find_map(|demand| judge.lack(&evidence, demand).transpose());
        match lack.transpose()? {
            None => return Ok(Ok(evidence.digest)),
            Some(why) if check.fresh => return Ok(Err(why)),
            // It may have been signed since the answer that is cached.
            Some(_) => check.fresh = true,
        }
    }
}

fn demands<'a>(scope: Scope<'a>, wanted: &'a Verification) -> Result<Vec<Demand<'a>>> {
    let filled = |sets: &[AttestorSet]| -> Result<Vec<AttestorSet>> {
        let mut sets = sets.to_vec();
        for text in sets.iter_mut().flat_map(AttestorSet::texts) {
            *text = fill_written(scope, text)?.into();
        }
        Ok(sets)
    };
    let mut demands =
        vec![Demand { predicate_type: None, sets: filled(&wanted.attestors)?, conditions: &[] }];
    for attestation in &wanted.attestations {
        let name = attestation.r#type.as_deref().or(attestation.predicate_type.as_deref());
        demands.push(Demand {
            predicate_type: Some(fill_written(scope, name.unwrap_or_default())?),
            sets: filled(&attestation.attestors)?,
            conditions: &attestation.conditions,
        });
    }
    Ok(demands)
}

/// Each key in a `publicKeys` counts as an entry of its own.
fn keys(entry: &Attestor) -> impl Iterator<Item = String> {
    split_keys(entry.keys.as_ref().map_or("", |keys| &keys.public_keys))
}

/// Each key in PEM, or the name of the Secret that holds one.
pub fn split_keys(text: &str) -> impl Iterator<Item = String> {
    text.split_inclusive("-----END PUBLIC KEY-----")
        .map(|block| block.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n"))
        .filter(|block| !block.is_empty())
}

fn gather(set: &AttestorSet, trust: &mut Trust) {
    for entry in &set.entries {
        for key in keys(entry) {
            trust.keys.extend((!trust.keys.contains(&key)).then_some(key));
        }
        trust.logged |= entry.keys.as_ref().is_some_and(|keys| !keys.rekor.ignore_tlog);
        trust.keyless |= entry.keyless.is_some();
        entry.attestor.iter().for_each(|nested| gather(nested, trust));
    }
}

struct Judge<'a, 'j> {
    scope: Scope<'a>,
    /// Those that the host was told to trust. A statement names its signer by its place here.
    keys: &'j [String],
    annotations: &'j BTreeMap<String, String>,
}

impl<'a> Judge<'a, '_> {
    /// What is missing, if anything is.
    fn lack(&self, evidence: &Evidence, demand: &Demand<'a>) -> Result<Option<String>> {
        let statements: Vec<_> = match demand.predicate_type {
            None => evidence.signatures.iter().collect(),
            Some(name) => {
                evidence.attestations.iter().filter(|it| it.predicate_type == name).collect()
            }
        };
        let what = match demand.predicate_type {
            None => "signatures".into(),
            Some(name) => format!("attestations of {name}"),
        };
        let mut counted = Vec::new();
        for set in &demand.sets {
            if !self.suffices(set, &statements, &mut counted)? {
                return Ok(Some(format!("lacks the {what} that the rule needs")));
            }
        }
        for statement in counted.iter().filter(|_| demand.predicate_type.is_some()) {
            let predicate = json::read_copy(statement.predicate.as_bytes(), self.scope.arena())?;
            // What is attested must not stand in for the request, or for the image that it is about.
            let fields =
                predicate.members().filter(|(name, _)| !["request", "image"].contains(name));
            let inner = fields.fold(self.scope, |scope, (name, value)| scope.with(name, value));
            for each in demand.conditions {
                if !conditions::hold_written(inner, each)? {
                    return Ok(Some(format!("has {what} that do not meet the rule's conditions")));
                }
            }
        }
        Ok(None)
    }

    /// Adds the statements of the set's signers to `counted`.
    fn suffices<'s>(
        &self,
        set: &AttestorSet,
        statements: &[&'s Statement],
        counted: &mut Vec<&'s Statement>,
    ) -> Result<bool> {
        let mut votes = Vec::new();
        for entry in &set.entries {
            let is_annotated = |statement: &Statement| {
                let mut wanted = self.annotations.iter().chain(&entry.annotations);
                wanted.all(|(key, value)| statement.annotations.get(key) == Some(value))
            };
            let mut vote = |is_signer: &dyn Fn(&Statement) -> bool| {
                let before = counted.len();
                counted.extend(statements.iter().filter(|it| is_signer(it) && is_annotated(it)));
                counted.len() > before
            };
            if let Some(keyless) = &entry.keyless {
                let issuer = regex(&keyless.issuer_reg_exp)?;
                let subject = regex(&keyless.subject_reg_exp)?;
                let fits = |identity: &Identity| {
                    issuer.is_match(&identity.issuer)
                        && subject.is_match(&identity.subject)
                        && is_named(keyless, identity)
                };
                votes.push(vote(&|it| it.identity.as_ref().is_some_and(fits)));
            } else if let Some(nested) = &entry.attestor {
                votes.push(self.suffices(nested, statements, counted)?);
            } else if keys(entry).next().is_none() {
                return Err(invalid("an attestor's publicKeys is empty"));
            } else {
                for key in keys(entry) {
                    votes.push(vote(&|it| it.key.and_then(|at| self.keys.get(at)) == Some(&key)));
                }
            }
        }
        Ok(set.is_met_by(&votes))
    }
}

/// With no pattern, it matches everything.
fn regex(pattern: &Option<String>) -> Result<Regex> {
    Regex::new(pattern.as_deref().unwrap_or_default()).map_err(invalid)
}

fn is_named(keyless: &Keyless, identity: &Identity) -> bool {
    keyless.issuer.iter().all(|pattern| matches(pattern, &identity.issuer))
        && keyless.subject.iter().all(|pattern| matches(pattern, &identity.subject))
        && has_extensions(identity, &keyless.additional_extensions)
}

pub fn has_extensions(identity: &Identity, patterns: &BTreeMap<String, String>) -> bool {
    let own = &identity.extensions;
    patterns.iter().all(|(key, pattern)| own.get(key).is_some_and(|it| matches(pattern, it)))
}
