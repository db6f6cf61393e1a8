//! This module translates Kubewarden's `policies.yml`, and its policy and policy group resources.

mod expression;
mod server;
mod spec;

use serde_json::{Value, json};
use tollgate_api::config::Scope;

use self::spec::Spec;
use crate::{Input, Part, Reason, Translated, unsupported};

pub const GROUP: &str = "policies.kubewarden.io";
/// The kind that an entry of `policies.yml` is given.
pub const ENTRY: &str = "kubewarden";

/// The entries of a `policies.yml` as documents. None if the value is anything else.
pub fn entries(file: &Value) -> Option<Vec<Value>> {
    let entry = |(id, entry): (&String, &Value)| {
        let is_policy = ["module", "url", "expression"].iter().any(|key| entry[key].is_string());
        is_policy.then(|| json!({"apiVersion": format!("{GROUP}/v1"), "kind": ENTRY, "metadata": {"name": id}, "spec": entry}))
    };
    file.as_object()?.iter().map(entry).collect()
}

pub fn translate(
    input: &Input,
    all: &[Input],
    has_capability: fn(&str) -> bool,
) -> Result<Part, Reason> {
    let namespace = match input.kind().trim_end_matches("Group") {
        ENTRY | "ClusterAdmissionPolicy" => None,
        "AdmissionPolicy" => Some(input.text("/metadata/namespace").ok_or(Reason::Unsupported(
            "it has no metadata.namespace, so it is not known where it holds; add one".into(),
        ))?),
        "PolicyServer" => return server::check(input).map(|()| Part::Used),
        _ => return unsupported("Tollgate has nothing like it"),
    };
    let mut spec: Spec = input.spec()?;
    let server =
        server::of(input, spec.policy_server.as_deref(), all).filter(|_| !input.is_an_entry());
    if let Some((server, Err(reason))) = server.map(|server| (server, server::check(server))) {
        return unsupported(format!("its {}: {reason}", server.title()));
    }
    // `spec.namespaces` does not exclude cluster-scoped objects, so the rules must.
    for rule in spec.rules.iter_mut().flatten().filter(|_| namespace.is_some()) {
        rule.insert("scope".into(), json!(Scope::Namespaced));
    }
    let mut shared = spec.matching();
    shared["namespaces"] = json!(namespace.as_slice());
    let granted = server.filter(|_| namespace.is_some()).and_then(server::namespaced_capabilities);
    let running = |member: &Spec| {
        let mut own = member.running(granted.as_deref(), has_capability)?;
        json_patch::merge(&mut own, &shared);
        Ok::<_, Reason>(own)
    };
    let Some(members) = &spec.policies else {
        let mut own = running(&spec)?;
        // The existing webhook configuration calls `/validate/ID` even for a mutator.
        if input.is_an_entry() && own["phase"] == "mutate" {
            own["path"] = format!("/validate/{}", input.name()).into();
        }
        return Ok(Translated::new(input.name(), own).into());
    };
    let names: Vec<_> = members.keys().map(String::as_str).collect();
    let mut deciding =
        json!({"module": "std:cel", "order": 1, "settings": expression::settings(&spec, &names)?});
    json_patch::merge(&mut deciding, &shared);
    let mut policies = vec![Translated::new(input.name(), deciding)];
    for (name, member) in members {
        let mut own = running(member)?;
        own["member"] = name.as_str().into();
        policies.push(Translated::new(&format!("{}.{name}", input.name()), own));
    }
    Ok(Part::Policies(policies))
}
