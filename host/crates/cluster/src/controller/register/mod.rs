//! This module writes the two webhook configurations, with the entries from
//! `tollgate_plan::register`.

mod refusals;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::select_all;
use k8s_openapi::api::core::v1::Service as ServiceObject;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;
use tollgate_api::config::Phase;
use tollgate_plan::{Entry, Plan, Refusals, Registration, Roster, Service, Style, register};

use self::refusals::{Refused, Written};
use super::context::Context;
use super::error::{ControllerError, Doing};
use super::inject;
use super::neighbours::configuration_kinds;
use super::observe::{self, Observer, observe};
use super::pass::Pass;
use super::term::Term;
use crate::follow::Filter;

const PAUSED: &str = "tollgate.dev/paused";
/// The wait before a deleted configuration is recreated. An uninstall deletes the Service soon
/// after the configurations, and recreating one in between would leave a webhook that nothing
/// answers.
const UNINSTALL: Duration = Duration::from_secs(3);

/// Why entries are missing from the configurations: they were refused, or their phase is paused.
#[derive(Default)]
pub struct Omissions {
    pub refusals: Refusals,
    pub paused: Vec<Phase>,
}

pub struct Registrar<'a> {
    context: &'a Context,
    service: &'a Service,
    registration: &'a Registration,
    configurations: [Configuration; 2],
    refused: Refused,
}

struct Configuration {
    phase: Phase,
    resource: ApiResource,
    api: Api<DynamicObject>,
    version: Observer<String>,
    /// The last metadata seen, whose labels and annotations a recreated configuration gets back.
    last_seen: Option<ObjectMeta>,
    missing_since: Option<Instant>,
}

impl<'a> Registrar<'a> {
    pub fn new(context: &'a Context, service: &'a Service, registration: &'a Registration) -> Self {
        let configurations = configuration_kinds().map(|(phase, resource)| {
            let api = Api::all_with(context.client.clone(), &resource);
            let version = observe(
                api.clone(),
                Filter::named(&registration.name),
                DynamicObject::resource_version,
            );
            Configuration { phase, resource, api, version, last_seen: None, missing_since: None }
        });
        Self { context, service, registration, configurations, refused: Refused::default() }
    }

    pub async fn changed(&mut self) {
        select_all(
            self.configurations
                .iter_mut()
                .map(|each| Box::pin(observe::changed(Some(&mut each.version)))),
        )
        .await;
    }

    /// Reconciles both configurations. Without a `bundle`, entries keep their stored caBundle.
    pub async fn keep(
        &mut self,
        term: &Term,
        peers: &Roster,
        bundle: Option<&str>,
        pass: &mut Pass,
    ) -> Omissions {
        let (catalog, mut paused) = (self.context.catalog.borrow().clone(), Vec::new());
        for index in 0..self.configurations.len() {
            let stored = self.read(index, pass).await;
            let Some(stored) = pass.note(stored).flatten() else { continue };
            if stored.annotations().get(PAUSED).is_some_and(|value| value != "false") {
                paused.push(self.configurations[index].phase);
                pass.note(self.write(index, term, &stored, &[]).await);
            } else {
                pass.note(self.fill(index, term, &stored, (&catalog.plan, peers), bundle).await);
            }
        }
        let refusals = self.refused.current(&catalog.plan.announcement.paths);
        pass.errors.extend(
            refusals
                .clone()
                .into_iter()
                .map(|(path, cause)| ControllerError::Entry { path, cause }),
        );
        Omissions { refusals, paused }
    }

