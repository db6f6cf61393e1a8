//! This module reconciles two TLS Secrets: the serving certificate's, and the CA's, whose `ca.crt`
//! is the whole caBundle.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tollgate_engine::metrics::METRICS;
use tollgate_plan::Service;
use tollgate_tls::Identity;
use tollgate_tls::authority::{self, Pair};

use super::certificates::{self, CertificateChain, CertificateOptions, chain_of};
use super::context::Context;
use super::error::{ControllerError, Doing};
use super::observe::{self, Observer, Seen, observe};
use super::term::Term;
use crate::follow::Filter;

pub struct Secrets<'a> {
    api: Api<Secret>,
    service: &'a Service,
    options: &'a CertificateOptions,
    versions: [Observer<String>; 2],
    /// The CA that every caBundle holds, and since when.
    trusted: Option<(String, Instant)>,
}

pub struct Rotation {
    authority: Pair,
    pub bundle: String,
    serving: Secret,
    in_use: Vec<CertificateChain>,
}

/// Reads a Secret, or returns a blank one of this type to create if it does not exist.
pub async fn read(api: &Api<Secret>, name: &str, type_: &str) -> Result<Secret, ControllerError> {
    let mut blank = Secret { type_: Some(type_.into()), ..Secret::default() };
    blank.metadata.name = Some(name.to_owned());
    blank.labels_mut().insert("app.kubernetes.io/managed-by".into(), "tollgate".into());
    Ok(api.get_opt(name).await.doing("read the Secret", name)?.unwrap_or(blank))
}

pub fn set_text(secret: &mut Secret, key: &str, text: &str) {
    secret.data.get_or_insert_default().insert(key.to_owned(), ByteString(text.into()));
}

pub fn text(secret: &Secret, key: &str) -> String {
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    value.map(|ByteString(bytes)| String::from_utf8_lossy(bytes).into_owned()).unwrap_or_default()
}

fn pair(secret: &Secret) -> Pair {
    Pair { certificate: text(secret, "tls.crt"), key: text(secret, "tls.key") }
}

impl<'a> Secrets<'a> {
    pub fn new(context: &Context, service: &'a Service, options: &'a CertificateOptions) -> Self {
        let api = Api::namespaced(context.client.clone(), &service.namespace);
        let versions = [&options.ca_secret, &options.serving_secret]
            .map(|name| observe(api.clone(), Filter::named(name), Secret::resource_version));
        Self { api, service, options, versions, trusted: None }
    }

    pub async fn changed(&mut self) {
        let [authority, serving] = &mut self.versions;
        tokio::select! {
            () = observe::changed(Some(authority)) => {}
            () = observe::changed(Some(serving)) => {}
        }
    }

    /// Renews the CA if it is due, and works out the caBundle. `trusted` is the CAs in the
    /// caBundles now, and `in_use` is the certificate chains that the replicas serve.
    pub async fn keep_authority(
        &self,
        term: &Term,
        trusted: &[u8],
        mut in_use: Vec<CertificateChain>,
    ) -> Result<Rotation, ControllerError> {
        let options = self.options;
        let stored = self.read(&options.ca_secret).await?;
        let serving = self.read(&options.serving_secret).await?;
        let mut authority = pair(&stored);
        if options.authority_renewal_in(&authority).is_zero() {
            authority = authority::generate(&options.ca_common_name, options.ca_lifetime)?;
        }
        in_use.push(chain_of(text(&serving, "tls.crt").as_bytes()));
        let stored_roots =
            [text(&stored, "tls.crt"), text(&stored, "ca.crt"), text(&serving, "ca.crt")];
        let known: String = (stored_roots.iter().map(String::as_bytes).chain([trusted]))
            .flat_map(chain_of)
            .map(|root| tollgate_tls::trust::pem(&root))
            .collect();
        let bundle = certificates::bundle(
            authority.certificate.as_bytes(),
            known.as_bytes(),
            &in_use,
            &self.service.dns_name(),
        )?;
        self.write(term, &stored, &authority, &bundle).await?;
        Ok(Rotation { authority, bundle, serving, in_use })
    }

