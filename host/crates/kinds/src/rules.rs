//! This module holds a policy's rules against the model: what they match, and which cannot work.

use std::collections::BTreeSet;

use tollgate_api::config::{Rule, RuleOperation, Scope};
use tollgate_kubernetes::{Finding, Kind, nearest};

use crate::model::Model;
use crate::served::Served;

#[derive(Debug, Default)]
pub struct RuleReport {
    /// One for each resource that no request will ever be for. Fields are such as
    /// `rules[0].resources[1]`.
    pub findings: Vec<Finding>,
    /// The resources whose CRDs have yet to arrive, such as `certificates.cert-manager.io`.
    pub awaited: Vec<String>,
    /// Whether any request can match now.
    pub is_ever_called: bool,
}

/// What becomes of one of a rule's resources.
enum Fate<'a> {
    Sent(Vec<&'a Served>),
    Awaited,
    Never(String),
}

impl Model {
    pub fn check_rules(&self, rules: &[Rule]) -> RuleReport {
        let mut report = RuleReport::default();
        for (position, rule) in rules.iter().enumerate() {
            for (index, pattern) in rule.resources.iter().enumerate() {
                match self.fate(rule, pattern) {
                    Fate::Sent(_) => report.is_ever_called = true,
                    Fate::Awaited => {
                        let groups = rule.api_groups.iter().filter(|it| !Self::is_built_in(it));
                        report.awaited.extend(groups.map(|group| format!("{pattern}.{group}")));
                    }
                    Fate::Never(why) => {
                        let field = format!("rules[{position}].resources[{index}]");
                        report.findings.push(Finding::new(field, why));
                    }
                }
            }
        }
        report
    }

    /// The known resources that these rules are sent.
    pub fn sent_under(&self, rules: &[Rule]) -> Vec<&Served> {
        let patterns =
            rules.iter().flat_map(|rule| rule.resources.iter().map(move |it| (rule, it)));
        let sent = patterns.flat_map(|(rule, pattern)| match self.fate(rule, pattern) {
            Fate::Sent(all) => all,
            Fate::Awaited | Fate::Never(_) => Vec::new(),
        });
        sent.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// See [`tollgate_kubernetes::Kinds::matched`].
    pub fn matched(&self, rules: &[Rule]) -> Option<Vec<Kind>> {
        let is_open = |rule: &Rule| {
            rule.resources.iter().any(|pattern| pattern.starts_with('*'))
                || rule.api_groups.iter().any(|group| group == "*" || !self.has_any_of(group))
        };
        if rules.is_empty()
            || rules.iter().any(is_open)
            || !self.check_rules(rules).awaited.is_empty()
        {
            return None;
        }
        let sent = self.sent_under(rules).into_iter();
        let kinds: BTreeSet<_> = sent.map(|served| (&served.kind_version, &served.kind)).collect();
        let kinds = kinds.into_iter().map(|(api_version, kind)| self.kind(api_version, kind));
        kinds.collect::<Option<Vec<_>>>().filter(|kinds| !kinds.is_empty())
    }

    fn has_any_of(&self, group: &str) -> bool {
        self.knows_group(group) || self.resources_of(group).next().is_some()
    }

    fn in_groups_of(&self, rule: &Rule) -> Vec<&Served> {
        if rule.covers_group("*") {
            return self.resources().collect();
        }
        rule.api_groups.iter().flat_map(|group| self.resources_of(group)).collect()
    }

    fn fate(&self, rule: &Rule, pattern: &str) -> Fate<'_> {
        let in_groups = self.in_groups_of(rule);
        let named: Vec<_> = in_groups.iter().copied().filter(|it| fits(pattern, it)).collect();
        let may_gain_resources =
            rule.api_groups.iter().any(|it| it == "*" || !self.knows_group(it));
        let sent = match named.is_empty() {
            true => Err(self.no_such_resource(rule, pattern, &in_groups)),
            false => sent_among(rule, pattern, named.clone()),
        };
        let is_misspelt = || named.is_empty() && in_groups.iter().any(|it| is_a_slip(pattern, it));
        let has_unknown_group = || rule.api_groups.iter().any(|group| !self.has_any_of(group));
        match sent {
            Ok(sent) => Fate::Sent(sent),
            Err(why) if !may_gain_resources => Fate::Never(why),
            Err(_) if has_unknown_group() || pattern.starts_with('*') => Fate::Awaited,
            // Only some of a group's CRDs may be at hand, so only a near miss of those is proof.
            Err(why) if !named.is_empty() || is_misspelt() => Fate::Never(why),
            Err(_) => Fate::Awaited,
        }
    }

