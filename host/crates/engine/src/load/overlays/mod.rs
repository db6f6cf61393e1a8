//! PolicyOverlays change definitions before they load, so that an overlaid policy is checked, tested
//! and swapped as any other version is.
//!
//! `gather` decides which version of each overlay one attempt uses. `trial` makes more attempts if a
//! policy fails, to find out whether a changed overlay is to blame.

mod gather;
mod trial;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(super) use gather::Reading;
use tollgate_api::config::{PolicyDocument, PolicyOverlay};
use tollgate_plan::{Failure, Origin};
pub(super) use trial::Inputs;

/// What holds overlays. They apply in this order, so a resource has the last word.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// A file or a bundle.
    Unit(Origin),
    Resource {
        name: String,
        uid: Arc<str>,
    },
}

/// What became of one holder's overlays.
#[derive(Clone, Default)]
pub struct Standing {
    pub in_use: Vec<Arc<PolicyOverlay>>,
    /// The last under which every policy that they name loaded.
    pub proven: Vec<Arc<PolicyOverlay>>,
    /// That of a resource.
    pub generation: i64,
    /// Why the overlays as they are written now are not those in use.
    pub refusal: Option<Failure>,
    /// Why those in use do not do all that they say.
    pub shortfall: Option<String>,
}

#[derive(Clone, Default)]
pub struct Overlays {
    pub by_holder: BTreeMap<Holder, Standing>,
    /// The version of the store that the resources were read from.
    pub version: u64,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(origin) => origin.fmt(f),
            Self::Resource { name, .. } => write!(f, "PolicyOverlay {name}"),
        }
    }
}

impl Overlays {
    /// Those in use that name the policy, in the order in which they apply.
    pub(super) fn of<'a>(
        &'a self,
        policy: &'a str,
    ) -> impl Iterator<Item = &'a Arc<PolicyOverlay>> {
        let all = self.by_holder.values().flat_map(|standing| &standing.in_use);
        all.filter(move |overlay| overlay.names(policy))
    }

    /// Returns what the last overlay to say so says of `enabled`.
    pub(super) fn apply(&self, document: &mut PolicyDocument) -> Option<bool> {
        let name = document.name.clone();
        self.of(&name).for_each(|overlay| overlay.apply(document));
        self.of(&name).filter_map(|overlay| overlay.spec.enabled).last()
    }

    /// What no unit's failure says: a refused resource, and an overlay that does less than it says.
    pub(super) fn problems(&self, text: fn(&Failure) -> &String) -> Vec<String> {
        let problem = |(holder, standing): (&Holder, &Standing)| {
            let is_resource = matches!(holder, Holder::Resource { .. });
            let refusal = standing.refusal.as_ref().filter(|_| is_resource).map(text);
            Some(format!("{holder}: {}", refusal.or(standing.shortfall.as_ref())?))
        };
        self.by_holder.iter().filter_map(problem).collect()
    }

    pub(super) fn has_refusals(&self) -> bool {
        self.by_holder.values().any(|standing| standing.refusal.is_some())
    }
}
