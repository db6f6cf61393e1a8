//! This module watches the other replicas and the webhook entries, which every replica needs in
//! order to plan.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tollgate_api::config::Phase;
use tollgate_plan::{Entry, Neighbours, View, Webhooks};

use super::additions::Additions;
use super::context::Context;
use super::observe::{self, Observer, observe};
use super::replicas::Replicas;
use crate::follow::Filter;

const PAUSED: &str = "tollgate.dev/paused";

type Configurations = [Observer<Stored>; 2];

#[derive(Clone, PartialEq)]
struct Stored {
    entries: Vec<Entry>,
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

/// Follows the neighbours until the process ends, since a replica plans until it has drained.
pub fn follow(context: &Context, mut replicas: Replicas) -> watch::Receiver<Neighbours> {
    let mut configurations = context.options.registration.as_ref().map(|registration| {
        configuration_kinds().map(|(phase, kind)| {
            let (api, own) = (Api::all_with(context.client.clone(), &kind), registration.clone());
            observe(api, Filter::named(&registration.name), move |stored: &DynamicObject| {
                let entries = own.read(phase, &Additions::split(stored).0);
                Some(Stored { entries, paused: is_paused(stored).then_some(phase) })
            })
        })
    });
    let (sender, neighbours) = watch::channel(look(&replicas, configurations.as_ref()));
    tokio::spawn(async move {
        loop {
            let (validating, mutating) =
                configurations.as_mut().map(|[one, other]| (one, other)).unzip();
            tokio::select! {
                () = replicas.renewed() => {}
                () = observe::changed(validating) => {}
                () = observe::changed(mutating) => {}
            }
            let now = look(&replicas, configurations.as_ref());
            sender.send_if_modified(|known| std::mem::replace(known, now) != *known);
        }
    });
    neighbours
}

fn look(replicas: &Replicas, configurations: Option<&Configurations>) -> Neighbours {
    let entries = |seen: &Observer<Stored>| {
        seen.borrow()
            .view(|named| named.values().flat_map(|each| each.entries.clone()).collect::<Vec<_>>())
    };
    let webhooks = configurations.map_or(Webhooks::ByHand, |both| {
        Webhooks::Registered(match both.each_ref().map(entries) {
            [View::Seen(validating), View::Seen(mutating)] => {
                View::Seen([validating, mutating].concat())
            }
            [View::Seen(_), unseen] | [unseen, _] => unseen,
        })
    });
    let paused = |seen: &Observer<Stored>| seen.borrow().objects.as_ref()?.values().next()?.paused;
    let paused = configurations.into_iter().flatten().filter_map(paused).collect();
    Neighbours { peers: replicas.view(), webhooks, paused }
}
