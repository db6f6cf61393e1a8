//! This module reads a Gatekeeper ConstraintTemplate: its CEL or Rego, defaults and inventory needs.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_api::config::{LookupKind, RuleOperation};
use tollgate_api::json::{self, or_default};

use super::config::{Config, Process};
use super::provider;
use super::schema::{self, Unlisted};
use crate::fields::{self, only};
use crate::{Input, Reason, unsupported};

const SYNC_ANNOTATION: &str = "/metadata/annotations/metadata.gatekeeper.sh~1requires-sync-data";
const TARGET: &str = "admission.k8s.gatekeeper.sh";

pub struct Template<'a> {
    input: &'a Input,
    /// As in Gatekeeper, CEL wins where a template has both.
    pub code: Code,
    /// Empty for all that the webhook is sent.
    operations: Vec<RuleOperation>,
}

pub enum Code {
    Cel(Cel),
    Rego(Rego),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    crd: Value,
    targets: Vec<Target>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Target {
    target: Option<String>,
    #[serde(deserialize_with = "or_default")]
    rego: String,
    #[serde(deserialize_with = "or_default")]
    libs: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    code: Vec<Program>,
    #[serde(deserialize_with = "or_default")]
    operations: Vec<RuleOperation>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Program {
    engine: Language,
    source: Value,
}

#[derive(Deserialize)]
enum Language {
    K8sNativeValidation,
    Rego,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cel {
    #[serde(default)]
    validations: Vec<Value>,
    #[serde(default)]
    variables: Vec<Value>,
    #[serde(default, alias = "matchCondition")]
    match_conditions: Vec<Value>,
    failure_policy: Option<String>,
    #[serde(rename = "generateVAP")]
    _generates: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rego {
    rego: String,
    #[serde(default, deserialize_with = "or_default")]
    libs: Vec<String>,
    version: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SyncRequirement {
    groups: Vec<String>,
    versions: Vec<String>,
    kinds: Vec<String>,
}

impl<'a> Template<'a> {
    /// The error is worded for the Constraint that needs the template.
    pub fn read(input: &'a Input) -> Result<Self, Reason> {
        Self::parse(input).or_else(|why| unsupported(format!("its {}: {why}", input.title())))
    }

    fn parse(input: &'a Input) -> Result<Self, Reason> {
        let Spec { crd, targets } = fields::spec(input)?;
        check_definition(&crd)?;
        let Ok([target]) = <[Target; 1]>::try_from(targets) else {
            return unsupported("it must have one target");
        };
        if let Some(other) = target.target.filter(|name| name != TARGET) {
            return unsupported(format!("its target is {other:?}, and must be {TARGET}"));
        }
        let mut cel = None;
        let mut rego = None;
        for Program { engine, source } in &target.code {
            let is_repeated = match engine {
                Language::K8sNativeValidation => cel.replace(json::typed(source)?).is_some(),
                Language::Rego => rego.replace(json::typed(source)?).is_some(),
            };
            if is_repeated {
                return unsupported("its code names one engine twice");
            }
        }
        if !target.rego.is_empty() {
            rego = Some(Rego { rego: target.rego, libs: target.libs, version: None });
        }
        match cel.map(Code::Cel).or(rego.map(Code::Rego)) {
            Some(code) => Ok(Self { input, code, operations: target.operations }),
            None => unsupported("it has neither Rego nor CEL"),
        }
    }

    /// Those that the template lists. If it lists none, those that Gatekeeper's webhook is `sent`,
    /// which by default are CREATE and UPDATE. Code that speaks of a DELETE was written for a webhook
    /// that gets one.
    pub fn operations(&self, sent: &[RuleOperation]) -> Vec<RuleOperation> {
        use RuleOperation::{Any, Connect, Create, Delete, Update};
        let mut asked = self.operations.clone();
        if asked.is_empty() {
            let code = self.input.value["spec"]["targets"].to_string();
            let speaks_of_deletes =
                [r#"\"DELETE\""#, "'DELETE'"].iter().any(|it| code.contains(it));
            asked.extend(
                [Create, Update].iter().chain(sent).chain(speaks_of_deletes.then_some(&Delete)),
            );
        }
        let is_asked =
            |operation: &RuleOperation| asked.contains(operation) || asked.contains(&Any);
        [Create, Update, Delete, Connect].into_iter().filter(is_asked).collect()
    }

    /// The parameters as the API server would store them.
    pub fn parameters(&self, mut parameters: Value) -> Result<Value, Reason> {
        let validation = &self.input.value["spec"]["crd"]["spec"]["validation"];
        let schema = &validation["openAPIV3Schema"];
        let is_legacy = (validation["legacySchema"].as_bool())
            .unwrap_or(self.input.api_version() != "templates.gatekeeper.sh/v1");
        let unlisted = if is_legacy { Unlisted::Kept } else { Unlisted::Refused };
        let is_given = !parameters.is_null();
        // Rego gets an empty map for parameters that are left out, and CEL null.
        if !is_given && matches!(self.code, Code::Rego(_)) {
            parameters = json!({});
        }
        schema::fill_defaults(&mut parameters, schema);
        match schema::mismatch(&parameters, schema, "spec.parameters", unlisted) {
            Some(why) if is_given => Err(Reason::Invalid(why)),
            _ => Ok(parameters),
        }
    }

    /// The settings for `std:rego`, which works out by itself what the code reads.
    pub fn rego_settings(
        &self,
        code: &Rego,
        parameters: Value,
        config: &Config,
        providers: &[&Input],
    ) -> Result<Value, Reason> {
        let version = code.version.as_deref().filter(|version| !version.is_empty()).unwrap_or("v0");
        let mut settings =
            json!({"version": version, "entrypoint": "violation", "parameters": parameters});
        // Any other template need not load again whenever the Config or a Provider changes.
        let mentions = |word| code.libs.iter().chain([&code.rego]).any(|text| text.contains(word));
        if mentions("external_data") {
            settings["providers"] = provider::all(self.input, providers).into();
        }
        if mentions("inventory") {
            let mut kinds = [self.required_kinds()?, config.synced.clone()].concat();
            kinds.sort();
            kinds.dedup();
            settings["syncedKinds"] = json!(kinds);
            settings["unsyncedNamespaces"] = json!(config.exclusions(&[Process::Sync]).0);
        }
        settings["source"] = code.rego.as_str().into();
        settings["libs"] = json!(code.libs);
        if let Some(fields) = settings.as_object_mut() {
            fields.retain(|_, value| *value != json!([]));
        }
        Ok(settings)
    }

    /// The kinds in `requires-sync-data`. Among alternatives, the newest stable version is taken.
    fn required_kinds(&self) -> Result<Vec<LookupKind>, Reason> {
        let Some(text) = self.input.text(SYNC_ANNOTATION) else { return Ok(Vec::new()) };
        let lists: Vec<Vec<SyncRequirement>> = serde_json::from_str(text.trim().trim_matches('"'))
            .or_else(|error| unsupported(format!("its requires-sync-data is invalid: {error}")))?;
        let mut kinds = Vec::new();
        for alternatives in &lists {
            let mut choices = Vec::new();
            for each in alternatives {
                for (kind, group) in
                    each.kinds.iter().flat_map(|k| each.groups.iter().map(move |g| (k, g)))
                {
                    choices.extend(each.versions.iter().map(|version| (kind, group, version)));
                }
            }
            choices.sort_by_key(|(kind, group, version)| {
                let is_preview = version.contains("alpha") || version.contains("beta");
                (*kind, *group == "extensions", is_preview, Reverse(*version))
            });
            choices.dedup_by_key(|(kind, ..)| *kind);
            kinds.extend(choices.iter().map(|(k, g, v)| LookupKind::new(g, v, k)));
        }
        Ok(kinds)
    }
}

impl Cel {
    /// The settings for `std:cel`. `constraint` is what the expressions know as `params`.
    pub fn settings(&self, constraint: Value) -> Value {
        let mut variables = vec![
            json!({"name": "anyObject", "expression": "object != null ? object : oldObject"}),
            json!({"name": "params", "expression": "params.spec.parameters"}),
        ];
        variables.extend(self.variables.iter().cloned());
        let mut validations = self.validations.clone();
        for validation in validations.iter_mut().filter_map(Value::as_object_mut) {
            validation.entry("reason").or_insert("Forbidden".into());
        }
        json!({
            "matchConditions": self.match_conditions,
            "variables": variables,
            "validations": validations,
            "failurePolicy": self.failure_policy.as_deref().unwrap_or("Fail"),
            "everyFailure": true,
            "params": constraint,
        })
    }
}

/// Checks `spec.crd`, which defines the kind of the template's Constraints.
fn check_definition(crd: &Value) -> Result<(), Reason> {
    let spec = &crd["spec"];
    let validation = &spec["validation"];
    only(crd, "spec.crd.", &["spec"])?;
    only(spec, "spec.crd.spec.", &["names", "validation"])?;
    let names = ["kind", "listKind", "plural", "shortNames", "singular"];
    only(&spec["names"], "spec.crd.spec.names.", &names)?;
    only(validation, "spec.crd.spec.validation.", &["legacySchema", "openAPIV3Schema"])?;
    schema::check(&validation["openAPIV3Schema"], "spec.crd.spec.validation.openAPIV3Schema.")
}

pub fn defined_kind(template: &Input) -> &str {
    template.text("/spec/crd/spec/names/kind").unwrap_or_default()
}
