//! This module reads every engine's resources from a cluster, and what each engine's own
//! configuration says of them. It reads what `--follow` would, and Kubernetes' admission policies.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tollgate_api::config::PolicyDocument;
use tollgate_api::json;
use tollgate_api::kinds::split;
use tollgate_cluster::stored;
use tollgate_foreign::follow::{Configuration, FOLLOWABLE, Follow, Followable, Role, Stage};
use tollgate_foreign::{Input, Translated, is_admission_kind};
use tollgate_kinds::Served;

use super::origin::{Extent, Origin};
use super::reading::{Place, Reading};

/// The engines that have policies in the cluster.
#[derive(Default)]
pub struct Engines(Vec<Engine>);

struct Engine {
    followable: &'static dyn Followable,
    configuration: Box<dyn Configuration>,
    /// It takes over a webhook by which the engine guards its own configuration.
    guard: Option<Translated>,
    /// That of its first policy.
    origin: Origin,
}

fn engine_of(group: &str, kind: &str) -> Option<&'static dyn Followable> {
    FOLLOWABLE.into_iter().find(|engine| engine.role(group, kind).is_some())
}

fn group_of(input: &Input) -> &str {
    split(input.api_version()).0
}

/// Any kind that cannot be listed is an error, since a policy without its exceptions or its
/// binding would be written down wrongly.
pub async fn read(mut follow: Follow) -> Result<(Reading, Engines)> {
    // What is written must stand once the engines are gone.
    follow.stages = FOLLOWABLE.iter().map(|it| (it.name().to_owned(), Stage::Replace)).collect();
    let discovery = stored::discovery().await.context("cannot read the cluster's kinds")?;
    let resources = stored::most_stable(discovery.resources());
    let id = cluster_id(&resources).await?;

    let mut kinds = BTreeSet::new();
    let mut inputs = Vec::new();
    for served in &resources {
        let engine = engine_of(&served.group, &served.kind);
        if engine.is_none() && !is_admission_kind(&served.group, &served.kind) {
            continue;
        }
        let objects = stored::objects(served).await;
        let objects =
            objects.with_context(|| format!("cannot list {}.{}", served.resource, served.group))?;
        let listed = objects.into_iter().map(|object| Input::new(1, object));
        inputs.extend(listed.filter(|input| match engine {
            Some(engine) => engine.heeds(input, &follow),
            None => !is_generated(input),
        }));
        kinds.insert(format!("{}.{}", served.kind, served.group));
    }
    // The first to have a name keeps it, and that must not be a tenant.
    inputs.sort_by_key(|input| !input.namespace().is_empty());

    let mut engines = Vec::new();
    for followable in FOLLOWABLE {
        let is_its_policy =
            |it: &&Input| followable.role(group_of(it), it.kind()) == Some(Role::Policy);
        let Some(first) = inputs.iter().find(is_its_policy) else { continue };
        let origin = origin(first, &inputs, &id);
        let setup = setup(followable, &follow, &resources).await?;
        let guard = followable.guard(&[], &follow);
        engines.push(Engine {
            followable,
            configuration: followable.configuration(&setup, &follow),
            guard: guard.map(|(name, spec)| Translated::new(name, json!(spec))),
            origin,
        });
        inputs.extend(setup);
    }
    inputs.push(Input::new(1, json::tree(&discovery.snapshot())?));

    let place = |input: &Input| {
        let title = match input.namespace() {
            "" => input.title(),
            namespace => format!("{} {namespace}/{}", input.kind(), input.name()),
        };
        Place { title, origin: origin(input, &inputs, &id) }
    };
    let places = inputs.iter().map(place).collect();
    Ok((Reading { inputs, places, extent: Extent::Cluster { id, kinds } }, Engines(engines)))
}

/// Whether an engine made this admission policy or binding of a policy of its own, which is
/// imported in its place.
fn is_generated(input: &Input) -> bool {
    let owners = input.value["metadata"]["ownerReferences"].as_array();
    owners.into_iter().flatten().any(|owner| {
        let text = |field: &str| owner[field].as_str().unwrap_or_default();
        engine_of(split(text("apiVersion")).0, text("kind")).is_some()
    })
}

/// The kind of a Constraint goes with its template, while the engine stays. So it is the template's
/// kind that tells a deleted policy from an engine that was uninstalled.
fn origin(input: &Input, all: &[Input], id: &str) -> Origin {
    let defines_it = |template: &&Input| {
        let engine = engine_of(group_of(template), template.kind());
        engine.and_then(|it| it.defined_kind(template)) == Some(input.kind())
    };
    let lasting = all.iter().find(defines_it).unwrap_or(input);
    Origin::Cluster { id: id.to_owned(), kind: format!("{}.{}", lasting.kind(), group_of(lasting)) }
}

async fn cluster_id(resources: &[&Served]) -> Result<String> {
    let found = get(resources, "v1", "Namespace", "", "kube-system").await?;
    let uid = found.as_ref().and_then(|it| it["metadata"]["uid"].as_str());
    uid.map(str::to_owned).context("the cluster has no Namespace kube-system")
}

/// The objects in which an engine keeps settings for all its policies.
async fn setup(
    engine: &dyn Followable,
    follow: &Follow,
    resources: &[&Served],
) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for wanted in engine.setup(follow) {
        let path = format!("{}/{}", wanted.namespace, wanted.name);
        let title = format!("{} {}", wanted.kind, path.trim_start_matches('/'));
        let found =
            get(resources, wanted.api_version, wanted.kind, &wanted.namespace, &wanted.name);
        let Some(object) = found.await? else {
            tracing::warn!("there is no {title}, so none of its settings are carried over");
            continue;
        };
        let input = Input::new(1, object);
        engine.check_setup(&input).map_err(|reason| anyhow!("{title}: {reason}"))?;
        inputs.push(input);
    }
    Ok(inputs)
}

async fn get(
    resources: &[&Served],
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
) -> Result<Option<Value>> {
    let group = split(api_version).0;
    let Some(served) = resources.iter().find(|it| it.group == group && it.kind == kind) else {
        return Ok(None);
    };
    let found = stored::object(served, namespace, name).await;
    found.with_context(|| format!("cannot read the {kind} {name}"))
}

impl Engines {
    /// Narrows a Policy that was made of `input` to the requests that its engine judges.
    pub fn configure(&self, input: &Input, policy: &mut Translated) -> Result<()> {
        let is_its = |it: &&Engine| it.followable.role(group_of(input), input.kind()).is_some();
        let Some(engine) = self.0.iter().find(is_its) else { return Ok(()) };
        let mut spec = PolicyDocument::named(&policy.name, &policy.spec)?.spec;
        let before = json!(spec);
        engine.configuration.apply(&mut spec);
        // Only the fields that changed are taken, so that the rest reads as an import of files does.
        let Value::Object(after) = json!(spec) else { return Ok(()) };
        for (field, value) in after.into_iter().filter(|(field, value)| before[field] != *value) {
            policy.spec[field] = value;
        }
        Ok(())
    }

    pub fn guards(&self) -> impl Iterator<Item = (&Translated, &Origin)> {
        self.0.iter().filter_map(|engine| Some((engine.guard.as_ref()?, &engine.origin)))
    }
}
