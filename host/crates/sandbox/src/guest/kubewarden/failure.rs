//! A host call of a Kubewarden module fails in one of two ways.

use serde::de::DeserializeOwned;
use tollgate_api::review::Fault;
use tollgate_objects::LookupError;

pub type Reply = Result<Vec<u8>, Failure>;

pub enum Failure {
    /// An error that is returned to the guest.
    Told(String),
    /// A question that has no answer. It ends the evaluation, or a guest could take it for "not
    /// found" or "unsigned".
    Fatal(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fatal(fault)
    }
}

impl From<LookupError> for Failure {
    fn from(error: LookupError) -> Self {
        Self::Fatal(error.into())
    }
}

pub fn told(error: impl ToString) -> Failure {
    Failure::Told(error.to_string())
}

pub fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(payload).map_err(|error| told(format!("bad payload: {error}")))
}
