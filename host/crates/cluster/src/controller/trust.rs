//! This module keeps a certificate from files out of service until the API server trusts its CA.
//!
//! The kubelet updates each pod's files at another time, so the leader may be the last to learn of
//! a new CA. A replica therefore announces the CA that it needs, and reads the caBundles itself.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::time::{Instant, sleep, timeout};
use tollgate_files::Files;
use tollgate_plan::{SETTLING, Service};
use tollgate_tls::{Identity, trust};

use super::certificates::{MAX_CA_BYTES, chain_of};
use super::context::Context;
use super::inject::Targets;
use super::observe;
use super::pass::Pass;

/// The readiness check that fails until the first certificate is trusted.
pub const TRUST_CHECK: &str = "trust";
const POLL: Duration = Duration::from_secs(1);
/// How long objects that cannot be read are waited for. After it, a wait shows in `/health`.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// A leader of an earlier release ignores the announced CA, and a rollout must be able to finish.
const START_TIMEOUT: Duration = Duration::from_secs(90);
const WAITING: &str = "its new certificate waits until every caBundle holds the CA";

struct Trust<'a> {
    context: &'a Context,
    service: &'a Service,
    ca_file: &'a Path,
}

/// Passes the readiness check, and then puts each offered certificate into service.
pub async fn follow(context: Arc<Context>) {
    let Context { options, tls, health, .. } = &*context;
    let Some((service, ca_file)) = options.service.as_ref().zip(options.ca_file.as_ref()) else {
        return;
    };
    let trust = Trust { context: &context, service, ca_file };
    let mut changes = tls.changes();
    if let Some(first) = tls.identity() {
        timeout(START_TIMEOUT, trust.wait_for(&first, None)).await.ok();
    }
    health.pass_check(TRUST_CHECK);
    loop {
        tls.await_authority(None);
        health.report_while_down(TRUST_CHECK, None);
        match tls.offered().zip(tls.identity()) {
            Some((next, current)) if trust.wait_for(&next, Some(&current)).await => {
                if let Err(error) = tls.serve(next) {
                    tracing::error!(%error, "cannot load; what was serving stays");
                    sleep(READ_TIMEOUT).await;
                }
            }
            Some(_) => {}
            None => observe::changed(Some(&mut changes)).await,
        }
    }
}

impl Trust<'_> {
    /// Returns true once `next` may serve, or false once it is no longer on offer.
    async fn wait_for(&self, next: &Identity, current: Option<&Identity>) -> bool {
        let Context { tls, health, .. } = self.context;
        let started = Instant::now();
        let mut targets = None;
        loop {
            let authority = self.authority_of(next);
            if let Some(current) = current {
                if tls.offered().is_none_or(|offered| offered.digest != next.digest) {
                    return false;
                }
                let is_renewal = authority.iter().any(|root| self.vouches(root, current));
                if is_renewal || current.is_expired() {
                    return true;
                }
            }
            tls.await_authority(authority);
            let targets = targets.get_or_insert_with(|| Targets::new(self.context, self.service));
            let found = targets.read(&mut Pass::default()).await;
            let bundles = found.each_bundle();
            let is_late = started.elapsed() > READ_TIMEOUT;
            // A bundle that does not trust the serving certificate either has nothing to lose.
            let mut relying = bundles.iter().filter(|roots| {
                current.is_none_or(|current| roots.iter().any(|root| self.vouches(root, current)))
            });
            let is_known =
                found.is_complete || (is_late && (current.is_none() || !bundles.is_empty()));
            if is_known && relying.all(|roots| roots.iter().any(|root| self.vouches(root, next))) {
                // The leader may have written a bundle only a moment ago.
                sleep(if bundles.is_empty() { Duration::ZERO } else { 2 * SETTLING }).await;
                return true;
            }
            health.report_while_down(TRUST_CHECK, is_late.then(|| WAITING.into()));
            timeout(POLL, targets.changed()).await.ok();
        }
    }

    fn authority_of(&self, identity: &Identity) -> Option<CertificateDer<'static>> {
        let pem = Files::default().read(self.ca_file, MAX_CA_BYTES).ok()?;
        chain_of(&pem).into_iter().find(|root| self.vouches(root, identity))
    }

    fn vouches(&self, root: &CertificateDer, identity: &Identity) -> bool {
        trust::vouches(root, identity.chain(), &self.service.dns_name())
    }
}
