//! An `Overview` is all that the API server holds about an installation, as far as the user may
//! read it: the replicas' Leases, the Events and the reports. It only reads.

mod reported;

use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use tollgate_api::config::{Mode, PolicyStatus};
use tollgate_api::json;
use tollgate_engine::activity::Incident;
use tollgate_plan::Service;

pub use self::reported::{Existing, Judged, Reported};
use crate::client::{ClusterError, client};
use crate::events;
use crate::installation::{Installation, cluster_time};
use crate::resources::{TEAM_POLICY, api_resource};

const EVENTS_IN_A_PAGE: u32 = 500;
/// The most Events that are kept of those that refused, and of the others.
const MAX_EVENTS: usize = 5000;

pub struct Overview {
    /// By the API server's clock.
    pub time: Timestamp,
    /// The one namespace whose Events and reports these are. None for all.
    pub namespace: Option<String>,
    /// None if the user may not read the Leases.
    pub installations: Option<Vec<Installation>>,
    /// None if the user may not list Events.
    pub incidents: Option<Vec<Incident>>,
    /// How many older Events there was no room for.
    pub events_left_out: usize,
    /// None if the user may not list reports.
    pub reported: Option<Reported>,
    /// The namespace's own policies. They are read only for a user who may not read the Leases.
    pub team_policies: Vec<TeamPolicy>,
}

pub struct TeamPolicy {
    /// `NAMESPACE/NAME`.
    pub name: String,
    pub mode: Mode,
    pub status: PolicyStatus,
}

impl Overview {
    /// With no `namespace` it is about all of them, or about the kubeconfig's own for a user who
    /// may not list the Events of all.
    pub async fn read(
        service: Option<&Service>,
        namespace: Option<&str>,
    ) -> Result<Self, ClusterError> {
        let client = client().await?;
        let time = cluster_time(&client).await?;
        let mut namespace = namespace.map(str::to_owned);
        let mut listed = permitted(incidents(&client, service, namespace.as_deref()).await)?;
        if listed.is_none() && namespace.is_none() {
            namespace = Some(client.default_namespace().to_owned());
            listed = permitted(incidents(&client, service, namespace.as_deref()).await)?;
        }
        let installations = permitted(Installation::find(service).await)?;
        let team_policies = match namespace.as_deref().filter(|_| installations.is_none()) {
            Some(namespace) => team_policies(&client, namespace).await?,
            None => Vec::new(),
        };
        let (incidents, events_left_out) = listed.unzip();
        Ok(Self {
            reported: permitted(Reported::read(&client, namespace.as_deref()).await)?,
            events_left_out: events_left_out.unwrap_or_default(),
            time,
            namespace,
            installations,
            incidents,
            team_policies,
        })
    }
}

/// None if the user lacks the right.
fn permitted<T>(read: Result<T, ClusterError>) -> Result<Option<T>, ClusterError> {
    match read {
        Err(error) if error.is_absence() && !error.is_missing() => Ok(None),
        other => other.map(Some),
    }
}

/// Also returns how many were left out. Refusals have room of their own.
async fn incidents(
    client: &Client,
    service: Option<&Service>,
    namespace: Option<&str>,
) -> Result<(Vec<Incident>, usize), ClusterError> {
    let api = match namespace {
        Some(namespace) => Api::<Event>::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let wanted = service.map(|it| format!("{}/{}", it.namespace, it.name));
    let mut lanes = [Vec::new(), Vec::new()];
    let mut left_out = 0;
    let params = ListParams::default().labels(events::LABEL).limit(EVENTS_IN_A_PAGE);
    for_each_page(&api, params, |page| {
        for (writer, incident) in page.iter().filter_map(events::read) {
            if wanted.as_ref().is_none_or(|wanted| *wanted == writer) {
                lanes[incident.effect.lane() as usize].push(incident);
            }
        }
        for lane in &mut lanes {
            lane.sort_by_key(|incident| std::cmp::Reverse(incident.last));
            left_out += lane.len().saturating_sub(MAX_EVENTS);
            lane.truncate(MAX_EVENTS);
        }
    })
    .await?;
    Ok((lanes.concat(), left_out))
}

async fn team_policies(client: &Client, namespace: &str) -> Result<Vec<TeamPolicy>, ClusterError> {
    let resource = api_resource(TEAM_POLICY);
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let listed = match api.list(&ListParams::default()).await.map_err(ClusterError::from) {
        Err(error) if error.is_absence() => return Ok(Vec::new()),
        other => other?,
    };
    let policy = |object: DynamicObject| TeamPolicy {
        name: format!("{namespace}/{}", object.name_any()),
        mode: json::typed(&object.data["spec"]["mode"]).unwrap_or_default(),
        status: json::typed(&object.data["status"]).unwrap_or_default(),
    };
    Ok(listed.into_iter().map(policy).collect())
}

async fn for_each_page<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    mut params: ListParams,
    mut take: impl FnMut(Vec<K>),
) -> Result<(), ClusterError> {
    loop {
        let page = api.list(&params).await?;
        take(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}
