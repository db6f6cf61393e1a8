//! What an ImageValidatingPolicy's expressions see of images, attestors and attestations.
//!
//! An attestor is a map that holds only its name. Its key is worked out when a call names it.

use std::cell::RefCell;

use serde_json::json;
use tollgate_cel::Arena;
use tollgate_cel::Value::{self, Int, List};
use tollgate_go::regex::Regex;
use tollgate_sdk::registry::{Check, Evidence, Identity, Statement, Trust};

use super::glob;
use crate::document::{CertifiedName, Cosign, ImageValidation};
use crate::interpreter::cel::{ImageLibrary, Program};
use crate::interpreter::error::{Result, fault, invalid, no_overload};
use crate::interpreter::image::Image;
use crate::interpreter::json::{self, Json};
use crate::interpreter::verify::{has_extensions, split_keys};

/// cosign's short names for types of attestations.
const PREDICATE_TYPES: [(&str, &str); 10] = [
    ("custom", "https://cosign.sigstore.dev/attestation/v1"),
    ("cyclonedx", "https://cyclonedx.org/bom"),
    ("link", "https://in-toto.io/Link/v1"),
    ("openvex", "https://openvex.dev/ns"),
    ("slsaprovenance", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance02", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance1", "https://slsa.dev/provenance/v1"),
    ("spdx", "https://spdx.dev/Document"),
    ("spdxjson", "https://spdx.dev/Document"),
    ("vuln", "https://cosign.sigstore.dev/attestation/vuln/v1"),
];

/// The images that the policy is for, under the name of what found them.
pub type Groups<'a> = [(&'a str, Vec<&'a str>)];

/// One call that checked an image.
pub struct Attempt {
    pub image: String,
    /// What the last attestor that vouched for it signed, with the image's digest.
    pub signed: Option<(Statement, String)>,
}

#[derive(Clone, Copy)]
pub struct Library<'a, 'p> {
    pub program: Program<'a, 'p>,
    pub policy: &'p ImageValidation,
    /// None until they are known.
    pub images: Option<&'p Groups<'p>>,
    /// The image that an expression of `matchImageReferences` is asked about.
    pub reference: Option<&'p str>,
    /// None within the expressions that a check itself needs, which so cannot start another.
    pub attempts: Option<&'p RefCell<Vec<Attempt>>>,
}

