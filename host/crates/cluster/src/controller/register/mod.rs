//! Keeping the two webhook configurations in step with what the replicas serve.

mod entries;

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use entries::EntryState;
use futures_util::future::select_all;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Service as ServiceObject;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_engine::webhooks::{Registration, Service};

use self::entries::Entries;
use super::context::Context;
use super::error::{ControllerError, Doing};
use super::inject;
use super::observe::{self, Observer, observe};
use super::pass::Pass;
use super::replicas::Roster;
use super::term::{Term, put};
use crate::follow::Filter;

const PAUSED: &str = "tollgate.dev/paused";
/// For every API server to learn of an entry, before a status says that it is enforced.
const SETTLING: Duration = Duration::from_secs(1);
/// An uninstall deletes the configurations first and the Service soon after. Coming back in
/// between would leave a webhook that nothing answers.
const UNINSTALL: Duration = Duration::from_secs(3);

pub enum Registered {
    /// Someone else writes the configurations.
    NotOurs,
    /// A path that is absent could not be looked at.
    Paths(BTreeMap<String, EntryState>),
}

pub struct Registrar<'a> {
    context: &'a Context,
    service: &'a Service,
    registration: &'a Registration,
    configurations: [Configuration; 2],
    /// The paths whose entries it has changed, and when.
    changed: BTreeMap<String, Instant>,
}

struct Configuration {
    phase: Phase,
    resource: ApiResource,
    api: Api<DynamicObject>,
    version: Observer<String>,
    /// Its labels and annotations, to bring back with it.
    last_seen: Option<ObjectMeta>,
    missing_since: Option<Instant>,
}

impl<'a> Registrar<'a> {
    pub fn new(context: &'a Context, service: &'a Service, registration: &'a Registration) -> Self {
        let kinds = [
            (Phase::Validate, ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
            (Phase::Mutate, ApiResource::erase::<MutatingWebhookConfiguration>(&())),
        ];
        let configurations = kinds.map(|(phase, resource)| {
            let api = Api::all_with(context.client.clone(), &resource);
            let version = observe(
                api.clone(),
                Filter::named(&registration.name),
                DynamicObject::resource_version,
            );
            Configuration { phase, resource, api, version, last_seen: None, missing_since: None }
        });
        Self { context, service, registration, configurations, changed: BTreeMap::new() }
    }

    pub async fn changed(&mut self) {
        select_all(
            self.configurations
                .iter_mut()
                .map(|each| Box::pin(observe::changed(Some(&mut each.version)))),
        )
        .await;
    }

    /// Without a `bundle`, entries keep the one that they have.
    pub async fn keep(
        &mut self,
        term: &Term,
        roster: &Roster,
        bundle: Option<&str>,
        pass: &mut Pass,
    ) -> Registered {
        let mut paths = BTreeMap::new();
        for index in 0..self.configurations.len() {
            let states = self.keep_one(index, term, roster, bundle, pass).await;
            paths.extend(pass.note(states).unwrap_or_default());
        }
        self.changed.retain(|_, at| at.elapsed() < SETTLING);
        for (path, state) in &mut paths {
            if let EntryState::Refused(cause) = state {
                pass.note::<()>(Err(ControllerError::Entry {
                    path: path.clone(),
                    cause: cause.clone(),
                }));
            } else if let Some(at) =
                self.changed.get(path).filter(|_| *state == EntryState::Current)
            {
                *state = EntryState::Waiting;
                pass.again_in(SETTLING.saturating_sub(at.elapsed()));
            }
        }
        Registered::Paths(paths)
    }

    async fn keep_one(
        &mut self,
        index: usize,
        term: &Term,
        roster: &Roster,
        bundle: Option<&str>,
        pass: &mut Pass,
    ) -> Result<BTreeMap<String, EntryState>, ControllerError> {
        let Some(stored) = self.read(index, pass).await? else { return Ok(BTreeMap::new()) };
        let Configuration { phase, resource, api, .. } = &self.configurations[index];
        let existing = stored.data["webhooks"].as_array().cloned().unwrap_or_default();
        let catalog = self.context.catalog.borrow().clone();
        let bundle = match bundle {
            Some(pem) => Some(BASE64_STANDARD.encode(pem).into()),
            None => {
                existing.iter().find_map(|entry| entry["clientConfig"].get("caBundle").cloned())
            }
        };
        let options = &self.context.options;
        let lacks_bundle =
            bundle.is_none() && (options.certificates.is_some() || options.ca_file.is_some());
        let mut entries = Entries::new(
            self.registration,
            &catalog,
            roster,
            *phase,
            &existing,
            bundle,
            lacks_bundle,
        );
        if stored.annotations().get(PAUSED).is_some_and(|value| value != "false") {
            entries.pause();
        }

        let holding = |webhooks: Vec<Value>| {
            let mut object = stored.clone();
            object.annotations_mut().insert(inject::ANNOTATION.into(), self.service.to_string());
            object.data = if webhooks.is_empty() {
                serde_json::json!({})
            } else {
                serde_json::json!({"webhooks": webhooks})
            };
            object
        };
        // One entry that the API server refuses must not keep the others out.
        for (path, entry) in entries.new_ones() {
            let tried = put(api, &holding(vec![entry]), true).await;
            if let Err(kube::Error::Api(status)) = tried
                && matches!(status.code, 400 | 422)
            {
                entries.refuse(&path, status.message.clone());
            }
        }
        let object = holding(entries.list());
        if object != stored || stored.resource_version().is_none() {
            term.write(api, &resource.kind, &object).await?;
            self.changed
                .extend(entries.new_ones().into_iter().map(|(path, _)| (path, Instant::now())));
        }
        Ok(entries.states)
    }

    /// One that is absent is a blank one to create, or none if it is not yet to be created.
    async fn read(
        &mut self,
        index: usize,
        pass: &mut Pass,
    ) -> Result<Option<DynamicObject>, ControllerError> {
        let (configuration, name) = (&mut self.configurations[index], &self.registration.name);
        let object = format!("{} {name}", configuration.resource.kind);
        if let Some(stored) = configuration.api.get_opt(name).await.doing("read", &object)? {
            if let Some(owner) = stored.annotations().get(inject::ANNOTATION)
                && !inject::is_annotated_for(&stored, &self.service.to_string())
            {
                return Err(ControllerError::Taken { object, owner: owner.clone() });
            }
            (configuration.last_seen, configuration.missing_since) =
                (Some(stored.metadata.clone()), None);
            return Ok(Some(stored));
        }
        let mut blank = DynamicObject::new(name, &configuration.resource);
        if let Some(ObjectMeta { labels, annotations, .. }) = configuration.last_seen.clone() {
            (blank.metadata.labels, blank.metadata.annotations) = (labels, annotations);
            let missing_for =
                configuration.missing_since.get_or_insert_with(Instant::now).elapsed();
            if missing_for < UNINSTALL {
                pass.again_in(UNINSTALL - missing_for);
                return Ok(None);
            }
        }
        let services =
            Api::<ServiceObject>::namespaced(self.context.client.clone(), &self.service.namespace);
        services.get(&self.service.name).await.doing("read the Service", self.service)?;
        Ok(Some(blank))
    }
}
