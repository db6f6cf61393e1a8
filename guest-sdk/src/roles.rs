//! What `#[policy]` implements.

use serde::Deserialize;
use serde_json::Value;

use crate::{Prepared, Request, Result, Verdict};

/// The settings of a policy that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "no settings")]
pub struct NoSettings {}

/// Every policy.
pub trait Configure {
    /// What `spec.settings` is read as.
    type Settings: 'static;

    /// Takes the settings' JSON, or the bytes that were prepared from it.
    fn read(bytes: Vec<u8>) -> Result<Self::Settings>;

    /// Refuses settings that parse but make no sense.
    fn check(_: &Self::Settings) -> Result<()> {
        Ok(())
    }
}

/// A policy with a `prepare` function.
pub trait Preparer {
    /// Calls that function with the settings that this JSON holds.
    fn prepare(settings: &[u8]) -> Result<Prepared>;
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
