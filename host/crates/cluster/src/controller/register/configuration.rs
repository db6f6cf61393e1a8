//! This module reads and writes one webhook configuration, and makes it again if it is deleted.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service as ServiceObject;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_plan::Service;

use super::refusals::Written;
use crate::controller::additions::{self, Additions};
use crate::controller::context::Context;
use crate::controller::error::{ControllerError, Doing};
use crate::controller::inject;
use crate::controller::observe::{Observer, observe};
use crate::controller::pass::Pass;
use crate::controller::term::Term;
use crate::follow::Filter;

/// The wait before a deleted configuration is recreated. An uninstall deletes the Service soon
/// after the configurations, and recreating one in between would leave a webhook that nothing
/// answers.
const UNINSTALL: Duration = Duration::from_secs(3);

pub struct Configuration<'a> {
    client: Client,
    service: &'a Service,
    name: &'a str,
    pub phase: Phase,
    resource: ApiResource,
    pub api: Api<DynamicObject>,
    pub version: Observer<String>,
    /// The last metadata seen, whose labels and annotations a recreated configuration gets back.
    last_seen: Option<ObjectMeta>,
    missing_since: Option<Instant>,
}

impl<'a> Configuration<'a> {
    pub fn new(
        context: &Context,
        service: &'a Service,
        name: &'a str,
        phase: Phase,
        resource: ApiResource,
    ) -> Self {
        let client = context.client.clone();
        let api = Api::all_with(client.clone(), &resource);
        let version = observe(api.clone(), Filter::named(name), DynamicObject::resource_version);
        Self {
            client,
            service,
            name,
            phase,
            resource,
            api,
            version,
            last_seen: None,
            missing_since: None,
        }
    }

    /// Writes nothing if nothing differs.
    pub async fn write(
        &self,
        term: &Term,
        stored: &DynamicObject,
        entries: &[Written],
    ) -> Result<(), ControllerError> {
        let own = entries.iter().map(|(_, entry)| entry);
        let (_, added) = Additions::split(stored);
        let webhooks: Vec<_> = own.clone().map(|entry| added.restore(entry)).collect();
        let mut object = stored.clone().data(if webhooks.is_empty() {
            json!({})
        } else {
            json!({"webhooks": webhooks})
        });
        object.annotations_mut().insert(inject::ANNOTATION.into(), self.service.to_string());
        object.annotations_mut().insert(additions::ANNOTATION.into(), Additions::record(own));
        if object == *stored && stored.resource_version().is_some() {
            return Ok(());
        }
        term.write(&self.api, &self.resource.kind, &object).await
    }

    /// Reads a configuration. If it is missing, returns a blank one to create, or None while an
    /// uninstall may be under way.
    pub async fn read(
        &mut self,
        pass: &mut Pass,
    ) -> Result<Option<DynamicObject>, ControllerError> {
        let name = self.name;
        let object = format!("{} {name}", self.resource.kind);
        if let Some(stored) = self.api.get_opt(name).await.doing("read", &object)? {
            if let Some(owner) = stored.annotations().get(inject::ANNOTATION)
                && !inject::is_annotated_for(&stored, &self.service.to_string())
            {
                return Err(ControllerError::Taken { object, owner: owner.clone() });
            }
            self.last_seen = Some(stored.metadata.clone());
            self.missing_since = None;
            return Ok(Some(stored));
        }
        let mut blank = DynamicObject::new(name, &self.resource);
        if let Some(ObjectMeta { labels, annotations, .. }) = self.last_seen.clone() {
            blank.metadata.labels = labels;
            blank.metadata.annotations = annotations;
            let missing_for = self.missing_since.get_or_insert_with(Instant::now).elapsed();
            if missing_for < UNINSTALL {
                pass.again_in(UNINSTALL - missing_for);
                return Ok(None);
            }
        }
        let services =
            Api::<ServiceObject>::namespaced(self.client.clone(), &self.service.namespace);
        services.get(&self.service.name).await.doing("read the Service", self.service)?;
        Ok(Some(blank))
    }
}
