//! This module translates Kubewarden's `policies.yml`, and its policy and policy group resources.

mod expression;
mod server;
mod spec;

use serde_json::{Value, json};
use tollgate_api::config::{PolicySpec, Scope};

use self::spec::Spec;
use crate::engine::{Context, Engine, Kinds, Library};
use crate::{Input, Part, Reason, Translated, unsupported};

const GROUP: &str = "policies.kubewarden.io";
/// The kind that an entry of `policies.yml` is given.
const ENTRY: &str = "kubewarden";

pub struct Kubewarden;

struct Documents<'a> {
    inputs: &'a [Input],
    has_capability: fn(&str) -> bool,
}

impl Engine for Kubewarden {
    fn name(&self) -> &'static str {
        "kubewarden"
    }

    fn kinds(&self) -> Kinds {
        &[(
            "policies.kubewarden.io/v1",
            &[
                "ClusterAdmissionPolicy",
                "AdmissionPolicy",
                "ClusterAdmissionPolicyGroup",
                "AdmissionPolicyGroup",
            ],
        )]
    }

    fn is_a_policy(&self, input: &Input) -> bool {
        input.group() == GROUP && input.kind() != "PolicyServer"
    }

    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a> {
        Box::new(Documents { inputs: context.inputs, has_capability: context.has_capability })
    }

    fn is_imported(&self, spec: &PolicySpec, abi: &str) -> bool {
        if spec.module == "std:cel" {
            let explanation = spec.settings["validations"][0]["messageExpression"].as_str();
            return explanation.is_some_and(|it| it.contains("request.members[it].message"));
        }
        // The translation always writes a timeout in whole seconds.
        let limits = json!(spec.limits);
        let seconds = limits["timeout"].as_str().and_then(|timeout| timeout.strip_suffix('s'));
        abi != "component" && seconds.is_some_and(|seconds| seconds.parse::<u32>().is_ok())
    }

    /// The entries of a `policies.yml`.
    fn unpack(&self, file: &Value) -> Option<Vec<Value>> {
        let document = |(id, entry): (&String, &Value)| {
            let is_policy =
                ["module", "url", "expression"].iter().any(|key| entry[key].is_string());
            let api_version = format!("{GROUP}/v1");
            is_policy.then(|| {
                json!({"apiVersion": api_version, "kind": ENTRY, "metadata": {"name": id}, "spec": entry})
            })
        };
        file.as_object()?.iter().map(document).collect()
    }
}

impl Library for Documents<'_> {
    fn translate(&self, input: &Input) -> Result<Part, Reason> {
        match input.group() {
            GROUP => translate(input, self.inputs, self.has_capability),
            _ => Ok(Part::Unrelated),
        }
    }
}

fn translate(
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
        server::of(input, spec.policy_server.as_deref(), all).filter(|_| !input.is_unpacked);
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
        if input.is_unpacked && own["phase"] == "mutate" {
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
