//! The last good version of each followed resource is a ControllerRevision in the Service's
//! namespace. This module says how they are named and found.

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::api::ApiResource;
use tollgate_engine::load::followed::Record;
use tollgate_plan::Service;

use crate::follow::Filter;
use crate::mirror::Target;

/// Its value is the Service's name.
pub const LABEL: &str = "tollgate.dev/followed-by";

pub(super) fn target(service: &Service) -> Target {
    Target {
        resource: ApiResource::erase::<ControllerRevision>(&()),
        namespace: Some(service.namespace.clone()),
        filter: Filter::labelled(LABEL, &service.name),
    }
}

/// A ControllerRevision cannot be edited, so its name ends in a digest of what it holds.
pub fn name(service: &Service, record: &Record) -> String {
    let [resource, content] = record.identity();
    format!("{}-{resource}-{content}", service.name)
}

/// The part of a name that all versions of one resource have in common.
pub fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}