impl<'a> Library<'a, '_> {
    /// The value of one of [`ImageValidation::expressions`].
    pub fn evaluate(&self, expression: &str) -> Result<Value<'a>> {
        let all = self.policy.expressions(self.program.scope.cluster.header.mutates);
        let index = all.iter().position(|own| *own == expression).unwrap_or(all.len());
        let inner = Self { attempts: None, ..*self };
        let value = Program { images: Some(&inner), ..self.program }.auxiliary(index);
        value.map_err(|error| error.during(format_args!("expression '{}'", expression.trim())))
    }

    /// Whether the policy is for this image.
    pub fn covers(&self, image: &str) -> Result<bool> {
        // A digest must not take an image out from under a glob such as `app:1.?`.
        let tagged = image.split('@').next().unwrap_or(image);
        for each in &self.policy.match_image_references {
            let is_match = if each.glob.is_empty() {
                match (Library { reference: Some(image), ..*self }).evaluate(&each.expression)? {
                    Value::Bool(is_match) => is_match,
                    _ => return Err(invalid("an expression of matchImageReferences gave no bool")),
                }
            } else {
                glob::matches(&each.glob, image)? || glob::matches(&each.glob, tagged)?
            };
            if is_match {
                return Ok(true);
            }
        }
        Ok(self.policy.match_image_references.is_empty())
    }

    /// What the expression gives, or `written` if there is none.
    fn text(&self, expression: &str, written: &str) -> Result<String> {
        if expression.is_empty() {
            return Ok(written.into());
        }
        let text = self.evaluate(expression)?.as_text().filter(|text| !text.is_empty());
        let unfit = || invalid(format!("expression '{}' gave no text", expression.trim()));
        text.map(String::from).ok_or_else(unfit)
    }

    fn predicate_type(&self, attestation: &str) -> Result<&str> {
        let found = self.policy.attestations.iter().find(|it| it.name == attestation);
        let absent = || invalid(format!("attestation not found in policy: {attestation}"));
        let written = found.ok_or_else(absent)?.intoto.r#type.as_str();
        let known = PREDICATE_TYPES.iter().find(|(short, _)| *short == written);
        Ok(known.map_or(written, |(_, long)| long))
    }

    fn attestor(&self, named: Value) -> Result<&Cosign> {
        let found = self.policy.attestors.iter().find(|it| it.name == named.at("name").text());
        let unfit = || invalid("an attestor must be one of the policy's, such as attestors.NAME");
        found.map(|attestor| &attestor.cosign).ok_or_else(unfit)
    }

    /// What each of the attestors signed: the image, or an attestation of this type for it.
    fn signed_by(
        &self,
        image: &str,
        predicate_type: Option<&str>,
        named: &[Value],
    ) -> Result<Vec<(Statement, String)>> {
        Image::parse(image)?;
        let mut attestors = Vec::new();
        let mut checks = Vec::new();
        for name in named {
            let attestor = self.attestor(*name)?;
            checks.push(self.check(image, predicate_type, attestor)?);
            attestors.push(attestor);
        }
        let mut signed = Vec::new();
        // The image may have been signed since the answers that are cached.
        for is_fresh in [false, true] {
            signed.clear();
            checks.iter_mut().for_each(|check| check.fresh = is_fresh);
            let answers = self.program.scope.cluster.host.verify(&checks).map_err(fault)?;
            for (attestor, answer) in attestors.iter().zip(answers) {
                let Evidence { digest, signatures, mut attestations, .. } =
                    answer.ok_or_else(|| invalid(format!("{image} is not in its registry")))?;
                attestations.retain(|it| Some(it.predicate_type.as_str()) == predicate_type);
                let statements = if predicate_type.is_some() { attestations } else { signatures };
                for statement in statements.into_iter().rev() {
                    if self.is_by(attestor, &statement)? {
                        signed.push((statement, digest));
                        break;
                    }
                }
            }
            if signed.len() == attestors.len() {
                break;
            }
        }
        Ok(signed)
    }

    fn check(&self, image: &str, predicate_type: Option<&str>, attestor: &Cosign) -> Result<Check> {
        let mut trust = Trust::default();
        trust.predicate_types.extend(predicate_type.map(String::from));
        trust.keyless = attestor.keyless.is_some();
        if let Some(key) = &attestor.key {
            // Of several keys in one text, cosign reads the first.
            trust.keys.extend(split_keys(&self.text(&key.expression, key.written())?).next());
            trust.logged = !attestor.ctlog.insecure_ignore_tlog;
        }
        let root = self.text(&attestor.trusted_root.expression, &attestor.trusted_root.value)?;
        trust.trusted_root = Some(root).filter(|root| !root.is_empty());
        let mut check = Check::new(image, trust);
        check.signature_repository =
            Some(attestor.source.repository.clone()).filter(|it| !it.is_empty());
        Ok(check)
    }

    fn is_by(&self, attestor: &Cosign, statement: &Statement) -> Result<bool> {
        let own = &statement.annotations;
        if !attestor.annotations.iter().all(|(key, value)| own.get(key) == Some(value)) {
            return Ok(false);
        }
        let Some(keyless) = &attestor.keyless else { return Ok(statement.key.is_some()) };
        let Some(identity) = &statement.identity else { return Ok(false) };
        for wanted in &keyless.identities {
            if self.is_named(wanted, identity)? {
                return Ok(has_extensions(identity, &keyless.additional_extensions));
            }
        }
        Ok(false)
    }

    /// As in cosign, a regular expression outweighs the plain text, which has no wildcards.
    fn is_named(&self, wanted: &CertifiedName, identity: &Identity) -> Result<bool> {
        let fits = |pattern: &str, plain: &str, own: &str| -> Result<bool> {
            Ok(match pattern {
                "" => plain == own,
                _ => Regex::new(pattern).map_err(invalid)?.is_match(own),
            })
        };
        let subject = self.text(&wanted.subject_expression, &wanted.subject_reg_exp)?;
        Ok(fits(&wanted.issuer_reg_exp, &wanted.issuer, &identity.issuer)?
            && fits(&subject, &wanted.subject, &identity.subject)?)
    }
}

