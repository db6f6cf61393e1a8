//! This module checks that the Service has an endpoint, without which no webhook call arrives.

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use tollgate_plan::Service;

use super::context::Context;
use super::observe::{Observer, Seen, observe};
use crate::follow::Filter;

/// Watches for slices with a usable endpoint. This pod counts even while unready, or it would wait
/// for itself.
pub fn watch(context: &Context, service: &Service) -> Observer<()> {
    let pod = context.options.pod.clone();
    let counts = move |endpoint: &Endpoint| {
        let is_own =
            endpoint.target_ref.as_ref().is_some_and(|target| target.name.as_ref() == Some(&pod));
        is_own
            || endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
    };
    observe(
        Api::namespaced(context.client.clone(), &service.namespace),
        Filter::labelled("kubernetes.io/service-name", &service.name),
        move |slice: &EndpointSlice| slice.endpoints.iter().any(&counts).then_some(()),
    )
}

pub fn trouble(slices: &Seen<()>, service: &Service) -> Option<String> {
    match slices {
        Seen { error: Some(error), .. } => {
            Some(format!("cannot see the endpoints of the Service {service}: {error}"))
        }
        Seen { objects: Some(usable), .. } if !usable.is_empty() => None,
        _ => Some(format!("the Service {service} has no endpoint")),
    }
}
