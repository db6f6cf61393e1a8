//! This module finds Tollgate's replicas from outside the cluster, by their Leases. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use http::header::DATE;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tollgate_api::json;
use tollgate_engine::harness::Cluster;
use tollgate_engine::serving::Catalog;
use tollgate_plan::{Announcement, MAX_ANNOUNCED_BYTES, Service};
use tollgate_sandbox::Models;

use crate::audit::learn_namespaces;
use crate::client::{ClusterError, client};
use crate::controller::announcer::LABEL;
use crate::controller::endpoints::{SERVICE_LABEL, ready_pods};
use crate::controller::replicas::announced;
use crate::ledger::Ledger;
use crate::report::{Launch, Report};

/// The replicas behind one Service.
#[derive(Default)]
pub struct Installation {
    pub namespace: String,
    pub name: String,
    pub leader: Option<String>,
    /// Those whose Leases are current, or that the Service still leads to.
    pub replicas: Vec<Replica>,
    /// Empty if no replica has counted yet.
    pub ledger: Ledger,
}

pub struct Replica {
    pub pod: String,
    pub announcement: Announcement,
    pub report: Report,
}

impl Replica {
    pub fn read(pod: String, announcement: Announcement) -> Self {
        let report = json::typed(&announcement.report).unwrap_or_default();
        Self { pod, announcement, report }
    }

    /// A replica with this catalog, as the others see it.
    pub fn announcing(pod: &str, catalog: &Catalog) -> Self {
        Self {
            pod: pod.into(),
            announcement: catalog.plan.announcement.clone().within(MAX_ANNOUNCED_BYTES),
            report: Report::of(catalog, &Launch::default(), &[]),
        }
    }

    /// The same with nothing left out for lack of room, and whether or not it is ready.
    pub fn in_full(catalog: &Catalog) -> Self {
        let stage = Default::default();
        Self {
            pod: String::new(),
            announcement: Announcement { stage, ..catalog.plan.announcement.clone() },
            report: Report::in_full(catalog, &Launch::default()),
        }
    }
}

impl Installation {
    /// All of them, or the one behind `service`. That needs rights only in its namespace.
    pub async fn find(service: Option<&Service>) -> Result<Vec<Self>, ClusterError> {
        let client = client().await?;
        let (api, selector) = match service {
            Some(it) => {
                (Api::namespaced(client.clone(), &it.namespace), format!("{LABEL}={}", it.name))
            }
            None => (Api::<Lease>::all(client.clone()), LABEL.to_owned()),
        };
        let leases = api.list(&ListParams::default().labels(&selector)).await?.items;
        let now = cluster_time(&client).await?;
        let mut by_service = BTreeMap::<_, Vec<_>>::new();
        for lease in &leases {
            let service = (lease.namespace().unwrap_or_default(), lease.labels()[LABEL].clone());
            by_service.entry(service).or_default().push(lease);
        }
        let mut found = Vec::new();
        for ((namespace, name), leases) in by_service {
            let called = called_pods(&client, &namespace, &name).await;
            let replica = |lease: &Lease| {
                let (pod, mut announcement) = announced(lease)?;
                if !is_current(lease, now) {
                    announcement = announcement.after_lapse(called.contains(&pod))?;
                }
                Some(Replica::read(pod, announcement))
            };
            let replicas = leases.into_iter().filter_map(replica).collect();
            let api = Api::<Lease>::namespaced(client.clone(), &namespace);
            let held =
                api.get_opt(&format!("{name}-leader")).await?.filter(|it| is_current(it, now));
            let leader = held.and_then(|it| it.spec?.holder_identity).filter(|it| !it.is_empty());
            let counts = api.get_opt(&Ledger::lease_name(&name)).await?;
            let ledger = counts.as_ref().map(Ledger::read).unwrap_or_default();
            found.push(Self { namespace, name, leader, replicas, ledger });
        }
        Ok(found)
    }

    /// One file of the ConfigMap that the chart makes.
    pub async fn config_file(&self, file: &str) -> Result<Option<String>, ClusterError> {
        let api = Api::<ConfigMap>::namespaced(client().await?, &self.namespace);
        Ok(api.get_opt(&self.name).await?.and_then(|map| map.data?.remove(file)))
    }
}

/// The names and revisions that the Leases of this Service announce, current or not. None are
/// known if the API server does not answer soon.
pub async fn announced_revisions(service: &Service) -> Vec<(String, String)> {
    const TIMEOUT: Duration = Duration::from_secs(5);
    let list = async {
        let api = Api::<Lease>::namespaced(client().await.ok()?, &service.namespace);
        api.list(&ListParams::default().labels(&format!("{LABEL}={}", service.name))).await.ok()
    };
    let leases = tokio::time::timeout(TIMEOUT, list).await.ok().flatten();
    let announcements = leases.iter().flat_map(|list| &list.items).filter_map(announced);
    announcements
        .flat_map(|(_, announcement)| Arc::unwrap_or_clone(announcement.policies))
        .collect()
}

/// Teaches the harness the cluster's Namespaces and kinds, with the schemas of these groups.
/// `models` must follow the cluster, and has most of that from loading the policies.
pub async fn learn(
    cluster: &mut Cluster,
    models: &Models,
    groups: &BTreeSet<String>,
) -> Result<(), ClusterError> {
    cluster.kinds = match models.describe(&Vec::from_iter(groups.iter().cloned())).await {
        true => models.of_cluster(),
        // A direct call waits longer, and says why it fails.
        false => crate::discovery::model(groups).await?,
    };
    learn_namespaces(&client().await?, cluster).await
}

/// The pods that a Service leads to. None are known to a user who may not list EndpointSlices.
async fn called_pods(client: &Client, namespace: &str, service: &str) -> BTreeSet<String> {
    let api = Api::<EndpointSlice>::namespaced(client.clone(), namespace);
    let params = ListParams::default().labels(&format!("{SERVICE_LABEL}={service}"));
    let slices = api.list(&params).await.map(|list| list.items).unwrap_or_default();
    slices.iter().flat_map(ready_pods).collect()
}

/// The API server's time, since a laptop's clock may be far from the replicas'.
pub(crate) async fn cluster_time(client: &Client) -> Result<Timestamp, ClusterError> {
    let request = http::Request::get("/version").body(Vec::new().into());
    let answer = client.send(request.map_err(kube::Error::HttpError)?).await?;
    let parse = |date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok();
    Ok(answer.headers().get(DATE).and_then(parse).unwrap_or_else(Timestamp::now))
}

fn is_current(lease: &Lease, now: Timestamp) -> bool {
    let expiry = || {
        let spec = lease.spec.as_ref()?;
        let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        spec.renew_time.as_ref()?.0.checked_add(duration).ok()
    };
    expiry().is_some_and(|expiry| now <= expiry)
}
