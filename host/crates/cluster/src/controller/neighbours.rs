//! This module watches the other replicas and the webhook entries, which every replica needs in
//! order to plan.

use std::collections::BTreeSet;

use futures_util::future::OptionFuture;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tollgate_api::config::Phase;
use tollgate_plan::{Access, Entry, Neighbours, Registration, View, Webhooks};

use super::additions::Additions;
use super::context::Context;
use super::observe::{self, Observer, observe};
use super::replicas::Replicas;
use crate::follow::Filter;

pub const PAUSED: &str = "tollgate.dev/paused";

/// The watches of the validating and the mutating configuration.
#[derive(Clone)]
pub struct Configurations([Observer<Stored>; 2]);

#[derive(Clone, PartialEq)]
struct Stored {
    entries: Vec<Entry>,
    access: BTreeSet<Access>,
    /// Its phase, if it is paused.
    paused: Option<Phase>,
}

pub fn is_paused(configuration: &DynamicObject) -> bool {
    configuration.annotations().get(PAUSED).is_some_and(|value| value != "false")
}

/// The kind of configuration for each phase.
pub fn configuration_kinds() -> [(Phase, ApiResource); 2] {
    [
        (Phase::Validate, ApiResource::erase::<ValidatingWebhookConfiguration>(&())),
        (Phase::Mutate, ApiResource::erase::<MutatingWebhookConfiguration>(&())),
    ]
}

impl Configurations {
    pub fn watch(context: &Context, registration: &Registration) -> Self {
        Self(configuration_kinds().map(|(phase, kind)| {
            let api = Api::all_with(context.client.clone(), &kind);
            let own = registration.clone();
            observe(api, Filter::named(&registration.name), move |stored: &DynamicObject| {
                Some(Stored {
                    entries: own.read(phase, &Additions::split(stored).0),
                    access: Registration::access(&stored.data),
                    paused: is_paused(stored).then_some(phase),
                })
            })
        }))
    }

    pub async fn changed(&mut self) {
        let [validating, mutating] = &mut self.0;
        tokio::select! {
            () = observe::changed(Some(validating)) => {}
            () = observe::changed(Some(mutating)) => {}
        }
    }

    /// What the registered paths begin with, or else why that is not known.
    pub fn access(&self) -> Result<BTreeSet<Access>, String> {
        match self.view(|stored| stored.access.clone()) {
            View::Seen(access) => Ok(access.into_iter().collect()),
            View::Hidden(cause) => Err(format!("cannot see the webhook configurations: {cause}")),
            View::Awaited => Err("it has not seen the webhook configurations".into()),
        }
    }

    fn paused(&self) -> Vec<Phase> {
        let paused =
            |seen: &Observer<Stored>| seen.borrow().objects.as_ref()?.values().next()?.paused;
        self.0.iter().filter_map(paused).collect()
    }

    /// One part of both configurations, once both have been seen.
    fn view<P: IntoIterator>(&self, part: impl Fn(&Stored) -> P) -> View<Vec<P::Item>> {
        let of_one = |seen: &Observer<Stored>| {
            seen.borrow().view(|named| named.values().flat_map(&part).collect::<Vec<_>>())
        };
        match self.0.each_ref().map(of_one) {
            [View::Seen(validating), View::Seen(mutating)] => {
                View::Seen(validating.into_iter().chain(mutating).collect())
            }
            [View::Seen(_), unseen] | [unseen, _] => unseen,
        }
    }
}

/// Follows the neighbours until the process ends, since a replica plans until it has drained.
/// `configurations` is None if someone else registers the webhooks.
pub fn follow(
    mut replicas: Replicas,
    mut configurations: Option<Configurations>,
) -> watch::Receiver<Neighbours> {
    let (sender, neighbours) = watch::channel(look(&replicas, configurations.as_ref()));
    tokio::spawn(async move {
        loop {
            let written = OptionFuture::from(configurations.as_mut().map(Configurations::changed));
            tokio::select! {
                () = replicas.renewed() => {}
                Some(()) = written => {}
            }
            let now = look(&replicas, configurations.as_ref());
            sender.send_if_modified(|known| std::mem::replace(known, now) != *known);
        }
    });
    neighbours
}

fn look(replicas: &Replicas, configurations: Option<&Configurations>) -> Neighbours {
    Neighbours {
        peers: replicas.view(),
        webhooks: configurations.map_or(Webhooks::ByHand, |both| {
            Webhooks::Registered(both.view(|stored| stored.entries.clone()))
        }),
        paused: configurations.map(Configurations::paused).unwrap_or_default(),
    }
}
