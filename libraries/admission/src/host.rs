//! What the caller supplies: the request, and answers about the cluster.

use tollgate_cel::{Access, Arena, Error, Value};
use tollgate_kubernetes::{Kinds, NoKinds};

/// An AdmissionRequest in three JSON texts. Each is read only if an expression needs it.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// The AdmissionRequest without its two objects.
    pub envelope: &'a [u8],
    /// Absent on DELETE.
    pub object: Option<&'a [u8]>,
    /// Absent on CREATE and CONNECT.
    pub old_object: Option<&'a [u8]>,
}

/// The status of a SubjectAccessReview.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// Whether access is granted.
    pub allowed: bool,
    /// The authorizer's reason, or nothing.
    pub reason: String,
    /// The error that the authorizer reported with its answer.
    pub error: Option<String>,
}

/// The cluster. Any `Err` ends the evaluation as a fault.
pub trait Host {
    /// The JSON of one object. A cluster-scoped object has no namespace.
    fn get(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Vec<u8>>, String>;

    /// The JSON of each object in one namespace, or of all.
    fn list(
        &self,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<Vec<u8>>, String>;

    /// The JSON of each object that has `value` at `pointer`.
    fn find(
        &self,
        api_version: &str,
        kind: &str,
        pointer: &str,
        value: &str,
    ) -> Result<Vec<Vec<u8>>, String>;

    /// The API model.
    fn kinds(&self) -> &dyn Kinds {
        &NoKinds
    }

    /// Whether a mutation sees the API's defaults for what earlier ones wrote, as in the API server.
    /// Other engines that run these mutations fill in none.
    fn fills_defaults(&self) -> bool {
        false
    }

    /// Runs one of the functions that [`crate::prepare_extended`] was told of.
    fn call<'a>(
        &self,
        name: &str,
        _arguments: &[Value<'a>],
        _arena: &'a Arena,
    ) -> Result<Value<'a>, Error> {
        Err(Error::host(format_args!("{name} is not available")))
    }

    /// Checks access as the request's user, unless `access` names a service account.
    fn authorize(&self, access: &Access) -> Result<Answer, String>;
}
