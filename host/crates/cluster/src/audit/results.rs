//! This module turns a policy's outcome into the results of a report, with Kyverno's meanings.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_api::config::Severity;
use tollgate_api::review::{Outcome, PolicyOutcome, clip};
use tollgate_engine::routes::Routes;
use tollgate_plan::Version;

const MAX_MESSAGE_BYTES: usize = 1000;
const MAX_NAME_BYTES: usize = 253;
const KYVERNO: &str = "std:kyverno";

/// What the results of one version of a policy have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Heading {
    pub policy: Arc<str>,
    pub revision: String,
    /// The name by which its author knows it.
    pub title: String,
    pub severity: Option<Severity>,
    pub category: Option<String>,
    /// The named rules of one of Kyverno's policies.
    rules: Vec<String>,
}

/// A result other than a pass.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub heading: Arc<Heading>,
    pub status: Status,
    /// The policy's mode in the object's namespace.
    pub mode: String,
    pub rule: String,
    pub message: String,
    /// The parts of the message, where the module gave several.
    pub violations: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    /// A violation, in any mode.
    Fail,
    /// A fault.
    Error,
    /// An exception.
    Skip,
}

/// The heading of each policy, by its name.
#[derive(Default)]
pub struct Headings(HashMap<Arc<str>, Arc<Heading>>);

impl Headings {
    pub fn of(routes: &Routes) -> Self {
        routes.policies().map(|policy| &*policy.version).collect()
    }

    pub(super) fn has(&self, version: &Version) -> bool {
        self.0.get(&version.name).is_some_and(|heading| heading.revision == version.revision)
    }

    pub(super) fn get(&self, outcome: &PolicyOutcome) -> Option<&Arc<Heading>> {
        self.0.get(&outcome.policy)
    }
}

impl<'a> FromIterator<&'a Version> for Headings {
    fn from_iter<I: IntoIterator<Item = &'a Version>>(versions: I) -> Self {
        let entry = |version: &Version| (version.name.clone(), Arc::new(Heading::of(version)));
        Self(versions.into_iter().map(entry).collect())
    }
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Fail => "fail",
            Self::Error => "error",
            Self::Skip => "skip",
        }
    }
}

impl Heading {
    fn of(version: &Version) -> Self {
        let Version { name, spec, .. } = version;
        let is_kyverno = spec.module == KYVERNO;
        let rules = spec.settings["rules"].as_array().filter(|_| is_kyverno);
        let rules = rules.into_iter().flatten().filter_map(|rule| rule["name"].as_str());
        Self {
            policy: name.clone(),
            revision: version.revision.clone(),
            title: name_in_kyverno(name).filter(|_| is_kyverno).unwrap_or_else(|| name.to_string()),
            severity: spec.severity,
            category: spec.category.as_deref().map(|text| clip(text, MAX_NAME_BYTES)),
            rules: rules.map(str::to_owned).collect(),
        }
    }

    /// None for a pass. With `is_confidential`, they have no message.
    pub fn findings(
        self: &Arc<Self>,
        judged: &PolicyOutcome,
        is_confidential: bool,
    ) -> Vec<Finding> {
        let PolicyOutcome { outcome, mode, .. } = judged;
        let (status, violations) = match outcome {
            Outcome::Allowed | Outcome::Patched(_) => return Vec::new(),
            Outcome::Denied { violations, .. } => (Status::Fail, &violations[..]),
            Outcome::Fault(_) => (Status::Error, &[][..]),
            Outcome::Excepted(_) => (Status::Skip, &[][..]),
        };
        let shown = |text: &str| match is_confidential {
            true => String::new(),
            false => clip(text, MAX_MESSAGE_BYTES),
        };
        let message = outcome.message().unwrap_or_default();
        let parts = self.by_rule(&message);
        let violations = if parts.len() == 1 { violations } else { &[] };
        let finding = |(rule, text)| Finding {
            heading: self.clone(),
            status,
            mode: mode.to_string(),
            rule: clip(rule, MAX_NAME_BYTES),
            message: shown(text),
            violations: violations.iter().map(|text| shown(text)).collect(),
        };
        parts.into_iter().map(finding).collect()
    }

