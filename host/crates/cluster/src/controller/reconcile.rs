//! The leader's loop reads the cluster, writes what differs, and waits for a reason to look again.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::ObjectMeta;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tollgate_engine::load::Watched;
use tollgate_files::{Files, Watcher};
use tollgate_plan::{Announcement, Roster, Service};

use super::announcer::{announcement, certificates_of};
use super::certificates::Bundle;
use super::context::{Context, Options};
use super::error::ControllerError;
use super::inject::Targets;
use super::pass::Pass;
use super::register::{Omissions, Registrar};
use super::replace::Replacements;
use super::replicas::Replicas;
use super::secrets::Secrets;
use super::status::Statuses;
use super::term::{Term, put};
use super::{certificates, exceptions, observe};

/// The least time between passes, so that a fight with another controller stays cheap.
const REST: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_PASS: Duration = Duration::from_secs(60);

/// How far the first reconcile of a term has come.
#[derive(Clone, Default)]
pub enum FirstReconcile {
    #[default]
    Started,
    Held(String),
    Done,
}

pub struct Reconciler<'a> {
    context: &'a Context,
    replicas: &'a Replicas,
    term: Term,
    secrets: Option<Secrets<'a>>,
    targets: Option<Targets<'a>>,
    registrar: Option<Registrar<'a>>,
    statuses: Statuses,
    replacements: Replacements<'a>,
    ca_file: Files,
}

impl FirstReconcile {
    pub fn unfinished(&self) -> Option<String> {
        match self {
            Self::Started => Some("the API server has not answered".into()),
            Self::Held(reason) => Some(reason.clone()),
            Self::Done => None,
        }
    }
}

impl<'a> Reconciler<'a> {
    pub fn new(context: &'a Context, replicas: &'a Replicas, term: Term) -> Self {
        let options = &context.options;
        let service = options.service.as_ref();
        let has_ca = options.certificates.is_some() || options.ca_file.is_some();
        Self {
            secrets: service
                .zip(options.certificates.as_ref())
                .map(|(service, options)| Secrets::new(context, service, options)),
            targets: service.filter(|_| has_ca).map(|service| Targets::new(context, service)),
            registrar: service
                .zip(options.registration.as_ref())
                .map(|(service, registration)| Registrar::new(context, service, registration)),
            statuses: Statuses::default(),
            replacements: Replacements::new(context),
            ca_file: Files::default(),
            context,
            replicas,
            term,
        }
    }

    pub async fn run(mut self, progress: watch::Sender<FirstReconcile>) -> Infallible {
        let mut catalog = self.context.catalog.clone();
        let mut tls = self.context.tls.changes();
        let mut accepted = self.context.accepted.subscribe();
        let mut resources = self.context.options.resources.as_ref().map(Watched::changes);
        let mut files = Watcher::default();
        let mut failures = 0;
        loop {
            let roster = self.replicas.current();
            let mut pass = Pass::default();
            match &roster {
                Ok(roster) => {
                    let finished =
                        timeout(LONGEST_PASS, self.pass(roster, &mut pass, &progress)).await;
                    pass.note(finished.map_err(|_| ControllerError::Silent));
                }
                Err(reason) => drop(progress.send_replace(FirstReconcile::Held(reason.clone()))),
            }
            if pass.errors.iter().any(ControllerError::is_conflict) {
                pass.again_in(REST);
            }
            pass.errors
                .retain(|error| !error.is_conflict() && !matches!(error, ControllerError::Deposed));
            failures = if pass.errors.is_empty() { 0 } else { failures + 1 };
            if failures > 0 {
                pass.again_in(RETRY * u32::min(failures, 10));
            }
            pass.again_in(self.context.options.requeue);
            self.report(&pass.errors).await;
            sleep(REST).await;
            tokio::select! {
                () = sleep(pass.next.unwrap_or_default()) => {}
                () = self.replicas.changed(&roster) => {}
                () = observe::changed(Some(&mut catalog)) => {}
                () = observe::changed(Some(&mut tls)) => {}
                () = observe::changed(Some(&mut accepted)) => {}
                Some(()) = OptionFuture::from(resources.as_mut().map(|changed| changed())) => {}
                () = self.replacements.changed() => {}
                () = files.changed(&self.ca_file) => {}
                Some(()) = OptionFuture::from(self.secrets.as_mut().map(Secrets::changed)) => {}
                Some(()) = OptionFuture::from(self.targets.as_mut().map(Targets::changed)) => {}
                Some(()) = OptionFuture::from(self.registrar.as_mut().map(Registrar::changed)) => {}
            }
        }
    }

