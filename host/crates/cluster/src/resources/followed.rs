//! This module finds the kinds of the engines that are followed, and watches each for as long as the
//! cluster serves it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tollgate_api::config::LookupKind;
use tollgate_api::kinds::split;
use tollgate_engine::load::followed::{
    FOLLOWABLE, Follow, Followable, Followed, List, Role, Setup,
};
use tollgate_kinds::{Model, Served};
use tollgate_objects::Store;
use tollgate_plan::Service;

use super::records;
use crate::client::{ClusterError, client};
use crate::discovery::Fetched;
use crate::follow::Filter;
use crate::mirror::{Target, mirror_target};
use crate::raw::Raw;

/// Discovery cannot be watched. A Constraint's kind appears there just before the Constraint.
const POLL: Duration = Duration::from_secs(1);
/// How long new kinds wait for one another's lists, so that no policy comes before its exceptions.
const FIRST_LIST: Duration = Duration::from_secs(5);
const CONSTRAINTS: &str = "constraints.gatekeeper.sh";

struct Watch {
    list: List,
    _task: AbortOnDropHandle<Infallible>,
}

struct Kinds {
    followed: Followed,
    setup: Vec<Watch>,
    /// By group and kind.
    watches: BTreeMap<(String, String), Watch>,
    /// The CRDs that have held resources and are gone, each with its engine.
    vanished: BTreeMap<String, &'static str>,
    has_held: BTreeSet<(String, String)>,
}

/// Starts the watches, which run for as long as the process does. `service` has the records.
pub fn watch(follow: &Follow, service: Option<&Service>) -> Followed {
    let mut followed = Followed { follow: follow.clone(), ..Followed::default() };
    if follow.stages.is_empty() {
        return followed;
    }
    if let Some(service) = service {
        let target = records::target(service);
        let store = store_for(&target.resource);
        followed.records = Some(store.clone());
        tokio::spawn(keep(followed.clone(), store, target));
    }
    let setup = follow.engines().flat_map(|(engine, _)| {
        let watch = |setup| Watch::start(&followed, engine, setup_target(setup));
        Vec::from_iter(engine.setup(follow).into_iter().map(watch))
    });
    let kinds = Kinds {
        setup: setup.collect(),
        followed: followed.clone(),
        watches: BTreeMap::new(),
        vanished: BTreeMap::new(),
        has_held: BTreeSet::new(),
    };
    tokio::spawn(kinds.run());
    followed
}

impl Kinds {
    async fn run(mut self) -> Infallible {
        let mut fetched = Fetched::default();
        let mut model = None;
        loop {
            match fetched.refresh_resources().await {
                Ok(has_changed) => {
                    let known = model.take().filter(|_| !has_changed);
                    let known = known.unwrap_or_else(|| Model::of_cluster(fetched.discovery()));
                    self.adjust(model.insert(known)).await;
                }
                // Once the kinds are known, their own watches say if the API server is lost.
                Err(error) if model.is_none() => {
                    let obstacle = Some(error.to_string());
                    self.followed.lists.send_modify(|lists| lists.obstacle = obstacle);
                }
                Err(_) => {}
            }
            sleep(POLL).await;
        }
    }

    async fn adjust(&mut self, model: &Model) {
        let mut served = BTreeSet::new();
        let mut started = Vec::new();
        let mut absences = BTreeMap::new();
        for (engine, _) in self.followed.follow.engines() {
            let kinds = kinds_of(engine, model);
            if kinds.iter().all(|it| engine.role(&it.group, &it.kind) == Some(Role::Configuration))
            {
                let name = engine.name();
                absences.insert(name, format!(
                    "{name} is followed, and the cluster has none of its policies' CRDs, so none \
                     of them is enforced; apply `tollgate crd --for {name}`, and then the policies"
                ));
            }
            for kind in kinds {
                let key = (kind.group.clone(), kind.kind.clone());
                self.vanished.remove(&format!("{}.{}", kind.resource, kind.group));
                // A version that is still served is kept, since another would load the same.
                let is_served = |watch: &Watch| {
                    let watched = &watch.list.store.kind;
                    model
                        .resources_of(&kind.group)
                        .any(|it| watched.is(&it.api_version(), &it.kind))
                };
                if !self.watches.get(&key).is_some_and(is_served) {
                    let target = Target::all(api_resource(kind));
                    started.push((key.clone(), Watch::start(&self.followed, engine, target)));
                }
                served.insert(key);
            }
        }
        let new = started.iter().map(|(_, watch)| watch).chain(&self.setup);
        timeout(FIRST_LIST, join_all(new.map(|it| it.list.store.settled()))).await.ok();
        let mut has_changed = !started.is_empty();
        self.watches.extend(started);
        has_changed |= self.forget_all_but(&served);
        for (name, engine) in &self.vanished {
            absences.entry(engine).or_insert_with(|| {
                format!("the CRD {name} has been deleted, and all its resources with it")
            });
        }
        let kinds = self.watches.values().chain(&self.setup).map(|it| it.list.clone()).collect();
        self.followed.lists.send_if_modified(|lists| {
            has_changed |= !lists.is_discovered || lists.absences != absences;
            lists.is_discovered = true;
            lists.obstacle = None;
            lists.kinds = kinds;
            lists.absences = absences;
            has_changed
        });
    }