    /// Each rule with its part of the message. `std:kyverno` writes `rule A: …; rule B: …`. Any
    /// other policy is one rule.
    fn by_rule<'a>(&'a self, message: &'a str) -> Vec<(&'a str, &'a str)> {
        let Some((mut rule, mut text)) = self.titled(message) else {
            let only = if let [only] = &self.rules[..] { only } else { &self.title };
            return vec![(only, message)];
        };
        let mut parts = Vec::new();
        loop {
            let mut ends = text.match_indices("; ");
            let next = ends.find_map(|(end, _)| Some((end, self.titled(&text[end + 2..])?)));
            let Some((end, (next_rule, rest))) = next else {
                parts.push((rule, text));
                return parts;
            };
            parts.push((rule, &text[..end]));
            rule = next_rule;
            text = rest;
        }
    }

    /// The rule whose title begins the text, and the rest. A message may quote an object, so only the
    /// policy's own rules and autogen's copies of them count.
    fn titled<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let text = text.strip_prefix("rule ")?;
        let prefixes = ["", "autogen-", "autogen-cronjob-"].into_iter();
        prefixes.filter_map(|prefix| text.strip_prefix(prefix)).find_map(|original| {
            let mut rules = self.rules.iter();
            let rest = rules.find_map(|rule| original.strip_prefix(rule)?.strip_prefix(": "))?;
            Some((&text[..text.len() - rest.len() - 2], rest))
        })
    }
}

/// A followed resource is served as `[NAMESPACE/]KIND.NAME[_PART]`, and Kyverno reports it as
/// `[NAMESPACE/]NAME`.
fn name_in_kyverno(served: &str) -> Option<String> {
    let (namespace, own) = served.split_at(served.find('/').map_or(0, |slash| slash + 1));
    let (kind, name) = own.split_once('.')?;
    let is_a_kind = kind.ends_with("policy") && kind.chars().all(|it| it.is_ascii_lowercase());
    let name = name.split('_').next()?;
    is_a_kind.then(|| format!("{namespace}{name}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tollgate_api::config::PolicyDocument;

    use super::*;
    use crate::audit::ledger::tests::{decision, denied};

    fn heading(name: &str, module: &str) -> Arc<Heading> {
        let rules = json!([{"name": "team"}, {"name": "the owner"}]);
        let spec = json!({"module": module, "settings": {"rules": rules}});
        let version = Version::unavailable(PolicyDocument::stored(name, &spec).unwrap(), &[]);
        Heading::of(&version).into()
    }

    fn rules_of(heading: &Arc<Heading>, message: &str) -> Vec<String> {
        let findings = heading.findings(&decision([denied(message)]).outcomes[0], false);
        findings.iter().map(|each| format!("{}={}", each.rule, each.message)).collect()
    }

    #[test]
    fn each_of_kyvernos_rules_has_its_own_result() {
        let message = "rule autogen-cronjob-team: a; b; rule invented: c; rule the owner: d";
        assert_eq!(
            rules_of(&heading("labels", KYVERNO), message),
            ["autogen-cronjob-team=a; b; rule invented: c", "the owner=d"]
        );
        assert_eq!(rules_of(&heading("labels", "std:cel"), message), [format!("labels={message}")]);
    }

    #[test]
    fn a_followed_policy_is_reported_by_kyvernos_name() {
        for (served, module, title) in [
            ("clusterpolicy.labels.v2_audit", KYVERNO, "labels.v2"),
            ("shop/policy.labels", KYVERNO, "shop/labels"),
            ("my-policy.v2", KYVERNO, "my-policy.v2"),
            ("policy.labels", "std:cel", "policy.labels"),
        ] {
            assert_eq!(heading(served, module).title, title);
        }
    }
}