    async fn pass(
        &mut self,
        peers: &Roster,
        pass: &mut Pass,
        progress: &watch::Sender<FirstReconcile>,
    ) {
        let own = announcement(self.context);
        let replicas: Vec<_> = peers.values().chain([&own]).collect();
        let bundle = self.keep_trust(&replicas, pass).await;
        if own.certificate.is_empty() {
            pass.waiting.get_or_insert_with(|| "it has no certificate yet".into());
        }
        let omissions = match &mut self.registrar {
            Some(registrar) => registrar.keep(&self.term, &own, peers, bundle.as_ref(), pass).await,
            None => Omissions::default(),
        };
        // One object that the API server refuses must not keep every leader from starting.
        let obstacle =
            pass.errors.iter().find(|error| !error.is_about_one_object()).map(ToString::to_string);
        let now =
            obstacle.or(pass.waiting.take()).map_or(FirstReconcile::Done, FirstReconcile::Held);
        progress.send_modify(|progress| {
            if !matches!(progress, FirstReconcile::Done) {
                *progress = now;
            }
        });
        self.statuses.keep(self.context, &self.term, peers, &omissions, pass).await;
        super::records::keep(self.context, &self.term, pass).await;
        self.replacements.keep(&self.term, peers, &omissions, pass).await;
        exceptions::keep(self.context, &self.term, pass).await;
        super::overlays::keep(self.context, &self.term, peers, pass).await;
        pass.note(self.replicas.remove_dead(&self.term).await);
    }

    /// Reconciles the certificates and the caBundles. Returns the caBundle, if it is known.
    async fn keep_trust(&mut self, replicas: &[&Announcement], pass: &mut Pass) -> Option<Bundle> {
        let served: Vec<_> =
            replicas.iter().map(|each| certificates_of(&each.certificate)).collect();
        let term = &self.term;
        let targets = self.targets.as_mut()?;
        let found = targets.read(pass).await;
        let trusted = found.bundles();
        let is_whole = found.is_complete;
        let Options { registration, has_open_paths, .. } = &self.context.options;
        if let Some(own) = registration.as_ref().filter(|_| !has_open_paths) {
            pass.errors
                .extend(targets.other_callers(&found, &own.name).map(ControllerError::Tokenless));
        }
        let Some(secrets) = &mut self.secrets else {
            self.ca_file = Files::default();
            let pem = self
                .ca_file
                .read(self.context.options.ca_file.as_ref()?, certificates::MAX_CA_BYTES);
            let pem = pass.note(pem.map_err(Into::into))?;
            let name = targets.service.dns_name();
            let bundle = pass
                .note(certificates::bundle(&pem, &trusted, &served, &name).map_err(Into::into))?;
            let awaited = certificates_of(replicas.iter().flat_map(|each| &each.awaited_authority));
            let bundle = certificates::with_authorities(bundle, &awaited);
            targets.inject(term, found, &bundle, pass).await;
            return Some(Bundle { pem: bundle, is_whole });
        };
        let rotation = pass.note(secrets.keep_authority(term, &trusted, served).await)?;
        let is_trusted = targets.inject(term, found, &rotation.bundle, pass).await;
        let next = pass.note(secrets.keep_certificate(term, &rotation, is_trusted).await);
        pass.again_in(next.unwrap_or(RETRY));
        Some(Bundle { pem: rotation.bundle, is_whole })
    }

    async fn report(&self, errors: &[ControllerError]) {
        let messages: Vec<_> = errors.iter().map(ToString::to_string).collect();
        if !self.context.health.report("reconcile", messages.clone()) || messages.is_empty() {
            return;
        }
        let error = messages.join("; ");
        tracing::error!(error, "cannot reconcile");
        if let Some(service) =
            self.context.options.service.as_ref().filter(|_| self.term.is_running())
        {
            let api = Api::namespaced(self.context.client.clone(), &service.namespace);
            timeout(
                RETRY * 2,
                put(&api, &warning(service, &self.context.options.pod, error), false),
            )
            .await
            .ok();
        }
    }
}

/// A warning Event about the Service. An Event about a cluster-scoped object would go to another
/// namespace.
fn warning(service: &Service, pod: &str, message: String) -> Event {
    let now = Some(Time(Timestamp::now()));
    Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}.", service.name)),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Service".into()),
            namespace: Some(service.namespace.clone()),
            name: Some(service.name.clone()),
            ..ObjectReference::default()
        },
        type_: Some("Warning".into()),
        reason: Some("ReconcileFailed".into()),
        message: Some(message.chars().take(1000).collect()),
        source: Some(EventSource { component: Some("tollgate".into()), host: Some(pod.into()) }),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    }
}
