//! This module reads the overlays of the sources and of the cluster, and decides which version of
//! each is used, as far as that can be known before any policy loads.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use tollgate_api::config::{OverlayStatus, PolicyOverlay};
use tollgate_api::json;
use tollgate_files::{Doubt, Files};
use tollgate_objects::{Object, Objects};
use tollgate_plan::{Failure, Origin};

use super::{Holder, Overlays, Standing};
use crate::load::resources::{Generation, Resources};
use crate::source::Contents;

/// What one attempt knows of overlays, besides those in the sources.
#[derive(Clone, Copy)]
pub(in crate::load) struct Reading<'a> {
    /// The PolicyOverlay resources. None where no cluster is watched.
    pub stored: Option<&'a Objects>,
    /// What the last load made of them.
    pub before: &'a Overlays,
    /// The holders that go back to their proven overlays, each with why, once that is known.
    pub held: &'a BTreeMap<Holder, Option<Failure>>,
}

impl Reading<'_> {
    /// `sources` has the units of each source.
    pub fn gather(
        &self,
        sources: &[Vec<Contents>],
        resources: &Resources,
        files: &Files,
    ) -> Overlays {
        let version = self.stored.map(Objects::version).unwrap_or_default();
        let mut overlays = Overlays { version, ..Overlays::default() };
        let has_any = sources.iter().flatten().any(|unit| !unit.overlays.is_empty())
            || self.stored.is_some_and(|stored| stored.count() > 0);
        if !has_any && self.before.by_holder.is_empty() {
            return overlays;
        }
        let names = policy_names(sources, resources);
        for (source, units) in sources.iter().enumerate() {
            // An overlay goes only when its whole source is read: it may have moved to the broken file.
            if units.iter().any(|unit| unit.error.is_some()) {
                overlays.by_holder.extend(self.earlier_of(source));
            }
            for unit in units.iter().filter(|unit| unit.error.is_none()) {
                let origin = Origin::Source { source, name: unit.origin.as_str().into() };
                let holder = Holder::Unit(origin);
                let earlier = self.before.by_holder.get(&holder).map(Standing::carried_over);
                let earlier = earlier.unwrap_or_default();
                let removes = unit.overlays.len() < earlier.in_use.len();
                let doubt = files.doubt(Path::new(&unit.origin));
                if doubt.is_some_and(|doubt| removes || doubt == Doubt::MayBeOpen) {
                    overlays
                        .by_holder
                        .extend((!earlier.in_use.is_empty()).then_some((holder, earlier)));
                } else if !unit.overlays.is_empty() {
                    let standing =
                        self.standing(&holder, &unit.overlays, earlier, names.as_deref());
                    overlays.by_holder.insert(holder, standing);
                }
            }
        }
        let stored = self.stored.into_iter().flat_map(|stored| stored.iter(None));
        overlays.by_holder.extend(stored.map(|object| self.resource(object, names.as_deref())));
        overlays
    }

    fn earlier_of(&self, source: usize) -> impl Iterator<Item = (Holder, Standing)> {
        let is_of_source = move |holder: &Holder| matches!(holder, Holder::Unit(Origin::Source { source: own, .. }) if *own == source);
        let earlier = self.before.by_holder.iter().filter(move |(holder, _)| is_of_source(holder));
        earlier.map(|(holder, standing)| (holder.clone(), standing.carried_over()))
    }

    fn resource(&self, object: &Object, names: Option<&[&str]>) -> (Holder, Standing) {
        let name = object.names().1.to_owned();
        let Generation { uid, number, .. } = Generation::of(&name, object);
        let document: Value = json::tree(object).unwrap_or_default();
        let status: OverlayStatus = json::typed(&document["status"]).unwrap_or_default();
        let recorded = status.last_good.and_then(|spec| serde_json::from_str(&spec).ok());
        let recorded =
            Vec::from_iter(recorded.map(|spec| PolicyOverlay { name: name.clone(), spec }.into()));
        let holder = Holder::Resource { name, uid };
        // The leader's record decides once it is about this generation, so that all replicas agree.
        let own = self.before.by_holder.get(&holder);
        let earlier = match own.filter(|_| status.observed_generation != Some(number)) {
            Some(own) => own.carried_over(),
            None => Standing { in_use: recorded.clone(), proven: recorded, ..Standing::default() },
        };
        let standing = match PolicyOverlay::parse(&document) {
            Ok(overlay) => self.standing(&holder, &[overlay.into()], earlier, names),
            Err(error) => {
                let outline = "it is not valid; its status says why".to_owned();
                Standing {
                    refusal: Some(Failure { outline, ..Failure::invalid(error) }),
                    ..earlier
                }
            }
        };
        (holder, Standing { generation: number, ..standing })
    }

    fn standing(
        &self,
        holder: &Holder,
        written: &[Arc<PolicyOverlay>],
        earlier: Standing,
        names: Option<&[&str]>,
    ) -> Standing {
        if let Some(refusal) = self.held.get(holder) {
            return Standing {
                in_use: earlier.proven.clone(),
                refusal: refusal.clone(),
                ..earlier
            };
        }
        let unmatched = names.and_then(|names| unmatched(written, names));
        // In a cluster a policy may come after its overlay, and must then find the overlay in force.
        let may_wait = earlier.in_use.is_empty() && self.stored.is_some();
        match unmatched {
            Some(why) if written != earlier.in_use && !may_wait => {
                Standing { refusal: Some(Failure::invalid(why)), ..earlier }
            }
            shortfall => Standing { in_use: written.to_vec(), shortfall, ..earlier },
        }
    }
}

impl Standing {
    fn carried_over(&self) -> Self {
        Self { refusal: None, shortfall: None, ..self.clone() }
    }
}

/// None if a source could not be read, since it may hold any policy.
fn policy_names<'a>(
    sources: &'a [Vec<Contents>],
    resources: &'a Resources,
) -> Option<Vec<&'a str>> {
    let units = || sources.iter().flatten();
    let defined = units().flat_map(|unit| &unit.definitions).map(|it| &*it.document.name);
    let stored = resources.iter().map(|resource| &*resource.generation.name);
    units().all(|unit| unit.error.is_none()).then(|| defined.chain(stored).collect())
}

fn unmatched(overlays: &[Arc<PolicyOverlay>], names: &[&str]) -> Option<String> {
    overlays.iter().find_map(|overlay| {
        let names_none = |glob: &&String| !names.iter().any(|it| PolicyOverlay::fits(glob, it));
        let glob = overlay.spec.policies.iter().find(names_none)?;
        Some(format!(
            "{glob:?} in spec.policies of the overlay {} names no policy of a source, and no Policy resource",
            overlay.name
        ))
    })
}
