//! This module makes a Policy of each Gatekeeper Constraint and mutator, from its template and any Config.

mod config;
mod constraint;
mod mutator;
mod schema;
mod selection;
mod template;

use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::LookupKind;
use tollgate_kinds::Finding;

use self::config::Config;
use self::constraint::{Constraint, Match};
use self::selection::Selection;
use self::template::Template;
use crate::resources::Resources;
use crate::{Input, Part, Reason, Translated, opa, unsupported};

/// The templates and Gatekeeper settings among the inputs, which Constraints depend on.
pub struct Library<'a> {
    templates: Vec<&'a Input>,
    resources: Arc<Resources>,
    config: Config,
}

impl<'a> Library<'a> {
    pub fn of(
        inputs: &'a [Input],
        resources: Arc<Resources>,
        test_inventory: Option<Vec<LookupKind>>,
    ) -> Self {
        Self {
            templates: inputs.iter().filter(|it| it.group() == "templates.gatekeeper.sh").collect(),
            resources,
            config: Config::of(inputs, test_inventory),
        }
    }

    /// The API version and kind of each template's Constraints.
    pub fn constraint_kinds(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let kinds = self.templates.iter().copied().map(template::defined_kind);
        kinds.map(|kind| ("constraints.gatekeeper.sh/v1beta1", kind))
    }

    pub fn translate(&self, input: &Input) -> Result<Part, Reason> {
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

    fn constraint(&self, input: &Input) -> Result<Translated, Reason> {
        let defining =
            self.templates.iter().filter(|it| template::defined_kind(it) == input.kind());
        let Some(template) = input.closest(defining.copied()).pop() else {
            return Err(Reason::Missing("its ConstraintTemplate is not among the files".into()));
        };
        let (template, constraint) = (Template::read(template)?, input.spec::<Constraint>()?);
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

    /// A Policy with the fields that say which requests are judged. Where the rules are too wide, a
    /// condition checks the kind. `field` is where the document lists the selection's kinds.
    fn matching(
        &self,
        name: &str,
        matching: &Match,
        selection: Selection,
        field: &str,
        processes: &[&str],
    ) -> Result<Translated, Reason> {
        let Selection { rules, is_too_wide, awaited, findings } = selection;
        if matching.source.as_deref() == Some("Generated") {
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
