//! This module checks that the Service has an endpoint, without which no webhook call arrives.

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use tollgate_plan::Service;

use super::context::Context;
use super::observe::{Observer, Seen, observe};
use crate::follow::Filter;

/// Watches for slices with a usable endpoint, each with whether one is ready. This pod is usable
/// even while unready, or it would wait for itself.
pub fn watch(context: &Context, service: &Service) -> Observer<bool> {
    let pod = context.options.pod.clone();
    let is_own = move |endpoint: &Endpoint| {
        endpoint.target_ref.as_ref().is_some_and(|target| target.name.as_ref() == Some(&pod))
    };
    let is_ready = |endpoint: &Endpoint| {
        endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
    };
    observe(
        Api::namespaced(context.client.clone(), &service.namespace),
        Filter::labelled("kubernetes.io/service-name", &service.name),
        move |slice: &EndpointSlice| {
            let has_ready = slice.endpoints.iter().any(is_ready);
            (has_ready || slice.endpoints.iter().any(&is_own)).then_some(has_ready)
        },
    )
}

pub fn is_any_ready(slices: &Seen<bool>) -> bool {
    slices.objects.iter().flat_map(|slices| slices.values()).any(|has_ready| *has_ready)
}

pub fn trouble(slices: &Seen<bool>, service: &Service) -> Option<String> {
    match slices {
        Seen { error: Some(error), .. } => {
            Some(format!("cannot see the endpoints of the Service {service}: {error}"))
        }
        Seen { objects: Some(usable), .. } if !usable.is_empty() => None,
        _ => Some(format!("the Service {service} has no endpoint")),
    }
}
