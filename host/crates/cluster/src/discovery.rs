//! This module follows what the API server says of its kinds, for the API model.
//!
//! Discovery and OpenAPI cannot be watched, so they are polled. Every user may read them. A large
//! cluster's OpenAPI is hundreds of megabytes, so only the groups that policies name are fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;
use http::header::{ACCEPT, ETAG, HeaderValue, IF_NONE_MATCH};
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_kinds::{Discovery, Model, ModelError};
use tollgate_sandbox::Discoverer;

use crate::client::{ClusterError, client};

const POLL: Duration = Duration::from_secs(2);
/// How long a load or a request waits for an answer. The fetch itself goes on.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long after a kind appears in discovery its schema is waited for, and how often it is asked for.
const SCHEMA_LAG: Duration = Duration::from_secs(3);
const SCHEMA_POLL: Duration = Duration::from_millis(200);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Kubernetes has served the first form since 1.30, and the second since 1.27.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// What has been fetched, so that a poll fetches only what has changed.
#[derive(Default)]
pub(crate) struct Fetched {
    /// The answers to `/version`, `/api` and `/apis`.
    answers: BTreeMap<&'static str, Answer>,
    /// The schemas of each API version, with the address that they came from. It holds their hash.
    schemas: BTreeMap<String, (String, Discovery)>,
    resources: Discovery,
    /// When the resources last changed, after the first answer.
    changed_at: Option<Instant>,
}

#[derive(Default)]
struct Answer {
    tag: Option<HeaderValue>,
    body: Bytes,
}

#[derive(Deserialize)]
struct OpenApiIndex {
    paths: BTreeMap<String, OpenApiEntry>,
}

#[derive(Deserialize)]
struct OpenApiEntry {
    #[serde(rename = "serverRelativeURL")]
    address: String,
}

impl Fetched {
    /// Returns whether anything has changed.
    pub async fn refresh_resources(&mut self) -> Result<bool, ClusterError> {
        let mut has_changed = false;
        let mut answers = BTreeMap::new();
        for (path, accept) in [("/version", "*/*"), ("/api", AGGREGATED), ("/apis", AGGREGATED)] {
            let known = self.answers.get(path);
            let answer = get(path, accept, known).await?;
            has_changed |= known.is_none_or(|known| known.body != answer.body);
            answers.insert(path, answer);
        }
        if has_changed {
            let mut resources = Discovery::default();
            resources.add_version(&answers["/version"].body)?;
            resources.add_groups(&answers["/api"].body)?;
            resources.add_groups(&answers["/apis"].body)?;
            self.resources = resources;
            self.changed_at = (!self.answers.is_empty()).then(Instant::now);
        }
        self.answers = answers;
        Ok(has_changed)
    }

    /// Fetches the schemas of these groups, and forgets all others. Returns whether any has changed.
    pub async fn refresh_schemas(
        &mut self,
        groups: &BTreeSet<String>,
    ) -> Result<bool, ClusterError> {
        let addresses = if groups.is_empty() { BTreeMap::new() } else { addresses(groups).await? };
        let count = self.schemas.len();
        self.schemas.retain(|api_version, _| addresses.contains_key(api_version));
        let mut has_changed = self.schemas.len() != count;
        for (api_version, address) in addresses {
            if self.schemas.get(&api_version).is_some_and(|(known, _)| *known == address) {
                continue;
            }
            let answer = match get(&address, "application/json", None).await {
                // An aggregated API's own server may be down, which must not hold up the rest.
                Err(ClusterError::Refused { .. }) if !Model::is_built_in(split(&api_version).0) => {
                    continue;
                }
                answer => answer?,
            };
            let mut schemas = Discovery::default();
            tollgate_sandbox::sized_work(answer.body.len(), || schemas.add_openapi(&answer.body))?;
            self.schemas.insert(api_version, (address, schemas));
            has_changed = true;
        }
        Ok(has_changed)
    }

