//! This module translates a ClusterPolicy or a Policy.
//!
//! Kyverno sets the phase and the action rule by rule, and Tollgate for a whole Policy. So one of
//! Kyverno's may become several.

use regex::Regex;
use serde_json::{Value, json};

use super::kinds::{Used, in_full};
use super::reach::Reach;
use super::tree::{descriptions, each_kinds, items, only, take, texts};
use super::{Library, autogen, namespaces};
use crate::{Input, Part, Reason, Translated, unsupported};

const FIELDS: &str = "rules admission applyRules background emitWarning failurePolicy validationFailureAction validationFailureActionOverrides \
    webhookConfiguration webhookTimeoutSeconds schemaValidation generateExisting generateExistingOnPolicyUpdate mutateExistingOnPolicyUpdate useServerSideApply";
const CONTROLLERS: &str = "/metadata/annotations/pod-policies.kyverno.io~1autogen-controllers";
/// Images are pinned after every other mutation, as in Kyverno.
const PIN_ORDER: i32 = 1000;

/// The field that makes a rule one of these, and why it is refused.
const REFUSED: [(&str, &str); 4] = [
    ("/generate", "it generates objects, which is a controller's work"),
    ("/mutate/targets", "it mutates existing objects, which is a controller's work"),
    ("/validate/manifests", "Tollgate does not verify signed manifests"),
    ("/validate/assert", "Tollgate has no assertion trees"),
];

#[derive(Clone, Copy, PartialEq)]
enum Share {
    Enforce,
    Audit,
    Mutate,
    Pin,
}

pub fn translate(input: &Input, library: &Library) -> Result<Part, Reason> {
    let spec = &input.value["spec"];
    only(spec, FIELDS)?;
    if spec["admission"] == false {
        return unsupported(
            "it has `admission: false`; remove that, and import it to set `mode: audit`",
        );
    }
    let (mut written, mut refused) = (Vec::new(), Vec::new());
    for rule in items(&spec["rules"]) {
        let checked = match REFUSED
            .iter()
            .find(|(field, _)| rule.pointer(field).is_some_and(|it| !it.is_null()))
        {
            Some((_, why)) => unsupported(*why),
            None if !rule["name"].is_string() || !rule["match"].is_object() => {
                unsupported("it needs a name and a match")
            }
            None if ["validate", "mutate", "verifyImages"]
                .iter()
                .all(|body| rule[body].is_null()) =>
            {
                unsupported("it has no validate, mutate or verifyImages")
            }
            None if library.is_test => Ok(()),
            None => Reach::default().add(rule, &library.selectors),
        };
        match checked {
            Ok(()) => written.push(rule),
            Err(why) => refused
                .push(format!("rule {}: {why}", rule["name"].as_str().unwrap_or("with no name"))),
        }
    }
    // A refused rule still decides whether the policy has autogen.
    let copies = autogen::copies(items(&spec["rules"]), input.text(CONTROLLERS));
    let is_kept = |copy: &&Value| {
        REFUSED.iter().all(|(field, _)| copy.pointer(field).is_none())
            && (library.is_test || Reach::default().add(copy, &library.selectors).is_ok())
    };
    let rules = written
        .into_iter()
        .chain(copies.iter().filter(is_kept))
        .map(|rule| normalised(rule.clone(), input, library));
    let rules = rules.collect::<Result<Vec<_>, _>>()?;
    let mut policies: Vec<Translated> = Vec::new();
    for (share, suffix) in [
        (Share::Enforce, ""),
        (Share::Audit, "-audit"),
        (Share::Mutate, "-mutate"),
        (Share::Pin, "-pin"),
    ] {
        let own: Vec<_> = rules.iter().filter(|rule| share.has(rule, library.is_test)).collect();
        if !own.is_empty() {
            let name = format!("{}{}", input.name(), if policies.is_empty() { "" } else { suffix });
            policies.push(policy(&name, input, share, &own, library)?);
        }
    }
    if let Some(first) = policies.first_mut() {
        for (at, rule) in items(&spec["rules"]).iter().enumerate() {
            let findings = library.selectors.findings(rule).into_iter();
            first.findings.extend(findings.map(|it| it.below(&format!("spec.rules[{at}]"))));
        }
    }
    match (policies.is_empty(), refused.is_empty()) {
        (true, true) => unsupported("it has no rules"),
        (true, false) => unsupported(refused.join("; ")),
        (false, true) => Ok(Part::Policies(policies)),
        (false, false) => Ok(Part::Partly(policies, Reason::Unsupported(refused.join("; ")))),
    }
}

