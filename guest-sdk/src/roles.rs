//! What `#[policy]` implements.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Request, Result, Verdict};

/// The settings of a policy that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "no settings")]
pub struct NoSettings {}

/// Every policy.
pub trait Configure {
    /// What `spec.settings` is read as.
    type Settings: DeserializeOwned + 'static;

    /// Refuses settings that parse but make no sense.
    fn check(_: &Self::Settings) -> Result<()> {
        Ok(())
    }
}

/// A `validate` policy.
pub trait Validator: Configure {
    /// Calls the author's function.
    fn run(request: &Request, settings: &Self::Settings) -> Result<Verdict>;
}

/// A `mutate` policy.
pub trait Mutator: Configure {
    /// Calls the author's function.
    fn run(request: &mut Request, settings: &Self::Settings) -> Result<Verdict>;
}

/// A `convert` policy.
pub trait Converter: Configure {
    /// Calls the author's function.
    fn run(object: Value, api_version: &str, settings: &Self::Settings) -> Result<Option<Value>>;
}
