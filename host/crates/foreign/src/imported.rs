//! This module recognises the Policies that `tollgate import` writes, and that its earlier releases
//! wrote. They carry no mark, and a resource's status keeps only the spec, so the spec must tell.

use tollgate_api::config::{Phase, PolicySpec, Rule, RuleOperation};

/// Whether the spec has the shape of a translation. `abi` is that of its module.
pub fn is_imported(spec: &PolicySpec, abi: &str) -> bool {
    let settings = &spec.settings;
    match spec.module.as_str() {
        "std:kyverno" | "std:assign" => true,
        "std:cel" => {
            let is_binding =
                settings["policyName"].is_string() && settings["bindingName"].is_string();
            let is_constraint = settings["variables"][0]["name"] == "anyObject"
                && settings["params"]["kind"].is_string();
            let explanation = settings["validations"][0]["messageExpression"].as_str();
            let is_group = explanation.is_some_and(|it| it.contains("request.members[it].message"));
            is_binding || is_constraint || is_group
        }
        _ if abi == "component" => false,
        // Kubewarden's modules may be Rego too.
        _ => is_kubewardens(spec) || abi == "rego" && is_constraint(spec),
    }
}

/// The translation always writes a timeout in whole seconds.
fn is_kubewardens(spec: &PolicySpec) -> bool {
    let limits = serde_json::json!(spec.limits);
    let seconds = limits["timeout"].as_str().and_then(|timeout| timeout.strip_suffix('s'));
    seconds.is_some_and(|seconds| seconds.parse::<u32>().is_ok())
}

/// The translation always writes rules, for every version, and for both kinds of write or a CONNECT.
fn is_constraint(spec: &PolicySpec) -> bool {
    let is_translated = |rule: &Rule| {
        rule.api_versions == ["*"]
            && (rule.operations.starts_with(&[RuleOperation::Create, RuleOperation::Update])
                || rule.operations == [RuleOperation::Connect])
    };
    spec.phase == Phase::Validate && !spec.rules.is_empty() && spec.rules.iter().all(is_translated)
}