    /// Whether a kind of these groups may be too new to have its schema. The API server lists a CRD's
    /// kind a moment before it describes it, and a policy that loaded then would go unchecked.
    fn awaits_a_schema(&self, groups: &BTreeSet<String>) -> bool {
        if self.changed_at.is_none_or(|at| at.elapsed() > SCHEMA_LAG) {
            return false;
        }
        let model = Model::of_cluster(self.discovery());
        let mut served = groups.iter().flat_map(|group| model.resources_of(group));
        served.any(|it| {
            it.sub_resource.is_empty() && model.schema_name(&it.api_version(), &it.kind).is_none()
        })
    }

    pub fn groups(&self) -> BTreeSet<String> {
        self.resources.resources().map(|served| served.group.clone()).collect()
    }

    pub fn discovery(&self) -> Discovery {
        let mut all = self.resources.clone();
        self.schemas.values().for_each(|(_, schemas)| all.absorb(schemas));
        all
    }
}

/// The address of the OpenAPI of each version of these groups.
async fn addresses(groups: &BTreeSet<String>) -> Result<BTreeMap<String, String>, ClusterError> {
    let index = get("/openapi/v3", "application/json", None).await?;
    let index: OpenApiIndex =
        json::tree(&index.body).map_err(|error| ModelError::Discovery(error.to_string()))?;
    let entries = index.paths.into_iter().filter_map(|(path, entry)| {
        let of_a_group = path.strip_prefix("apis/").filter(|rest| rest.contains('/'));
        let api_version = of_a_group.or(path.strip_prefix("api/"))?;
        groups.contains(split(api_version).0).then(|| (api_version.to_owned(), entry.address))
    });
    Ok(entries.collect())
}

async fn get(path: &str, accept: &str, known: Option<&Answer>) -> Result<Answer, ClusterError> {
    let mut request = http::Request::get(path).header(ACCEPT, accept);
    if let Some(tag) = known.and_then(|known| known.tag.as_ref()) {
        request = request.header(IF_NONE_MATCH, tag);
    }
    let call = async {
        let request = request.body(Vec::new().into()).map_err(kube::Error::HttpError)?;
        let (head, body) = client().await?.send(request).await?.into_parts();
        Ok::<_, ClusterError>((head, body.collect().await?.to_bytes()))
    };
    let (head, body) = timeout(CALL_TIMEOUT, call).await.map_err(|_| ClusterError::Silent)??;
    match (head.status, known) {
        (StatusCode::OK, _) => Ok(Answer { tag: head.headers.get(ETAG).cloned(), body }),
        (StatusCode::NOT_MODIFIED, Some(known)) => {
            Ok(Answer { tag: known.tag.clone(), body: known.body.clone() })
        }
        (status, _) => Err(ClusterError::Refused { path: path.to_owned(), status }),
    }
}

/// The cluster's model now, with the schemas of these groups. It is for a command that runs once.
pub async fn model(groups: &BTreeSet<String>) -> Result<Model, ClusterError> {
    let mut fetched = Fetched::default();
    fetched.refresh_resources().await?;
    let model = Model::of_cluster(fetched.discovery());
    fetched
        .refresh_schemas(&groups.iter().filter(|it| lacks(&model, it)).cloned().collect())
        .await?;
    Ok(Model::of_cluster(fetched.discovery()))
}

/// Whether the cluster has this group, and the built-in table cannot stand in for its schemas.
fn lacks(model: &Model, group: &str) -> bool {
    let is_in_the_table =
        Model::is_built_in(group) && model.minor_version() == Some(Model::built_in_minor_version());
    !is_in_the_table && model.resources_of(group).next().is_some()
}

/// A [`Discoverer`] that polls for as long as the process runs.
pub struct Follower {
    /// Whether the process is known to have a cluster. If not, it asks only for a custom kind, so
    /// that serving on a laptop does not log in to whichever cluster kubectl last used.
    is_eager: bool,
    started: Once,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    wanted: watch::Sender<BTreeSet<String>>,
    heard: watch::Sender<Heard>,
}

#[derive(Default)]
struct Heard {
    model: Model,
    /// The groups that were wanted at the last poll that succeeded. None before that poll.
    described: Option<BTreeSet<String>>,
    /// When that poll began.
    as_of: Option<Instant>,
    /// Whether the last poll failed, or kept someone waiting too long.
    is_failing: bool,
}

