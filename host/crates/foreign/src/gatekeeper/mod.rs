//! This module makes a Policy of each Gatekeeper Constraint and mutator, from its template and any Config.

mod config;
mod constraint;
mod mutator;
mod schema;
mod selection;
mod template;

use std::collections::HashMap;

use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_kinds::Model;

use self::config::Config;
use self::constraint::{Constraint, Match};
use self::template::Template;
use crate::{Input, Part, Reason, Translated, opa, unsupported};

/// The templates, CRDs and Gatekeeper settings among the inputs, which Constraints depend on.
#[derive(Default)]
pub struct Library<'a> {
    /// Templates by the kind that each defines.
    templates: HashMap<&'a str, &'a Input>,
    kinds: Model,
    config: Config,
}

impl<'a> Library<'a> {
    pub fn of(inputs: &'a [Input], test_inventory: Option<Vec<LookupKind>>) -> Self {
        let mut library = Self { config: Config::of(inputs, test_inventory), ..Self::default() };
        for input in inputs {
            match input.group() {
                "templates.gatekeeper.sh" => {
                    library.templates.insert(template::defined_kind(input), input);
                }
                "apiextensions.k8s.io" => drop(library.kinds.learn_definition(&input.value)),
                _ => {}
            }
        }
        library
    }

    pub fn translate(&self, input: &Input) -> Result<Part, Reason> {
        match input.group().strip_suffix(".gatekeeper.sh") {
            Some("constraints") => self.constraint(input).map(Part::from),
            Some("mutations") => mutator::translate(input, self).map(Part::from),
            Some("config" | "syncset") => config::check(input).map(|()| Part::Used),
            // A template without a Constraint enforces nothing in Gatekeeper either.
            Some("templates" | "test") => Ok(Part::Used),
            Some(_) => unsupported("Tollgate has nothing like it"),
            // A CRD only supplies the plural of a custom kind.
            None if input.kind() == "CustomResourceDefinition" || config::is_webhook(input) => {
                Ok(Part::Used)
            }
            None => Ok(Part::Unrelated),
        }
    }

    fn constraint(&self, input: &Input) -> Result<Translated, Reason> {
        let Some(template) = self.templates.get(input.kind()) else {
            return unsupported("its ConstraintTemplate is not among the files");
        };
        let (template, constraint) = (Template::read(template)?, input.spec::<Constraint>()?);
        let parameters = template.parameters(constraint.parameters.clone())?;
        let operations = template.operations(&self.config.operations);
        let (rules, is_exact) = selection::rules(
            &constraint.matching.kinds(),
            constraint.matching.scope,
            &operations,
            &self.kinds,
        );
        let mut spec = self.matching(&constraint.matching, rules, is_exact, config::VALIDATING)?;
        spec["mode"] = json!(constraint.mode());
        spec["audit"] = json!(Some(constraint.is_audited()).filter(|is_audited| !is_audited));
        let mut translated = Translated::new(input.name(), spec);
        let spec = &mut translated.spec;
        if let Some(mut settings) = template.cel()? {
            settings["params"] = json!({"kind": input.kind(), "metadata": {"name": input.name()}, "spec": {"parameters": parameters}});
            (spec["module"], spec["settings"]) = ("std:cel".into(), settings);
        } else {
            let source = template.rego()?;
            translated.wasm = Some(opa::compile(&source, &template::entrypoint(&source)?)?);
            spec["module"] = format!("{}.wasm", template.file_stem()?).into();
            spec["lookups"] = json!(template.lookups(&source, &self.config.synced)?);
            spec["settings"] = parameters;
        }
        Ok(translated)
    }

    /// The fields that say which requests are judged. Unless the rules are exact, a condition
    /// checks the kind.
    fn matching(
        &self,
        matching: &Match,
        rules: Vec<Value>,
        is_exact: bool,
        processes: &[&str],
    ) -> Result<Value, Reason> {
        if matching.source.as_deref() == Some("Generated") {
            return unsupported("match.source is Generated, and Tollgate expands no workloads");
        }
        let (excluded, by_process) = self.config.exclusions(processes);
        let conditions = [
            ("kinds", (!is_exact).then(|| selection::kind_condition(&matching.kinds()))),
            ("name", matching.name.as_deref().and_then(selection::name_condition)),
            ("config", by_process),
        ];
        let conditions = conditions
            .into_iter()
            .filter_map(|(name, it)| Some(json!({"name": name, "expression": it?})));
        Ok(json!({
            "module": null,
            "rules": rules,
            "objectSelector": matching.label_selector,
            "namespaceSelector": matching.namespace_selector,
            "namespaces": matching.namespaces,
            "excludeNamespaces": matching.excluded_namespaces.iter().flatten().chain(excluded).collect::<Vec<_>>(),
            "matchConditions": conditions.collect::<Vec<_>>(),
        }))
    }
}
