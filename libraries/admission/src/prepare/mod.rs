//! Turns settings into a plan, and works out what the plan needs of its host.

mod checks;
mod findings;

use serde::Serialize;
use tollgate_cel::{Compiled, Compiler, Scope};

use crate::error::SettingsError;
use crate::host::Dialect;
use crate::inputs::TEMPLATES;
use crate::plan::{self, JSON_PATCH};
use crate::settings::{Action, Mutation, PatchType, Settings};

/// In an order that lets each scope be a range: a message has no authorizer, and `params` exists
/// only where the settings give it a source.
const INPUTS: [&str; 8] = [
    "authorizer",
    "authorizer.requestResource",
    "object",
    "oldObject",
    "request",
    "namespaceObject",
    "pod",
    "params",
];

/// A policy that is ready to evaluate, and what it needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    /// For a [`crate::Policy`], from this version of the crate.
    pub bytes: Vec<u8>,
    /// JSON Pointers to all that is read of `object` and `oldObject`, or `None` for the whole of
    /// them. `apiVersion` and `kind` are read besides.
    pub reads: Option<Vec<String>>,
    /// Whether it has `validations` or `auditAnnotations`.
    pub validates: bool,
    /// Whether it has `mutations`. No policy does both, and one with only conditions does neither.
    pub mutates: bool,
    /// Whether it gets `v1` Namespaces.
    pub uses_namespace_object: bool,
    /// Whether it reads more of one than its name.
    pub reads_namespace_fields: bool,
    /// Whether its expressions read `pod`.
    pub uses_pod: bool,
    /// Whether it checks access.
    pub uses_authorizer: bool,
    /// Whether its expressions call a `lookup` function.
    pub uses_lookup: bool,
    /// The API version and kind that `paramRef` gets or lists.
    pub param_kind: Option<(String, String)>,
    /// Whether the settings have parameters of their own, which will do where there is no cluster.
    pub has_param_objects: bool,
    /// The JSON that it was prepared from, for [`Self::findings`].
    settings: Vec<u8>,
    dialect: Option<Dialect>,
}

/// Checks and compiles the JSON of a policy's settings.
pub fn prepare(settings: &[u8]) -> Result<Prepared, SettingsError> {
    prepare_in(settings, None)
}

/// The same with more names, which [`crate::Extensions`] answer for. As in Kyverno, match conditions
/// then see all that validations do.
pub fn prepare_extended(settings: &[u8], dialect: Dialect) -> Result<Prepared, SettingsError> {
    prepare_in(settings, Some(dialect))
}

fn prepare_in(json: &[u8], dialect: Option<Dialect>) -> Result<Prepared, SettingsError> {
    let settings = read(json)?;
    checks::check(&settings, dialect.is_some())?;
    let compiled = compile(&settings, dialect)?;
    let Settings { match_conditions, validations, audit_annotations, mutations, .. } = &settings;
    let counts =
        [match_conditions.len(), validations.len(), audit_annotations.len(), mutations.len()];
    let param_kind = settings.param_ref.as_ref().and(settings.param_kind.as_ref());
    let param_kind =
        param_kind.filter(|_| settings.param_objects.is_none() || settings.with_cluster_params);
    Ok(Prepared {
        bytes: plan::write(counts, &settings, &compiled.bytes),
        reads: reads(&compiled).filter(|_| mutations.is_empty()),
        validates: !validations.is_empty() || !audit_annotations.is_empty(),
        mutates: !mutations.is_empty(),
        uses_namespace_object: compiled.uses("namespaceObject"),
        reads_namespace_fields: compiled
            .reads("namespaceObject")
            .is_none_or(|pointers| pointers.iter().any(|it| it != "/metadata/name")),
        uses_pod: compiled.uses("pod"),
        uses_authorizer: compiled.uses("authorizer") || compiled.uses("authorizer.requestResource"),
        uses_lookup: compiled.looks_up,
        param_kind: param_kind.map(|it| (it.api_version.clone(), it.kind.clone())),
        has_param_objects: settings.param_objects.is_some(),
        settings: json.into(),
        dialect,
    })
}

fn read(json: &[u8]) -> Result<Settings, SettingsError> {
    // Through a tree, so that messages give no line of a JSON text that the user never saw.
    let tree = serde_json::from_slice::<serde_json::Value>(json);
    let tree = tree.map_err(|error| SettingsError::invalid("", error.to_string()))?;
    serde_path_to_error::deserialize(tree).map_err(|error| {
        SettingsError::invalid(
            error.path().to_string().trim_start_matches('.'),
            error.inner().to_string(),
        )
    })
}

fn json(value: Option<impl Serialize>) -> String {
    value.and_then(|value| serde_json::to_string(&value).ok()).unwrap_or_default()
}

