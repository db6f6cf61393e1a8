//! This module watches a release from outside, so that Helm can wait until its policies are live.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use tokio::time::{Instant, timeout_at};
use tollgate_plan::{Announcement, Service, Stage};

use super::announcer::LABEL;
use super::observe::{self, Seen, observe};
use super::replicas::announced;
use crate::client::{ClusterError, client};
use crate::follow::Filter;

#[derive(Debug, thiserror::Error)]
pub enum NotEnforced {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the policies are not enforced after {limit:?}: {reason}")]
    Late { limit: Duration, reason: String },
}

/// Returns once every replica that requests reach enforces the file with this digest.
pub async fn wait_until_enforced(
    service: &Service,
    digest: &str,
    limit: Duration,
) -> Result<(), NotEnforced> {
    let deadline = Instant::now() + limit;
    let api = Api::<Lease>::namespaced(client().await?, &service.namespace);
    let mut leases = observe(api, Filter::labelled(LABEL, &service.name), announced);
    while let Some(reason) = { obstacle(&leases.borrow_and_update(), digest) } {
        if timeout_at(deadline, observe::changed(Some(&mut leases))).await.is_err() {
            return Err(NotEnforced::Late { limit, reason });
        }
    }
    Ok(())
}

fn obstacle(leases: &Seen<(String, Announcement)>, digest: &str) -> Option<String> {
    let Seen { objects: Some(replicas), error: None } = leases else {
        let cause = leases.error.as_deref().unwrap_or("no answer yet");
        return Some(format!("cannot see the replicas: {cause}"));
    };
    if replicas.values().all(|(_, replica)| replica.stage != Stage::Serving) {
        return Some("no replica is ready; see the pods' events and logs".into());
    }
    let is_behind = |replica: &Announcement| {
        replica.counts() && replica.enforced_file.as_deref() != Some(digest)
    };
    let (pod, _) = replicas.values().find(|(_, replica)| is_behind(replica))?;
    Some(format!("replica {pod} does not enforce them yet; see its /policies and /health"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_waits_for_every_replica_that_requests_reach() {
        use Stage::{Draining, Joining, Serving, Waiting};
        let cases: [(&[_], _); 6] = [
            (&[(Serving, "new"), (Serving, "new")], None),
            (&[(Serving, "new"), (Waiting, "old")], None),
            (&[(Serving, "new"), (Draining, "old")], Some("replica 1 does not")),
            (&[(Serving, "old"), (Joining, "new")], Some("replica 0 does not")),
            (&[(Joining, "new")], Some("no replica is ready")),
            (&[], Some("no replica is ready")),
        ];
        for (replicas, expected) in cases {
            let leases = replicas.iter().enumerate().map(|(number, &(stage, file))| {
                let enforced_file = Some(file.to_owned());
                let announcement = Announcement { stage, enforced_file, ..Announcement::default() };
                (number.to_string(), (number.to_string(), announcement))
            });
            let mut seen = Seen { objects: Some(leases.collect()), error: None };
            let found = obstacle(&seen, "new");
            assert_eq!(found.is_some(), expected.is_some(), "{replicas:?}");
            assert!(found.unwrap_or_default().starts_with(expected.unwrap_or_default()));
            seen.error = Some("it is down".into());
            assert_eq!(obstacle(&seen, "new").unwrap(), "cannot see the replicas: it is down");
        }
    }
}
