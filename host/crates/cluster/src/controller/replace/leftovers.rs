//! This module watches for what an engine leaves in the API server's path: its webhook
//! configurations, and the admission policies that it generated.
//!
//! Tollgate names them and deletes none. It cannot tell a dead engine from one that is restarting,
//! and RBAC could not limit such a right to the engine's objects.

use futures_util::future::select_all;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use tollgate_foreign::replace::Replaceable;

use crate::controller::error::ControllerError;
use crate::controller::observe::{self, Observer, observe};
use crate::controller::pass::Pass;
use crate::follow::Filter;

/// How many objects a message names.
const MOST_NAMED: usize = 3;

type Metadata = PartialObjectMeta<DynamicObject>;

pub struct Leftovers {
    engine: &'static Replaceable,
    /// The validating and the mutating ones.
    configurations: [Observer<()>; 2],
    /// None for an engine that generates no admission policies.
    bindings: Option<Observer<()>>,
}

impl Leftovers {
    pub fn watch(client: &Client, engine: &'static Replaceable) -> Self {
        let api = |resource: ApiResource| Api::<Metadata>::all_with(client.clone(), &resource);
        let (label, value) = engine.webhook_label;
        let configurations = [
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ];
        let labelled =
            |resource| observe(api(resource), Filter::labelled(label, value), |_| Some(()));
        let is_generated = move |binding: &Metadata| {
            binding.owner_references().iter().any(|owner| engine.owns(&owner.api_version))
        };
        let bindings = engine.generates_admission_policies.then(|| {
            let api = api(ApiResource::erase::<ValidatingAdmissionPolicyBinding>(&()));
            observe(api, Filter::default(), move |binding| is_generated(binding).then_some(()))
        });
        Self { engine, configurations: configurations.map(labelled), bindings }
    }

    pub async fn changed(&mut self) {
        let observers = self.configurations.iter_mut().chain(&mut self.bindings);
        select_all(observers.map(|observer| Box::pin(observe::changed(Some(observer))))).await;
    }

    /// Whether the engine is known to have no webhook configuration. Reports what it has left.
    pub fn is_engine_gone(&mut self, pass: &mut Pass) -> bool {
        let engine = self.engine.name;
        let mut registered = Vec::new();
        for observer in &mut self.configurations {
            let seen = observer.borrow_and_update();
            let Some(objects) = &seen.objects else {
                let unknown = |cause| ControllerError::EngineUnseen { engine, cause };
                pass.errors.extend(seen.error.clone().map(unknown));
                return false;
            };
            registered.extend(objects.keys().cloned());
        }
        if !registered.is_empty() {
            let names = summary(&registered);
            pass.errors.push(ControllerError::EngineRegistered { engine, names });
            return false;
        }
        // Before Kubernetes 1.30 the kind cannot be listed, and then there is nothing to name.
        let seen = self.bindings.as_mut().and_then(|it| it.borrow_and_update().objects.clone());
        let generated: Vec<_> = seen.unwrap_or_default().into_keys().collect();
        if !generated.is_empty() {
            let names = summary(&generated);
            pass.errors.push(ControllerError::GeneratedBindings { engine, names });
        }
        true
    }
}

fn summary(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        None | Some((_, [])) => names.join(", "),
        Some((first, rest)) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}
