//! This module makes a Policy of each Gatekeeper Constraint and mutator, from its template and any Config,
//! Providers and ExpansionTemplates.

mod config;
mod constraint;
mod expansion;
mod mutator;
mod provider;
mod schema;
mod selection;
mod suite;
mod template;

use std::sync::Arc;

use serde_json::{Value, json};
use tollgate_api::config::{ExpansionTemplate, Phase, PolicySpec, Rule, RuleOperation};
use tollgate_kinds::Finding;
use tollgate_mutators::Target;

use self::config::{Config, Process};
use self::constraint::{Constraint, KindMatch, Match, Origin, Point};
use self::expansion::{Expander, Expanders};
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
    /// In the order in which Gatekeeper runs them.
    mutators: Vec<&'a Input>,
    providers: Vec<&'a Input>,
    expanders: Expanders,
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
            ("expansion.gatekeeper.sh/v1beta1", &["ExpansionTemplate"]),
            ("externaldata.gatekeeper.sh/v1beta1", &[]),
        ]
    }

    fn is_a_policy(&self, input: &Input) -> bool {
        ["constraints.gatekeeper.sh", "mutations.gatekeeper.sh"].contains(&input.group())
    }

    fn library<'a>(&self, context: &Context<'a>) -> Box<dyn Library + 'a> {
        let is_template = |it: &&Input| it.group() == "templates.gatekeeper.sh";
        let is_mutator = |it: &&Input| it.group() == "mutations.gatekeeper.sh";
        let mut mutators: Vec<_> = context.inputs.iter().filter(is_mutator).collect();
        mutators.sort_by_key(|it| (it.kind(), it.name()));
        Box::new(Documents {
            mutators,
            providers: context.inputs.iter().filter(|it| provider::is_one(it)).collect(),
            expanders: Expanders::of(context.inputs),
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
            "std:assign" | "std:assign-external" => true,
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
            Some("constraints") => self.constraint(input),
            Some("mutations") => mutator::translate(input, self),
            Some("config" | "syncset") => config::check(input).map(|()| Part::Used),
            _ if expansion::is_one(input) => self.expanders.check(input).map(|()| Part::Used),
            _ if provider::is_one(input) => provider::settings(input).map(|_| Part::Used),
            // A template without a Constraint enforces nothing in Gatekeeper either.
            Some("templates" | "test") => Ok(Part::Used),
            Some("connection") => unsupported(
                "it exports Gatekeeper's violations; Tollgate writes those as Events and reports",
            ),
            Some("status") => {
                unsupported("it is the status of one of Gatekeeper's pods, and no policy")
            }
            Some("expansion" | "externaldata") => {
                unsupported("of its API group, only ExpansionTemplates and Providers are known")
            }
            None if config::is_webhook(input) => Ok(Part::Used),
            _ => Ok(Part::Unrelated),
        }
    }
}

impl Documents<'_> {
    fn constraint(&self, input: &Input) -> Result<Part, Reason> {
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
        let (module, settings) = match &template.code {
            Code::Cel(cel) => {
                let metadata = json!({"name": input.name()});
                let params = json!({"kind": input.kind(), "metadata": metadata, "spec": {"parameters": parameters}});
                ("std:cel", cel.settings(params))
            }
            Code::Rego(code) => (
                "std:rego",
                template.rego_settings(code, parameters, &self.config, &self.providers)?,
            ),
        };
        let is_audited = constraint.action_at(Point::Audit).is_some();
        let judging = |mut translated: Translated, action| {
            let spec = &mut translated.spec;
            spec["mode"] = json!(constraint.mode(action));
            spec["audit"] = json!((!is_audited).then_some(false));
            spec["module"] = module.into();
            spec["settings"] = settings.clone();
            translated
        };
        let mut policies = Vec::new();
        if matching.takes(Origin::Original) {
            let selection =
                Selection::of(&matching.kinds(), matching.scope, &operations, &self.resources);
            let field = "spec.match.kinds";
            let own = self.matching(input.name(), matching, selection, field, config::VALIDATING);
            policies.push(judging(own, None));
        }
        // A generated object is always a new one.
        if matching.takes(Origin::Generated) && operations.contains(&RuleOperation::Create) {
            for last in self.expanders.iter().filter(|it| matching.has_kind(&it.template.generated))
            {
                policies.push(judging(self.implied(input, matching, last, &settings), last.action));
            }
        }
        Ok(if policies.is_empty() { Part::Unbound } else { Part::Policies(policies) })
    }

    /// The Policy that is sent the workloads from which `last` generates what a Constraint matches.
    /// `settings` are those of the Constraint's module.
    fn implied(
        &self,
        input: &Input,
        matching: &Match,
        last: &Expander,
        settings: &Value,
    ) -> Translated {
        let with_mutators = |it: &Expander| ExpansionTemplate {
            mutators: mutator::of_generated(&it.template.generated, self),
            ..it.template.clone()
        };
        let templates: Vec<_> =
            self.expanders.path_to(last).into_iter().map(with_mutators).collect();
        let workloads = templates.iter().flat_map(|template| &template.apply_to);
        let workloads = workloads
            .map(|it| KindMatch { api_groups: it.groups.clone(), kinds: it.kinds.clone() });
        let operations = [RuleOperation::Create, RuleOperation::Update];
        let selection =
            Selection::of(&Vec::from_iter(workloads), matching.scope, &operations, &self.resources);
        // The templates check the kind themselves.
        let selection = Selection { is_too_wide: false, ..selection };
        let name = format!("{}.{}", input.name(), last.template.name);
        let field = "its ExpansionTemplates' applyTo";
        // The name and the labels are those of the generated object, and the rest is the workload's.
        let of_workload = Match { name: None, label_selector: None, ..matching.clone() };
        let mut translated =
            self.matching(&name, &of_workload, selection, field, config::VALIDATING);
        let spec = &mut translated.spec;
        spec["expansion"] = json!({"templates": templates});
        if let Some(name) = matching.name.as_deref().filter(|name| !name.is_empty()) {
            spec["expansion"]["objectName"] = name.into();
        }
        if let Some(selector) = &matching.label_selector {
            spec["expansion"]["objectSelector"] = selector.clone();
        }
        let mutators = templates.iter().flat_map(|template| &template.mutators);
        let mut urls: Vec<_> =
            mutators.filter_map(|it| it.settings["provider"]["url"].as_str()).collect();
        if !urls.is_empty() {
            // A Policy that names URLs gets no others, so those of its Rego must be among them.
            let of_rego = settings["providers"].as_array().into_iter().flatten();
            urls.extend(of_rego.filter_map(|provider| provider["url"].as_str()));
            urls.sort_unstable();
            urls.dedup();
            spec["capabilities"] = json!({"urls": urls});
        }
        translated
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
    ) -> Translated {
        let Selection { rules, is_too_wide, awaited, findings } = selection;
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
        Translated { awaited, findings, takes_exceptions: true, ..Translated::new(name, spec) }
    }
}
