//! This module decides whether an exception exempts a request from a policy.

use std::time::Duration;

use jiff::Timestamp;

use super::globs::Globs;
use super::lineage::Lineage;
use crate::config::{AllowExceptions, Disallowed, Exception, PolicyException};
use crate::review::Request;

/// An entry of `spec.exceptions` or a PolicyException, compiled once for many requests.
#[derive(PartialEq)]
pub struct Exemption {
    namespaces: Globs,
    /// Matched against `KIND/NAME`.
    objects: Globs,
    descendants: bool,
    users: Globs,
    groups: Globs,
    pub reason: String,
    pub expiry: Timestamp,
}

/// How an exemption covers a request.
pub enum Cover {
    Itself,
    /// Through an owner, provided that the cluster bears the lineage out.
    Through(Lineage),
}

#[derive(PartialEq)]
pub struct TeamExemption {
    pub exemption: Exemption,
    pub namespace: String,
    pub name: String,
    pub policies: Vec<String>,
    created: Option<Timestamp>,
}

/// A policy's `allowExceptions`.
pub struct Allowance {
    namespaces: Globs,
    max_duration: Option<Duration>,
}

impl Exemption {
    pub(super) fn new(exception: &Exception) -> Self {
        let with_kind =
            |glob: &String| if glob.contains('/') { glob.clone() } else { format!("*/{glob}") };
        Self {
            namespaces: Globs::new(&exception.namespaces),
            objects: Globs::new(exception.objects.iter().map(with_kind)),
            descendants: exception.descendants,
            users: Globs::new(&exception.users),
            groups: Globs::new(&exception.groups),
            reason: exception.reason.clone(),
            expiry: exception.expiry().unwrap_or(Timestamp::MIN),
        }
    }

    /// An audit cannot tell who made an object, so under `is_audit` the user proves nothing.
    pub fn covers(&self, request: &Request, is_audit: bool) -> Option<Cover> {
        let attributes = &request.attributes;
        if !self.namespaces.match_any_or_are_empty([&attributes.namespace])
            || Timestamp::now() >= self.expiry
        {
            return None;
        }
        let names = |kind: &str, name: &str| self.objects.match_any([&format!("{kind}/{name}")]);
        if self.users.match_any_or_are_empty([&attributes.user_info.username])
            && self.groups.match_any_or_are_empty(&attributes.user_info.groups)
            && (self.objects.is_empty() || names(&attributes.kind.kind, &request.name()))
        {
            return Some(Cover::Itself);
        }
        // `users` is about the workload's author. Its descendants are made by controllers.
        let lineage = self.descendants.then(|| Lineage::of(request, is_audit))??;
        lineage.reaching(names).map(Cover::Through)
    }
}

impl TeamExemption {
    pub fn new(PolicyException { namespace, name, created, spec }: &PolicyException) -> Self {
        let mut exemption = Exemption::new(&spec.exception);
        exemption.reason += &format!(" (PolicyException {namespace}/{name})");
        Self {
            exemption,
            namespace: namespace.clone(),
            name: name.clone(),
            policies: spec.policies.clone(),
            created: *created,
        }
    }
}

impl Allowance {
    pub(super) fn new(allowed: Option<&AllowExceptions>) -> Self {
        Self {
            namespaces: Globs::new(allowed.into_iter().flat_map(|it| &it.namespaces)),
            max_duration: allowed.and_then(|it| it.max_duration().unwrap_or(Some(Duration::ZERO))),
        }
    }

    pub fn check(&self, team: &TeamExemption) -> Result<(), Disallowed> {
        if !self.namespaces.match_any([&team.namespace]) {
            return Err(Disallowed::Namespace);
        }
        let start = team.created.unwrap_or_else(Timestamp::now);
        let lasts =
            Duration::try_from(team.exemption.expiry.duration_since(start)).unwrap_or_default();
        match self.max_duration {
            Some(most) if lasts > most => Err(Disallowed::TooLong(most)),
            _ => Ok(()),
        }
    }
}
