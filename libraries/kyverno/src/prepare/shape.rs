//! The fields that each part of the settings may have. A misspelt one could otherwise allow everything.

use tollgate_cel::Value;

use crate::error::{Result, invalid};
use crate::json::Json;
use crate::{conditions, pod_security};

/// Each part's name and its fields. After a colon comes the part that a field holds, alone or in a list.
const PARTS: [(&str, &str); 29] = [
    ("settings", "rules:rule action applyRules kinds test"),
    (
        "rule",
        "name match:match exclude:match context:entry preconditions:conditions imageExtractors exceptions:exception failureAction failureActionOverrides:override validate:validate mutate:mutate verifyImages:images cel",
    ),
    ("override", "action namespaces namespaceSelector:selector"),
    ("exception", "match:match conditions:conditions podSecurity:control matchConditions"),
    ("match", "any:filter all:filter resources:resources subjects roles clusterRoles"),
    ("filter", "resources:resources subjects roles clusterRoles"),
    (
        "resources",
        "kinds operations name names namespaces annotations selector:selector namespaceSelector:selector",
    ),
    ("selector", "matchLabels matchExpressions:requirement"),
    ("requirement", "key operator values"),
    (
        "entry",
        "name variable:variable configMap:configMap apiCall:apiCall imageRegistry:imageRegistry",
    ),
    ("variable", "value jmesPath default"),
    ("configMap", "name namespace"),
    ("apiCall", "urlPath jmesPath default method data"),
    ("imageRegistry", "reference jmesPath imageRegistryCredentials"),
    ("conditions", "any:condition all:condition"),
    ("condition", "key operator value message"),
    (
        "validate",
        "message allowExistingViolations pattern anyPattern deny:deny foreach:validateEach podSecurity:podSecurity",
    ),
    (
        "validateEach",
        "list elementScope context:entry preconditions:conditions pattern anyPattern deny:deny foreach:validateEach",
    ),
    ("deny", "conditions:conditions"),
    ("podSecurity", "level version exclude:control"),
    ("control", "controlName images restrictedField values"),
    ("mutate", "patchStrategicMerge patchesJson6902 foreach:mutateEach"),
    (
        "mutateEach",
        "list order context:entry preconditions:conditions patchStrategicMerge patchesJson6902 foreach:mutateEach",
    ),
    (
        "images",
        "type image imageReferences skipImageReferences attestors:attestors attestations:attestation annotations repository mutateDigest verifyDigest required useCache imageRegistryCredentials cosignOCI11",
    ),
    ("attestation", "type predicateType attestors:attestors conditions:attested"),
    ("attestors", "count entries:attestor"),
    ("attestor", "keys:keys keyless:keyless attestor:attestors annotations signatureAlgorithm"),
    ("keys", "publicKeys signatureAlgorithm rekor ctlog"),
    ("keyless", "issuer issuerRegExp subject subjectRegExp additionalExtensions rekor ctlog"),
];

/// The parts that need exactly one of some fields.
const CHOICES: [(&str, &str); 8] = [
    ("rule", "validate mutate verifyImages cel"),
    ("entry", "variable configMap apiCall imageRegistry"),
    ("validate", "pattern anyPattern deny foreach podSecurity"),
    ("validateEach", "pattern anyPattern deny foreach"),
    ("mutate", "patchStrategicMerge patchesJson6902 foreach"),
    ("mutateEach", "patchStrategicMerge patchesJson6902 foreach"),
    ("attestation", "attestors"),
    ("attestor", "keys keyless attestor"),
];

/// The fields that hold a list. Anything else in their place would be read as an empty one.
const LISTS: &str = "all any anyPattern attestations attestors clusterRoles context entries exceptions foreach imageReferences images \
    matchExpressions names namespaces operations roles rules skipImageReferences subjects values verifyImages";

/// `visit` is given each field that holds no part, with the name of the part that it is in.
pub fn check<'a>(
    part: &str,
    value: Value<'a>,
    visit: &mut dyn FnMut(&str, &str, Value<'a>) -> Result<()>,
) -> Result<()> {
    if let Value::List(items) = value {
        let part = if part == "conditions" { "condition" } else { part };
        let title = |at: usize, item: Value| {
            item.at("name").as_text().map_or(format!("[{at}]"), String::from)
        };
        return items.iter().enumerate().try_for_each(|(at, item)| {
            check(part, *item, visit).map_err(|it| it.during(title(at, *item)))
        });
    }
    let part = if part == "attested" { "conditions" } else { part };
    let fields =
        PARTS.iter().find(|(name, _)| *name == part).map_or("", |(_, fields)| fields).split(' ');
    let fields = fields.map(|field| field.split_once(':').unwrap_or((field, "")));
    value.as_map().ok_or_else(|| invalid("it must be a map"))?;
    for (key, inner) in value.members().filter(|(_, inner)| !inner.is_null()) {
        let checked = match fields.clone().find(|(field, _)| *field == key) {
            None => Err(invalid(format!(
                "Tollgate has no such field here, only {}",
                fields.clone().map(|it| it.0).collect::<Vec<_>>().join(", ")
            ))),
            _ if LISTS.split(' ').any(|list| list == key) && !matches!(inner, Value::List(_)) => {
                Err(invalid("it must be a list"))
            }
            Some((_, "")) => visit(part, key, inner),
            Some((_, inner_part)) => check(inner_part, inner, visit),
        };
        checked.map_err(|error| error.during(key))?;
    }
    if let Some((_, choices)) = CHOICES.iter().find(|(name, _)| *name == part)
        && choices.split(' ').filter(|field| value.field(field).is_some()).count() != 1
    {
        return Err(invalid(format!("it needs exactly one of: {choices}")));
    }
    meaning(part, value)
}

fn meaning(part: &str, value: Value) -> Result<()> {
    let one_of = |field: &str, known: &[&str]| match value
        .field(field)
        .filter(|it| !known.contains(&it.text()))
    {
        Some(_) => Err(invalid(format!("{field} must be one of: {}", known.join(", ")))),
        None => Ok(()),
    };
    let names_any =
        |fields: [&str; 2]| fields.iter().any(|field| !value.at(field).text().is_empty());
    match part {
        "condition" => conditions::operator(value.at("operator").text()).map(drop),
        "podSecurity" => pod_security::settings(value).map(drop),
        "control" => one_of("controlName", &pod_security::CONTROLS.map(|(_, name)| name)),
        "requirement" => one_of("operator", &["In", "NotIn", "Exists", "DoesNotExist"]),
        "settings" | "override" => one_of("action", &["Enforce", "Audit"]),
        "rule" => one_of("failureAction", &["Enforce", "Audit"]),
        "images" => one_of("type", &["Cosign", "SigstoreBundle"]),
        "mutateEach" => one_of("order", &["Ascending", "Descending"]),
        "keyless"
            if !names_any(["issuer", "issuerRegExp"])
                || !names_any(["subject", "subjectRegExp"]) =>
        {
            Err(invalid("it needs an issuer and a subject, or anyone could sign"))
        }
        _ => Ok(()),
    }
}
