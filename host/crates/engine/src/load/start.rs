//! This module checks the first load. No old version exists yet to fall back on, so a broken source
//! ends the process unless its failure is tolerated.

use tollgate_files::Files;
use tollgate_oci::Wait;
use tollgate_plan::{Cause, Conflict, Failure};
use tollgate_sandbox::lookup::Store;

use super::loader::Loader;
use super::pool::KnownPolicies;
use super::resources::{self, Resource};
use super::select::Loaded;
use super::survey::{Manner, Survey};
use crate::routes::Routes;
use crate::source::Source;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{}", .0.join("\n"))]
    Broken(Vec<String>),
    #[error("no policy is loaded: for those that have a gate, set --feature-gates GATE=true")]
    NoPolicy,
    #[error(transparent)]
    Conflict(#[from] Conflict),
}

/// Which failures of a source still let a server start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tolerance {
    Nothing,
    /// A registry or API server that does not answer. The replica starts, and stays unready if its
    /// peers serve what it lacks.
    Outages,
    Everything,
}

/// Loads the sources once, refusing any that is broken. Their tests are not run.
pub async fn load_once(mut loader: Loader, sources: &[Source]) -> Result<Routes, StartError> {
    let loaded = load(&mut loader, sources, &[], false).await;
    check(&loader, &loaded, Tolerance::Nothing, false)?;
    Ok(Routes::new(loaded.policies)?)
}

/// Like [`load_once`], with the cluster's resources, but leaves out each policy that does not load.
/// It also returns why they do not.
pub async fn load_what_works(
    mut loader: Loader,
    sources: &[Source],
    resources: Option<&Store>,
) -> Result<(Routes, Vec<String>), StartError> {
    let resources = resources
        .map(|store| resources::read(&store.last_known(), &Default::default()))
        .unwrap_or_default();
    let mut loaded = load(&mut loader, sources, &resources, true).await;
    check(&loader, &loaded, Tolerance::Everything, false)?;
    let mut problems = Vec::new();
    for (origin, Failure { message, .. }) in &loaded.selection.failures {
        if origin.is_resource() && loaded.selection.of(origin).iter().all(|it| it.is_available()) {
            tracing::warn!(
                "{origin} does not load, so its last good version stands for it, if it has one: {message}"
            );
        } else {
            problems.push(format!("{origin}: {message}"));
        }
    }
    loaded.policies.retain(|policy| policy.is_available());
    Ok((Routes::new(loaded.policies)?, problems))
}

async fn load(
    loader: &mut Loader,
    sources: &[Source],
    resources: &[std::sync::Arc<Resource>],
    keeps_going: bool,
) -> Loaded {
    let manner =
        Manner { wait: Wait::UntilFetched, is_starting: true, keeps_going, is_serving: false };
    let (known, files) = (KnownPolicies::default(), Files::default());
    let mut survey = Survey::take(loader, sources, resources, manner, known, files).await;
    survey.units.iter_mut().for_each(|unit| unit.tests.clear());
    Loaded::default().next(&mut survey, true).await
}

/// Fails if the first load must not serve. A broken resource never stops a start, since the
/// cluster's users must mend it.
pub(super) fn check(
    loader: &Loader,
    loaded: &Loaded,
    tolerance: Tolerance,
    may_be_empty: bool,
) -> Result<(), StartError> {
    let failures: Vec<_> =
        loaded.selection.failures.iter().filter(|(origin, _)| !origin.is_resource()).collect();
    for gate in loader.idle_gates().filter(|_| failures.is_empty()) {
        tracing::warn!(gate, "no policy has this feature gate");
    }
    let is_tolerated = |cause| {
        tolerance == Tolerance::Everything
            || (tolerance == Tolerance::Outages && cause != Cause::Invalid)
    };
    if !failures.iter().all(|(_, failure)| is_tolerated(failure.cause)) {
        let messages =
            failures.iter().map(|(origin, failure)| format!("{origin}: {}", failure.message));
        return Err(StartError::Broken(messages.collect()));
    }
    match failures.is_empty() && loaded.policies.is_empty() && !may_be_empty {
        true => Err(StartError::NoPolicy),
        false => Ok(()),
    }
}
