//! This module writes the two webhook configurations, with the entries from
//! `tollgate_plan::register`.

mod configuration;
mod refusals;

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::select_all;
use kube::api::DynamicObject;
use serde_json::Value;
use tokio::time::Instant;
use tollgate_plan::{
    Access, Announcement, Entry, Plan, Refusals, Registration, Roster, Service, Style, register,
    usual_path,
};

use self::configuration::Configuration;
use self::refusals::{Refused, Written};
use super::additions::Additions;
use super::certificates::Bundle;
use super::context::Context;
use super::endpoints;
use super::error::ControllerError;
use super::neighbours::{configuration_kinds, is_paused};
use super::observe::{self, Observer};
use super::pass::Pass;
use super::term::Term;
use super::token::{Reachability, TokenSecret};

/// The time for a ready endpoint to reach every copy of the Service.
const ROUTING: Duration = Duration::from_secs(2);

/// What the configurations leave out.
#[derive(Clone, Default, PartialEq)]
pub struct Omissions {
    pub refusals: Refusals,
    /// By path, the selector requirements that other controllers have added.
    pub additions: BTreeMap<String, String>,
}

pub struct Registrar<'a> {
    context: &'a Context,
    registration: &'a Registration,
    configurations: [Configuration<'a>; 2],
    refused: Refused,
    token: TokenSecret,
    endpoints: Observer<bool>,
    /// Since when the Service has had a ready endpoint.
    reachable_since: Option<Instant>,
}

/// What one pass fills the configurations from.
struct Wanted<'a> {
    plan: &'a Plan,
    peers: &'a Roster,
    bundle: Option<&'a Bundle>,
    access: &'a Access,
}

impl<'a> Registrar<'a> {
    pub fn new(context: &'a Context, service: &'a Service, registration: &'a Registration) -> Self {
        let configurations = configuration_kinds().map(|(phase, kind)| {
            Configuration::new(context, service, &registration.name, phase, kind)
        });
        Self {
            context,
            registration,
            configurations,
            refused: Refused::default(),
            token: TokenSecret::new(context, service),
            endpoints: endpoints::watch(context, service),
            reachable_since: None,
        }
    }

    pub async fn changed(&mut self) {
        let versions = self.configurations.iter_mut().map(|each| &mut each.version);
        tokio::select! {
            _ = select_all(versions.map(|each| Box::pin(observe::changed(Some(each))))) => {}
            () = observe::changed(Some(&mut self.endpoints)) => {}
            () = observe::changed(Some(&mut self.token.version)) => {}
        }
    }

    /// Reconciles both configurations. Without a `bundle`, entries keep their stored caBundle.
    pub async fn keep(
        &mut self,
        term: &Term,
        own: &Announcement,
        peers: &Roster,
        bundle: Option<&Bundle>,
        pass: &mut Pass,
    ) -> Omissions {
        let catalog = self.context.catalog.borrow().clone();
        let mut additions = BTreeMap::new();
        let mut all = Vec::new();
        for index in 0..self.configurations.len() {
            let stored = self.configurations[index].read(pass).await;
            all.extend(pass.note(stored).flatten().map(|stored| (index, stored)));
        }
        let service = self.reachability(pass);
        let registered =
            all.iter().flat_map(|(_, each)| Registration::access(&each.data)).collect();
        let token = pass.note(self.token.keep(term, &registered, service).await);
        // The first entries would fail every request until the Service leads to a replica.
        let access = Access::to_register(token.as_ref(), &registered, own, peers)
            .filter(|_| service == Reachability::Up || !registered.is_empty());
        for (index, stored) in all {
            additions.extend(Additions::split(&stored).1.describe());
            let written = match &access {
                Some(access) if !is_paused(&stored) => {
                    let wanted = Wanted { plan: &catalog.plan, peers, bundle, access };
                    self.fill(index, term, &stored, wanted).await
                }
                _ => self.configurations[index].write(term, &stored, &[]).await,
            };
            pass.note(written);
        }
        let refusals = self.refused.current(refusals::digests(&catalog.plan));
        pass.errors.extend(
            refusals
                .clone()
                .into_iter()
                .map(|(path, cause)| ControllerError::Entry { path, cause }),
        );
        Omissions { refusals, additions }
    }

