//! This module makes the writes that Helm cannot make itself, for the chart's Jobs.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::client::{ClusterError, client};
use crate::controller::neighbours::{PAUSED, configuration_kinds};
use crate::crd;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The annotation that names the version of Tollgate that last applied a CRD.
const APPLIED_BY: &str = "tollgate.dev/version";
/// Helm 4 applies the CRDs at every install, and would conflict with another manager's fields.
const FIELD_MANAGER: &str = "helm";
/// The time that every API server gets to stop calling a webhook that has been removed.
const PROPAGATION: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum HookError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(
        "cannot apply the CRD {name}: {cause}; if it is managed elsewhere, set upgradeCrds=false"
    )]
    Crd { name: String, cause: ClusterError },
    #[error("cannot pause the {kind} {name}: {cause}; to uninstall anyway, use --no-hooks")]
    Pause { kind: String, name: String, cause: ClusterError },
}

/// Creates or updates each CRD. One that a later version applied stays as it is, since an older
/// schema would make the API server drop the newer fields from every resource.
pub async fn apply_crds() -> Result<(), HookError> {
    let resource = ApiResource::erase::<CustomResourceDefinition>(&());
    let api = Api::<DynamicObject>::all_with(client().await?, &resource);
    for definition in crd::definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let applied = apply_crd(&api, &name, definition).await;
        applied.map_err(|cause| HookError::Crd { name, cause: cause.into() })?;
    }
    Ok(())
}

async fn apply_crd(
    api: &Api<DynamicObject>,
    name: &str,
    mut definition: Value,
) -> kube::Result<()> {
    let stored = api.get_opt(name).await?;
    let applied_by = stored.as_ref().and_then(|stored| stored.annotations().get(APPLIED_BY));
    if let Some(later) = applied_by.filter(|version| is_later(version, VERSION)) {
        tracing::warn!("the CRD {name} is from Tollgate {later}, and stays as it is");
        return Ok(());
    }
    definition["metadata"]["annotations"][APPLIED_BY] = VERSION.into();
    let params = PatchParams::apply(FIELD_MANAGER).force();
    api.patch(name, &params, &Patch::Apply(definition)).await.map(drop)
}

/// Compares the numbers alone, so a release candidate counts as its release.
fn is_later(version: &str, than: &str) -> bool {
    let numbers = |version: &str| -> Vec<u64> {
        version.split(['.', '-', '+']).take(3).map_while(|part| part.parse().ok()).collect()
    };
    numbers(version) > numbers(than)
}

/// Empties both webhook configurations, and marks them so that a leader keeps them empty.
pub async fn pause(name: &str) -> Result<(), HookError> {
    let client = client().await?;
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {PAUSED: "true"}}, "webhooks": []}));
    for (_, resource) in configuration_kinds() {
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        if let Err(cause) = api.patch(name, &PatchParams::default(), &patch).await {
            let cause = ClusterError::from(cause);
            if !cause.is_missing() {
                return Err(HookError::Pause { kind: resource.kind, name: name.into(), cause });
            }
        }
    }
    tokio::time::sleep(PROPAGATION).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_their_numbers() {
        for later in ["0.2.1", "0.10.0", "1.0.0", "0.3.0-rc.1"] {
            assert!(is_later(later, "0.2.0"), "{later}");
        }
        for other in ["0.2.0", "0.2.0-rc.1", "0.2.0+7", "0.1.99", "", "latest"] {
            assert!(!is_later(other, "0.2.0"), "{other}");
        }
    }
}
