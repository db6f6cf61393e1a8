//! Whether a request is excepted from a policy.

use jiff::Timestamp;
use wildmatch::WildMatch;

use super::scope::globs;
use crate::config::Exception;
use crate::json;
use crate::review::Request;

pub struct Exceptions(Vec<Matcher>);

struct Matcher {
    namespaces: Vec<WildMatch>,
    /// Each against `KIND/NAME`.
    objects: Vec<WildMatch>,
    users: Vec<WildMatch>,
    groups: Vec<WildMatch>,
    reason: String,
    expiry: Timestamp,
}

impl Exceptions {
    pub fn new(exceptions: &[Exception]) -> Self {
        let with_kind =
            |glob: &String| if glob.contains('/') { glob.clone() } else { format!("*/{glob}") };
        let matcher = |exception: &Exception| Matcher {
            namespaces: globs(&exception.namespaces),
            objects: globs(&exception.objects.iter().map(with_kind).collect::<Vec<_>>()),
            users: globs(&exception.users),
            groups: globs(&exception.groups),
            reason: exception.reason.clone(),
            expiry: exception.expiry().unwrap_or(Timestamp::MIN),
        };
        Self(exceptions.iter().map(matcher).collect())
    }

    /// The reason of the first one that covers the request now.
    pub fn covering(&self, request: &Request) -> Option<&str> {
        let attributes = &request.attributes;
        let covers = |matcher: &&Matcher| {
            fits(&matcher.namespaces, [&attributes.namespace])
                && fits(&matcher.users, [&attributes.user_info.username])
                && fits(&matcher.groups, &attributes.user_info.groups)
                && (matcher.objects.is_empty() || fits(&matcher.objects, &qualified_name(request)))
                && Timestamp::now() < matcher.expiry
        };
        self.0.iter().find(covers).map(|matcher| matcher.reason.as_str())
    }
}

/// No globs ask nothing. An absent value, such as the namespace of a Node, fits no glob.
fn fits<'a>(globs: &[WildMatch], values: impl IntoIterator<Item = &'a String>) -> bool {
    let mut present = values.into_iter().filter(|value| !value.is_empty());
    globs.is_empty() || present.any(|value| globs.iter().any(|glob| glob.matches(value)))
}

/// A collection delete names no object, and a name still to be generated has only its prefix.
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
