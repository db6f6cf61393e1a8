//! An `Expander` makes the objects that a policy with `spec.expansion` judges in place of the
//! request's own, as Gatekeeper makes them of its ExpansionTemplates.
//!
//! The mutators are part of the policy's spec, and not the Policies that they also become. So the
//! verdict is the same whether or not those are loaded or enforced, and an edit of one is a new
//! revision of this policy.

use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tollgate_api::config::{
    ConfigError, Expansion, ExpansionTemplate, GeneratedMutator, GroupVersionKind, Phase, Scope,
    Selector,
};
use tollgate_api::json;
use tollgate_api::review::{Fault, Labels, Operation, Request, Verdict};
use tollgate_kubernetes::wildcard;
use tollgate_mutators::{Mutator, Origin, Plan};
use tollgate_sandbox::lookup::Grants;
use tollgate_sandbox::{Context, Module, sized_work};

/// Templates that feed each other could otherwise double the objects at each step.
const MAX_OBJECTS: usize = 64;

pub struct Expander {
    steps: Vec<Step>,
    selector: Selector,
    name: Option<String>,
}

struct Step {
    template: ExpansionTemplate,
    /// One for each of the template's mutators.
    plans: Vec<Plan>,
}

/// What the mutators match and read, besides the object.
#[derive(Clone, Copy)]
struct Surroundings<'a> {
    origin: Origin<'a>,
    /// None if no mutator needs them, or there is no namespace.
    namespace_labels: Option<&'a Labels>,
}

impl Expander {
    pub fn new(expansion: &Expansion) -> Result<Self, ConfigError> {
        let mut steps = Vec::new();
        for (position, template) in expansion.templates.iter().enumerate() {
            let plan = |(index, mutator): (usize, &GeneratedMutator)| {
                let field = format!("spec.expansion.templates[{position}].mutators[{index}]");
                let read = json::typed::<Mutator>(&mutator.settings).map_err(|it| it.to_string());
                read.and_then(|it| it.plan()).map_err(|why| ConfigError::field(field, why))
            };
            let plans = template.mutators.iter().enumerate().map(plan).collect::<Result<_, _>>()?;
            steps.push(Step { template: template.clone(), plans });
        }
        Ok(Self {
            steps,
            selector: expansion.object_selector.clone(),
            name: expansion.object_name.clone(),
        })
    }

    pub fn reads_namespace(&self) -> bool {
        let mut mutators = self.steps.iter().flat_map(|step| &step.template.mutators);
        mutators.any(|mutator| !mutator.namespace_selector.is_empty())
    }

    /// The module's verdict on all that the last template makes of the request's object.
    pub async fn admit(
        &self,
        module: &Module,
        context: &Context,
        parent: &Request,
        deadline: Instant,
    ) -> Result<Verdict, Fault> {
        let mut verdict = Verdict { allowed: true, ..Verdict::default() };
        let Some(last) = self.steps.last() else { return Ok(verdict) };
        let objects = timeout_at(deadline, self.objects(parent, &context.grants)).await;
        let mut objects = objects.map_err(|_| Fault::Deadline)??;
        objects.retain(|object| selects(&self.selector, self.name.as_deref(), object));
        let kind = &last.template.generated;
        for object in objects {
            let plural = context.models.current().resource(&kind.api_version(), &kind.kind).plural;
            let request = creating(&object, kind, &plural, parent);
            let own = module.admit(context, deadline, Phase::Validate, &request).await?;
            merge(&mut verdict, own, &last.template.name);
        }
        Ok(verdict)
    }

