//! Autogen: a rule for Pods gains copies for the workloads that make them.

use serde_json::{Value, json};

use super::tree::{descriptions, each_kinds, items, items_mut, replaced, texts};

/// One place in which workloads keep their pod.
pub struct Family {
    pub prefix: &'static str,
    pub template: &'static str,
    pub kinds: &'static [&'static str],
}

pub const FAMILIES: [Family; 2] = [
    Family {
        prefix: "autogen-",
        template: "spec.template",
        kinds: &[
            "DaemonSet",
            "Deployment",
            "Job",
            "ReplicaSet",
            "ReplicationController",
            "StatefulSet",
        ],
    },
    Family {
        prefix: "autogen-cronjob-",
        template: "spec.jobTemplate.spec.template",
        kinds: &["CronJob"],
    },
];

const MAX_NAME_CHARS: usize = 63;

impl Family {
    /// Points each `OBJECT.FIELD` in the rule's text into the template.
    pub fn redirect(&self, rule: &Value, objects: &[&str], fields: &[&str]) -> Value {
        let pair = |object, field| {
            (format!("{object}.{field}"), format!("{object}.{}.{field}", self.template))
        };
        replaced(
            rule,
            &objects
                .iter()
                .flat_map(|object| fields.iter().map(move |field| pair(object, field)))
                .collect::<Vec<_>>(),
        )
    }

    fn nest(&self, pattern: &mut Value) {
        *pattern = self.template.rsplit('.').fold(pattern.take(), |inner, key| json!({key: inner}));
    }

    fn copy(&self, rule: &Value, kinds: &[&str]) -> Value {
        let objects = if rule["validate"]["cel"].is_null() {
            ["request.object", "request.oldObject"]
        } else {
            ["object", "oldObject"]
        };
        let mut copy = self.redirect(rule, &objects, &["spec", "metadata"]);
        copy["name"] = format!("{}{}", self.prefix, rule["name"].as_str().unwrap_or_default())
            .chars()
            .take(MAX_NAME_CHARS)
            .collect::<String>()
            .into();
        each_kinds(&mut copy, &mut |own| {
            if has_pod(own) {
                *own = json!(kinds);
            }
        });
        if let Some(validate) = copy.get_mut("validate") {
            validate.get_mut("pattern").into_iter().for_each(|it| self.nest(it));
            items_mut(validate, "anyPattern").iter_mut().for_each(|it| self.nest(it));
        }
        copy.get_mut("mutate").into_iter().for_each(|it| self.nest_patches(it));
        copy
    }

    fn nest_patches(&self, body: &mut Value) {
        body.get_mut("patchStrategicMerge").into_iter().for_each(|it| self.nest(it));
        items_mut(body, "foreach").iter_mut().for_each(|it| self.nest_patches(it));
    }
}

fn has_pod(kinds: &Value) -> bool {
    texts(kinds).any(|kind| kind == "Pod" || kind.ends_with("/Pod"))
}

fn has_json_patch(body: &Value) -> bool {
    !body["patchesJson6902"].is_null() || items(&body["foreach"]).iter().any(has_json_patch)
}

/// The copies of a ClusterPolicy's rules. `controllers` is the annotation that chooses the kinds.
pub fn copies(rules: &[Value], controllers: Option<&str>) -> Vec<Value> {
    let is_particular = |it: &Value| {
        ["name", "names", "selector", "annotations"].iter().any(|field| !it[field].is_null())
            || (has_pod(&it["kinds"]) && items(&it["kinds"]).len() > 1)
    };
    let forbids = |rule: &Value| {
        !rule["generate"].is_null()
            || has_json_patch(&rule["mutate"])
            || descriptions(&rule["match"]).chain(descriptions(&rule["exclude"])).any(is_particular)
    };
    let is_for_pods = |rule: &&Value| {
        let excluded: Vec<_> =
            descriptions(&rule["exclude"]).filter_map(|it| it.get("kinds")).collect();
        descriptions(&rule["match"]).any(|it| has_pod(&it["kinds"]))
            && (excluded.is_empty() || excluded.into_iter().any(has_pod))
    };
    let mut copies = Vec::new();
    for rule in rules.iter().filter(|_| !rules.iter().any(forbids)).filter(is_for_pods) {
        for family in &FAMILIES {
            let is_chosen = |kind: &&str| {
                controllers.is_none_or(|list| list.split(',').any(|it| it == *kind || it == "all"))
            };
            let kinds: Vec<_> = family.kinds.iter().copied().filter(is_chosen).collect();
            copies.extend((!kinds.is_empty()).then(|| family.copy(rule, &kinds)));
        }
    }
    copies
}