    fn reachability(&mut self, pass: &mut Pass) -> Reachability {
        let slices = self.endpoints.borrow_and_update();
        if !endpoints::is_any_ready(&slices) {
            self.reachable_since = None;
            return if slices.objects.is_some() {
                Reachability::Down
            } else {
                Reachability::Unsure
            };
        }
        let since = self.reachable_since.get_or_insert_with(Instant::now);
        let left = ROUTING.saturating_sub(since.elapsed());
        if left.is_zero() {
            return Reachability::Up;
        }
        pass.again_in(left);
        Reachability::Unsure
    }

    async fn fill(
        &mut self,
        index: usize,
        term: &Term,
        stored: &DynamicObject,
        Wanted { plan, peers, bundle, access }: Wanted<'_>,
    ) -> Result<(), ControllerError> {
        let phase = self.configurations[index].phase;
        let digests = refusals::digests(plan);
        let (content, _) = Additions::split(stored);
        let webhooks = content["webhooks"].as_array().map_or(&[][..], Vec::as_slice);
        let stored_bundle =
            || webhooks.iter().find_map(|entry| entry["clientConfig"].get("caBundle").cloned());
        let stored_pem = stored_bundle().and_then(|it| BASE64_STANDARD.decode(it.as_str()?).ok());
        let pem = bundle.map(|bundle| bundle.replacing(&stored_pem.unwrap_or_default()));
        let bundle = pem.map(|pem| BASE64_STANDARD.encode(pem).into()).or_else(stored_bundle);
        let existing = self.registration.read(phase, &content);
        loop {
            let entries = match self.can_be_called(peers, bundle.as_ref()) {
                true => register(plan, peers, phase, &existing, &self.refused.current(digests)),
                false => existing.clone(),
            };
            let (written, mut refusals) = self.as_written(&entries, bundle.as_ref(), access);
            let is_stored = |(path, _): &Written| {
                existing.iter().any(|entry| entry.usual_path() == usual_path(path))
            };
            let (kept, added): (Vec<_>, Vec<_>) = written.iter().cloned().partition(is_stored);
            refusals.extend(refusals::beyond_the_limit(&kept, &added));
            if self.refused.add(refusals, digests) {
                continue;
            }
            match self.configurations[index].write(term, stored, &written).await {
                Err(error) if error.may_be_about_content() => {
                    let changed: Vec<_> = written
                        .into_iter()
                        .filter(|(_, entry)| !webhooks.contains(entry))
                        .collect();
                    let refusals = self.find_refused(index, stored, &changed, plan).await;
                    if !self.refused.add(refusals, digests) {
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
        let api = &self.configurations[index].api;
        let mut refusals = Refusals::new();
        let known = self.refused.current(refusals::digests(plan));
        for (path, cause) in refusals::find(api, stored, entries).await {
            let members = plan.selection.layout.entries_for(Style::Separate, |chain| {
                chain.shared_path.as_deref() == Some(usual_path(&path))
                    && !known.contains_key(&chain.path)
            });
            let (members, _) = self.as_written(&members, None, &Access::Open);
            let blamed = refusals::find(api, stored, &members).await;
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

    fn as_written(
        &self,
        entries: &[Entry],
        bundle: Option<&Value>,
        access: &Access,
    ) -> (Vec<Written>, Refusals) {
        let mut written = Vec::new();
        let mut refusals = Refusals::new();
        for entry in entries {
            match self.registration.write(entry) {
                Ok(mut json) => {
                    json["clientConfig"]["service"]["path"] = access.path_to(&entry.path).into();
                    if let Some(bundle) = bundle {
                        json["clientConfig"]["caBundle"] = bundle.clone();
                    }
                    written.push((entry.path.clone(), json));
                }
                Err(error) => drop(refusals.insert(entry.path.clone(), error.to_string())),
            }
        }
        (written, refusals)
    }
}
