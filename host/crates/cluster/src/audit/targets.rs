//! This module discovers which kinds an audit must list, and in which API version.

use std::collections::HashSet;
use std::fmt;

use kube::Client;
use kube::api::ApiResource;
use tollgate_api::kinds;
use tollgate_engine::chain::Chain;
use tollgate_engine::routes::Routes;

use crate::ClusterError;

/// One version of a kind whose objects can be made and listed.
#[derive(Clone, PartialEq)]
pub struct Listable {
    pub resource: ApiResource,
    pub namespaced: bool,
}

pub struct Target {
    pub resource: ApiResource,
    pub namespaced: bool,
    /// The chains that judge this kind in this version.
    pub routes: Routes,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.resource.kind, self.resource.api_version)
    }
}

/// The kinds of the groups that the policies name, with each group's versions in order of
/// preference. What cannot be discovered, such as an aggregated API that is down, goes to `problems`.
pub async fn discover(
    client: &Client,
    routes: &Routes,
    problems: &mut Vec<String>,
) -> Result<Vec<Listable>, ClusterError> {
    let mut api_versions = vec!["v1".to_owned()];
    for group in client.list_api_groups().await?.groups {
        if routes.policies().any(|policy| policy.matcher.covers_group(&group.name)) {
            api_versions.extend(group.versions.into_iter().map(|version| version.group_version));
        }
    }
    let mut found = Vec::new();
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
            if ["list", "create"].iter().all(|verb| each.verbs.iter().any(|own| own == verb)) {
                let resource = ApiResource {
                    group: group.into(),
                    version: version.into(),
                    api_version: api_version.clone(),
                    kind: each.kind,
                    plural: each.name,
                };
                found.push(Listable { resource, namespaced: each.namespaced });
            }
        }
    }
    Ok(found)
}

/// Each chain judges a kind in the first of its versions that it wants.
pub fn targets(kinds: &[Listable], routes: &Routes) -> Vec<Target> {
    let mut taken = HashSet::new();
    let mut targets = Vec::new();
    for kind in kinds {
        let Listable { resource, namespaced } = kind;
        let wanting = routes.chains().filter(|(_, chain)| wants(chain, kind));
        let paths: HashSet<_> = wanting
            .map(|(path, _)| path)
            .filter(|path| taken.insert((&resource.group, &resource.plural, *path)))
            .collect();
        if !paths.is_empty() {
            let routes = routes.only(|path, _| paths.contains(path));
            targets.push(Target { resource: resource.clone(), namespaced: *namespaced, routes });
        }
    }
    targets
}

fn wants(chain: &Chain, kind: &Listable) -> bool {
    let ApiResource { group, version, plural, .. } = &kind.resource;
    let mut matchers = chain.members.iter().map(|policy| &policy.matcher);
    matchers.any(|matcher| matcher.covers_creating(group, version, plural, kind.namespaced))
}
