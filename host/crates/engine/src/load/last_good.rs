//! `status.lastGood` records the version of a resource that replicas serve while a later one is
//! broken.
//!
//! An object may hold about 1.5 MiB, so large settings do not fit in both spec and status. The
//! record deflates them if that is enough, and otherwise holds only their digest, by which they are
//! found in the spec or in a running policy. Such a record has `largeSpec` in place of `spec`, so
//! that an older replica does not load the policy without its settings.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
use serde_json::{Value, json};
use tollgate_api::config::Rule;
use tollgate_api::digest::Digest;
use tollgate_api::json;

use crate::policy::{Pins, Policy};

const MAX_RECORDED_SETTINGS_BYTES: usize = 384 << 10;
/// More than any object can hold.
const MAX_INFLATED_BYTES: u64 = 4 << 20;

pub(super) struct LastGood {
    pub spec: Value,
    /// False if the settings could not be recovered, so that `spec` lacks them.
    pub is_whole: bool,
    pub pins: Pins,
    /// The rules in force, so that the policy faults on the right requests if its module is
    /// missing.
    pub rules: Vec<Rule>,
}

pub fn record_last_good(policy: &Policy) -> Value {
    let [module, shadow_module] = policy.pins();
    let mut spec = json!(policy.spec);
    let mut record = json!({"module": module, "rules": policy.rules});
    if let Some(shadow_module) = shadow_module {
        record["shadowModule"] = shadow_module.into();
    }
    let settings = settings_of(&spec);
    if settings.len() <= MAX_RECORDED_SETTINGS_BYTES {
        record["spec"] = spec;
        return record;
    }
    let mut deflated = Vec::new();
    DeflateEncoder::new(&settings[..], Compression::fast())
        .read_to_end(&mut deflated)
        .expect("memory can be read");
    if deflated.len() <= MAX_RECORDED_SETTINGS_BYTES {
        record["settingsDeflated"] = BASE64_STANDARD.encode(deflated).into();
    }
    record["settingsDigest"] = json!(Digest::of(&settings));
    put_settings(&mut spec, Default::default());
    record["largeSpec"] = spec;
    record
}

impl LastGood {
    /// `other_specs` are searched for settings that the record names only by their digest.
    pub fn read(record: &Value, other_specs: impl Iterator<Item = Value>) -> Option<Self> {
        let pins =
            ["module", "shadowModule"].map(|field| record[field].as_str().map(str::to_owned));
        let rules = json::typed(&record["rules"]).unwrap_or_default();
        if let Some(spec) = record.get("spec") {
            return Some(Self { spec: spec.clone(), is_whole: true, pins, rules });
        }
        let mut spec = record.get("largeSpec").filter(|spec| spec.is_object())?.clone();
        let mut candidates = inflate(&record["settingsDeflated"])
            .into_iter()
            .chain(other_specs.map(|spec| settings_of(&spec)));
        let found =
            candidates.find(|settings| record["settingsDigest"] == json!(Digest::of(settings)));
        let is_whole = found
            .and_then(|found| json::tree(&found).ok())
            .map(|both| put_settings(&mut spec, both))
            .is_some();
        Some(Self { spec, is_whole, pins, rules })
    }
}

/// The policy's settings and its shadow's, as JSON.
fn settings_of(spec: &Value) -> Vec<u8> {
    let mut both = json!([spec["settings"], spec["shadow"]["settings"]]);
    both.sort_all_objects();
    json::bytes(&both)
}

/// Sets the policy's settings and its shadow's. A null removes the field.
fn put_settings(spec: &mut Value, both: [Value; 2]) {
    for (holder, settings) in ["", "/shadow"].into_iter().zip(both) {
        if let Some(holder) = spec.pointer_mut(holder).and_then(Value::as_object_mut) {
            holder.insert("settings".into(), settings);
            holder.retain(|_, value| !value.is_null());
        }
    }
}

fn inflate(text: &Value) -> Option<Vec<u8>> {
    let deflated = BASE64_STANDARD.decode(text.as_str()?).ok()?;
    let mut settings = Vec::new();
    DeflateDecoder::new(&deflated[..]).take(MAX_INFLATED_BYTES).read_to_end(&mut settings).ok()?;
    Some(settings)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::policy;

    #[test]
    fn settings_of_any_size_are_recovered_or_known_to_be_missing() {
        let mut random = fastrand::Rng::with_seed(27);
        let large = 2 * MAX_RECORDED_SETTINGS_BYTES;
        let noise: String = (0..large).map(|_| random.alphanumeric()).collect();
        for (text, is_in_record) in
            [("a".to_owned(), true), ("a".repeat(large), true), (noise, false)]
        {
            let policy = policy("p", json!({"settings": {"text": text}}));
            let spec = json!(policy.spec);
            let record = record_last_good(&policy);
            assert!(json::bytes(&record).len() < MAX_RECORDED_SETTINGS_BYTES);
            let alone = LastGood::read(&record, std::iter::empty()).unwrap();
            assert_eq!((alone.is_whole, alone.spec == spec), (is_in_record, is_in_record));
            let other = json!({"settings": {"text": "other"}});
            let helped = LastGood::read(&record, [other, spec.clone()].into_iter()).unwrap();
            assert!(helped.is_whole && helped.spec == spec);
        }
        assert!(LastGood::read(&Value::Null, std::iter::empty()).is_none());
    }
}