    async fn objects(&self, request: &Request, grants: &Grants) -> Result<Vec<Value>, Fault> {
        let kind = json::member(&request.envelope, "kind").map(json::tree::<GroupVersionKind>);
        let (Some(Ok(kind)), Some(text)) = (kind, &request.object) else { return Ok(Vec::new()) };
        if !self.steps.iter().any(|step| step.template.applies_to(&kind)) {
            return Ok(Vec::new());
        }
        let attributes = &request.attributes;
        let namespace = if attributes.is_namespaced() { attributes.namespace.as_str() } else { "" };
        let labels = match self.reads_namespace() && !namespace.is_empty() {
            true => Some(namespace_labels(request, grants).await?),
            false => None,
        };
        let origin = Origin { namespace, username: &attributes.user_info.username };
        let surroundings = Surroundings { origin, namespace_labels: labels.as_ref() };

        let size = text.len();
        let mut known = vec![(&kind, sized_work(size, || json::tree::<Value>(text))?)];
        let mut start_of_last = 0;
        for step in &self.steps {
            start_of_last = known.len();
            for index in 0..start_of_last {
                let (kind, parent) = &known[index];
                if !step.template.applies_to(kind) {
                    continue;
                } else if known.len() > MAX_OBJECTS {
                    return Err(Fault::Error(format!("it generates over {MAX_OBJECTS} objects")));
                }
                let mut object = sized_work(size * (1 + step.plans.len()), || {
                    step.settle(step.cut_from(kind, parent, namespace)?, surroundings)
                })?;
                step.resolve(&mut object, surroundings, grants).await?;
                known.push((&step.template.generated, object));
            }
        }
        Ok(known.drain(start_of_last..).map(|(_, object)| object).collect())
    }
}

impl Step {
    /// `kind` is the parent's.
    fn cut_from(
        &self,
        kind: &GroupVersionKind,
        parent: &Value,
        namespace: &str,
    ) -> Result<Value, Fault> {
        let ExpansionTemplate { name, template_source, generated, .. } = &self.template;
        let source = template_source.split('.').try_fold(parent, |value, field| value.get(field));
        let Some(mut object) = source.filter(|it| it.is_object()).cloned() else {
            return Err(Fault::Error(format!(
                "{name} cannot expand it: it has no {template_source}"
            )));
        };
        if !object["metadata"].is_object() {
            object["metadata"] = json!({});
        }
        let parent_name = parent["metadata"]["name"].as_str().unwrap_or_default();
        object["apiVersion"] = generated.api_version().into();
        object["kind"] = generated.kind.as_str().into();
        object["metadata"]["name"] =
            format!("{parent_name}-{}", generated.kind).to_lowercase().into();
        if !namespace.is_empty() {
            object["metadata"]["namespace"] = namespace.into();
        }
        // A rule against objects with no owner must not refuse every workload.
        if !parent_name.is_empty() {
            let owner = json!({
                "apiVersion": kind.api_version(),
                "kind": kind.kind,
                "name": parent_name,
                "uid": "",
            });
            match &mut object["metadata"]["ownerReferences"] {
                Value::Array(owners) => owners.push(owner),
                other => *other = json!([owner]),
            }
        }
        Ok(object)
    }

    /// Runs the mutators until a pass changes nothing, within Gatekeeper's bound.
    fn settle(&self, mut object: Value, surroundings: Surroundings) -> Result<Value, Fault> {
        if self.plans.is_empty() {
            return Ok(object);
        }
        for _ in 0..=self.plans.len() {
            let before = object.clone();
            for (mutator, plan) in self.template.mutators.iter().zip(&self.plans) {
                if plan.provider.is_none() && matches(mutator, &object, surroundings) {
                    plan.apply(&mut object, surroundings.origin).map_err(failure_of(mutator))?;
                }
            }
            if object == before {
                return Ok(object);
            }
        }
        Err(Fault::Error(format!(
            "Gatekeeper's mutators keep changing what {} generates; see which undo one another",
            self.template.name
        )))
    }