impl ImageLibrary for Library<'_, '_> {
    fn input<'v>(&self, name: &str, arena: &'v Arena) -> Result<Value<'v>> {
        let text = |text: &str| json::string(text, arena);
        let key = |key: &str| &*arena.alloc_str(key);
        let members: Vec<_> = match (name, self.images, self.reference) {
            ("ref", _, Some(image)) => return Ok(text(image)),
            ("images", Some(groups), _) => {
                let list = |images: &[&str]| json::list(images.iter().map(|it| text(it)), arena);
                groups.iter().map(|(group, images)| (key(group), list(images))).collect()
            }
            ("attestors", ..) => {
                let names = self.policy.attestors.iter().map(|it| it.name.as_str());
                names.map(|it| (key(it), json::map([("name", text(it))], arena))).collect()
            }
            ("attestations", ..) => {
                self.policy.attestations.iter().map(|it| (key(&it.name), text(&it.name))).collect()
            }
            _ => return Err(invalid(format!("no such attribute(s): {name}"))),
        };
        Ok(json::map(members, arena))
    }

    fn call<'v>(&self, name: &str, arguments: &[Value<'v>], arena: &'v Arena) -> Result<Value<'v>> {
        let too_early = || invalid(format!("{name} cannot help to choose an image or a key"));
        let attempts = self.attempts.ok_or_else(too_early)?;
        let (image, predicate_type, attestors) = match *arguments {
            [Value::String(image), List(attestors)] if name == "verifyImageSignatures" => {
                (image, None, attestors)
            }
            [Value::String(image), Value::String(attestation), List(attestors)] => {
                (image, Some(self.predicate_type(attestation)?), attestors)
            }
            [Value::String(image), Value::String(attestation)] if name == "extractPayload" => {
                return payload(
                    &attempts.borrow(),
                    image,
                    self.predicate_type(attestation)?,
                    arena,
                );
            }
            _ => return Err(no_overload(name)),
        };
        if attestors.is_empty() || !self.covers(image)? {
            return Ok(Int(0));
        }
        let mut signed = self.signed_by(image, predicate_type, attestors)?;
        let count = signed.len();
        attempts.borrow_mut().push(Attempt { image: image.into(), signed: signed.pop() });
        Ok(Int(count as i64))
    }
}

/// The in-toto statement that was last verified. Its subject is only the image's digest.
fn payload<'v>(
    attempts: &[Attempt],
    image: &str,
    predicate_type: &str,
    arena: &'v Arena,
) -> Result<Value<'v>> {
    let of_image = attempts.iter().filter(|attempt| attempt.image == image);
    let found =
        of_image.flat_map(|it| &it.signed).rfind(|it| it.0.predicate_type == predicate_type);
    let (statement, digest) =
        found.ok_or_else(|| invalid("an attestation must be verified before it is read"))?;
    let subject = json!([{"digest": {"sha256": digest.trim_start_matches("sha256:")}}]);
    let predicate = json::read_copy(statement.predicate.as_bytes(), arena)?;
    let members = [
        ("predicateType", json::string(predicate_type, arena)),
        ("subject", json::from_tree(&subject, arena)?),
        ("predicate", json::with_doubles(predicate, arena)),
    ];
    Ok(json::map(members, arena))
}