    async fn fill(
        &mut self,
        index: usize,
        term: &Term,
        stored: &DynamicObject,
        (plan, peers): (&Plan, &Roster),
        bundle: Option<&str>,
    ) -> Result<(), ControllerError> {
        let (phase, fits) = (self.configurations[index].phase, &plan.announcement.paths);
        let webhooks = stored.data["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
        let stored_bundle =
            || webhooks.iter().find_map(|entry| entry["clientConfig"].get("caBundle").cloned());
        let bundle = bundle.map(|pem| BASE64_STANDARD.encode(pem).into()).or_else(stored_bundle);
        let existing = self.registration.read(phase, &stored.data);
        loop {
            let entries = match self.can_be_called(peers, bundle.as_ref()) {
                true => register(plan, peers, phase, &existing, &self.refused.current(fits)),
                false => existing.clone(),
            };
            let (written, mut refusals) = self.as_written(&entries, bundle.as_ref());
            let is_stored = |(path, _): &Written| existing.iter().any(|entry| entry.path == *path);
            let (kept, added): (Vec<_>, Vec<_>) = written.iter().cloned().partition(is_stored);
            refusals.extend(refusals::beyond_the_limit(&kept, &added));
            if self.refused.add(refusals, fits) {
                continue;
            }
            match self.write(index, term, stored, &written).await {
                Err(error) if error.may_be_about_content() => {
                    let changed: Vec<_> = written
                        .into_iter()
                        .filter(|(_, entry)| !webhooks.contains(entry))
                        .collect();
                    let refusals = self.find_refused(index, stored, &changed, plan).await;
                    if !self.refused.add(refusals, fits) {
                        return Err(error);
                    }
                }
                other => return other,
            }
        }
    }

    /// Of a shared entry, only the members that are refused even alone are blamed, if there are any.
    async fn find_refused(
        &mut self,
        index: usize,
        stored: &DynamicObject,
        entries: &[Written],
        plan: &Plan,
    ) -> Refusals {
        let (api, mut refusals) = (&self.configurations[index].api, Refusals::new());
        let known = self.refused.current(&plan.announcement.paths);
        for (path, cause) in refusals::find(api, stored, entries).await {
            let members = plan.selection.layout.entries_for(Style::Separate, |chain| {
                chain.shared_path.as_ref() == Some(&path) && !known.contains_key(&chain.path)
            });
            let blamed = refusals::find(api, stored, &self.as_written(&members, None).0).await;
            refusals.extend(if blamed.is_empty() { [(path, cause)].into() } else { blamed });
        }
        refusals
    }

    /// Whether the API server would trust every replica.
    fn can_be_called(&self, peers: &Roster, bundle: Option<&Value>) -> bool {
        let options = &self.context.options;
        (bundle.is_some() || (options.certificates.is_none() && options.ca_file.is_none()))
            && self.context.tls.identity().is_some()
            && peers.values().all(|peer| !peer.counts() || !peer.certificate.is_empty())
    }

    fn as_written(&self, entries: &[Entry], bundle: Option<&Value>) -> (Vec<Written>, Refusals) {
        let (mut written, mut refusals) = (Vec::new(), Refusals::new());
        for entry in entries {
            match self.registration.write(entry) {
                Ok(mut json) => {
                    bundle
                        .into_iter()
                        .for_each(|bundle| json["clientConfig"]["caBundle"] = bundle.clone());
                    written.push((entry.path.clone(), json));
                }
                Err(error) => drop(refusals.insert(entry.path.clone(), error.to_string())),
            }
        }
        (written, refusals)
    }

    /// Writes nothing if nothing differs.
    async fn write(
        &self,
        index: usize,
        term: &Term,
        stored: &DynamicObject,
        entries: &[Written],
    ) -> Result<(), ControllerError> {
        let webhooks: Vec<_> = entries.iter().map(|(_, entry)| entry).collect();
        let mut object = stored.clone().data(if webhooks.is_empty() {
            json!({})
        } else {
            json!({"webhooks": webhooks})
        });
        object.annotations_mut().insert(inject::ANNOTATION.into(), self.service.to_string());
        if object == *stored && stored.resource_version().is_some() {
            return Ok(());
        }
        let Configuration { api, resource, .. } = &self.configurations[index];
        term.write(api, &resource.kind, &object).await
    }

    /// Reads a configuration. If it is missing, returns a blank one to create, or None while an
    /// uninstall may be under way.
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