    /// Runs the mutators that have external data, once each.
    async fn resolve(
        &self,
        object: &mut Value,
        surroundings: Surroundings<'_>,
        grants: &Grants,
    ) -> Result<(), Fault> {
        let origin = surroundings.origin;
        for (mutator, plan) in self.template.mutators.iter().zip(&self.plans) {
            let Some(provider) = &plan.provider else { continue };
            if !matches(mutator, object, surroundings) {
                continue;
            }
            let keys = plan.keys(object, origin).map_err(failure_of(mutator))?;
            if !keys.is_empty() {
                let ca_bundle = provider.ca_bundle.clone();
                let asking = grants.ask_provider(
                    provider.url.clone(),
                    ca_bundle,
                    provider.timeout_ms(),
                    keys,
                );
                plan.resolve(object, origin, &asking.await?).map_err(failure_of(mutator))?;
            }
        }
        Ok(())
    }
}

/// Adds the verdict on one generated object to those on the others.
fn merge(all: &mut Verdict, mut one: Verdict, template: &str) {
    let implied = |message: &str| format!("[Implied by {template}] {message}");
    all.warnings.extend(one.warnings.iter().map(|warning| implied(warning)));
    all.audit_annotations.append(&mut one.audit_annotations);
    if one.allowed {
        return;
    }
    // `std:cel` gives its violations as the lines of one message.
    if one.violations.is_empty() {
        let message = one.message.as_deref().filter(|it| !it.is_empty()).unwrap_or("denied");
        one.violations = message.lines().map(String::from).collect();
    }
    all.violations.extend(one.violations.iter().map(|violation| implied(violation)));
    all.message = Some(all.violations.join(", "));
    all.allowed = false;
    all.code = one.code;
    all.reason = one.reason;
}

fn failure_of(mutator: &GeneratedMutator) -> impl Fn(String) -> Fault {
    move |why| Fault::Error(format!("{} cannot mutate the generated object: {why}", mutator.name))
}

fn matches(mutator: &GeneratedMutator, object: &Value, surroundings: Surroundings) -> bool {
    let namespace = surroundings.origin.namespace;
    let is_among =
        |globs: &[String]| wildcard::any_matches(globs.iter().map(|it| &**it), namespace);
    let is_in_its_place = match namespace {
        "" => mutator.scope != Some(Scope::Namespaced),
        _ => {
            mutator.scope != Some(Scope::Cluster)
                && (mutator.namespaces.is_empty() || is_among(&mutator.namespaces))
                && !is_among(&mutator.exclude_namespaces)
        }
    };
    is_in_its_place
        && surroundings.namespace_labels.is_none_or(|it| mutator.namespace_selector.matches(it))
        && selects(&mutator.object_selector, mutator.object_name.as_deref(), object)
}

fn selects(selector: &Selector, name: Option<&str>, object: &Value) -> bool {
    let metadata = &object["metadata"];
    name.is_none_or(|glob| wildcard::matches(glob, metadata["name"].as_str().unwrap_or_default()))
        && selector.selects(|key| metadata["labels"][key].as_str())
}

async fn namespace_labels(request: &Request, grants: &Grants) -> Result<Labels, Fault> {
    let name = &request.attributes.namespace;
    let unknown = |why| Fault::Unavailable(format!("cannot get the namespace {name}: {why}"));
    let manifest = match &request.namespace_object {
        Some(manifest) => Some(manifest.clone()),
        None => grants.namespace(name).await.map_err(unknown)?,
    };
    manifest.and_then(|it| Labels::of(&it)).ok_or_else(|| unknown("it does not exist".into()))
}

