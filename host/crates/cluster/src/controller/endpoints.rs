//! This module watches the Service's endpoints, which say where webhook calls arrive.

use std::collections::BTreeSet;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointSlice};
use kube::Api;
use tollgate_plan::Service;

use super::context::Context;
use super::observe::{Observer, Seen, observe};
use crate::follow::Filter;

pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// Watches for slices with a usable endpoint, each with whether one is ready. This pod is usable
/// even while unready, or it would wait for itself.
pub fn watch(context: &Context, service: &Service) -> Observer<bool> {
    let pod = context.options.pod.clone();
    let is_own = move |endpoint: &Endpoint| {
        endpoint.target_ref.as_ref().is_some_and(|target| target.name.as_ref() == Some(&pod))
    };
    observe_slices(context, service, move |slice| {
        let has_ready = slice.endpoints.iter().any(is_ready);
        (has_ready || slice.endpoints.iter().any(&is_own)).then_some(has_ready)
    })
}

/// Watches for the pods that the Service leads to, by slice.
pub fn watch_ready_pods(context: &Context, service: &Service) -> Observer<BTreeSet<String>> {
    observe_slices(context, service, |slice| Some(ready_pods(slice).collect()))
}

pub fn ready_pods(slice: &EndpointSlice) -> impl Iterator<Item = String> {
    let ready = slice.endpoints.iter().filter(|endpoint| is_ready(endpoint));
    ready.filter_map(|endpoint| endpoint.target_ref.as_ref()?.name.clone())
}

fn is_ready(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
}

fn observe_slices<T: Clone + PartialEq + Send + Sync + 'static>(
    context: &Context,
    service: &Service,
    project: impl Fn(&EndpointSlice) -> Option<T> + Send + 'static,
) -> Observer<T> {
    let api = Api::namespaced(context.client.clone(), &service.namespace);
    observe(api, Filter::labelled(SERVICE_LABEL, &service.name), project)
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