    /// Renews the serving certificate if it is due. `is_trusted` says that every caBundle holds the
    /// rotation's bundle. Returns the time until the next check.
    pub async fn keep_certificate(
        &mut self,
        term: &Term,
        rotation: &Rotation,
        is_trusted: bool,
    ) -> Result<Duration, ControllerError> {
        let options = self.options;
        let Rotation { authority, bundle, serving, in_use } = rotation;
        let since = self
            .trusted
            .take()
            .filter(|(root, _)| *root == authority.certificate)
            .map(|(_, since)| since);
        self.trusted =
            is_trusted.then(|| (authority.certificate.clone(), since.unwrap_or_else(Instant::now)));
        let mut wait = options.certificate_renewal_in(&pair(serving), authority);
        if wait.is_zero() {
            let trusted_for = self.trusted.as_ref().map(|(_, since)| since.elapsed());
            wait =
                options.hold_back(authority, bundle, in_use, &self.service.dns_name(), trusted_for);
        }
        if wait.is_zero() {
            let issued = authority::issue(authority, options.names.clone(), options.lifetime)?;
            self.write(term, serving, &issued, &authority.certificate).await?;
            wait = options.certificate_renewal_in(&issued, authority);
        }
        Ok(wait.min(options.authority_renewal_in(authority)))
    }

    async fn read(&self, name: &str) -> Result<Secret, ControllerError> {
        read(&self.api, name, "kubernetes.io/tls").await
    }

    async fn write(
        &self,
        term: &Term,
        stored: &Secret,
        pair: &Pair,
        roots: &str,
    ) -> Result<(), ControllerError> {
        let mut secret = stored.clone();
        set_text(&mut secret, "tls.crt", &pair.certificate);
        set_text(&mut secret, "tls.key", &pair.key);
        set_text(&mut secret, "ca.crt", roots);
        if secret == *stored { Ok(()) } else { term.write(&self.api, "Secret", &secret).await }
    }
}

/// Serves the certificate in the Secret, on every replica. If the Secret is deleted or corrupt, the
/// current certificate stays.
pub fn serve_from_secret(context: &Arc<Context>) -> Option<AbortOnDropHandle<()>> {
    let name = context.options.certificates.as_ref()?.serving_secret.clone();
    let api = Api::namespaced(context.client.clone(), &context.options.service.as_ref()?.namespace);
    let mut secret = observe(api, Filter::named(&name), |secret: &Secret| Some(pair(secret)));
    let context = context.clone();
    context.health.fail_check("certificate", &format!("waiting for the Secret {name}"));
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        let Context { tls, health, .. } = &*context;
        while secret.changed().await.is_ok() {
            let Seen { objects, error } = secret.borrow().clone();
            let before = tls.identity().map(|identity| identity.digest);
            let served = objects.unwrap_or_default().get(&name).map(|Pair { certificate, key }| {
                Identity::from_pem(certificate.as_bytes(), key.as_bytes())
                    .and_then(|identity| tls.serve(identity))
            });
            let trouble = match (served, error) {
                (_, Some(error)) => Some(error),
                (None, _) => Some("it does not exist".to_owned()),
                (Some(served), _) => served
                    .inspect_err(|_| METRICS.reloaded("certificate", false))
                    .err()
                    .map(|error| error.to_string()),
            };
            let trouble = trouble.map(|cause| format!("the Secret {name}: {cause}"));
            match (tls.identity(), &trouble) {
                (Some(identity), _) => {
                    if before.is_some_and(|before| before != identity.digest) {
                        METRICS.reloaded("certificate", true);
                    }
                    health.pass_check("certificate");
                }
                (None, trouble) => {
                    health.fail_check("certificate", trouble.as_deref().unwrap_or_default())
                }
            }
            health.report("certificate", trouble.into_iter().collect());
        }
    })))
}