impl Follower {
    pub fn new(has_cluster: bool) -> Self {
        let variables = ["KUBECONFIG", "KUBERNETES_SERVICE_HOST"];
        let is_eager = has_cluster || variables.iter().any(|it| std::env::var_os(it).is_some());
        Self { is_eager, started: Once::new(), shared: Arc::default() }
    }

    /// Whether `is_enough` comes to hold. Nobody waits for an API server that is failing.
    async fn wait_for(&self, is_enough: impl Fn(&Heard) -> bool) -> bool {
        let mut heard = self.shared.heard.subscribe();
        let waiting = heard.wait_for(|heard| heard.is_failing || is_enough(heard));
        if timeout(PATIENCE, waiting).await.is_err() {
            self.shared.heard.send_modify(|heard| heard.is_failing = true);
        }
        is_enough(&heard.borrow())
    }
}

impl Discoverer for Follower {
    fn current(&self) -> Model {
        self.shared.heard.borrow().model.clone()
    }

    fn describe<'a>(&'a self, groups: &'a [String]) -> BoxFuture<'a, bool> {
        Box::pin(async move {
            let has_custom_group = groups.iter().any(|group| Model::is_custom(group));
            if !self.is_eager && !self.started.is_completed() && !has_custom_group {
                return true;
            }
            self.started.call_once(|| drop(tokio::spawn(follow(self.shared.clone()))));
            if !self.wait_for(|heard| heard.described.is_some()).await {
                // With no cluster in sight, the files and the built-in table are all that there is.
                return !self.is_eager;
            }
            let model = self.current();
            let lacking: BTreeSet<_> =
                groups.iter().filter(|group| lacks(&model, group)).cloned().collect();
            self.shared.wanted.send_if_modified(|wanted| {
                let count = wanted.len();
                wanted.extend(lacking.iter().cloned());
                wanted.len() != count
            });
            self.wait_for(|it| it.described.as_ref().is_some_and(|all| all.is_superset(&lacking)))
                .await
        })
    }

    fn refresh(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let asked = Instant::now();
            if self.started.is_completed() {
                self.shared.wanted.send_modify(|_| {});
                self.wait_for(|heard| heard.as_of.is_some_and(|as_of| as_of >= asked)).await;
            }
        })
    }

    fn changed<'a>(&'a self, known: &'a Model) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            drop(self.shared.heard.subscribe().wait_for(|heard| heard.model != *known).await);
        })
    }
}

async fn follow(shared: Arc<Shared>) {
    let mut wanted = shared.wanted.subscribe();
    let mut fetched = Fetched::default();
    let mut has_failed = false;
    loop {
        let groups = wanted.borrow_and_update().clone();
        let began = Instant::now();
        let poll = async {
            let mut has_changed = fetched.refresh_resources().await?;
            has_changed |= fetched.refresh_schemas(&groups).await?;
            while fetched.awaits_a_schema(&groups) {
                sleep(SCHEMA_POLL).await;
                has_changed |= fetched.refresh_schemas(&groups).await?;
            }
            Ok::<_, ClusterError>(has_changed)
        };
        let polled = poll.await;
        match &polled {
            Ok(has_changed) => {
                // A poll that failed halfway may have fetched a change.
                let is_new = *has_changed || has_failed;
                let model = is_new.then(|| Model::of_cluster(fetched.discovery()));
                shared.heard.send_modify(|heard| {
                    if let Some(model) = model.filter(|model| *model != heard.model) {
                        heard.model = model;
                    }
                    heard.described = Some(groups);
                    heard.as_of = Some(began);
                    heard.is_failing = false;
                });
            }
            Err(error) => {
                let is_unconfigured = matches!(error, ClusterError::Config(_));
                if !has_failed && !is_unconfigured {
                    tracing::warn!(%error, "cannot read the cluster's kinds; those known stay");
                }
                shared.heard.send_modify(|heard| heard.is_failing = true);
            }
        }
        has_failed = polled.is_err();
        tokio::select! {
            () = sleep(POLL) => {}
            _ = wanted.changed() => {}
        }
    }
}