/// It is a CREATE whatever happens to the workload, since that is how its controller makes it. As in
/// Gatekeeper it has no user, since that would be the controller.
fn creating(object: &Value, kind: &GroupVersionKind, plural: &str, parent: &Request) -> Request {
    let text = |field| object["metadata"][field].as_str().unwrap_or_default();
    let mut request = parent.clone().with_objects(Some(json::bytes(object).into()), None);
    let attributes = &mut request.attributes;
    attributes.operation = Operation::Create;
    attributes.kind.kind.clone_from(&kind.kind);
    attributes.resource.group.clone_from(&kind.group);
    attributes.resource.resource = plural.into();
    attributes.sub_resource.clear();
    attributes.name = text("name").into();
    let mut envelope = json!({
        "uid": attributes.uid,
        "kind": kind,
        "resource": {"group": kind.group, "version": kind.version, "resource": plural},
        "name": text("name"),
        "operation": "CREATE",
        "userInfo": {},
    });
    if !text("namespace").is_empty() {
        envelope["namespace"] = text("namespace").into();
    }
    request.envelope = json::bytes(&envelope).into();
    request
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::request;

    fn template(from: &str, source: &str, to: &str, mutators: Value) -> Value {
        json!({
            "name": format!("from-{from}"),
            "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": [from]}],
            "templateSource": source,
            "generatedGVK": {"version": "v1", "kind": to},
            "mutators": mutators,
        })
    }

    fn label(key: &str, mut matching: Value) -> Value {
        matching["name"] = key.into();
        matching["settings"] = json!({
            "kind": "AssignMetadata",
            "location": format!("metadata.labels.{key}"),
            "parameters": {"assign": {"value": "x"}},
        });
        matching
    }

    async fn objects(templates: Value, kind: &str, spec: Value) -> Result<Vec<Value>, Fault> {
        let expander = Expander::new(&json::typed(&json!({"templates": templates})).unwrap());
        let object = json!({"metadata": {"name": "Web"}, "spec": spec});
        let mut request = request(kind, "shop", object);
        let envelope = json!({"kind": {"group": "", "version": "v1", "kind": kind}});
        request.envelope = json::bytes(&envelope).into();
        expander.unwrap().objects(&request, &Grants::default()).await
    }

    #[tokio::test]
    async fn templates_nest_and_only_the_last_ones_objects_are_judged() {
        let templates = json!([
            template("Cron", "spec.job", "Job", json!([])),
            template("Job", "spec.template", "Pod", json!([])),
        ]);
        let job = json!({"template": {"spec": {"a": 1}}});
        let pod = |name: &str, owner: &str| {
            let owner = json!({"apiVersion": "v1", "kind": "Job", "name": owner, "uid": ""});
            let metadata = json!({"name": name, "namespace": "shop", "ownerReferences": [owner]});
            [json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"a": 1}})]
        };
        let nested = objects(templates.clone(), "Cron", json!({"job": {"spec": job}})).await;
        assert_eq!(nested.unwrap(), pod("web-job-pod", "web-job"));
        assert_eq!(
            objects(templates.clone(), "Job", job.clone()).await.unwrap(),
            pod("web-pod", "Web")
        );
        assert!(objects(templates.clone(), "Pod", job).await.unwrap().is_empty());
        let fault = objects(templates, "Job", json!({"template": 1})).await.unwrap_err();
        assert_eq!(fault.to_string(), "from-Job cannot expand it: it has no spec.template");
    }

    #[tokio::test]
    async fn the_mutators_that_match_run_until_nothing_changes() {
        let own_namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
        let mutators = json!([
            label("second", json!({"objectSelector": {"matchLabels": {"first": "x"}}})),
            label("first", json!({"namespaceSelector": own_namespace, "objectName": "web-*"})),
            label("a", json!({"namespaceSelector": {"matchLabels": {"b": "c"}}})),
            label("b", json!({"namespaces": ["other"]})),
            label("c", json!({"excludeNamespaces": ["sh*"]})),
            label("d", json!({"scope": "Cluster"})),
            label("e", json!({"objectName": "web"})),
        ]);
        let templates = json!([template("Job", "spec.template", "Pod", mutators)]);
        let pods = objects(templates, "Job", json!({"template": {}})).await.unwrap();
        assert_eq!(pods[0]["metadata"]["labels"], json!({"first": "x", "second": "x"}));
    }

    #[tokio::test]
    async fn templates_that_multiply_are_stopped() {
        let templates = json!(vec![template("Job", "metadata", "Job", json!([])); 8]);
        let fault = objects(templates, "Job", json!({})).await.unwrap_err();
        assert_eq!(fault.to_string(), "it generates over 64 objects");
    }
}
