//! Under `--readiness leader-label`, a replica that does not lead takes its pod out of the Service.
//!
//! All pods stay ready, so a rollout can finish. A pod leaves only while the leader's pod is fit to
//! take every request, so in doubt too many replicas answer and never too few.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::context::{Context, Standby};
use super::error::Doing;
use super::observe::{self, Seen, observe};
use crate::follow::Filter;

const LABEL: &str = "tollgate.dev/active";
/// The time for the leader's pod to reach every node's copy of the Service.
const OVERLAP: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
struct Member {
    is_active: bool,
    /// Ready, and not being deleted.
    is_fit: bool,
    template: Option<String>,
}

pub async fn keep_label(context: Arc<Context>, mut holder: watch::Receiver<Option<String>>) {
    let options = &context.options;
    let is_labelling = options.standby == Some(Standby::Unlabelled);
    let Some(service) = options.service.as_ref().filter(|_| is_labelling) else { return };
    let api = Api::<Pod>::namespaced(context.client.clone(), &service.namespace);
    let mut pods = observe(api.clone(), Filter::default(), member);
    let mut covered_since = None;
    loop {
        let seen = pods.borrow_and_update().clone();
        let leader = holder.borrow_and_update().clone();
        let is_covered = is_covered(&seen, &options.pod, leader.as_deref());
        covered_since = is_covered.then(|| covered_since.unwrap_or_else(Instant::now));
        let is_active = covered_since.is_none_or(|since| since.elapsed() < OVERLAP);
        let mut error = seen.error.clone().map(|cause| format!("cannot see the pods: {cause}"));
        let own = seen.objects.as_ref().and_then(|pods| pods.get(&options.pod));
        if own.is_some_and(|own| own.is_active != is_active) {
            let patch =
                Patch::Merge(json!({"metadata": {"labels": {LABEL: is_active.to_string()}}}));
            let patched = api.patch_metadata(&options.pod, &PatchParams::default(), &patch).await;
            error = patched.doing("label the pod", &options.pod).err().map(|it| it.to_string());
        }
        context.health.report("standby", error.into_iter().collect());
        tokio::select! {
            () = observe::changed(Some(&mut pods)) => {}
            () = observe::changed(Some(&mut holder)) => {}
            () = sleep(RETRY) => {}
        }
    }
}

/// Whether another pod takes the requests. One of another template may be about to be replaced.
fn is_covered(seen: &Seen<Member>, own: &str, leader: Option<&str>) -> bool {
    let Seen { objects: Some(pods), error: None } = seen else { return false };
    let leader = leader.filter(|leader| *leader != own).and_then(|leader| pods.get(leader));
    leader.zip(pods.get(own)).is_some_and(|(leader, own)| {
        leader.is_active && leader.is_fit && leader.template == own.template
    })
}

fn member(pod: &Pod) -> Option<Member> {
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    Some(Member {
        is_active: pod.labels().get(LABEL)? == "true",
        is_fit: conditions.any(|each| each.type_ == "Ready" && each.status == "True")
            && pod.metadata.deletion_timestamp.is_none(),
        template: pod.labels().get("pod-template-hash").cloned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_leaves_the_service_only_for_a_leader_that_can_take_every_request() {
        let fit = || Member { is_active: true, is_fit: true, template: Some("1".into()) };
        let seen = |leader| Seen {
            objects: Some([("own".into(), fit()), ("leader".into(), leader)].into()),
            error: None,
        };
        assert!(is_covered(&seen(fit()), "own", Some("leader")));
        for (case, seen, leader) in [
            ("it leads", seen(fit()), Some("own")),
            ("no leader", seen(fit()), None),
            ("a leader with no pod", seen(fit()), Some("gone")),
            ("an unready leader", seen(Member { is_fit: false, ..fit() }), Some("leader")),
            ("an unlabelled leader", seen(Member { is_active: false, ..fit() }), Some("leader")),
            ("a rollout", seen(Member { template: None, ..fit() }), Some("leader")),
            ("a broken watch", Seen { error: Some("down".into()), ..seen(fit()) }, Some("leader")),
        ] {
            assert!(!is_covered(&seen, "own", leader), "{case}");
        }
    }
}
