//! The policies on one path, and the one evaluation path that every command takes through them.

mod admit;
mod convert;
mod enforce;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
pub use convert::ConvertError;
pub use enforce::Enforcement;
use tollgate_api::config::Phase;
use tollgate_api::json::{Cursor, Reads};
use tollgate_api::review::{Request, ReviewError};

use crate::policy::Policy;

pub struct Chain {
    pub phase: Phase,
    /// In the order in which they run.
    pub members: Vec<Arc<Policy>>,
    /// All that the members with a hint read.
    reads: Option<Reads>,
}

/// Two policies that cannot be served together.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Conflict {
    pub between: [Arc<str>; 2],
    reason: String,
}

impl Conflict {
    pub fn duplicate_name(name: &Arc<str>) -> Self {
        let reason = format!("two policies are named {name}; rename one");
        Self { between: [name.clone(), name.clone()], reason }
    }

    fn on_path(first: &Policy, second: &Policy, difference: &str) -> Self {
        let reason = format!(
            "policies {} and {} share the path {} but {difference}; give one a path of its own",
            first.name, second.name, first.path
        );
        Self { between: [first.name.clone(), second.name.clone()], reason }
    }
}

impl Chain {
    pub fn new(phase: Phase, mut members: Vec<Arc<Policy>>) -> Result<Self, Conflict> {
        members.sort_by(|a, b| (a.spec.order, &a.name).cmp(&(b.spec.order, &b.name)));
        for pair in members.windows(2) {
            let (first, second) = (&pair[0], &pair[1]);
            if first.spec.phase != second.spec.phase {
                return Err(Conflict::on_path(first, second, "not a phase"));
            }
            if first.spec.namespace_selector != second.spec.namespace_selector {
                return Err(Conflict::on_path(first, second, "not a namespaceSelector"));
            }
        }
        check_versions(&members)?;
        Ok(Self::assemble(phase, members))
    }

    pub fn of(policy: Arc<Policy>) -> Self {
        Self::assemble(policy.spec.phase, vec![policy])
    }

    fn assemble(phase: Phase, members: Vec<Arc<Policy>>) -> Self {
        let mut hints =
            members.iter().filter_map(|policy| policy.module()?.metadata.reads.as_ref()).peekable();
        let reads = (phase == Phase::Validate && hints.peek().is_some())
            .then(|| Reads::new(hints.flatten().map(String::as_str)));
        Self { phase, members, reads }
    }

    /// A chain that allows everything.
    pub fn empty(phase: Phase) -> Self {
        Self { phase, members: Vec::new(), reads: None }
    }

    pub fn scan(&self, body: &Bytes) -> Result<Request, ReviewError> {
        Request::scan(body, self.reads.as_ref())
    }

    /// The request as [`Self::scan`] would have read it, so that a wrong hint shows offline too.
    pub fn narrow(&self, request: &Request) -> Request {
        let cut = |(reads, object): (&Reads, &Bytes)| {
            let mut excerpt = Vec::new();
            reads.cut(&mut Cursor::new(object), &mut excerpt).ok().map(|()| excerpt.into())
        };
        let object = request.object.as_ref().filter(|_| request.old_object.is_none());
        Request { excerpt: self.reads.as_ref().zip(object).and_then(cut), ..request.clone() }
    }
}

/// One call brings one version of an object, so a member that wants another would misread it.
fn check_versions(members: &[Arc<Policy>]) -> Result<(), Conflict> {
    let mut wanted = HashMap::new();
    for policy in members {
        let mut own: HashMap<_, BTreeSet<&str>> = HashMap::new();
        for rule in policy.rules().iter().filter(|rule| rule.api_versions != ["*"]) {
            for group in &rule.api_groups {
                for resource in &rule.resources {
                    let versions = rule.api_versions.iter().map(String::as_str);
                    own.entry((group, resource)).or_default().extend(versions);
                }
            }
        }
        for (key @ (_, resource), versions) in own {
            let (first, expected) = wanted.entry(key).or_insert_with(|| (policy, versions.clone()));
            if *expected != versions {
                let difference = format!("name different versions of {resource}");
                return Err(Conflict::on_path(first, policy, &difference));
            }
        }
    }
    Ok(())
}
