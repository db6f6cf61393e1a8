//! A validation by `manifests`. `kubectl sigstore sign` puts a copy of a manifest, and signatures of
//! that copy, in the manifest's annotations. The signatures must suffice, and the object must equal
//! the copy.

mod difference;
mod message;
mod signatures;

use serde_json::Value;

use self::difference::Ignored;
use self::signatures::Signatures;
use super::error::{Result, fault};
use super::json;
use super::status::Status;
use crate::document::{self, Manifests};

const DEFAULT_DOMAIN: &str = "cosign.sigstore.dev";

/// Refuses a rule that no request could pass.
pub fn check(written: &document::Json) -> Result<()> {
    let manifests = Manifests::read(&written.tree())?;
    signatures::check_keys(&manifests.attestors).map_err(|error| error.during("manifests"))
}

/// `written` is the JSON of the rule's `manifests`.
pub fn run<'a>(object: tollgate_cel::Value, written: &str) -> Result<Status<'a>> {
    let manifests = Manifests::read(&serde_json::from_slice(written.as_bytes()).map_err(fault)?)?;
    Ok(match verify(&manifests, &json::to_tree(object)?) {
        Ok(()) => Status::Pass,
        Err(why) => Status::Fail(format!("the manifest is not verified: {why}")),
    })
}

/// For fuzzing, since a request reaches the archive's reader only with a good signature.
pub fn read_archive(bytes: &[u8]) {
    message::files(bytes);
}

/// The error is why the object is denied.
fn verify(wanted: &Manifests, object: &Value) -> Result<(), String> {
    let domain = match wanted.annotation_domain.as_str() {
        "" => DEFAULT_DOMAIN,
        own => own,
    };
    let annotations = &object["metadata"]["annotations"];
    let Some(encoded) = annotations[format!("{domain}/message")].as_str() else {
        return Err(format!("it has no annotation {domain}/message"));
    };
    let signed = message::signed_bytes(encoded)?;
    let signatures = Signatures::of(&signed, annotations, domain)?;
    if let Some(index) = wanted.attestors.iter().position(|set| !signatures.suffice_for(set)) {
        return Err(format!("it lacks the signatures that attestors[{index}] needs"));
    }

    let ignored = Ignored::new(object, &wanted.ignore_fields, domain);
    let mut why = "what was signed has no object of this kind and name".to_owned();
    for manifest in message::manifests(&signed)? {
        let Some(path) = difference::first(&manifest, object, &ignored) else { return Ok(()) };
        if manifest["kind"] == object["kind"]
            && manifest["metadata"]["name"] == object["metadata"]["name"]
        {
            why = format!("{path} differs from what was signed");
        }
    }
    Err(why)
}
