//! This module translates a ValidatingPolicy or a MutatingPolicy, whose rules are CEL.

use serde_json::{Value, json};
use tollgate_api::json;
use tollgate_kinds::Model;

use super::Library;
use super::autogen::{FAMILIES, Family};
use super::reach::Reach;
use super::tree::{items, items_mut, only, texts};
use crate::admission::matching::Matching;
use crate::{Input, Part, Reason, unsupported};

const SECTIONS: [&str; 5] =
    ["matchConditions", "variables", "validations", "auditAnnotations", "mutations"];
const OTHER_FIELDS: &str = "matchConstraints failurePolicy validationActions reinvocationPolicy evaluation autogen webhookConfiguration";

pub fn translate(input: &Input, library: &Library) -> Result<Part, Reason> {
    let (spec, mutates) = (&input.value["spec"], input.kind().ends_with("MutatingPolicy"));
    let evaluation = &spec["evaluation"];
    if !spec["targetMatchConstraints"].is_null() || evaluation["admission"]["enabled"] == false {
        return unsupported("it acts on existing objects, which is a controller's work");
    } else if evaluation["mode"] == "JSON" {
        return unsupported("it is for JSON documents, and not for admission");
    }
    only(spec, &format!("{} {OTHER_FIELDS}", SECTIONS.join(" ")))?;
    let resources = &library.selectors.resources;
    let matching = Matching::of(json::typed(&spec["matchConstraints"])?, None, mutates, resources)?;
    let mut cel: Value = SECTIONS
        .into_iter()
        .chain(["failurePolicy"])
        .filter(|it| !spec[it].is_null())
        .map(|it| (it, spec[it].clone()))
        .collect();
    for message in
        items_mut(&mut cel, "validations").iter_mut().filter_map(|it| it.get_mut("message"))
    {
        *message = message
            .as_str()
            .unwrap_or_default()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .into();
    }
    let names_it = |it: &&Value| {
        items(&it["policyRefs"])
            .iter()
            .any(|it| it["name"] == input.name() && it["kind"] == input.kind())
    };
    let exceptions = library.exceptions.iter().map(|it| &it.value["spec"]).filter(names_it);
    let exceptions: Vec<_> =
        exceptions.map(|it| json!({"matchConditions": it["matchConditions"]})).collect();
    let rule = |name: &str, kinds: Vec<String>, cel| json!({"name": name, "match": {"resources": {"kinds": kinds}}, "cel": cel, "exceptions": exceptions});
    let (mut reach, mut registered) =
        (Reach::default(), json!(matching.rules).as_array().cloned().unwrap_or_default());
    let has_autogen = is_for_pods_alone(&spec["matchConstraints"]);
    let mut rules =
        vec![rule("", vec![if has_autogen { "/*/Pod/" } else { "*/*/*/*" }.into()], cel.clone())];
    for family in FAMILIES.iter().filter(|_| has_autogen) {
        let chosen = &spec["autogen"]["podControllers"]["controllers"];
        let kinds = family.kinds.iter().filter(|kind| **kind != "ReplicationController");
        let workloads = kinds.filter_map(|kind| {
            resources.storing("*", kind).into_iter().find(|it| Model::is_built_in(&it.group))
        });
        let kinds: Vec<_> = workloads
            .filter(|served| chosen.is_null() || texts(chosen).any(|it| it == served.resource))
            .map(|served| format!("{}/v1/{}/", served.group, served.kind))
            .collect();
        let operations: Vec<_> =
            texts(&spec["matchConstraints"]["resourceRules"][0]["operations"]).collect();
        registered.extend(
            kinds
                .iter()
                .flat_map(|kind| library.selectors.rules(kind, &operations, &mut reach.used)),
        );
        rules.extend((!kinds.is_empty()).then(|| rule("autogen-", kinds, copy(family, &cel))));
    }
    reach
        .add(&rules[0], &library.selectors)
        .or_else(|why| if library.is_test { Ok(()) } else { Err(why) })?;
    let namespace = input.kind().starts_with("Namespaced").then(|| library.namespace_of(input));
    registered
        .iter_mut()
        .filter(|_| namespace.is_some())
        .for_each(|rule| rule["scope"] = "Namespaced".into());
    let actions: Vec<_> = texts(&spec["validationActions"]).collect();
    let mode = match actions[..] {
        _ if actions.is_empty() || actions.contains(&"Deny") => None,
        ["Audit"] => Some("audit"),
        ["Warn"] | ["Warn", "Audit"] | ["Audit", "Warn"] => Some("warn"),
        _ => return unsupported("validationActions may hold only Deny, Warn and Audit"),
    };
    let policy = library.policy(
        input.name(),
        json!({
            "phase": mutates.then_some("mutate"),
            "mode": mode,
            "failurePolicy": spec["failurePolicy"],
            "reinvocationPolicy": spec["reinvocationPolicy"],
            "audit": (evaluation["background"]["enabled"] == false && !mutates).then_some(false),
            "rules": registered,
            "namespaces": namespace.as_slice(),
            "namespaceSelector": matching.namespace_selector,
            "objectSelector": matching.object_selector,
            "matchConditions": if has_autogen { Vec::new() } else { matching.conditions },
            "lookups": reach.used.lookups,
            "capabilities": reach.capabilities(),
            "settings": {"kinds": reach.used.kinds, "rules": rules},
        }),
        &reach.used,
    );
    Ok(match evaluation["mutateExisting"]["enabled"] == true {
        true => Part::Partly(
            vec![policy],
            Reason::Unsupported("mutateExisting is a controller's work".into()),
        ),
        false => policy.into(),
    })
}

