//! Each replica announces what it serves in a Lease of its own, which the other replicas watch.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tollgate_api::json;
use tollgate_plan::{Announcement, Service, Stage};

use super::context::{Context, ElectionOptions};
use super::error::{ControllerError, Doing};
use super::observe;
use super::term::put;

pub const LABEL: &str = "tollgate.dev/replica-of";
pub const ANNOTATION: &str = "tollgate.dev/serving";
/// The part of `/health` that is up while the Lease is being renewed.
pub const HEALTH_PART: &str = "replica";

#[derive(Clone)]
pub struct Announcer {
    context: Arc<Context>,
    pub api: Api<Lease>,
    /// The name of this replica's Lease.
    pub name: String,
    service: String,
    pub timing: ElectionOptions,
    renewed_at: watch::Sender<Instant>,
}

/// This replica's current announcement: the plan's, with what planning does not know.
pub fn announcement(context: &Context) -> Announcement {
    let catalog = context.catalog.borrow().clone();
    let launch = &context.options.launch;
    let troubles = context.troubles.borrow().clone();
    let mut announcement =
        context.draft.lock().unwrap_or_else(PoisonError::into_inner).of(&catalog, launch, troubles);
    announcement.health_address = context.health_address.map(|address| address.to_string());
    announcement.enforced_file = catalog.enforced_file().map(|digest| digest.to_string());
    let registration = context.options.registration.as_ref();
    announcement.accepts = registration.map(|_| context.accepted.borrow().fingerprints());
    announcement.awaited_authority =
        context.tls.awaited_authority().map(|der| BASE64_STANDARD.encode(der));
    let chain =
        context.tls.identity().map(|identity| identity.chain().to_vec()).unwrap_or_default();
    announcement.certificate = chain.iter().map(|der| BASE64_STANDARD.encode(der)).collect();
    if context.resigning.is_cancelled() && announcement.counts() {
        announcement.stage = Stage::Draining;
    }
    announcement
}

/// Decodes certificates as an announcement holds them.
pub fn certificates_of<'a>(
    texts: impl IntoIterator<Item = &'a String>,
) -> Vec<CertificateDer<'static>> {
    texts.into_iter().filter_map(|text| Some(BASE64_STANDARD.decode(text).ok()?.into())).collect()
}

impl Announcer {
    pub fn new(context: Arc<Context>, service: &Service, timing: ElectionOptions) -> Self {
        Self {
            api: Api::namespaced(context.client.clone(), &service.namespace),
            name: format!("{}-replica-{}", service.name, context.options.pod),
            service: service.name.clone(),
            timing,
            renewed_at: watch::Sender::new(Instant::now()),
            context,
        }
    }

    /// Renews the Lease, and writes it at once when the announcement changes. `said` is the
    /// announcement that the Lease holds now.
    pub async fn keep_announcing(self, mut said: Option<Announcement>) {
        let context = &self.context;
        let mut catalog = context.catalog.clone();
        let mut tls = context.tls.changes();
        let mut accepted = context.accepted.subscribe();
        let mut troubles = context.troubles.subscribe();
        loop {
            let pause = if said.is_some() {
                self.timing.lease_duration / 3
            } else {
                self.timing.retry_period
            };
            let known = said.unwrap_or_else(|| announcement(context));
            let news = async {
                while announcement(context) == known {
                    tokio::select! {
                        () = observe::changed(Some(&mut catalog)) => {}
                        () = observe::changed(Some(&mut tls)) => {}
                        () = observe::changed(Some(&mut accepted)) => {}
                        () = observe::changed(Some(&mut troubles)) => {}
                        () = context.resigning.cancelled(), if !context.resigning.is_cancelled() => {}
                    }
                }
            };
            timeout(pause, news).await.ok();
            said = self.announce().await;
        }
    }

    /// Writes the announcement and returns it, or None if the write failed.
    pub async fn announce(&self) -> Option<Announcement> {
        let announcement = announcement(&self.context);
        let written = timeout(self.timing.renew_deadline / 2, self.write(&announcement)).await;
        let error = written.unwrap_or(Err(ControllerError::Silent)).err();
        self.context.health.report(HEALTH_PART, error.iter().map(ToString::to_string).collect());
        if error.is_some() {
            return None;
        }
        self.renewed_at.send_replace(Instant::now());
        Some(announcement)
    }

    pub fn since_renewal(&self) -> Duration {
        self.renewed_at.borrow().elapsed()
    }

    pub async fn withdraw(&self) {
        self.api.delete(&self.name, &DeleteParams::default()).await.ok();
    }

    async fn write(&self, announcement: &Announcement) -> Result<(), ControllerError> {
        let mut lease = self
            .api
            .get_opt(&self.name)
            .await
            .doing("read the Lease", &self.name)?
            .unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        lease.labels_mut().insert(LABEL.into(), self.service.clone());
        let text = String::from_utf8_lossy(&json::bytes(announcement)).into_owned();
        lease.annotations_mut().insert(ANNOTATION.into(), text);
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.context.options.pod.clone()),
            lease_duration_seconds: Some(self.timing.lease_seconds()),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        put(&self.api, &lease, false).await.doing("write the Lease", &self.name).map(drop)
    }
}
