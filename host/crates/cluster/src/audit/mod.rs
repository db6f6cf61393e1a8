//! An audit runs validators over the objects that a cluster already holds. It lists a page at a
//! time, so its memory hardly grows with the cluster.

mod pages;
mod reports;
mod targets;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ApiResource;
use kube::{Api, Client};
pub use reports::Reports;
use serde::Serialize;
use serde_json::json;
pub use targets::Target;
use tollgate_api::document::Document;
use tollgate_api::review::{Decision, Outcome};
use tollgate_engine::chain::{Chain, Terms};
use tollgate_engine::harness::{self, Circumstances, Cluster, Form, Subject};
use tollgate_engine::routes::Routes;

pub(crate) use self::pages::Pages;
use crate::client::{ClusterError, client};
use crate::raw::Raw;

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

    /// None if the user may not read the Namespace.
    pub async fn has_namespace(name: &str) -> Result<Option<bool>, ClusterError> {
        // Any other text would change the path that is asked for.
        if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') {
            return Ok(Some(false));
        }
        match Api::<Namespace>::all(client().await?).get_metadata_opt(name).await {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            found => Ok(Some(found?.is_some())),
        }
    }

    /// Also returns the kinds to list. What cannot be discovered or listed, such as an aggregated
    /// API that is down, is added to `problems`.
    pub async fn new(
        mut validators: Routes,
        problems: &mut Vec<String>,
    ) -> Result<(Self, Vec<Target>), ClusterError> {
        let client = client().await?;
        let mut cluster = Cluster::default();
        let selects_namespaces =
            |chain: &Chain| !chain.members[0].spec.namespace_selector.is_empty();
        if validators.chains().any(|(_, chain)| selects_namespaces(chain))
            && let Err(error) = learn_namespaces(&client, &mut cluster).await
        {
            problems
                .push(format!("Namespace of v1, for policies with a namespaceSelector: {error}"));
            validators = validators.only(|_, chain| !selects_namespaces(chain));
        }
        let (targets, undiscovered) = targets::targets(&client, &validators).await?;
        problems.extend(undiscovered);
        cluster.kinds = crate::discovery::model(&Default::default()).await?;
        let user_info = json!({"username": tollgate_api::config::AUDIT_USER, "groups": []});
        let circumstances =
            Circumstances { user_info, form: Form::Stored, ..Circumstances::default() };
        Ok((Self { client, validators, cluster, circumstances }, targets))
    }

    pub fn pages(&self, target: &Target, namespace: Option<&str>) -> Pages {
        Pages::new(&self.client, &target.resource, namespace, "")
    }

    /// Judges the object as a CREATE, since validators allow an UPDATE that changes nothing. The
    /// decision quotes no secret.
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
        let terms = Terms { is_audit: true, ..Terms::default() };
        let mut decision = harness::dispatch(&routes, &self.cluster, &subject, terms).await;
        if decision.outcomes.iter().any(|each| !matches!(each.outcome, Outcome::Allowed)) {
            decision = decision.redacted(subject.request.secrets());
        }
        Ok((audited, decision))
    }
}

pub(crate) async fn learn_namespaces(
    client: &Client,
    cluster: &mut Cluster,
) -> Result<(), ClusterError> {
    let resource = ApiResource::erase::<Namespace>(&());
    let mut pages = Pages::new(client, &resource, None, "");
    while let Some(page) = pages.next().await? {
        page.iter().for_each(|namespace| cluster.learn(&document(namespace, &resource)));
    }
    Ok(())
}

fn document(object: &Raw, resource: &ApiResource) -> Document {
    Document {
        json: object.document(resource),
        line: 1,
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
    }
}
