//! `verifyImages`. The host verifies the signatures, and this module decides whether they suffice.

use tollgate_cel::Value;
use tollgate_cel::go::Regex;
use tollgate_sdk::registry::{self, Check, Evidence, Identity, Statement, Trust};

use crate::conditions;
use crate::error::{Result, fault, invalid};
use crate::image::{self, Image, Site};
use crate::json::{self, Json};
use crate::scope::Scope;
use crate::status::Status;
use crate::variables::{fill, fill_text};
use crate::wildcard::{any_matches, matches};

/// A mutator pins each tag that verifies, and leaves every refusal to the validator that follows it.
pub fn run(scope: Scope, pins: bool) -> Result<Status> {
    let [sites, old] = [scope.object, scope.old_object]
        .map(|it| image::sites(it, scope.rule.at("imageExtractors"), scope.arena()));
    let is_new = |site: &&Site| {
        !old.iter().any(|it| (it.pointer, it.written) == (site.pointer, site.written))
    };
    let (mut status, mut pinned) = (Status::Silent, Vec::new());
    for &wanted in scope.rule.at("verifyImages").items() {
        let [named, skipped] = [
            fill(scope, wanted.at("imageReferences"))?,
            fill(scope, wanted.at("skipImageReferences"))?,
        ];
        for site in sites.iter().filter(is_new) {
            let image = Image::parse(site.written)?;
            let reference = image.reference();
            // A digest must not take an image out from under a pattern such as `app:*`.
            let spellings = [reference.clone(), Image { digest: "", ..image }.reference()];
            let is_named =
                |it: &String| any_matches(named.texts().chain(wanted.at("image").as_text()), it);
            if !spellings.iter().any(is_named) || any_matches(skipped.texts(), &reference) {
                continue;
            }
            let inner = scope.with("image", json::from_tree(&image::parts(image), scope.arena())?);
            match (verify(inner, wanted, site.written)?, image.digest) {
                (Ok(digest), "") if pins && !wanted.at("mutateDigest").is_false() => {
                    pinned.push((site.pointer, format!("{}@{digest}", site.written)))
                }
                _ if pins => {}
                (Err(why), _) => return Ok(Status::Fail(format!("{} {why}", site.written))),
                (_, "") if !wanted.at("verifyDigest").is_false() => {
                    return Ok(Status::Fail(format!("{} must have a digest", site.written)));
                }
                _ => status = Status::Pass,
            }
        }
    }
    if pinned.is_empty() {
        return Ok(status);
    }
    let mut object = json::to_tree(scope.object)?;
    for (pointer, image) in pinned {
        object.pointer_mut(pointer).into_iter().for_each(|place| *place = image.as_str().into());
    }
    Ok(Status::Changed(object))
}

/// The digest that verifies, or why the image is refused.
fn verify<'a>(scope: Scope<'a>, wanted: Value<'a>, image: &str) -> Result<Result<String, String>> {
    let (attestors, mut trust) = (fill(scope, wanted.at("attestors"))?, Trust::default());
    let mut demands = vec![(None, attestors, Value::Null)];
    for attestation in wanted.at("attestations").items() {
        let kind =
            fill_text(scope, attestation.field("type").unwrap_or(attestation.at("predicateType")))?;
        trust.predicate_types.push(kind.into());
        demands.push((
            Some(kind),
            fill(scope, attestation.at("attestors"))?,
            attestation.at("conditions"),
        ));
    }
    demands.iter().flat_map(|(_, sets, _)| sets.items()).for_each(|set| gather(*set, &mut trust));
    let mut check = Check::new(image, trust);
    check.signature_repository =
        Some(fill_text(scope, wanted.at("repository"))?.to_owned()).filter(|it| !it.is_empty());
    let mut refusal = None;
    // It may have been signed since the answer that is cached.
    for is_fresh in [false, true] {
        check.fresh = is_fresh;
        let Some(evidence) =
            registry::verify(std::slice::from_ref(&check)).map_err(fault)?.pop().flatten()
        else {
            return Ok(Err("is not in its registry".into()));
        };
        let judge = Judge {
            scope,
            keys: &check.trust.keys,
            annotations: fill(scope, wanted.at("annotations"))?,
        };
        refusal = demands
            .iter()
            .find_map(|(kind, sets, tests)| judge.lack(&evidence, *kind, *sets, *tests).transpose())
            .transpose()?;
        if refusal.is_none() {
            return Ok(Ok(evidence.digest));
        }
    }
    Ok(Err(refusal.unwrap_or_default()))
}

/// Each key in a `publicKeys` counts as an entry of its own.
fn keys(entry: Value<'_>) -> impl Iterator<Item = String> {
    let blocks =
        entry.at("keys").at("publicKeys").text().split_inclusive("-----END PUBLIC KEY-----");
    blocks
        .map(|block| block.trim().lines().map(str::trim).collect::<Vec<_>>().join("\n"))
        .filter(|block| !block.is_empty())
}

