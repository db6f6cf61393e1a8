//! This module keeps the caBundle and the Service current in each webhook configuration and CRD
//! that has the annotation `tollgate.dev/inject`.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::select_all;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams, PartialObjectMeta, TypeMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tollgate_plan::Service;
use tollgate_tls::trust;

use super::certificates::{CertificateChain, chain_of};
use super::context::Context;
use super::error::{ControllerError, Doing};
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
    resource: ApiResource,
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

impl Kind {
    /// Lists by name, which needs no right beyond those of the watch.
    async fn read(&self, name: &str) -> Result<Option<DynamicObject>, ControllerError> {
        let ApiResource { api_version, kind, .. } = &self.resource;
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let mut list = self.api.list(&params).await.doing("read", format!("{kind} {name}"))?;
        // The items of a list do not say what they are.
        let types = Some(TypeMeta { api_version: api_version.clone(), kind: kind.clone() });
        Ok(list.items.pop().map(|object| DynamicObject { types, ..object }))
    }

    async fn write(&self, term: &Term, object: &DynamicObject) -> Result<(), ControllerError> {
        match term.write(&self.api, &self.resource.kind, object).await {
            Err(error) if error.is_forbidden() => Err(ControllerError::Uninjectable {
                object: self.title(object),
                cause: error.into(),
            }),
            written => written,
        }
    }

    fn title(&self, object: &DynamicObject) -> String {
        format!("{} {}", self.resource.kind, object.name_any())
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
                resource,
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
                    kind.resource.kind,
                    error.as_deref().unwrap_or("no answer yet")
                ));
            }
            for name in objects.unwrap_or_default().keys() {
                let object = pass.note(kind.read(name).await);
                found.is_complete &= object.is_some();
                let object = object
                    .flatten()
                    .filter(|object| is_annotated_for(object, &self.service.to_string()));
                found.objects.extend(object.map(|object| (index, object)));
            }
        }
        found
    }

    /// The webhook configurations with entries, apart from the leader's own. They have no token.
    pub fn other_callers(&self, found: &Found, own: &str) -> impl Iterator<Item = String> {
        let calls = move |object: &DynamicObject| {
            object.name_any() != own && object.data["webhooks"].is_array()
        };
        let callers = found.objects.iter().filter(move |(_, object)| calls(object));
        callers.map(|(index, object)| self.kinds[*index].title(object))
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
                is_everywhere &= pass.note(self.kinds[index].write(term, &object).await).is_some();
            }
        }
        is_everywhere
    }
}