impl Share {
    fn has(self, rule: &Value, is_test: bool) -> bool {
        let may = |action: &str| {
            rule["failureAction"] == action
                || items(&rule["failureActionOverrides"]).iter().any(|it| it["action"] == action)
        };
        match self {
            Self::Mutate => rule.get("mutate").is_some(),
            _ if rule.get("mutate").is_some() => false,
            Self::Enforce => is_test || may("Enforce"),
            Self::Audit => !is_test && may("Audit"),
            Self::Pin => {
                may("Enforce")
                    && items(&rule["verifyImages"]).iter().any(|it| it["mutateDigest"] != false)
            }
        }
    }
}

/// The webhook rules that send one of Kyverno's rules all its requests.
fn webhook_rules(rule: &Value, mutates: bool, library: &Library, used: &mut Used) -> Vec<Value> {
    // These say nothing of a DELETE, so the API server need not ask.
    let is_for_writes = mutates
        || rule.get("verifyImages").is_some()
        || ["pattern", "anyPattern", "podSecurity"]
            .iter()
            .any(|it| rule["validate"].get(it).is_some());
    let filters: Vec<_> = descriptions(&rule["match"]).collect();
    let is_open = filters.iter().all(|it| items(&it["kinds"]).is_empty())
        || items(&rule["match"]["any"])
            .iter()
            .any(|it| items(&it["resources"]["kinds"]).is_empty());
    let is_confined = !library.is_test && namespaces::of_match(&rule["match"]).is_some();
    let anything = json!({"kinds": ["*/*/*/"]});
    let mut all = Vec::new();
    for filter in filters.into_iter().chain(is_open.then_some(&anything)) {
        for kind in texts(&filter["kinds"]) {
            let mut operations: Vec<_> = texts(&filter["operations"]).collect();
            if operations.is_empty() {
                operations.extend(["CREATE", "UPDATE"]);
                operations.extend((!is_for_writes).then_some("DELETE"));
                operations.extend((!kind.ends_with('/')).then_some("CONNECT"));
            }
            for mut each in library.selectors.rules(kind, &operations, used) {
                let wildcard = each["resources"][0].as_str().and_then(|it| it.strip_prefix('*'));
                // Of the objects in no namespace, only a Namespace can fit a list of them.
                if let Some(sub_resource) = wildcard.filter(|_| is_confined) {
                    if ["*", ""].iter().any(|group| each["apiGroups"][0] == *group) {
                        let resources = [format!("namespaces{sub_resource}")];
                        all.push(json!({"apiGroups": [""], "resources": resources, "operations": operations}));
                    }
                    each["scope"] = "Namespaced".into();
                }
                all.push(each);
            }
        }
    }
    all
}

fn policy(
    name: &str,
    input: &Input,
    share: Share,
    rules: &[&Value],
    library: &Library,
) -> Result<Translated, Reason> {
    let spec = &input.value["spec"];
    let mutates = matches!(share, Share::Mutate | Share::Pin);
    let own_namespace = (input.kind() == "Policy").then(|| library.namespace_of(input));
    let mut reach = Reach::default();
    let mut registered = Vec::new();
    for rule in rules {
        reach
            .add(rule, &library.selectors)
            .or_else(|why| if library.is_test { Ok(()) } else { Err(why) })?;
        for mut each in webhook_rules(rule, mutates, library, &mut reach.used) {
            if own_namespace.is_some() {
                each["scope"] = "Namespaced".into();
            }
            if !registered.contains(&each) {
                registered.push(each);
            }
        }
    }
    // A test asks the guest itself whether a rule matches.
    let namespaces = match own_namespace {
        Some(own) => Some([own].into()),
        None => namespaces::of_rules(rules).filter(|_| !library.is_test),
    };
    let has_overrides =
        rules.iter().any(|rule| rule.get("failureActionOverrides").is_some()) && !library.is_test;
    let webhook = &spec["webhookConfiguration"];
    let mut conditions = webhook["matchConditions"].clone();
    if let Some(condition) = reach.used.condition().filter(|_| !library.is_test) {
        conditions = items(&conditions).iter().cloned().chain([condition]).collect();
    }
    let fields = json!({
        "phase": mutates.then_some("mutate"),
        "mode": (share == Share::Audit).then_some(if spec["emitWarning"] == true { "warn" } else { "audit" }),
        "order": (share == Share::Pin).then_some(PIN_ORDER),
        "failurePolicy": webhook.get("failurePolicy").unwrap_or(&spec["failurePolicy"]),
        "matchConditions": conditions,
        "audit": (spec["background"] == false && !mutates).then_some(false),
        "rules": registered,
        "namespaces": namespaces,
        "lookups": reach.used.lookups,
        "capabilities": reach.capabilities(),
        "settings": {
            "action": has_overrides.then_some(if share == Share::Audit { "Audit" } else { "Enforce" }),
            "applyRules": spec["applyRules"],
            "kinds": reach.used.kinds,
            "rules": rules,
        },
    });
    Ok(library.policy(name, fields, &reach.used))
}

