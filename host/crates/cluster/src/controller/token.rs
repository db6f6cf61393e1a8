//! This module keeps the token of the registered paths in a Secret, and has every replica accept it.
//!
//! `tollgate_plan::Access` decides when the entries may change over.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep_until};
use tollgate_plan::{Access, Roster, Service, Token};

use super::context::Context;
use super::error::ControllerError;
use super::neighbours::Configurations;
use super::observe::{self, Observer, observe};
use super::replicas::Replicas;
use super::secrets;
use super::term::Term;
use crate::follow::Filter;

/// The readiness check that fails until a replica knows which token the API server calls with.
const CHECK: &str = "token";
const KEY: &str = "token";

/// The leader's side of the Secret.
pub struct TokenSecret {
    api: Api<Secret>,
    name: String,
    pub version: Observer<String>,
    /// The token that was registered while no replica could be called. The API server quotes the
    /// whole path in the error of a failed call, so users and Events may have it.
    exposed: Option<Token>,
}

/// What the leader sees of the Service.
#[derive(Clone, Copy, PartialEq)]
pub enum Reachability {
    /// It has no ready endpoint.
    Down,
    /// Its endpoints are not known, or one has only just become ready.
    Unsure,
    Up,
}

fn secret_name(service: &Service) -> String {
    format!("{}-token", service.name)
}

fn token_of(secret: &Secret) -> Option<Token> {
    Token::parse(secrets::text(secret, KEY).trim())
}

impl TokenSecret {
    pub fn new(context: &Context, service: &Service) -> Self {
        let api = Api::namespaced(context.client.clone(), &service.namespace);
        let name = secret_name(service);
        let version = observe(api.clone(), Filter::named(&name), Secret::resource_version);
        Self { api, name, version, exposed: None }
    }

    /// Returns the token in the Secret. It makes a new one if there is none, and after an outage.
    pub async fn keep(
        &mut self,
        term: &Term,
        registered: &BTreeSet<Access>,
        service: Reachability,
    ) -> Result<Token, ControllerError> {
        let mut secret = secrets::read(&self.api, &self.name, "Opaque").await?;
        if let Some(token) = token_of(&secret) {
            let is_registered = registered.contains(&Access::Token(token.clone()));
            if service == Reachability::Down
                && is_registered
                && self.exposed.replace(token.clone()).as_ref() != Some(&token)
            {
                tracing::info!("the token may be exposed, and will be replaced");
            }
            if service != Reachability::Up || self.exposed.as_ref() != Some(&token) {
                return Ok(token);
            }
        }
        let token = Token::from_random(tollgate_tls::random_bytes()?);
        secrets::set_text(&mut secret, KEY, token.reveal());
        term.write(&self.api, "Secret", &secret).await?;
        Ok(token)
    }
}

/// Keeps `context.accepted` current until the process ends, since a replica answers until it has
/// drained. While a watch is broken, what it last saw stays accepted.
pub fn follow(
    context: Arc<Context>,
    service: &Service,
    mut configurations: Configurations,
    mut replicas: Replicas,
) {
    let api = Api::namespaced(context.client.clone(), &service.namespace);
    let mut secret = observe(api, Filter::named(&secret_name(service)), token_of);
    let started = Instant::now();
    context.health.fail_check(CHECK, "it has not seen the webhook configurations");
    tokio::spawn(async move {
        loop {
            let kept = secret.borrow_and_update().objects.clone().unwrap_or_default();
            let registered = configurations.access();
            let mut in_use = registered.clone().unwrap_or_default();
            in_use.extend(kept.into_values().map(Access::Token));
            in_use.extend(context.options.has_open_paths.then_some(Access::Open));
            let peers = replicas.view();
            context.accepted.send_if_modified(|accepted| {
                let before = accepted.clone();
                accepted.update(in_use, peers.seen().unwrap_or(&Roster::new()), started.elapsed());
                *accepted != before
            });
            match registered {
                Ok(_) => context.health.pass_check(CHECK),
                Err(reason) => context.health.fail_check(CHECK, &reason),
            }
            let expiry = context.accepted.borrow().next_expiry();
            tokio::select! {
                () = observe::changed(Some(&mut secret)) => {}
                () = configurations.changed() => {}
                () = replicas.renewed() => {}
                () = sleep_until(started + expiry.unwrap_or_default()), if expiry.is_some() => {}
            }
        }
    });
}
