//! This module checks the first load. No old version exists yet to fall back on, so a broken source
//! ends the process unless its failure is tolerated.

use tollgate_files::Files;
use tollgate_oci::Wait;
use tollgate_plan::{Cause, Conflict, Failure};

use super::Watched;
pub use super::candidates::Tolerance;
use super::candidates::{Occasion, Options, Stored};
use super::followed::{Documents, Records};
use super::loader::Loader;
use super::overlays::Inputs;
use super::resources::Resources;
use super::select::Loaded;
use crate::exemptions::Exemptions;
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

/// Loads the sources once, refusing any that is broken. Their tests are not run.
pub async fn load_once(mut loader: Loader, sources: &[Source]) -> Result<Routes, StartError> {
    let followed = Documents::default();
    let (loaded, gated_off) = load(&mut loader, sources, None, &followed, Tolerance::Nothing).await;
    check(&loader, &loaded, Tolerance::Nothing, false)?;
    routes(loaded, gated_off)
}

/// Like [`load_once`], with the cluster's resources, but leaves out each policy that does not load.
/// It also returns why they do not.
pub async fn load_what_works(
    mut loader: Loader,
    sources: &[Source],
    resources: Option<&Watched>,
) -> Result<(Routes, Vec<String>), StartError> {
    let mut followed = Documents::default();
    if let Some(watched) = resources {
        followed = followed.refreshed(&watched.followed, &Records::new());
    }
    let (mut loaded, gated_off) =
        load(&mut loader, sources, resources, &followed, Tolerance::Everything).await;
    check(&loader, &loaded, Tolerance::Everything, true)?;
    for warning in &followed.warnings {
        tracing::warn!("{warning}");
    }
    for problem in loaded.overlays.problems(|failure| &failure.message) {
        tracing::warn!("{problem}");
    }
    let mut problems = followed.unlisted;
    for (origin, Failure { message, .. }) in &loaded.selection.failures {
        if origin.is_resource() && loaded.selection.of(origin).iter().all(|it| it.is_available()) {
            tracing::warn!(
                "{origin} does not load, so its last good version stands for it, if it has one: {message}"
            );
        } else if origin.is_of_a_team() {
            tracing::warn!("{origin} does not load, and is left out: {message}");
        } else {
            problems.push(format!("{origin}: {message}"));
        }
    }
    loaded.policies.retain(|policy| policy.is_available());
    let broken =
        loaded.followed.iter().filter_map(|it| Some(format!("{it}: {}", it.error.as_ref()?)));
    let broken_resources = broken.collect();
    let mut routes = routes(loaded, gated_off)?;
    routes.broken_resources = broken_resources;
    Ok((routes, problems))
}

fn routes(loaded: Loaded, gated_off: Vec<String>) -> Result<Routes, StartError> {
    let mut routes = Routes::new(loaded.policies)?;
    routes.exemptions = loaded.exemptions;
    routes.gated_off = gated_off.into();
    Ok(routes)
}

/// Also returns the names of the policies that are gated off.
async fn load(
    loader: &mut Loader,
    sources: &[Source],
    watched: Option<&Watched>,
    followed: &Documents,
    tolerance: Tolerance,
) -> (Loaded, Vec<String>) {
    let mut resources = Resources::default();
    resources.update(watched.map(Watched::policy_objects).unwrap_or_default());
    let stored = watched.map(|watched| Exemptions::stored(&watched.exceptions.last_known()));
    let options = Options { wait: Wait::UntilFetched, occasion: Occasion::Command, tolerance };
    loader.models().describe(&[]).await;
    let inputs = Inputs {
        sources,
        stored: Stored { resources: &resources, followed, remembered: &Records::new() },
        overlays: watched.map(|watched| watched.overlays.last_known()),
        exemptions: &stored.unwrap_or_default(),
        options,
        serving: &Loaded::default(),
        files: &Files::default,
    };
    let (candidates, loaded) = inputs.load(loader).await;
    (loaded, candidates.units.iter().flat_map(|unit| unit.gated_off.clone()).collect())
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
