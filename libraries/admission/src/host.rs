//! What the caller supplies: the request, and answers about the cluster.

use std::fmt::Arguments;

use tollgate_cel::{Access, Arena, Error, Lookups, Value};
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
pub trait Host: Lookups {
    /// The API model.
    fn kinds(&self) -> &dyn Kinds {
        &NoKinds
    }

    /// Whether a mutation sees the API's defaults for what earlier ones wrote, as in the API server.
    /// Other engines that run these mutations fill in none, whatever this says.
    fn fills_defaults(&self) -> bool {
        false
    }

    /// Hears of each validation or rule that fails, by the name that prepare gave it.
    fn note_failure(&self, _check: Arguments) {}

    /// Checks access as the request's user, unless `access` names a service account.
    fn authorize(&self, access: &Access) -> Result<Answer, String>;
}

/// The names that another engine adds to the language.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// See [`tollgate_cel::Scope::extensions`].
    pub functions: &'static [(&'static str, usize)],
    /// Those that [`Extensions::input`] answers for.
    pub inputs: &'static [&'static str],
}

/// What another engine adds, when it runs a policy as one of its rules.
pub trait Extensions {
    /// The value of one of the [`Dialect`]'s inputs.
    fn input<'a>(&self, name: &str, arena: &'a Arena) -> Result<Value<'a>, Error>;

    /// Runs one of its functions.
    fn call<'a>(
        &self,
        name: &str,
        arguments: &[Value<'a>],
        arena: &'a Arena,
    ) -> Result<Value<'a>, Error>;

    /// Stands in for [`Host::note_failure`], since that engine has its own names for checks.
    fn note_failure(&self, check: Arguments);
}
