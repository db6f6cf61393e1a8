//! Kyverno's resources, and what its ConfigMap keeps from its policies.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tollgate_api::config::{MatchCondition, PolicySpec, Selector, is_dns_label};
use tollgate_api::json::{self, or_default};
use tollgate_kyverno::document::KindSelector;

use super::policies::narrow;
use super::{Configuration, Follow, Followable, Role, Setup};
use crate::{Input, Reason};

/// The keys that list callers, each with its field in the setting `skip`.
const CALLERS: [(&str, &str); 4] = [
    ("excludeUsernames", "users"),
    ("excludeGroups", "groups"),
    ("excludeRoles", "roles"),
    ("excludeClusterRoles", "clusterRoles"),
];

pub struct Kyverno;

#[derive(Default)]
struct ConfigMap {
    filters: Vec<Filter>,
    callers: Vec<(&'static str, Vec<String>)>,
    webhook: Webhook,
    conditions: Vec<MatchCondition>,
}

/// One `[KIND,NAMESPACE,NAME]` of `resourceFilters`.
struct Filter {
    kind: KindSelector,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    #[serde(deserialize_with = "or_default")]
    namespace_selector: Selector,
    #[serde(deserialize_with = "or_default")]
    object_selector: Selector,
}

impl Followable for Kyverno {
    fn name(&self) -> &'static str {
        "kyverno"
    }

    fn role(&self, group: &str, kind: &str) -> Option<Role> {
        match kind {
            _ if !["kyverno.io", "policies.kyverno.io"].contains(&group) => None,
            "PolicyException" => Some(Role::Exception),
            "GlobalContextEntry" => Some(Role::Configuration),
            _ => kind.ends_with("Policy").then_some(Role::Policy),
        }
    }

    fn setup(&self, follow: &Follow) -> Vec<Setup> {
        let setup = follow.kyverno_config.split_once('/').map(|(namespace, name)| Setup {
            api_version: "v1",
            kind: "ConfigMap",
            namespace: namespace.into(),
            name: name.into(),
        });
        Vec::from_iter(setup)
    }

    fn configuration(&self, resources: &[Input], follow: &Follow) -> Box<dyn Configuration> {
        let setup = self.setup(follow);
        let written = resources.iter().find(|it| setup.iter().any(|setup| setup.is(it)));
        Box::new(written.and_then(|it| ConfigMap::read(it).ok()).unwrap_or_default())
    }

    fn check_setup(&self, object: &Input) -> Result<(), Reason> {
        ConfigMap::read(object).map(drop)
    }
}

impl ConfigMap {
    fn read(object: &Input) -> Result<Self, Reason> {
        let data = &object.value["data"];
        let text = |key: &str| data[key].as_str().unwrap_or_default();
        let callers = CALLERS.map(|(key, field)| {
            let names = text(key).split(',').map(str::trim).filter(|it| !it.is_empty());
            (field, names.map(str::to_owned).collect())
        });
        let webhook: Webhook = parsed("webhooks", text("webhooks"))?;
        for selector in [&webhook.namespace_selector, &webhook.object_selector] {
            selector.validate().map_err(|why| Reason::Invalid(format!("data.webhooks: {why}")))?;
        }
        Ok(Self {
            filters: filters(text("resourceFilters")),
            callers: callers.into(),
            webhook,
            conditions: parsed("matchConditions", text("matchConditions"))?,
        })
    }
}

/// The value of a key that holds JSON.
fn parsed<T: Default + DeserializeOwned>(key: &str, text: &str) -> Result<T, Reason> {
    if text.trim().is_empty() {
        return Ok(T::default());
    }
    let invalid = |why: String| Reason::Invalid(format!("data.{key}: {why}"));
    let mut value: Value = json::tree(text.as_bytes()).map_err(|it| invalid(it.to_string()))?;
    // Before Kyverno 1.13 `webhooks` was a list, of which only the first entry counted.
    if key == "webhooks" && value.is_array() {
        value = value.get_mut(0).map(Value::take).unwrap_or_default();
    }
    remove_nulls(&mut value);
    let typed = json::typed::<Option<T>>(&value).map_err(|it| invalid(it.to_string()))?;
    Ok(typed.unwrap_or_default())
}

/// Kyverno's chart writes `"matchLabels": null`.
fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}

/// As in Kyverno, spaces count, a missing part is empty, and an entry that is malformed is no filter.
fn filters(text: &str) -> Vec<Filter> {
    let entries = text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0));
    let filter = |entry: &str| {
        let mut parts = entry.split(',');
        let kind = KindSelector::parse(parts.next().filter(|it| !it.is_empty())?)?;
        let namespace = parts.next().unwrap_or_default().to_owned();
        let name = parts.next().unwrap_or_default().to_owned();
        parts.next().is_none().then_some(Filter { kind, namespace, name })
    };
    entries.filter_map(filter).collect()
}

impl Filter {
    /// Whether it leaves out one whole namespace, which the API server then need not send.
    fn covers_a_namespace(&self) -> bool {
        self.kind.parts() == ["*"; 4] && self.name == "*" && is_dns_label(&self.namespace)
    }
}

impl Configuration for ConfigMap {
    fn apply(&self, spec: &mut PolicySpec) {
        narrow(&mut spec.namespace_selector, &self.webhook.namespace_selector);
        narrow(&mut spec.object_selector, &self.webhook.object_selector);
        spec.match_conditions.extend(self.conditions.iter().map(|it| MatchCondition {
            name: format!("webhook-{}", it.name),
            expression: it.expression.clone(),
        }));
        let whole = self.filters.iter().filter(|it| it.covers_a_namespace());
        let whole: Vec<_> = whole.map(|it| &it.namespace).collect();
        spec.exclude_namespaces.extend(whole.iter().copied().cloned());

        let mut skip = serde_json::Map::new();
        // Most of Kyverno's usual filters are for objects in its own namespace, which is left out.
        let others = self.filters.iter().filter(|it| !whole.contains(&&it.namespace));
        let others =
            others.map(|it| json!({"kind": it.kind, "namespace": it.namespace, "name": it.name}));
        skip.insert("resources".into(), others.collect());
        for (field, names) in &self.callers {
            // A tenant's policy may not read the bindings, so it is also sent those callers.
            if spec.tenant.is_none() || ["users", "groups"].contains(field) {
                skip.insert((*field).into(), json!(names));
            }
        }
        skip.retain(|_, list| *list != json!([]));
        if !skip.is_empty() {
            spec.settings["skip"] = skip.into();
        }
        // A broken exception is a resource of its own, and must not hold up the policy.
        let exceptions = spec.settings.get_mut("exceptions").and_then(Value::as_array_mut);
        for exception in exceptions.into_iter().flatten() {
            exception["optional"] = true.into();
        }
    }
}