fn compile(settings: &Settings, dialect: Option<Dialect>) -> Result<Compiled, SettingsError> {
    let has_params = settings.params.is_some() || settings.param_kind.is_some();
    let own_inputs = &INPUTS[..INPUTS.len() - usize::from(!has_params)];
    let inputs = &[own_inputs, dialect.map_or(&[], |it| it.inputs)].concat();
    let extensions = dialect.map_or(&[][..], |it| it.functions);
    let mutations = !settings.mutations.is_empty();
    let scope = Scope { inputs, nulls: &[], variables: true, mutations, lookups: true, extensions };
    let of_message = Scope { inputs: &inputs[2..], ..scope };
    let of_condition = if dialect.is_none() {
        Scope { nulls: &["namespaceObject"], variables: false, ..scope }
    } else {
        scope
    };

    let mut out = Rules(Compiler::default());
    let source = settings.param_kind.as_ref().zip(settings.param_ref.as_ref());
    let source = source.map(|(kind, reference)| {
        (kind, reference, &settings.param_objects, settings.with_cluster_params)
    });
    let actions = settings.validation_actions.as_deref().unwrap_or(&[Action::Deny]);
    let params = json(settings.params.as_ref());
    let source = json(source);
    let actions = json(Some(actions));
    for text in [&settings.policy_name, &settings.binding_name, &params, &source, &actions] {
        out.0.text(text);
    }
    for (index, it) in settings.variables.iter().enumerate() {
        let field = format!("variables[{index}].expression");
        out.0
            .variable(&it.name, &it.expression, scope)
            .map_err(|error| SettingsError::Expression { field, error })?;
    }
    for (index, it) in settings.match_conditions.iter().enumerate() {
        out.rule(
            [&it.name, "", &it.expression],
            format!("matchConditions[{index}].expression"),
            of_condition,
        )?;
    }
    for (index, it) in settings.validations.iter().enumerate() {
        let field = format!("validations[{index}]");
        out.start(
            [it.message.trim(), it.reason.as_str(), &it.expression],
            format!("{field}.expression"),
            scope,
        )?;
        let message = if it.message_expression.is_empty() { "''" } else { &it.message_expression };
        out.expression(message, format!("{field}.messageExpression"), of_message)?;
    }
    for (index, it) in settings.audit_annotations.iter().enumerate() {
        out.rule(
            [&it.key, "", &it.value_expression],
            format!("auditAnnotations[{index}].valueExpression"),
            of_message,
        )?;
    }
    for (index, it) in settings.mutations.iter().enumerate() {
        let field = format!("mutations[{index}]");
        let why = "needs either `jsonPatch` or `applyConfiguration`, as its `patchType` says";
        let (tag, name, source) = patch(it).ok_or_else(|| SettingsError::invalid(&field, why))?;
        out.rule(["", tag, source], format!("{field}.{name}.expression"), scope)?;
    }
    for source in &settings.auxiliaries {
        out.expression(source, format!("the expression {:?}", source.trim()), scope)?;
    }
    Ok(out.0.finish())
}

/// A mutation's tag, the name of its field, and its expression.
fn patch(mutation: &Mutation) -> Option<(&str, &str, &str)> {
    match (&mutation.patch_type, &mutation.json_patch, &mutation.apply_configuration) {
        (None | Some(PatchType::JsonPatch), Some(it), None) => {
            Some((JSON_PATCH, "jsonPatch", &it.expression))
        }
        (None | Some(PatchType::ApplyConfiguration), None, Some(it)) => {
            Some(("", "applyConfiguration", &it.expression))
        }
        _ => None,
    }
}

/// Writes the roots of each rule in the order that the plan reads them.
struct Rules(Compiler);

impl Rules {
    fn expression(
        &mut self,
        source: &str,
        field: String,
        scope: Scope,
    ) -> Result<(), SettingsError> {
        self.0
            .expression(source, scope)
            .map(drop)
            .map_err(|error| SettingsError::Expression { field, error })
    }

    /// All but the message. `texts` are the label, the tag and the source.
    fn start(
        &mut self,
        texts: [&str; 3],
        field: String,
        scope: Scope,
    ) -> Result<(), SettingsError> {
        texts.iter().for_each(|text| _ = self.0.text(text));
        self.expression(texts[2], field, scope)
    }

    fn rule(&mut self, texts: [&str; 3], field: String, scope: Scope) -> Result<(), SettingsError> {
        self.start(texts, field, scope).map(|()| _ = self.0.text(""))
    }
}

fn reads(compiled: &Compiled) -> Option<Vec<String>> {
    let mut of_pod = compiled.reads("pod")?;
    if of_pod.is_empty() && compiled.uses("pod") {
        // Any pointer into the template keeps it there, for `pod != null`.
        of_pod.push("/metadata/name".into());
    }
    let mut pointers = std::collections::BTreeSet::from_iter(compiled.reads("object")?);
    pointers.extend(compiled.reads("oldObject")?);
    for template in TEMPLATES {
        pointers.extend(of_pod.iter().map(|pointer| format!("{template}{pointer}")));
    }
    Some(pointers.into_iter().collect())
}
