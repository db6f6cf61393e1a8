//! This module keeps the caBundle and the Service current in each webhook configuration and CRD
//! that has the annotation `tollgate.dev/inject`.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::select_all;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tollgate_plan::Service;
use tollgate_tls::trust;

use super::certificates::{CertificateChain, chain_of};
use super::context::Context;
use super::error::Doing;
use super::observe::{self, Observer, Seen, observe};
use super::pass::Pass;
use super::term::Term;
use crate::follow::Filter;

pub const ANNOTATION: &str = "tollgate.dev/inject";

pub struct Targets<'a> {
    pub service: &'a Service,
    kinds: [Kind; 3],
}

struct Kind {
    name: String,
    api: Api<DynamicObject>,
    /// The resource versions of the annotated objects. Only metadata is watched, as CRDs are large.
    annotated: Observer<String>,
}

pub struct Found {
    objects: Vec<(usize, DynamicObject)>,
    pub is_complete: bool,
}

pub fn is_annotated_for(object: &impl ResourceExt, service: &str) -> bool {
    object.annotations().get(ANNOTATION).is_some_and(|value| value.trim() == service)
}

fn client_configs(object: &mut Value) -> Vec<&mut Value> {
    if object.get("spec").is_some() {
        return object.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect();
    }
    let entries = object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
    entries.filter_map(|entry| entry.get_mut("clientConfig")).collect()
}

impl Found {
    /// The CAs of each distinct caBundle that has any.
    pub fn each_bundle(&self) -> Vec<CertificateChain> {
        let mut encoded = BTreeSet::new();
        for (_, object) in &self.objects {
            for config in client_configs(&mut object.data.clone()) {
                encoded.extend(config["caBundle"].as_str().map(str::to_owned));
            }
        }
        let decoded = encoded.iter().filter_map(|text| BASE64_STANDARD.decode(text).ok());
        decoded.map(|pem| chain_of(&pem)).filter(|roots| !roots.is_empty()).collect()
    }

    /// All the CAs that are trusted now, in PEM.
    pub fn bundles(&self) -> Vec<u8> {
        self.each_bundle().iter().flatten().map(trust::pem).collect::<String>().into_bytes()
    }
}

impl<'a> Targets<'a> {
    pub fn new(context: &Context, service: &'a Service) -> Self {
        let kinds = [
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
            ApiResource::erase::<CustomResourceDefinition>(&()),
        ];
        let kinds = kinds.map(|resource| {
            let own = service.to_string();
            let version = move |object: &PartialObjectMeta<DynamicObject>| {
                object.resource_version().filter(|_| is_annotated_for(object, &own))
            };
            Kind {
                annotated: observe(
                    Api::all_with(context.client.clone(), &resource),
                    Filter::default(),
                    version,
                ),
                api: Api::all_with(context.client.clone(), &resource),
                name: resource.kind,
            }
        });
        Self { service, kinds }
    }

    pub async fn changed(&mut self) {
        select_all(
            self.kinds.iter_mut().map(|kind| Box::pin(observe::changed(Some(&mut kind.annotated)))),
        )
        .await;
    }

    pub async fn read(&mut self, pass: &mut Pass) -> Found {
        let mut found = Found { objects: Vec::new(), is_complete: true };
        for (index, kind) in self.kinds.iter_mut().enumerate() {
            let Seen { objects, error } = kind.annotated.borrow_and_update().clone();
            if objects.is_none() || error.is_some() {
                found.is_complete = false;
                pass.waiting = Some(format!(
                    "cannot list each {}: {}",
                    kind.name,
                    error.as_deref().unwrap_or("no answer yet")
                ));
            }
            for name in objects.unwrap_or_default().keys() {
                let object = pass.note(
                    kind.api
                        .get_opt(name)
                        .await
                        .doing("read", format_args!("{} {name}", kind.name)),
                );
                found.is_complete &= object.is_some();
                let object = object
                    .flatten()
                    .filter(|object| is_annotated_for(object, &self.service.to_string()));
                found.objects.extend(object.map(|object| (index, object)));
            }
        }
        found
    }

    /// Writes `bundle` into the objects found. Returns whether every annotated object now holds it.
    pub async fn inject(&self, term: &Term, found: Found, bundle: &str, pass: &mut Pass) -> bool {
        let mut is_everywhere = found.is_complete;
        for (index, stored) in found.objects {
            let mut object = stored.clone();
            for config in client_configs(&mut object.data) {
                config["caBundle"] = BASE64_STANDARD.encode(bundle).into();
                if let Some(service) = config.get_mut("service") {
                    service["namespace"] = self.service.namespace.as_str().into();
                    service["name"] = self.service.name.as_str().into();
                }
            }
            if object != stored {
                let Kind { api, name, .. } = &self.kinds[index];
                is_everywhere &= pass.note(term.write(api, name, &object).await).is_some();
            }
        }
        is_everywhere
    }
}