    fn no_such_resource(&self, rule: &Rule, pattern: &str, in_groups: &[&Served]) -> String {
        let groups = listed(rule.api_groups.iter().map(|group| format!("{group:?}")));
        let lack = format!("there is no resource {pattern:?} in the API group {groups}");
        let elsewhere = self.resources().filter(|served| served.name() == pattern);
        let elsewhere = listed(elsewhere.map(|served| format!("{:?}", served.group)));
        if !elsewhere.is_empty() {
            return format!("{lack}; it is in {elsewhere}");
        }
        if let Some(near) = suggestion(pattern, in_groups) {
            return format!("{lack}; did you mean {near:?}?");
        }
        match self.minor_version() {
            Some(_) => format!("{lack}; `kubectl api-resources` lists them"),
            None => format!(
                "{lack} of Kubernetes 1.{}; for another version, give its `tollgate snapshot` \
                 with --context",
                Self::built_in_minor_version()
            ),
        }
    }
}

/// Narrows the resources that a pattern names by the rest of the rule, or says what leaves none.
fn sent_among<'a>(
    rule: &Rule,
    pattern: &str,
    mut served: Vec<&'a Served>,
) -> Result<Vec<&'a Served>, String> {
    served.retain(|it| !it.is_kept_from_webhooks());
    if served.is_empty() {
        return Err(format!(
            "the API server never sends {pattern} of admissionregistration.k8s.io to a webhook; \
             guard them with RBAC"
        ));
    }
    let versions = listed(served.iter().map(|it| it.version.clone()));
    served.retain(|it| rule.covers_version(&it.version));
    if served.is_empty() {
        let written = listed(rule.api_versions.iter().cloned());
        return Err(format!("{pattern} is not served as {written}; did you mean {versions}?"));
    }
    served.retain(|it| {
        rule.scope == Scope::Any || (rule.scope == Scope::Namespaced) == it.namespaced
    });
    if served.is_empty() {
        return Err(format!("{pattern} does not have the scope {:?}; remove `scope`", rule.scope));
    }
    let operations = served.iter().flat_map(|it| it.operations());
    let operations = listed(operations.map(|operation| format!("{operation:?}").to_uppercase()));
    let is_wanted = |operation: &RuleOperation| {
        rule.operations.iter().any(|it| it == operation || *it == RuleOperation::Any)
    };
    served.retain(|it| it.operations().iter().any(is_wanted));
    match (served.is_empty(), operations.is_empty()) {
        (false, _) => Ok(served),
        (true, true) => Err(format!("{pattern} is only read, and a webhook is sent no reads")),
        (true, false) => Err(format!(
            "the API server sends {pattern} only as {operations}, which `operations` lacks"
        )),
    }
}

/// As in a webhook's rule, `*` is no subresource, and `pods/*` is `pods` too.
fn fits(pattern: &str, served: &Served) -> bool {
    let (resource, sub_resource) = pattern.split_once('/').unwrap_or((pattern, ""));
    (resource == "*" || resource == served.resource)
        && (sub_resource == "*" || sub_resource == served.sub_resource)
}

/// Whether a name that could be another CRD's is surely this one, mistyped. The test is strict, since
/// `routes` is as near to `roles` as `tlsroutes` is to `tcproutes`.
fn is_a_slip(pattern: &str, served: &Served) -> bool {
    const SHORTEST_SURE_NAME: usize = 7;
    let name = served.name();
    (served.sub_resource.is_empty() && served.kind.eq_ignore_ascii_case(pattern))
        || (name.len() >= SHORTEST_SURE_NAME && strsim::osa_distance(pattern, &name) == 1)
}

/// The resource that was meant by its kind's name, or by a misspelling.
fn suggestion(pattern: &str, candidates: &[&Served]) -> Option<String> {
    let is_its_kind =
        |it: &&&Served| it.sub_resource.is_empty() && it.kind.eq_ignore_ascii_case(pattern);
    let names: Vec<_> = candidates.iter().map(|served| served.name()).collect();
    let near = || nearest(pattern, names.iter().map(String::as_str)).map(String::from);
    candidates.iter().find(is_its_kind).map(|served| served.name()).or_else(near)
}

/// The distinct words, in order, with "or" between them.
fn listed(words: impl Iterator<Item = String>) -> String {
    Vec::from_iter(words.collect::<BTreeSet<_>>()).join(" or ")
}
