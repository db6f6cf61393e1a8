//! An exception with `descendants` covers a pod only once the server has read the pod's owners. The
//! chart grants that only where its values show the need, so the leader says when it is missing.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use tollgate_api::config::Exception;
use tollgate_kubernetes::wildcard;

use super::error::{ControllerError, Doing};
use super::pass::Pass;

/// Asks the API server at most once.
pub struct Owners<'a> {
    client: &'a Client,
    are_readable: Option<bool>,
}

impl<'a> Owners<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, are_readable: None }
    }

    /// Whether one of these exceptions needs the owners, and the server is known not to have them.
    pub async fn are_withheld_from(&mut self, exceptions: &[Exception], pass: &mut Pass) -> bool {
        if !exceptions.iter().any(are_needed_by) {
            return false;
        }
        if self.are_readable.is_none() {
            self.are_readable = pass.note(are_readable(self.client).await).or(Some(true));
        }
        self.are_readable == Some(false)
    }
}

/// Whether it may cover a workload whose pods have a ReplicaSet or a Job in between.
fn are_needed_by(exception: &Exception) -> bool {
    let may_have_grandchildren = |object: &String| {
        let kind = object.split_once('/').map_or("*", |(kind, _)| kind);
        ["Deployment", "CronJob"].iter().any(|each| wildcard::matches(kind, each))
    };
    exception.descendants && exception.objects.iter().any(may_have_grandchildren)
}

/// The chart grants the four kinds together, so one stands for all.
pub(super) async fn are_readable(client: &Client) -> Result<bool, ControllerError> {
    let wanted = ResourceAttributes {
        verb: Some("get".into()),
        group: Some("apps".into()),
        resource: Some("replicasets".into()),
        ..ResourceAttributes::default()
    };
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(wanted), ..Default::default() };
    let question = SelfSubjectAccessReview { spec, ..Default::default() };
    let api = Api::all(client.clone());
    let answer = api.create(&PostParams::default(), &question).await;
    Ok(answer.doing("check its right to get", "ReplicaSets")?.status.is_some_and(|it| it.allowed))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_the_descendants_of_a_deployment_or_a_cron_job_need_their_owners_read() {
        for (object, descendants, is_needed) in [
            ("Deployment/web", true, true),
            ("Cron*/nightly", true, true),
            ("web", true, true),
            ("DaemonSet/agent", true, false),
            ("Deployment/web", false, false),
        ] {
            let exception = json!({"objects": [object], "descendants": descendants, "reason": "r"});
            assert_eq!(are_needed_by(&from_value(exception).unwrap()), is_needed, "{object}");
        }
    }
}
