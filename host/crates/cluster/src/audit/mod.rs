//! An audit runs policies over the objects that a cluster already holds: once, for as long as it
//! watches, or for what workloads would make next. It lists a page at a time, and keeps no object.

mod constraints;
mod ledger;
mod pages;
mod report;
mod reports;
mod results;
mod rollouts;
mod targets;
mod watch;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::ApiResource;
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;
use tollgate_api::config::{AUDIT_USER, Phase};
use tollgate_api::document::Document;
use tollgate_api::review::{Decision, Outcome};
use tollgate_api::workload::Owner;
use tollgate_engine::chain::{Chain, Terms};
use tollgate_engine::harness::{self, Circumstances, Cluster, Form, Subject, SubjectError};
use tollgate_engine::policy::Policy;
use tollgate_engine::routes::Routes;
use tollgate_plan::Conflict;

pub use self::ledger::Ledger;
pub(crate) use self::pages::Pages;
pub(crate) use self::report::{INCOMPLETE, MANAGED_BY, NAME, POLICIES};
pub(crate) use self::reports::{FORMATS, Format};
pub use self::reports::{ReportError, write_reports};
pub use self::results::Headings;
pub use self::rollouts::{Breakage, Broken, RolloutError, Rollouts};
pub use self::targets::Target;
pub use self::watch::watch;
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
    /// Its topmost owner. It is sought only if the object has a result other than a pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

pub struct Auditor {
    client: Client,
    cluster: Cluster,
    circumstances: Circumstances,
}

/// The policies of these phases that an audit runs, with their exceptions.
pub fn audited(routes: &Routes, phases: &[Phase]) -> Result<Routes, Conflict> {
    let mut audited = Routes::new(routes.policies().filter(|it| is_audited(it, phases)).cloned())?;
    audited.exemptions = routes.exemptions.clone();
    Ok(audited)
}

fn is_audited(policy: &Policy, phases: &[Phase]) -> bool {
    phases.contains(&policy.spec.phase) && policy.spec.audit != Some(false)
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
        mut routes: Routes,
        problems: &mut Vec<String>,
    ) -> Result<(Self, Vec<Target>), ClusterError> {
        let mut auditor = Self::connect().await?;
        auditor.learn_namespaces_for(&mut [&mut routes], problems).await;
        let kinds = targets::discover(&auditor.client, &routes, problems).await?;
        auditor.cluster.kinds = crate::discovery::model(&Default::default()).await?;
        Ok((auditor, targets::targets(&kinds, &routes)))
    }

    /// One that knows nothing of the cluster yet.
    async fn connect() -> Result<Self, ClusterError> {
        let user_info = json!({"username": AUDIT_USER, "groups": []});
        let circumstances =
            Circumstances { user_info, form: Form::Stored, ..Circumstances::default() };
        Ok(Self { client: client().await?, cluster: Cluster::default(), circumstances })
    }

    /// If the Namespaces cannot be listed, the policies that select by their labels are left out.
    async fn learn_namespaces_for(&mut self, sets: &mut [&mut Routes], problems: &mut Vec<String>) {
        let selects = |chain: &Chain| chain.members.iter().any(|it| it.spec.selects_namespaces());
        if sets.iter().flat_map(|routes| routes.chains()).any(|(_, chain)| selects(chain))
            && let Err(error) = learn_namespaces(&self.client, &mut self.cluster).await
        {
            problems
                .push(format!("Namespace of v1, for policies with a namespaceSelector: {error}"));
            for routes in sets {
                **routes = routes.only(|_, chain| !selects(chain));
            }
        }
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
    ) -> Result<(Audited, Decision), SubjectError> {
        let document = document(object, &target.resource);
        let subject = Subject::new(&document, &self.circumstances, &self.cluster)?;
        let mut audited = Audited {
            api_version: document.api_version,
            kind: document.kind,
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
            uid: object.metadata.uid.clone(),
            owner: None,
        };
        let terms = Terms { is_audit: true, ..Terms::default() };
        let mut decision = harness::dispatch(&target.routes, &self.cluster, &subject, terms).await;
        if decision.outcomes.iter().any(|each| !matches!(each.outcome, Outcome::Allowed)) {
            decision = decision.redacted(subject.request.secrets());
            audited.owner = Owner::topmost(&document.json);
        }
        Ok((audited, decision))
    }
}

pub(crate) async fn learn_namespaces(
    client: &Client,
    cluster: &mut Cluster,
) -> Result<(), ClusterError> {
    let resource = namespaces();
    let mut pages = Pages::new(client, &resource, None, "");
    while let Some(page) = pages.next().await? {
        page.iter().for_each(|namespace| cluster.learn(&document(namespace, &resource)));
    }
    Ok(())
}

fn namespaces() -> ApiResource {
    ApiResource::erase::<Namespace>(&())
}

fn document(object: &Raw, resource: &ApiResource) -> Document {
    Document {
        json: object.document(resource),
        line: 1,
        api_version: resource.api_version.clone(),
        kind: resource.kind.clone(),
    }
}
