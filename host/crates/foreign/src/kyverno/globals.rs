//! This module finds the GlobalContextEntries that each policy may name.

use serde_json::{Map, Value};
use tollgate_kyverno::document::GlobalEntry;

use super::{CLASSIC, refused, spec_of};
use crate::{Input, Reason};

pub const KIND: &str = "GlobalContextEntry";

/// The entries among all the documents. An invalid one stays, so that it refuses the policies that
/// name it. Without it they would run on no data.
pub struct Globals<'a>(Vec<&'a Input>);

pub fn check(input: &Input) -> Result<(), Reason> {
    let entry: GlobalEntry = spec_of(input)?;
    entry.source().map(drop).map_err(|refusal| refused(refusal.below("spec")))
}

impl<'a> Globals<'a> {
    pub fn among(inputs: &'a [Input]) -> Self {
        Self(inputs.iter().filter(|it| it.group() == CLASSIC && it.kind() == KIND).collect())
    }

    /// The setting `globalContext`, or None if the settings do not speak of the global context.
    ///
    /// The host reads no expression, so this has each entry whose name is anywhere in the settings.
    /// The guest grants only those that the rules do name.
    pub fn for_settings(&self, settings: &Value) -> Option<Map<String, Value>> {
        let text = settings.to_string();
        if !text.contains("globalContext") && !text.contains("globalReference") {
            return None;
        }
        let named = self.0.iter().filter(|entry| text.contains(entry.name()));
        Some(named.map(|entry| (entry.name().to_owned(), entry.value["spec"].clone())).collect())
    }
}
