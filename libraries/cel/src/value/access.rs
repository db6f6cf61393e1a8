//! The values of the authorizer library, which describe an access check and its answer.

use super::Value;
use crate::Arena;

/// The question of a SubjectAccessReview. What the expression did not set is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are a SubjectAccessReview's")]
pub struct Access<'a> {
    /// The namespace and name of a service account to ask as, in place of the requesting user.
    pub service_account: Option<(&'a str, &'a str)>,
    pub verb: &'a str,
    /// Set for a request that names no resource. The fields below are then empty.
    pub path: Option<&'a str>,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub field_selector: &'a str,
    pub label_selector: &'a str,
}

/// The answer to an access check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Decision<'a> {
    /// Whether access is granted.
    pub allowed: bool,
    /// The authorizer's reason, if it gave one.
    pub reason: &'a str,
    /// The error that the authorizer reported with its answer.
    pub error: Option<&'a str>,
}

/// An access check so far, and which calls may follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check<'a> {
    pub stage: Stage,
    pub access: Access<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Authorizer,
    Path,
    Group,
    Resource,
}

impl Stage {
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Authorizer => "kubernetes.authorization.Authorizer",
            Self::Path => "kubernetes.authorization.PathCheck",
            Self::Group => "kubernetes.authorization.GroupCheck",
            Self::Resource => "kubernetes.authorization.ResourceCheck",
        }
    }
}

impl<'a> Value<'a> {
    /// The value for the input `authorizer`.
    pub fn authorizer(arena: &'a Arena) -> Self {
        Self::Check(arena.alloc(Check { stage: Stage::Authorizer, access: Access::default() }))
    }

    /// The value for the input `authorizer.requestResource`, given what the request is about.
    pub fn resource_check(access: Access<'a>, arena: &'a Arena) -> Self {
        Self::Check(arena.alloc(Check { stage: Stage::Resource, access }))
    }
}
