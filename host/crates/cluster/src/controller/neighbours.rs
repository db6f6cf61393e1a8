//! This module watches the other replicas and the webhook entries, which every replica needs in
//! order to plan.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::Api;
use kube::api::{ApiResource, DynamicObject};
use tokio::sync::watch;
use tollgate_api::config::Phase;
use tollgate_plan::{Entry, Neighbours, View, Webhooks};

use super::context::Context;
use super::observe::{self, Observer, observe};
use super::replicas::Replicas;
use crate::follow::Filter;

type Configurations = [Observer<Vec<Entry>>; 2];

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
                Some(own.read(phase, &stored.data))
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
    let entries = |seen: &Observer<Vec<Entry>>| {
        seen.borrow().view(|named| named.values().flatten().cloned().collect::<Vec<_>>())
    };
    let webhooks = configurations.map_or(Webhooks::ByHand, |both| {
        Webhooks::Registered(match both.each_ref().map(entries) {
            [View::Seen(validating), View::Seen(mutating)] => {
                View::Seen([validating, mutating].concat())
            }
            [View::Seen(_), unseen] | [unseen, _] => unseen,
        })
    });
    Neighbours { peers: replicas.view(), webhooks }
}