    /// Returns whether it has stopped any watch. An API server that is starting may leave a kind out
    /// of discovery, so a watch goes on until its resources are known to be gone.
    fn forget_all_but(&mut self, served: &BTreeSet<(String, String)>) -> bool {
        let count = self.watches.len();
        self.watches.retain(|key, Watch { list, .. }| {
            let is_empty = list.store.last_known().count() == 0;
            if !is_empty {
                self.has_held.insert(key.clone());
            }
            let is_gone = is_empty && !served.contains(key);
            // A Constraint's CRD goes whenever its template is deleted.
            if is_gone && self.has_held.remove(key) && key.0 != CONSTRAINTS {
                self.vanished.insert(format!("{}.{}", list.plural, key.0), list.engine);
            }
            !is_gone
        });
        self.watches.len() != count
    }
}

impl Watch {
    fn start(followed: &Followed, engine: &dyn Followable, target: Target) -> Self {
        let store = store_for(&target.resource);
        let plural = target.resource.plural.clone();
        let task = tokio::spawn(keep(followed.clone(), store.clone(), target));
        Self {
            list: List { engine: engine.name(), plural, store },
            _task: AbortOnDropHandle::new(task),
        }
    }
}

/// Keeps the store current, and passes on each of its changes.
async fn keep(followed: Followed, store: Arc<Store>, target: Target) -> Infallible {
    let mut changes = store.changes();
    let notify = async {
        loop {
            changes.changed().await.ok();
            followed.lists.send_modify(|_| {});
        }
    };
    tokio::select! {
        never = mirror_target(&store, target) => never,
        never = notify => never,
    }
}

fn store_for(resource: &ApiResource) -> Arc<Store> {
    let kind =
        LookupKind { api_version: resource.api_version.clone(), kind: resource.kind.clone() };
    Arc::new(Store::new(kind))
}

fn api_resource(served: &Served) -> ApiResource {
    let kind = GroupVersionKind::gvk(&served.group, &served.version, &served.kind);
    ApiResource::from_gvk_with_plural(&kind, &served.resource)
}

fn setup_target(Setup { api_version, kind, namespace, name }: Setup) -> Target {
    let (group, version) = split(api_version);
    Target {
        resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
        namespace: Some(namespace).filter(|it| !it.is_empty()),
        filter: Filter::named(&name),
    }
}

/// The engine's kinds that are followed, each in its most stable version.
fn kinds_of<'a>(engine: &dyn Followable, model: &'a Model) -> Vec<&'a Served> {
    let is_followed =
        |it: &&Served| it.sub_resource.is_empty() && engine.role(&it.group, &it.kind).is_some();
    let mut kinds: Vec<_> = model.resources().filter(is_followed).collect();
    kinds.sort_by_cached_key(|it| {
        (&it.group, &it.kind, std::cmp::Reverse(kube::core::Version::parse(&it.version).priority()))
    });
    kinds.dedup_by_key(|it| (&it.group, &it.kind));
    kinds
}

/// One line for each engine that is not followed, and whose policies the cluster holds. A kind that
/// the user may not list is passed over.
pub async fn unfollowed(follow: &Follow) -> Vec<String> {
    let found = async {
        Ok::<_, ClusterError>((client().await?, crate::discovery::model(&BTreeSet::new()).await?))
    };
    let Ok((client, model)) = found.await else { return Vec::new() };
    let mut lines = Vec::new();
    for engine in FOLLOWABLE.into_iter().filter(|it| follow.stage(it.name()).is_none()) {
        let mut kinds = kinds_of(engine, &model);
        kinds.retain(|it| engine.role(&it.group, &it.kind) == Some(Role::Policy));
        let counts = join_all(kinds.into_iter().map(|kind| count(&client, kind))).await;
        let total: i64 = counts.into_iter().flatten().sum();
        let name = engine.name();
        let policies = if total == 1 { "policy" } else { "policies" };
        if total > 0 {
            lines.push(format!(
                "the cluster holds {total} {name} {policies} that Tollgate does not follow; \
                 start with --follow {name}=observe"
            ));
        }
    }
    lines
}

async fn count(client: &Client, kind: &Served) -> Option<i64> {
    let api = Api::<Raw>::all_with(client.clone(), &api_resource(kind));
    let page = api.list(&ListParams::default().limit(1)).await.ok()?;
    Some(page.items.len() as i64 + page.metadata.remaining_item_count.unwrap_or_default())
}
