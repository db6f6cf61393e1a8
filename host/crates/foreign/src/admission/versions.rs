//! Under `matchPolicy: Equivalent` a rule matches a request if it names any group and version in
//! which the same objects are served. This module writes that as CEL, from the API model.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tollgate_api::config::Rule;

use crate::resources::Resources;

const GROUP: &str = "request.resource.?group.orValue('')";

/// Whether a match adds requests to a policy or takes them away. For a kind whose versions are not
/// known, the answer is the one by which the policy judges more.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Includes,
    Excludes,
}

/// The known resources that a rule names, by whether it matches them.
#[derive(Default)]
pub struct Versions<'a> {
    /// Those in the rule's groups that are served in one of its versions.
    served: ByGroup<'a>,
    /// Those in the rule's groups that are not.
    lacking: ByGroup<'a>,
    /// Those of other groups, which the API server converts to one of the rule's.
    converted: ByGroup<'a>,
}

type ByGroup<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

impl<'a> Versions<'a> {
    pub fn of(rule: &Rule, resources: &'a Resources) -> Self {
        let names: Vec<_> = rule.resources.iter().filter_map(|it| it.split('/').next()).collect();
        let is_named = |resource: &str| names.contains(&"*") || names.contains(&resource);
        let mut versions = Self::default();
        let stored = resources.all().iter().filter(|it| it.sub_resource.is_empty());
        for served in stored.filter(|it| is_named(&it.resource)) {
            let mut equivalents =
                resources.model.equivalents(&served.group, &served.resource).into_iter();
            let matches = equivalents
                .any(|it| rule.covers_group(&it.group) && rule.covers_version(&it.version));
            let set = match (rule.covers_group(&served.group), matches) {
                (true, true) => &mut versions.served,
                (true, false) => &mut versions.lacking,
                (false, true) => &mut versions.converted,
                (false, false) => continue,
            };
            set.entry(&served.group).or_default().insert(&served.resource);
        }
        versions
    }

    /// Whether the rule names a known resource that it does not match.
    pub fn leave_some_out(&self) -> bool {
        !self.lacking.is_empty()
    }

    /// The test of a request's group and version. None if every request passes.
    pub fn test(&self, rule: &Rule, effect: Effect) -> Option<String> {
        let group =
            (!rule.covers_group("*")).then(|| format!("{GROUP} in {}", json!(rule.api_groups)));
        let is_written = format!("request.resource.version in {}", json!(rule.api_versions));
        let version = match effect {
            _ if rule.covers_version("*") => None,
            Effect::Includes => {
                any(&self.lacking).map(|lacking| format!("({is_written} || !({lacking}))"))
            }
            Effect::Excludes => Some(match any(&self.served) {
                Some(served) => format!("({is_written} || {served})"),
                None => is_written,
            }),
        };
        let own =
            group.into_iter().chain(version).reduce(|one, other| format!("{one} && {other}"))?;
        Some(match any(&self.converted) {
            Some(converted) => format!("({own} || {converted})"),
            None => own,
        })
    }
}

fn any(resources: &ByGroup) -> Option<String> {
    let each = resources.iter().map(|(group, names)| {
        format!("{GROUP} == {} && request.resource.resource in {}", json!(group), json!(names))
    });
    each.reduce(|all, one| format!("{all} || {one}"))
}
