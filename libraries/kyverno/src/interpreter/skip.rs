//! The requests that Kyverno's own configuration keeps from every policy.
//!
//! Kyverno's chart has over a hundred filters, so they are read in place. The prepared form is a
//! row: the globs of users, groups, roles and cluster roles, and then three parts for each filter.

use tollgate_cel::Value;
use tollgate_kubernetes::wildcard::matches;

use super::cluster::{Cluster, RoleKind};
use super::error::{Result, fault};
use super::json::Json;
use super::kind::{self, Kind};
use super::plan::{self, Row};
use crate::document::Skip;

/// Nothing if nothing is skipped.
pub fn encode(skip: &Skip) -> Vec<u8> {
    let lists = [&skip.users, &skip.groups, &skip.roles, &skip.cluster_roles];
    if skip.resources.is_empty() && lists.iter().all(|list| list.is_empty()) {
        return Vec::new();
    }
    let mut parts = Vec::from(lists.map(plan::join));
    for filter in &skip.resources {
        parts.push(kind::filter(&filter.kind));
        parts.push(filter.namespace.clone().into());
        parts.push(filter.name.clone().into());
    }
    plan::join(parts)
}

pub fn holds<'a>(
    prepared: &[u8],
    cluster: Cluster<'a>,
    kind: &Kind,
    envelope: Value<'a>,
) -> Result<bool> {
    let mut parts = Row(prepared);
    let lists = [(); 4].map(|()| Row(parts.take_one()));
    let namespace = envelope.at("namespace").text();
    let name = envelope.at("name").text();
    while let Some(filter) = parts.next() {
        let namespaces = parts.take_one();
        let names = parts.take_one();
        if !kind.is_filtered(filter)? {
            continue;
        }
        let namespaces = text(namespaces)?;
        if (matches(namespaces, namespace) && matches(text(names)?, name))
            || (kind.is_namespace() && matches(namespaces, name))
        {
            return Ok(true);
        }
    }
    is_excluded(lists, cluster, envelope.at("userInfo"))
}

fn is_excluded<'a>(lists: [Row; 4], cluster: Cluster<'a>, user: Value<'a>) -> Result<bool> {
    let mut is_excluded = false;
    for (index, globs) in lists.into_iter().enumerate().filter(|(_, globs)| !globs.0.is_empty()) {
        let own = match index {
            0 => &[user.at("username")],
            1 => user.at("groups").items(),
            2 => cluster.roles(user, RoleKind::Role)?.items(),
            _ => cluster.roles(user, RoleKind::ClusterRole)?.items(),
        };
        let fits = |glob: &str| own.iter().any(|it| matches(glob, it.text()));
        for glob in globs {
            let glob = text(glob)?;
            match glob.strip_prefix('!') {
                Some(included) if fits(included) => return Ok(false),
                Some(_) => {}
                None => is_excluded |= fits(glob),
            }
        }
    }
    Ok(is_excluded)
}

fn text(part: &[u8]) -> Result<&str> {
    str::from_utf8(part).map_err(fault)
}