fn gather(set: Value, trust: &mut Trust) {
    for entry in set.at("entries").items() {
        for key in keys(*entry) {
            trust.keys.extend((!trust.keys.contains(&key)).then_some(key));
        }
        trust.logged |=
            entry.field("keys").is_some_and(|it| !it.at("rekor").at("ignoreTlog").is_true());
        trust.keyless |= entry.field("keyless").is_some();
        gather(entry.at("attestor"), trust);
    }
}

struct Judge<'a, 'k> {
    scope: Scope<'a>,
    keys: &'k [String],
    annotations: Value<'a>,
}

impl<'a> Judge<'a, '_> {
    /// What is missing of the signatures, or of the attestations of one `kind`.
    fn lack(
        &self,
        evidence: &Evidence,
        kind: Option<&str>,
        sets: Value,
        tests: Value<'a>,
    ) -> Result<Option<String>> {
        let attestations =
            evidence.attestations.iter().filter(|it| Some(&*it.predicate_type) == kind);
        let statements: Vec<_> =
            attestations.chain(evidence.signatures.iter().filter(|_| kind.is_none())).collect();
        let (what, mut counted) = (
            kind.map_or("signatures".into(), |kind| format!("attestations of {kind}")),
            Vec::new(),
        );
        for set in sets.items() {
            if !self.suffices(*set, &statements, &mut counted)? {
                return Ok(Some(format!("lacks the {what} that the rule needs")));
            }
        }
        for statement in counted.iter().filter(|_| kind.is_some()) {
            let predicate = json::read_copy(statement.predicate.as_bytes(), self.scope.arena())?;
            // What is attested must not stand in for the request, or for the image that it is about.
            let fields =
                predicate.members().filter(|(name, _)| !["request", "image"].contains(name));
            let inner = fields.fold(self.scope, |scope, (name, value)| scope.with(name, value));
            for test in tests.items() {
                if !conditions::hold(inner, *test)? {
                    return Ok(Some(format!("has {what} that do not meet the rule's conditions")));
                }
            }
        }
        Ok(None)
    }

    /// Adds the statements of the set's signers to `counted`.
    fn suffices<'s>(
        &self,
        set: Value,
        statements: &[&'s Statement],
        counted: &mut Vec<&'s Statement>,
    ) -> Result<bool> {
        let mut votes = Vec::new();
        for &entry in set.at("entries").items() {
            let mut vote = |is_signer: &dyn Fn(&Statement) -> bool| {
                let is_annotated = |it: &Statement| {
                    let mut wanted =
                        self.annotations.members().chain(entry.at("annotations").members());
                    wanted.all(|(key, value)| {
                        it.annotations.get(key).is_some_and(|own| own == value.text())
                    })
                };
                let before = counted.len();
                counted.extend(statements.iter().filter(|it| is_signer(it) && is_annotated(it)));
                counted.len() > before
            };
            let before = votes.len();
            votes.extend(
                keys(entry)
                    .map(|key| vote(&|it| it.key.and_then(|at| self.keys.get(at)) == Some(&key))),
            );
            if let Some(keyless) = entry.field("keyless") {
                let [issuer, subject] = ["issuerRegExp", "subjectRegExp"]
                    .map(|it| Regex::new(keyless.at(it).text()).map_err(invalid));
                let (issuer, subject) = (issuer?, subject?);
                let fits = |it: &Identity| {
                    issuer.is_match(&it.issuer)
                        && subject.is_match(&it.subject)
                        && is_named(keyless, it)
                };
                votes.push(vote(&|it| it.identity.as_ref().is_some_and(fits)));
            } else if let Some(nested) = entry.field("attestor") {
                votes.push(self.suffices(nested, statements, counted)?);
            } else if votes.len() == before {
                return Err(invalid("an attestor's publicKeys is empty"));
            }
        }
        let needed = set
            .at("count")
            .as_number()
            .filter(|count| *count >= 1.0)
            .map_or(votes.len(), |count| count as usize);
        Ok(votes.iter().filter(|vote| **vote).count() >= needed.max(1))
    }
}

fn is_named(keyless: Value, identity: &Identity) -> bool {
    let has = |(key, pattern): (&str, Value)| {
        identity.extensions.get(key).is_some_and(|own| matches(pattern.text(), own))
    };
    [("issuer", &identity.issuer), ("subject", &identity.subject)]
        .iter()
        .all(|(field, own)| keyless.at(field).as_text().is_none_or(|pattern| matches(pattern, own)))
        && keyless.at("additionalExtensions").members().all(has)
}
