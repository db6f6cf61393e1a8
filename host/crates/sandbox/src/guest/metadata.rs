//! This module reads a component's `tollgate.metadata` section, which needs no instance.

use serde::{Deserialize, Serialize};
use tollgate_api::config::Rule;
use wasmparser::{Parser, Payload};

use super::ModuleError;

const VERSION: u64 = 1;

/// Unknown fields are passed over, so that a newer SDK can add some.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub rules: Vec<Rule>,
    pub settings_schema: Option<serde_json::Value>,
    /// JSON Pointers to all that the policy reads of a new object.
    pub reads: Option<Vec<String>>,
}

impl Metadata {
    /// The custom section that holds it.
    pub const SECTION: &str = "tollgate.metadata";

    pub fn read(wasm: &[u8]) -> Result<Self, ModuleError> {
        let Some(section) = custom_section(wasm, Self::SECTION)? else {
            return Ok(Self::default());
        };
        let invalid = |cause: &dyn ToString| ModuleError::Metadata(cause.to_string());
        let value: serde_json::Value = serde_json::from_slice(section).map_err(|e| invalid(&e))?;
        if value["metadataVersion"] != VERSION {
            return Err(invalid(&format!(
                "metadataVersion is {}, and this Tollgate reads {VERSION}; upgrade Tollgate",
                value["metadataVersion"]
            )));
        }
        let metadata: Self = tollgate_api::json::typed(&value).map_err(|e| invalid(&e))?;
        metadata.rules.iter().try_for_each(Rule::validate).map_err(|e| invalid(&e))?;
        Ok(metadata)
    }
}

/// The last section of this name, in a module, a component or the modules inside it.
pub fn custom_section<'a>(wasm: &'a [u8], name: &str) -> Result<Option<&'a [u8]>, ModuleError> {
    let mut found = None;
    for payload in Parser::new(0).parse_all(wasm) {
        if let Payload::CustomSection(section) = payload?
            && section.name() == name
        {
            found = Some(section.data());
        }
    }
    Ok(found)
}
