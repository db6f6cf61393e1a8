//! This module makes a Policy of each Gatekeeper Constraint and mutator, from its template and any Config.

mod config;
mod constraint;
mod mutator;
mod schema;
mod selection;
mod suite;
mod template;

use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::{Phase, PolicySpec, Rule, RuleOperation};
use tollgate_kinds::Finding;
use tollgate_location::Target;

use self::config::{Config, Process};
use self::constraint::{Constraint, Match, Origin};
use self::selection::Selection;
use self::suite::GatorSuites;
use self::template::{Code, Template};
use crate::engine::{Context, Engine, Kinds, Library};
use crate::resources::Resources;
use crate::suite::Suites;
use crate::{Input, Part, Reason, Translated, unsupported};

const CONSTRAINTS: &str = "constraints.gatekeeper.sh/v1beta1";

pub struct Gatekeeper;

/// The templates and Gatekeeper settings among the inputs, which Constraints depend on.
struct Documents<'a> {
    templates: Vec<&'a Input>,
    /// Where each mutator writes.
    targets: Vec<(&'a Input, Target)>,
    resources: Arc<Resources>,
    config: Config,
}

impl Engine for Gatekeeper {
    fn name(&self) -> &'static str {
        "gatekeeper"
    }

    fn kinds(&self) -> Kinds {
        &[
            ("templates.gatekeeper.sh/v1", &["ConstraintTemplate"]),
            (
                "mutations.gatekeeper.sh/v1",
                &["Assign", "AssignMetadata", "AssignImage", "ModifySet"],
            ),
            (CONSTRAINTS, &[]),
            ("config.gatekeeper.sh/v1alpha1", &[]),
        ]
    }

    fn is_a_policy(&self, input: &Input) -> bool {
        ["constraints.gatekeeper.sh", "mutations.gatekeeper.sh"].contains(&input.group())
    }

    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a> {
        let is_template = |it: &&Input| it.group() == "templates.gatekeeper.sh";
        Box::new(Documents {
            templates: context.inputs.iter().filter(is_template).collect(),
            targets: context
                .inputs
                .iter()
                .filter_map(|it| Some((it, mutator::target(it)?)))
                .collect(),
            resources: context.resources.clone(),
            config: Config::of(context.inputs),
        })
    }

    fn is_imported(&self, spec: &PolicySpec, abi: &str) -> bool {
        match spec.module.as_str() {
            "std:assign" => true,
            "std:rego" => {
                spec.settings["entrypoint"] == "violation"
                    && spec.settings["version"].is_string()
                    && spec.settings["parameters"].is_object()
            }
            "std:cel" => {
                spec.settings["variables"][0]["name"] == "anyObject"
                    && spec.settings["params"]["kind"].is_string()
            }
            // Earlier releases compiled a template to a module of its own.
            _ => abi == "rego" && has_the_rules_of_a_constraint(spec),
        }
    }

    fn exception_traces(&self) -> &'static [&'static str] {
        &["config.gatekeeper", "processes", "gvks"]
    }

    fn suites(&self) -> Option<&'static dyn Suites> {
        Some(&GatorSuites)
    }
}

/// Those releases always wrote rules, for every version, and for both kinds of write or a CONNECT.
fn has_the_rules_of_a_constraint(spec: &PolicySpec) -> bool {
    let is_translated = |rule: &Rule| {
        rule.api_versions == ["*"]
            && (rule.operations.starts_with(&[RuleOperation::Create, RuleOperation::Update])
                || rule.operations == [RuleOperation::Connect])
    };
    spec.phase == Phase::Validate && !spec.rules.is_empty() && spec.rules.iter().all(is_translated)
}

