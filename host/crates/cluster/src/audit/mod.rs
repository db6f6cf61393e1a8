//! An audit runs validators over the objects that a cluster already holds. It lists a page at a
//! time, so its memory does not grow with the cluster.

mod reports;
mod targets;

use kube::api::{ApiResource, ListParams};
use kube::{Api, Client};
pub use reports::Reports;
use serde::Serialize;
use serde_json::json;
pub use targets::Target;
use tollgate_api::document::Document;
use tollgate_api::kinds::Resource;
use tollgate_api::review::Decision;
use tollgate_engine::chain::Enforcement;
use tollgate_engine::harness::{self, Circumstances, Cluster, Subject};
use tollgate_engine::routes::Routes;

use crate::client::{ClusterError, client};
use crate::raw::Raw;

const PAGE_SIZE: u32 = 200;
pub const USER: &str = "system:tollgate:audit";

/// An object that was audited.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audited {
    pub api_version: String,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
}

/// Lists one kind, a page at a time.
pub struct Pages {
    api: Api<Raw>,
    /// None after the last page.
    next: Option<ListParams>,
    /// How many objects the API server says are still to come.
    pub remaining: u64,
}

impl Pages {
    fn new(client: &Client, resource: &ApiResource, namespace: Option<&str>, labels: &str) -> Self {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        Self {
            api,
            next: Some(ListParams::default().limit(PAGE_SIZE).labels(labels)),
            remaining: 0,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Raw>>, ClusterError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let list = self.api.list(&params).await?;
        self.remaining = list.metadata.remaining_item_count.map_or(0, i64::unsigned_abs);
        self.next = list
            .metadata
            .continue_
            .filter(|token| !token.is_empty())
            .map(|token| params.continue_token(&token));
        Ok(Some(list.items))
    }
}

pub struct Auditor {
    client: Client,
    validators: Routes,
    cluster: Cluster,
    circumstances: Circumstances,
}

impl Auditor {
    /// Fails at once where no cluster is configured, before any policy is compiled.
    pub async fn check_connection() -> Result<(), ClusterError> {
        client().await.map(drop)
    }

    /// The kinds to list, and what could not be discovered, such as an aggregated API that is down.
    pub async fn targets(validators: &Routes) -> Result<(Vec<Target>, Vec<String>), ClusterError> {
        targets::targets(&client().await?, validators).await
    }

    pub async fn new(validators: Routes, targets: &[Target]) -> Result<Self, ClusterError> {
        let client = client().await?;
        let mut cluster = Cluster::default();
        for Target { resource, namespaced, .. } in targets {
            let known = Resource { plural: resource.plural.clone(), namespaced: *namespaced };
            cluster.kinds.insert(&resource.api_version, &resource.kind, known);
        }
        if validators.policies().any(|policy| !policy.spec.namespace_selector.is_empty()) {
            let resource = ApiResource::erase::<k8s_openapi::api::core::v1::Namespace>(&());
            let mut pages = Pages::new(&client, &resource, None, "");
            while let Some(page) = pages.next().await? {
                page.iter().for_each(|namespace| cluster.learn(&document(namespace, &resource)));
            }
        }
        let user_info = json!({"username": USER, "groups": []});
        Ok(Self {
            client,
            validators,
            cluster,
            circumstances: Circumstances { user_info, ..Circumstances::default() },
        })
    }

    pub fn pages(&self, target: &Target, namespace: Option<&str>) -> Pages {
        Pages::new(&self.client, &target.resource, namespace, "")
    }

    /// Judges the object as a CREATE, since validators allow an UPDATE that changes nothing.
    pub async fn judge(
        &self,
        object: &Raw,
        target: &Target,
    ) -> Result<(Audited, Decision), harness::SubjectError> {
        let subject =
            Subject::new(&document(object, &target.resource), &self.circumstances, &self.cluster)?;
        let routes = self.validators.only(|path, _| target.paths.iter().any(|own| own == path));
        let audited = Audited {
            api_version: target.resource.api_version.clone(),
            kind: target.resource.kind.clone(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            uid: object.metadata.uid.clone(),
        };
        Ok((
            audited,
            harness::dispatch(&routes, &self.cluster, &subject, Enforcement::Configured).await,
        ))
    }
}

fn document(object: &Raw, resource: &ApiResource) -> Document {
    Document {
        json: object.document(resource),
        line: 1,
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
    }
}
