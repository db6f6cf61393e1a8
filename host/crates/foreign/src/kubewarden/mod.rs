//! This module translates Kubewarden's `policies.yml`, and its policy and policy group resources.

mod expression;
mod grants;
mod server;
mod spec;
mod webhook;

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_api::config::PolicySpec;

use self::spec::Spec;
use crate::classification::classified;
use crate::engine::{Context, Engine, Kinds, Library};
use crate::resources::Resources;
use crate::{Input, Part, Reason, Translated, fields, unsupported};

const GROUP: &str = "policies.kubewarden.io";
/// The kind that an entry of `policies.yml` is given.
const ENTRY: &str = "kubewarden";

pub struct Kubewarden;

struct Documents<'a> {
    inputs: &'a [Input],
    resources: Arc<Resources>,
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
        Box::new(Documents {
            inputs: context.inputs,
            resources: context.resources.clone(),
            has_capability: context.has_capability,
        })
    }

    fn is_imported(&self, spec: &PolicySpec, abi: &str) -> bool {
        if spec.module == "std:cel" {
            let explanation = spec.settings["validations"][0]["messageExpression"].as_str();
            return explanation.is_some_and(|it| it.contains("request.members[it].message"));
        }
        abi != "component" && has_a_translated_timeout(spec)
    }

    /// Earlier releases granted every capability to a policy that named none.
    fn runs_once(&self, spec: &PolicySpec) -> bool {
        let granted = &spec.capabilities;
        granted.authorizer
            && granted.dns
            && granted.registries == ["*"]
            && has_a_translated_timeout(spec)
            && spec.path.as_ref().is_none_or(|path| path.starts_with("/validate/"))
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

/// The translation always writes a timeout in whole seconds.
fn has_a_translated_timeout(spec: &PolicySpec) -> bool {
    let limits = json!(spec.limits);
    let seconds = limits["timeout"].as_str().and_then(|timeout| timeout.strip_suffix('s'));
    seconds.is_some_and(|seconds| seconds.parse::<u32>().is_ok())
}

impl Library for Documents<'_> {
    fn translate(&self, input: &Input) -> Result<Part, Reason> {
        if input.group() != GROUP {
            let mut entries = self.inputs.iter().filter(|it| it.is_unpacked);
            let is_used = input.value["webhooks"].is_array()
                && entries.any(|it| webhook::calling(input, it.name()).next().is_some());
            return Ok(if is_used { Part::Used } else { Part::Unrelated });
        }
        fields::check_envelope(input)?;
        let part = match input.kind().trim_end_matches("Group") {
            ENTRY => {
                let spec = Spec::of(&webhook::completed(input, self.inputs)?)?;
                let origin = spec.namespaced_name.as_ref().map(|it| it.namespace.as_str());
                self.policies(input, &spec, origin.filter(|namespace| !namespace.is_empty()))
            }
            "ClusterAdmissionPolicy" => {
                self.policies(input, &Spec::of(&input.value["spec"])?, None)
            }
            "AdmissionPolicy" => {
                match input.text("/metadata/namespace").filter(|it| !it.is_empty()) {
                    None => unsupported(
                        "it has no metadata.namespace, so it is not known where it holds; add one",
                    ),
                    tenant => self.policies(input, &Spec::of(&input.value["spec"])?, tenant),
                }
            }
            "PolicyServer" => server::check(input).map(|()| Part::Used),
            _ => unsupported(format!(
                "{GROUP} has no such kind; it has AdmissionPolicy, ClusterAdmissionPolicy, \
                 their groups and PolicyServer"
            )),
        };
        Ok(classified(part?, input, "io.kubewarden.policy."))
    }
}

impl Documents<'_> {
    /// `tenant` is the namespace of a namespaced policy.
    fn policies(&self, input: &Input, spec: &Spec, tenant: Option<&str>) -> Result<Part, Reason> {
        let server = server::of(input, spec.policy_server.as_deref(), self.inputs);
        if let Some(server) = server.filter(|_| !input.is_unpacked)
            && let Err(reason) = server::check(server)
        {
            return unsupported(format!("its {}: {reason}", server.title()));
        }
        let shared = spec.matching(tenant, &self.resources)?;
        // The capabilities in a `policies.yml` are those that the server has granted already.
        let ceiling = (tenant.is_some() && !input.is_unpacked)
            .then(|| server.and_then(server::namespaced_capabilities).unwrap_or_default());
        let running = |it: &Spec| it.running(ceiling.as_deref(), self.has_capability);
        let policy = |name: &str, mut own: Value| {
            json_patch::merge(&mut own, &shared);
            Translated { must_be_raw: spec.rules.is_empty(), ..Translated::new(name, own) }
        };
        let Some(members) = &spec.policies else {
            let mut own = running(spec)?;
            // The existing webhook configuration calls `/validate/ID` even for a mutator.
            if input.is_unpacked && spec.mutating {
                own["path"] = format!("/validate/{}", input.name()).into();
            }
            return Ok(policy(input.name(), own).into());
        };
        let names: Vec<_> = members.keys().map(String::as_str).collect();
        let settings = expression::settings(spec, &names)?;
        let deciding = json!({"module": "std:cel", "order": 1, "settings": settings});
        let mut policies = vec![policy(input.name(), deciding)];
        for (name, member) in members {
            let mut own = running(member)?;
            own["member"] = name.as_str().into();
            policies.push(policy(&format!("{}.{name}", input.name()), own));
        }
        Ok(Part::Policies(policies))
    }
}
