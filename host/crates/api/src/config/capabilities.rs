//! `spec.capabilities` lists the questions that a policy may have the host ask on its behalf.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Capabilities {
    /// Whether it may check anyone's access, with SubjectAccessReviews.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub authorizer: bool,
}

impl Capabilities {
    /// Whether the capability with this field name is granted.
    pub fn has(&self, name: &str) -> bool {
        name == "authorizer" && self.authorizer
    }
}
