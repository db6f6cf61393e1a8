//! This module checks the settings, and turns them into a plan.

mod findings;
mod needs;
mod shape;

use serde_json::json;
use tollgate_cel::{Arena, Value};
use tollgate_kubernetes::Kinds;

use self::findings::Findings;
use self::needs::Needs;
use crate::cluster::RBAC;
use crate::error::{Result, fault, invalid};
use crate::json::{self, Json};
use crate::{cel, matching, plan};

/// What every rule reads, to match.
const ALWAYS_READ: [&str; 4] = [
    "/metadata/name",
    "/metadata/generateName",
    "/metadata/namespace",
    "/metadata/ownerReferences/controller",
];

pub struct Prepared {
    /// For [`crate::evaluate`], from this version of the crate.
    pub bytes: Vec<u8>,
    /// What the rules need of the host, as a preparer states it.
    pub needs: serde_json::Value,
}

/// With `ignores_errors`, a rule that errs gives a warning, and the other rules still count.
/// `webhook_rules` are the Policy's `spec.rules`.
pub fn prepare(
    settings: &[u8],
    mutates: bool,
    ignores_errors: bool,
    webhook_rules: &serde_json::Value,
    model: &dyn Kinds,
) -> Result<Prepared> {
    let (arena, mut needs) = (&Arena::new(), Needs::default());
    let settings = json::read(settings, arena)?;
    ALWAYS_READ.iter().for_each(|pointer| needs.read(pointer));
    shape::check("settings", settings, &mut |part, field, value| needs.field(part, field, value))?;
    let (rules, is_test) = (settings.at("rules").items(), settings.at("test").is_true());
    if rules.is_empty() {
        return Err(invalid("it has no rules"));
    }
    let own = [("mutates", Value::Bool(mutates)), ("ignoresErrors", Value::Bool(ignores_errors))];
    let header = json::map(settings.members().filter(|(key, _)| *key != "rules").chain(own), arena);
    let mut parts = vec![header.to_json().map_err(fault)?.into_bytes()];
    let mut findings = Findings::new(webhook_rules, model);
    for (index, &rule) in rules.iter().enumerate() {
        let title = format!("rule {}", rule.at("name").text());
        parts.push(
            prepare_rule(index, rule, mutates, &mut needs, &mut findings, arena)
                .map_err(|error| error.during(title))?,
        );
    }
    let is_whole = mutates || is_test || needs.reads.contains("");
    let bindings =
        ["RoleBinding", "ClusterRoleBinding"].map(|kind| json!({"apiVersion": RBAC, "kind": kind}));
    let needs = json!({
        "reads": (!is_whole).then_some(needs.reads),
        "lookups": if needs.roles && !is_test { &bindings[..] } else { &[] },
        "namespace": needs.namespace,
        "findings": findings.finish(),
    });
    Ok(Prepared { bytes: plan::join(parts), needs })
}

fn prepare_rule<'a>(
    index: usize,
    rule: Value<'a>,
    mutates: bool,
    needs: &mut Needs,
    findings: &mut Findings,
    arena: &'a Arena,
) -> Result<Vec<u8>> {
    let changes = rule.field("mutate").or(rule.at("cel").field("mutations")).is_some();
    if changes != mutates && rule.field("verifyImages").is_none() {
        return Err(invalid(
            "a Policy runs rules that mutate under `phase: mutate`, and the others without it",
        ));
    }
    let exceptions = rule.at("exceptions").items();
    let blocks = [rule.at("match"), rule.at("exclude")]
        .into_iter()
        .chain(exceptions.iter().map(|it| it.at("match")));
    let resources: Vec<_> =
        blocks.flat_map(matching::filters).map(|filter| filter.at("resources")).collect();
    if let Some(kind) = resources
        .iter()
        .flat_map(|it| it.at("kinds").texts())
        .find(|kind| kind.split('/').count() != 4)
    {
        return Err(invalid(format!(
            "write the kind {kind:?} out as GROUP/VERSION/KIND/SUBRESOURCE, as `tollgate import` does"
        )));
    }
    needs.namespace |= resources
        .iter()
        .chain(rule.at("failureActionOverrides").items())
        .any(|it| it.field("namespaceSelector").is_some());
    let mut compile = |settings: Option<Value>, exception: Option<usize>| {
        let Some(settings) = settings else { return Ok(Vec::new()) };
        let prepared = cel::prepare(settings)?;
        findings.check(index, rule, exception, &prepared);
        needs.reads.extend(prepared.reads.unwrap_or(vec![String::new()]));
        needs.namespace |= prepared.uses_namespace_object;
        Ok::<_, crate::Error>(prepared.bytes)
    };
    let compiled = compile(rule.field("cel"), None)?;
    // Only the names of the CEL's sections are read again.
    let sections = rule
        .field("cel")
        .map(|cel| ("cel", json::map(cel.members().map(|(key, _)| (key, Value::Null)), arena)));
    let kept = json::map(rule.members().chain(sections), arena).to_json().map_err(fault)?;
    let mut parts = vec![kinds(rule.at("match")).into_bytes(), kept.into_bytes(), compiled];
    for (number, exception) in exceptions.iter().enumerate() {
        parts.push(compile(exception.field("matchConditions").map(|_| *exception), Some(number))?);
    }
    Ok(plan::join(parts))
}

/// The kinds, one to a line, of which a request must have one. It is empty if any kind may match.
fn kinds(block: Value) -> String {
    let each =
        |filter: Value| filter.at("resources").at("kinds").texts().collect::<Vec<_>>().join("\n");
    let all: Vec<_> =
        matching::filters(block).map(each).filter(|kinds| !kinds.is_empty()).collect();
    let is_open = block.at("any").items().iter().any(|filter| each(*filter).is_empty());
    if is_open { String::new() } else { all.join("\n") }
}
