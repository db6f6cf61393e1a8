//! This module decides whether an entry of `spec.exceptions` exempts a request from a policy.

use jiff::Timestamp;

use super::globs::Globs;
use crate::config::Exception;
use crate::json;
use crate::review::Request;

pub struct Exceptions(Vec<Compiled>);

struct Compiled {
    namespaces: Globs,
    /// Matched against `KIND/NAME`.
    objects: Globs,
    users: Globs,
    groups: Globs,
    reason: String,
    expiry: Timestamp,
}

impl Exceptions {
    pub fn new(exceptions: &[Exception]) -> Self {
        let with_kind =
            |glob: &String| if glob.contains('/') { glob.clone() } else { format!("*/{glob}") };
        let compiled = |exception: &Exception| Compiled {
            namespaces: Globs::new(&exception.namespaces),
            objects: Globs::new(exception.objects.iter().map(with_kind)),
            users: Globs::new(&exception.users),
            groups: Globs::new(&exception.groups),
            reason: exception.reason.clone(),
            expiry: exception.expiry().unwrap_or(Timestamp::MIN),
        };
        Self(exceptions.iter().map(compiled).collect())
    }

    /// The reason of the first unexpired exception that covers the request.
    pub fn covering(&self, request: &Request) -> Option<&str> {
        let attributes = &request.attributes;
        let covers = |compiled: &&Compiled| {
            compiled.namespaces.match_any_or_are_empty([&attributes.namespace])
                && compiled.users.match_any_or_are_empty([&attributes.user_info.username])
                && compiled.groups.match_any_or_are_empty(&attributes.user_info.groups)
                && (compiled.objects.is_empty()
                    || compiled.objects.match_any_or_are_empty(&qualified_name(request)))
                && Timestamp::now() < compiled.expiry
        };
        self.0.iter().find(covers).map(|compiled| compiled.reason.as_str())
    }
}

/// The object's `KIND/NAME`. A collection delete has no name in its request, so the object's own is
/// used, or else its `generateName`.
fn qualified_name(request: &Request) -> Option<String> {
    let attributes = &request.attributes;
    let from_object = || {
        let metadata =
            json::member(request.object.as_ref().or(request.old_object.as_ref())?, "metadata")?;
        let name =
            json::member(metadata, "name").or_else(|| json::member(metadata, "generateName"))?;
        serde_json::from_slice::<String>(name).ok()
    };
    let name =
        Some(attributes.name.clone()).filter(|name| !name.is_empty()).or_else(from_object)?;
    Some(format!("{}/{name}", attributes.kind.kind))
}
