//! One load, as a series of attempts. There is only one unless a policy fails under an overlay that
//! has changed. That overlay is then refused if the policy loads without the change, so that a
//! mistake in an overlay never holds up the sources that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::PolicyOverlay;
use tollgate_files::Files;
use tollgate_objects::Objects;
use tollgate_plan::{Cause, Failure, Origin};

use super::{Holder, Reading};
use crate::exemptions::Exemptions;
use crate::load::candidates::{Candidates, Occasion, Options, Stored};
use crate::load::loader::Loader;
use crate::load::select::Loaded;
use crate::source::Source;

/// All that stays the same from one attempt to the next.
pub(in crate::load) struct Inputs<'a> {
    pub sources: &'a [Source],
    pub stored: Stored<'a>,
    /// The PolicyOverlay resources. None where no cluster is watched.
    pub overlays: Option<Objects>,
    pub exemptions: &'a Exemptions,
    pub options: Options,
    pub serving: &'a Loaded,
    /// Makes what reads the sources.
    pub files: &'a dyn Fn() -> Files,
}

type Held = BTreeMap<Holder, Option<Failure>>;

struct Attempt {
    candidates: Candidates,
    loaded: Loaded,
}

impl Inputs<'_> {
    pub async fn load(&self, loader: &mut Loader) -> (Candidates, Loaded) {
        // It is kept to the end, so that later attempts reuse its modules and policies.
        let first = self.attempt(loader, &Held::new()).await;
        let suspects = first.suspects();
        if suspects.is_empty() {
            return first.finish();
        }
        let mut held: Held = suspects.iter().map(|holder| (holder.clone(), None)).collect();
        let mut best = self.attempt(loader, &held).await;
        for holder in suspects {
            held.remove(&holder);
            let trial = self.attempt(loader, &held).await;
            match trial.harm_of(&holder, &best) {
                Some(failure) => drop(held.insert(holder, Some(failure))),
                None => best = trial,
            }
        }
        if !held.is_empty() {
            best = self.attempt(loader, &held).await;
        }
        best.finish()
    }

    async fn attempt(&self, loader: &mut Loader, held: &Held) -> Attempt {
        let Self { sources, stored, options, serving, .. } = *self;
        let overlays = Reading { stored: self.overlays.as_ref(), before: &serving.overlays, held };
        let gathering = Candidates::gather(
            loader,
            sources,
            stored,
            overlays,
            options,
            serving.pool(),
            (self.files)(),
        );
        let mut candidates = Box::pin(gathering).await;
        if options.occasion == Occasion::Command {
            candidates.units.iter_mut().for_each(|unit| Arc::make_mut(unit).tests.clear());
        }
        candidates.hold_back_unfinished_files(&serving.selection);
        let is_starting = options.occasion != Occasion::Reload;
        let exemptions = self.exemptions.clone();
        let loaded = serving.next(&mut candidates, exemptions, stored.followed, is_starting).await;
        Attempt { candidates, loaded }
    }
}

impl Attempt {
    /// The holders whose overlays are not yet proven, and under which something fails.
    fn suspects(&self) -> Vec<Holder> {
        let standings = self.candidates.overlays.by_holder.iter();
        let unproven = standings.filter(|(_, standing)| standing.in_use != standing.proven);
        let suspects = unproven.filter(|(holder, standing)| {
            self.own_failure(holder).is_some()
                || self.failing_under(&standing.in_use).is_some()
                || self.failing_under(&standing.proven).is_some()
        });
        suspects.map(|(holder, _)| holder.clone()).collect()
    }

    /// A file swaps whole or not at all, so its overlays wait while one of its policies is wrong.
    fn own_failure(&self, holder: &Holder) -> Option<&Failure> {
        let Holder::Unit(origin) = holder else { return None };
        self.loaded.selection.failures.get(origin).filter(|it| it.cause == Cause::Invalid)
    }

    /// The first unit that fails and has a policy that one of these names.
    fn failing_under(&self, overlays: &[Arc<PolicyOverlay>]) -> Option<&Origin> {
        let selection = &self.loaded.selection;
        let failing = self.candidates.units.iter().filter(|unit| {
            selection.failures.contains_key(&unit.origin)
                && !matches!(unit.origin, Origin::Followed { .. })
        });
        let mut named = failing.filter(|unit| {
            let mut versions = unit.versions.iter().chain(selection.of(&unit.origin));
            versions.any(|version| overlays.iter().any(|overlay| overlay.names(&version.name)))
        });
        named.next().map(|unit| &unit.origin)
    }

    /// What fails with the holder's overlays, and did not `without` them.
    fn harm_of(&self, holder: &Holder, without: &Self) -> Option<Failure> {
        if let Some(own) = self.own_failure(holder) {
            return Some(own.clone());
        }
        let known = &without.loaded.selection.failures;
        let mut failures = self.loaded.selection.failures.iter();
        let (origin, failure) =
            failures.find(|(origin, _)| !known.contains_key(origin) && !origin.is_of_a_team())?;
        let explained = |text: &str| format!("with this overlay, {origin} fails: {text}");
        Some(Failure {
            message: explained(&failure.message),
            outline: explained(&failure.outline),
            cause: failure.cause,
        })
    }

    fn finish(mut self) -> (Candidates, Loaded) {
        let mut overlays = std::mem::take(&mut self.candidates.overlays);
        for standing in overlays.by_holder.values_mut() {
            let is_proven = standing.in_use == standing.proven;
            match self.failing_under(&standing.in_use) {
                Some(origin) if !is_proven => {
                    let why = format!("it is not in force on {origin}, which does not load");
                    standing.shortfall.get_or_insert(why);
                }
                _ => standing.proven.clone_from(&standing.in_use),
            }
        }
        self.loaded.errors.extend(overlays.problems(|failure| &failure.message));
        self.loaded.outlines.extend(overlays.problems(|failure| &failure.outline));
        self.loaded.overlays = overlays;
        (self.candidates, self.loaded)
    }
}