fn is_for_pods_alone(constraints: &Value) -> bool {
    let [rule] = items(&constraints["resourceRules"]) else { return false };
    let selects = |field: &str| {
        constraints[field]
            .as_object()
            .into_iter()
            .flatten()
            .any(|(_, it)| ![json!(null), json!({}), json!([])].contains(it))
    };
    [&rule["apiGroups"], &rule["apiVersions"], &rule["resources"]]
        == [&json!([""]), &json!(["v1"]), &json!(["pods"])]
        && items(&rule["resourceNames"]).is_empty()
        && items(&constraints["excludeResourceRules"]).is_empty()
        && !selects("namespaceSelector")
        && !selects("objectSelector")
}

/// As in Kyverno 1.19, the object's own namespace is not sought in the template.
fn copy(family: &Family, cel: &Value) -> Value {
    let template = family.template;
    let copy = family.redirect(cel, &["object", "oldObject"], &["spec", "metadata"]);
    let mut copy = super::tree::replaced(
        &copy,
        &[(format!("bject.{template}.metadata.namespace"), "bject.metadata.namespace".into())],
    );
    let type_name = regex::Regex::new(r"\bObject((?:\.\w+)*\s*\{)").expect("the pattern is valid");
    for mutation in items_mut(&mut copy, "mutations") {
        // Kyverno leaves a JSON Patch's paths as they are, which on a workload miss the pod.
        if let Some(Value::String(patch)) = mutation.pointer_mut("/jsonPatch/expression") {
            let prefix = template.replace('.', "/");
            *patch = format!(
                "({patch}\n).map(it, has(it.value) ? JSONPatch{{op: it.op, path: '/{prefix}' + it.path, value: it.value}} : has(it.from) ? JSONPatch{{op: it.op, path: '/{prefix}' + it.path, from: '/{prefix}' + it.from}} : JSONPatch{{op: it.op, path: '/{prefix}' + it.path}})"
            );
        }
        if let Some(Value::String(object)) = mutation.pointer_mut("/applyConfiguration/expression")
        {
            let (mut nested, mut path) = (
                type_name.replace_all(object, format!("Object.{template}$1")).into_owned(),
                format!("Object.{template}"),
            );
            while let Some((outer, field)) = path.rsplit_once('.') {
                (nested, path) = (format!("{outer}{{{field}: {nested}\n}}"), outer.to_owned());
            }
            *object = nested;
        }
    }
    copy
}
