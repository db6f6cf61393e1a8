//! This module discovers which kinds an audit must list, and in which API version.

use kube::Client;
use kube::api::ApiResource;
use tollgate_api::kinds;
use tollgate_engine::chain::Chain;
use tollgate_engine::routes::Routes;

use crate::ClusterError;

pub struct Target {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// The paths of the chains that judge this kind in this version.
    pub paths: Vec<String>,
}

/// Also returns what could not be discovered, such as an aggregated API that is down.
pub async fn targets(
    client: &Client,
    validators: &Routes,
) -> Result<(Vec<Target>, Vec<String>), ClusterError> {
    let mut api_versions = vec!["v1".to_owned()];
    for group in client.list_api_groups().await?.groups {
        if validators.policies().any(|policy| policy.matcher.covers_group(&group.name)) {
            // The API server lists a group's versions in order of preference.
            api_versions.extend(group.versions.into_iter().map(|version| version.group_version));
        }
    }
    let mut targets = Vec::<Target>::new();
    let mut problems = Vec::new();
    for api_version in api_versions {
        let (group, version) = kinds::split(&api_version);
        let listed = match group {
            "" => client.list_core_api_resources(version).await,
            _ => client.list_api_group_resources(&api_version).await,
        };
        let listed = listed.map_err(|error| {
            problems.push(format!("{api_version}: {}", ClusterError::from(error)))
        });
        for each in listed.into_iter().flat_map(|list| list.resources) {
            if !each.verbs.iter().any(|verb| verb == "list")
                || !each.verbs.iter().any(|verb| verb == "create")
            {
                continue;
            }
            let resource = ApiResource {
                group: group.into(),
                version: version.into(),
                api_version: api_version.clone(),
                kind: each.kind,
                plural: each.name,
            };
            let has_it = |path: &str| {
                let same = |target: &&Target| {
                    (&target.resource.group, &target.resource.plural)
                        == (&resource.group, &resource.plural)
                };
                targets.iter().filter(same).any(|target| target.paths.iter().any(|own| own == path))
            };
            let wanting = validators
                .chains()
                .filter(|(path, chain)| wants(chain, &resource, each.namespaced) && !has_it(path));
            let paths: Vec<_> = wanting.map(|(path, _)| path.to_owned()).collect();
            if !paths.is_empty() {
                targets.push(Target { resource, namespaced: each.namespaced, paths });
            }
        }
    }
    Ok((targets, problems))
}

fn wants(chain: &Chain, resource: &ApiResource, namespaced: bool) -> bool {
    let ApiResource { group, version, plural, .. } = resource;
    chain
        .members
        .iter()
        .any(|policy| policy.matcher.covers_creating(group, version, plural, namespaced))
}
