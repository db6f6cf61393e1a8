//! This module finds the PolicyExceptions of each policy, and decides where each one counts.

use serde_json::{Value, json};
use tollgate_kinds::Finding;
use tollgate_kyverno::document::{CelExceptionSpec, ExceptionSpec};

use super::{CLASSIC, MODERN, namespace_of, namespaces, refused, remove_blanks, spec_of};
use crate::engine::Context;
use crate::{Input, Reason};

/// The fields of a spec that go into the setting as they were written.
const COPIED: [&str; 7] = [
    "match",
    "conditions",
    "podSecurity",
    "matchConditions",
    "images",
    "allowedValues",
    "expiresAt",
];

/// The valid exceptions among all the documents. An invalid one is refused in its own turn.
pub struct Exceptions<'a>(Vec<Exception<'a>>);

struct Exception<'a> {
    input: &'a Input,
    spec: Spec,
    /// The only namespace in which it counts. None if its author is trusted.
    confined_to: Option<String>,
}

enum Spec {
    Classic(Box<ExceptionSpec>),
    Cel(CelExceptionSpec),
}

/// The exceptions to one policy.
#[derive(Default)]
pub struct Found {
    /// For the setting `exceptions`.
    pub settings: Vec<Value>,
    pub findings: Vec<Finding>,
}

pub fn check(input: &Input) -> Result<(), Reason> {
    read(input).map(drop)
}

fn read(input: &Input) -> Result<Spec, Reason> {
    if input.group() == CLASSIC {
        let spec: ExceptionSpec = spec_of(input)?;
        spec.check().map_err(|refusal| refused(refusal.below("spec")))?;
        return Ok(Spec::Classic(spec.into()));
    }
    spec_of(input).map(Spec::Cel)
}

impl<'a> Exceptions<'a> {
    pub fn of(context: &Context<'a>) -> Self {
        let is_trusted = |namespace: &str| {
            context.trusted_exceptions.iter().any(|it| it == "*" || it == namespace)
        };
        let mut all = Vec::new();
        for input in context.inputs {
            if input.kind() == "PolicyException"
                && [CLASSIC, MODERN].contains(&input.group())
                && let Ok(spec) = read(input)
            {
                // Whatever came from a cluster has a namespace. So one with none is the operator's own.
                let confined_to =
                    namespace_of(input).filter(|it| !is_trusted(it)).map(String::from);
                all.push(Exception { input, spec, confined_to });
            }
        }
        Self(all)
    }

    /// `tenant` is the namespace of a namespaced policy.
    pub fn to(&self, policy: &Input, tenant: Option<&str>) -> Found {
        let mut found = Found::default();
        for exception in &self.0 {
            let rule_names = exception.rule_names(policy, tenant);
            let is_elsewhere =
                tenant.zip(exception.confined_to.as_deref()).is_some_and(|(a, b)| a != b);
            if !rule_names.is_empty() && !is_elsewhere {
                found.settings.push(exception.setting(&rule_names));
                found.findings.extend(exception.finding());
            }
        }
        found
    }
}

impl Exception<'_> {
    /// Globs of the policy's rules that it names.
    fn rule_names(&self, policy: &Input, tenant: Option<&str>) -> Vec<&str> {
        match &self.spec {
            Spec::Classic(_) if policy.group() != CLASSIC => Vec::new(),
            Spec::Classic(spec) => {
                let key = match tenant {
                    Some(namespace) => format!("{namespace}/{}", policy.name()),
                    None => policy.name().to_owned(),
                };
                let own = spec.exceptions.iter().filter(|it| it.policy_name == key);
                own.flat_map(|it| &it.rule_names).map(String::as_str).collect()
            }
            Spec::Cel(spec) => {
                let mut all = spec.policy_refs.iter();
                let names_it = all.any(|it| it.name == policy.name() && it.kind == policy.kind());
                Vec::from_iter((names_it && policy.group() == MODERN).then_some("*"))
            }
        }
    }

    fn setting(&self, rule_names: &[&str]) -> Value {
        let name = match namespace_of(self.input) {
            Some(namespace) => format!("{namespace}/{}", self.input.name()),
            None => self.input.name().to_owned(),
        };
        let mut setting = json!({
            "name": name,
            "ruleNames": rule_names,
            "namespace": self.confined_to,
            // A tenant's mistake must not stop the policy that it names.
            "optional": self.confined_to.is_some().then_some(true),
            "isCel": matches!(self.spec, Spec::Cel(_)).then_some(true),
        });
        for field in COPIED {
            setting[field] = self.input.value["spec"][field].clone();
        }
        remove_blanks(&mut setting);
        setting
    }

    /// Says so if it names a namespace in which it does not count.
    fn finding(&self) -> Option<Finding> {
        let own = self.confined_to.as_deref()?;
        let Spec::Classic(spec) = &self.spec else { return None };
        let other = namespaces::of_match(&spec.r#match)?.into_iter().find(|glob| *glob != own)?;
        let message = format!(
            "its PolicyException {own}/{} names {other}, and counts only in {own}; \
             move it, or set --trusted-exceptions {own}",
            self.input.name()
        );
        Some(Finding::new("", message))
    }
}
