//! `Translator` hands each document to its engine's translation, and gives the results distinct names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::json;
use tollgate_api::config::{API_VERSION, PolicyDocument};
use tollgate_api::document::Document;
use tollgate_api::json;
use tollgate_kinds::{Model, ModelError};

use crate::engine::{Context, Library};
use crate::engines::ENGINES;
use crate::resources::Resources;
use crate::{Dependence, Input, Part, Reason, Translated, near_miss, unsupported};

/// The documents of all sources, since a policy and what it depends on may be in different ones.
pub struct Translator<'a> {
    resources: Arc<Resources>,
    /// One for each engine.
    libraries: Vec<Box<dyn Library + 'a>>,
    /// By source. Policies of one name in two sources are a conflict, and not renamed.
    names: HashMap<usize, HashSet<String>>,
}

pub struct Options {
    /// Whether Tollgate has one of Kubewarden's host capabilities.
    pub has_capability: fn(&str) -> bool,
    pub purpose: Purpose,
    /// The CRDs and snapshots among the documents are added to it.
    pub model: Model,
    /// Where a namespaced document is that names no namespace, as under `kubectl apply -n`.
    pub namespace: Option<String>,
    /// The namespaces whose exceptions count in every namespace. `*` stands for all.
    pub trusted_exceptions: Vec<String>,
}

pub enum Purpose {
    /// The translation is redone whenever the model changes.
    Load,
    /// It is written down, and must stay right whatever CRDs arrive.
    Import,
    /// It is for a test of gator's or Kyverno's, which supplies no CRD later.
    Test,
}

impl<'a> Translator<'a> {
    pub fn new(inputs: &'a [Input], options: Options) -> Self {
        let mut learnt = Model::default();
        for input in inputs {
            // One that cannot be read is reported in its turn.
            learn(&mut learnt, input).ok();
        }
        let model = options.model.with_files_of(&learnt);
        let resources = Arc::new(Resources::new(model, !matches!(options.purpose, Purpose::Load)));
        let context = Context {
            inputs,
            resources: resources.clone(),
            namespace: options.namespace,
            trusted_exceptions: options.trusted_exceptions,
            has_capability: options.has_capability,
        };
        let libraries = ENGINES.iter().map(|engine| engine.library(&context)).collect();
        Self { resources, libraries, names: HashMap::new() }
    }

    /// The model that was given, with the CRDs and snapshots among the documents.
    pub fn model(&self) -> &Model {
        &self.resources.model
    }

    /// Lets later documents take the names that earlier ones were given.
    pub(crate) fn forget_names(&mut self) {
        self.names.clear();
    }

    pub fn translate(&mut self, input: &Input) -> Result<Part, Reason> {
        if Model::learns_from(input.api_version(), input.kind()) {
            learn(&mut Model::default(), input)?;
            return Ok(Part::Used);
        }
        let mut parts = self.libraries.iter().map(|library| library.translate(input));
        let known = parts.find(|part| !matches!(part, Ok(Part::Unrelated)));
        let mut part = known.unwrap_or(Ok(Part::Unrelated))?;
        match &mut part {
            Part::Policies(policies) | Part::Partly(policies, _) => self.finish(input, policies)?,
            Part::Unrelated => self.pass_over(input)?,
            Part::Unbound | Part::Used => {}
        }
        Ok(part)
    }

    fn pass_over(&self, input: &Input) -> Result<(), Reason> {
        let is_tollgates =
            input.api_version() == API_VERSION && near_miss::OWN_KINDS.contains(&input.kind());
        let expected: Vec<_> = self.libraries.iter().flat_map(|it| it.expected_kinds()).collect();
        match near_miss::meant(input, &expected, self.model()).filter(|_| !is_tollgates) {
            Some(hint) if input.kind().is_empty() || input.api_version().is_empty() => {
                unsupported(hint)
            }
            Some(hint) => unsupported(format!(
                "{} of {} is neither a Policy nor another engine's document; {hint}",
                input.kind(),
                input.api_version()
            )),
            None => Ok(()),
        }
    }

    /// A name that is taken gets the namespace or the kind before it.
    fn finish(&mut self, input: &Input, policies: &mut [Translated]) -> Result<(), Reason> {
        let qualifier = input.text("/metadata/namespace").unwrap_or(input.kind()).to_lowercase();
        let names = self.names.entry(input.source).or_default();
        let is_free = |prefix: &String| {
            policies.iter().all(|it| !names.contains(&format!("{prefix}{}", it.name)))
        };
        let Some(prefix) = [String::new(), format!("{qualifier}-")].into_iter().find(is_free)
        else {
            return unsupported("another policy has its name");
        };
        let deciding = format!("/validate/{prefix}{}", policies[0].name);
        for Translated { name, spec, is_renamed, depends_on, awaited, .. } in policies.iter_mut() {
            *is_renamed = !prefix.is_empty();
            if !awaited.is_empty() {
                *depends_on = Dependence::AnySource;
            }
            name.insert_str(0, &prefix);
            if spec["member"].is_string() {
                spec["path"] = deciding.as_str().into();
            }
            if let Some(fields) = spec.as_object_mut() {
                fields.retain(|_, value| ![json!(null), json!([]), json!({})].contains(value));
            }
            // Parsing also proves that the name is safe to use as a file name.
            PolicyDocument::named(name, spec)?;
        }
        names.extend(policies.iter().map(|it| it.name.clone()));
        Ok(())
    }
}

fn learn(model: &mut Model, input: &Input) -> Result<(), ModelError> {
    if !Model::learns_from(input.api_version(), input.kind()) {
        return Ok(());
    }
    model.learn(&Document {
        json: json::bytes(&input.value).into(),
        line: input.line,
        api_version: input.api_version().into(),
        kind: input.kind().into(),
    })
}