/// The rule as `std:kyverno` takes it, with all that it needs of its policy and of exceptions.
fn normalised(mut rule: Value, input: &Input, library: &Library) -> Result<Value, Reason> {
    let spec = &input.value["spec"];
    rule.as_object_mut().into_iter().for_each(|fields| {
        fields.retain(|key, it| {
            !it.is_null() && !["skipBackgroundRequests", "reportProperties"].contains(&key.as_str())
        })
    });
    if rule.get("mutate").is_none() {
        let mut holders: Vec<_> = match rule.as_object_mut().and_then(|it| {
            it.iter_mut().find(|(key, _)| ["validate", "verifyImages"].contains(&key.as_str()))
        }) {
            Some((_, Value::Array(all))) => all.iter_mut().collect(),
            other => other.map(|(_, one)| one).into_iter().collect(),
        };
        let [action, mut overrides] = [
            ("failureAction", "validationFailureAction"),
            ("failureActionOverrides", "validationFailureActionOverrides"),
        ]
        .map(|(own, shared)| {
            let given = holders.iter_mut().map(|it| take(it, own)).filter(|it| !it.is_null());
            given
                .max_by_key(|it| capitalised(it) == "Enforce")
                .unwrap_or_else(|| spec[shared].clone())
        });
        rule["failureAction"] = capitalised(&action);
        if let Some(all) = overrides
            .as_array_mut()
            .filter(|all| !all.is_empty() && all.iter().all(Value::is_object))
        {
            all.iter_mut().for_each(|it| it["action"] = capitalised(&it["action"]));
        }
        if !overrides.is_null() {
            rule["failureActionOverrides"] = overrides;
        }
        if ![json!("Enforce"), json!("Audit")].contains(&rule["failureAction"]) {
            return unsupported(format!(
                "its failure action {action} is neither Enforce nor Audit"
            ));
        }
    }
    if rule["validate"]["cel"].is_object() {
        let mut validate = take(&mut rule, "validate");
        let mut cel = take(&mut validate, "cel");
        take(&mut cel, "generate");
        let mut validations = take(&mut cel, "expressions");
        for each in
            validations.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut)
        {
            let message =
                each.get("message").unwrap_or(&validate["message"]).as_str().unwrap_or_default();
            each.insert(
                "message".into(),
                message.split_whitespace().collect::<Vec<_>>().join(" ").into(),
            );
        }
        json_patch::merge(
            &mut cel,
            &json!({"validations": validations, "matchConditions": take(&mut rule, "celPreconditions")}),
        );
        rule["cel"] = cel;
    }
    let exceptions = exceptions(input, rule["name"].as_str().unwrap_or_default(), library);
    if !exceptions.is_empty() {
        rule["exceptions"] = exceptions.into();
    }
    let mut outcome = Ok(());
    each_kinds(&mut rule, &mut |kinds| match texts(kinds)
        .map(in_full)
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(full) if kinds.as_array().is_some_and(|all| all.len() == full.len()) => {
            *kinds = full.into()
        }
        other => outcome = other.and_then(|_| unsupported("kinds must be a list of names")),
    });
    outcome.map(|()| rule)
}

/// Kyverno still takes the actions in lower case. With none, it audits.
fn capitalised(action: &Value) -> Value {
    match action.as_str() {
        Some("enforce") => "Enforce".into(),
        _ if action.is_null() || action == "audit" => "Audit".into(),
        _ => action.clone(),
    }
}

fn exceptions(input: &Input, rule: &str, library: &Library) -> Vec<Value> {
    let key = match input.kind() {
        "Policy" => {
            format!("{}/{}", library.namespace_of(input), input.name())
        }
        _ => input.name().to_owned(),
    };
    let fits = |name: &str| {
        Regex::new(&format!("^{}$", regex::escape(name).replace(r"\*", ".*").replace(r"\?", ".")))
            .is_ok_and(|it| it.is_match(rule))
    };
    let names_it = |it: &&Value| {
        items(&it["exceptions"])
            .iter()
            .any(|it| it["policyName"] == *key && texts(&it["ruleNames"]).any(fits))
    };
    let kept = |spec: &Value| {
        ["match", "conditions", "podSecurity"]
            .into_iter()
            .filter_map(|field| Some((field, spec.get(field)?.clone())))
            .collect()
    };
    library.exceptions.iter().map(|it| &it.value["spec"]).filter(names_it).map(kept).collect()
}
