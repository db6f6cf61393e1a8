//! This module makes a Policy of each Gatekeeper Constraint, from its template and any Config.

use std::collections::HashMap;

use serde_json::{Value, json};
use tollgate_api::config::LookupKind;
use tollgate_api::kinds::Kinds;

use super::constraint::Constraint;
use super::selection::Targets;
use super::template::Template;
use super::{Host, Import, Input, Reason, opa, unsupported};

/// The templates, CRDs and Gatekeeper settings among the inputs, which Constraints depend on.
#[derive(Default)]
pub struct Library<'a> {
    /// Templates by the kind that each defines.
    templates: HashMap<&'a str, &'a Input>,
    constraints: Vec<&'a str>,
    kinds: Kinds,
    /// The kinds that a Config or SyncSet puts in `data.inventory`.
    synced: Vec<LookupKind>,
    excluded_namespaces: Vec<String>,
    /// Compiled templates by kind, shared by the Constraints that need no filter.
    compiled: HashMap<&'a str, Vec<u8>>,
}

impl<'a> Library<'a> {
    pub fn of(inputs: &'a [Input]) -> Self {
        let mut library = Self::default();
        for input in inputs {
            let list = |pointer| input.value.pointer(pointer).into_iter().flat_map(items);
            match (input.group().unwrap_or_default(), input.kind()) {
                ("templates.gatekeeper.sh", _) => {
                    library.templates.insert(defined_kind(input), input);
                }
                ("constraints.gatekeeper.sh", kind) => library.constraints.push(kind),
                ("apiextensions.k8s.io", _) => library.kinds.learn_definition(&input.value),
                ("config.gatekeeper.sh" | "syncset.gatekeeper.sh", _) => {
                    let synced = list("/spec/sync/syncOnly").chain(list("/spec/gvks"));
                    library.synced.extend(synced.filter_map(synced_kind));
                    let exclusions = list("/spec/match").flat_map(excluded_from_admission);
                    library.excluded_namespaces.extend(exclusions);
                }
                _ => {}
            }
        }
        library
    }

    pub async fn import(
        &mut self,
        input: &'a Input,
        host: &impl Host,
        import: &mut Import,
    ) -> Result<(), Reason> {
        match input.group().unwrap_or_default() {
            "constraints.gatekeeper.sh" => self.import_constraint(input, host, import).await,
            // A template without a Constraint enforces nothing in Gatekeeper either.
            "templates.gatekeeper.sh" if !self.constraints.contains(&defined_kind(input)) => {
                tracing::warn!(template = input.name(), "no Constraint uses this template");
                Ok(())
            }
            "templates.gatekeeper.sh" | "config.gatekeeper.sh" | "syncset.gatekeeper.sh" => Ok(()),
            "mutations.gatekeeper.sh" => {
                unsupported("Gatekeeper's mutators are not Rego; see std:inject")
            }
            _ => unsupported("Tollgate has nothing like it"),
        }
    }

    async fn import_constraint(
        &mut self,
        input: &'a Input,
        host: &impl Host,
        import: &mut Import,
    ) -> Result<(), Reason> {
        let kind = input.kind();
        let Some(template) = self.templates.get(kind) else {
            return unsupported("its ConstraintTemplate is not among the files");
        };
        let (template, constraint) = (Template::read(template)?, input.spec::<Constraint>()?);
        let selection = Targets::of(&constraint.matching, &self.kinds);
        let name = import.free_name(input.name(), kind)?;
        let (file, wasm) = match &selection.filter {
            Some(filter) => (format!("{name}.filtered"), opa::compile(&template, Some(filter))?),
            None => (template.file_stem()?, self.shared_module(kind, &template)?),
        };
        host.try_out(&wasm)
            .await
            .or_else(|cause| unsupported(format!("its template cannot run: {cause}")))?;
        let (file, matching) = (format!("{file}.wasm"), &constraint.matching);
        let excluded = matching.excluded_namespaces.iter().flatten();
        let spec = json!({
            "module": file,
            "settings": template.with_defaults(constraint.parameters.clone()),
            "mode": constraint.mode()?,
            "rules": selection.rules,
            "objectSelector": matching.label_selector,
            "namespaceSelector": matching.namespace_selector,
            "namespaces": matching.namespaces,
            "excludeNamespaces": excluded.chain(&self.excluded_namespaces).collect::<Vec<_>>(),
            "lookups": template.lookups(&self.synced)?,
        });
        import.add(name, spec)?;
        import.files.insert(file, wasm);
        Ok(())
    }

    fn shared_module(&mut self, kind: &'a str, template: &Template) -> Result<Vec<u8>, Reason> {
        if !self.compiled.contains_key(kind) {
            self.compiled.insert(kind, opa::compile(template, None)?);
        }
        Ok(self.compiled[kind].clone())
    }
}

fn defined_kind(template: &Input) -> &str {
    template.text("/spec/crd/spec/names/kind").unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn synced_kind(entry: &Value) -> Option<LookupKind> {
    let group = entry["group"].as_str().unwrap_or_default();
    Some(LookupKind::new(group, entry["version"].as_str()?, entry["kind"].as_str()?))
}

fn excluded_from_admission(entry: &Value) -> impl Iterator<Item = String> {
    let applies = items(&entry["processes"]).iter().any(|each| each == "*" || each == "webhook");
    let namespaces = items(&entry["excludedNamespaces"]).iter().filter(move |_| applies);
    namespaces.filter_map(|name| name.as_str().map(str::to_owned))
}