impl Library for Documents<'_> {
    fn expected_kinds(&self) -> Vec<(&str, &str)> {
        self.templates.iter().map(|it| (CONSTRAINTS, template::defined_kind(it))).collect()
    }

    fn translate(&self, input: &Input) -> Result<Part, Reason> {
        match input.group().strip_suffix(".gatekeeper.sh") {
            Some("constraints") => self.constraint(input).map(Part::from),
            Some("mutations") => mutator::translate(input, self).map(Part::from),
            Some("config" | "syncset") => config::check(input).map(|()| Part::Used),
            // A template without a Constraint enforces nothing in Gatekeeper either.
            Some("templates" | "test") => Ok(Part::Used),
            Some("connection" | "expansion" | "externaldata" | "status") => {
                unsupported("Tollgate has nothing like it")
            }
            None if config::is_webhook(input) => Ok(Part::Used),
            _ => Ok(Part::Unrelated),
        }
    }
}

impl Documents<'_> {
    fn constraint(&self, input: &Input) -> Result<Translated, Reason> {
        let defining =
            self.templates.iter().filter(|it| template::defined_kind(it) == input.kind());
        let Some(template) = input.closest(defining.copied()).pop() else {
            return Err(Reason::Missing("its ConstraintTemplate is not among the files".into()));
        };
        let template = Template::read(template)?;
        let constraint = Constraint::of(input)?;
        let parameters = template.parameters(constraint.parameters.clone())?;
        let operations = template.operations(&self.config.operations);
        let matching = &constraint.matching;
        let selection =
            Selection::of(&matching.kinds(), matching.scope, &operations, &self.resources);
        let mut translated = self.matching(
            input.name(),
            matching,
            selection,
            "spec.match.kinds",
            config::VALIDATING,
        )?;
        let spec = &mut translated.spec;
        spec["mode"] = json!(constraint.mode());
        spec["audit"] = json!(Some(constraint.is_audited()).filter(|is_audited| !is_audited));
        match &template.code {
            Code::Cel(cel) => {
                let metadata = json!({"name": input.name()});
                let params = json!({"kind": input.kind(), "metadata": metadata, "spec": {"parameters": parameters}});
                spec["module"] = "std:cel".into();
                spec["settings"] = cel.settings(params);
            }
            Code::Rego(code) => {
                spec["module"] = "std:rego".into();
                spec["settings"] = template.rego_settings(code, parameters, &self.config)?;
            }
        }
        Ok(translated)
    }

    /// A Policy with the fields that say which requests are judged. Where the rules are too wide, a
    /// condition checks the kind. `field` is where the document lists the selection's kinds.
    fn matching(
        &self,
        name: &str,
        matching: &Match,
        selection: Selection,
        field: &str,
        processes: &[Process],
    ) -> Result<Translated, Reason> {
        let Selection { rules, is_too_wide, awaited, findings } = selection;
        if matching.source == Some(Origin::Generated) {
            return unsupported("match.source is Generated, and Tollgate expands no workloads");
        }
        let (excluded, by_process) = self.config.exclusions(processes);
        let conditions = [
            ("kinds", is_too_wide.then(|| selection::kind_condition(&matching.kinds()))),
            ("name", matching.name.as_deref().and_then(selection::name_condition)),
            ("config", by_process),
        ];
        let conditions = conditions
            .into_iter()
            .filter_map(|(name, it)| Some(json!({"name": name, "expression": it?})));
        let spec = json!({
            "module": null,
            "rules": rules,
            "objectSelector": matching.label_selector,
            "namespaceSelector": matching.namespace_selector,
            "namespaces": matching.namespaces,
            "excludeNamespaces": matching.excluded_namespaces.iter().flatten().chain(excluded).collect::<Vec<_>>(),
            "matchConditions": conditions.collect::<Vec<_>>(),
        });
        let placed = |it: Finding| Finding::new(format!("{field}{}", it.field), it.message);
        let findings = findings.into_iter().map(placed).collect();
        Ok(Translated { awaited, findings, takes_exceptions: true, ..Translated::new(name, spec) })
    }
}
