//! This module parses the spec of a Gatekeeper Constraint.

use serde::Deserialize;
use serde_json::Value;
use tollgate_api::config::{GroupVersionKind, Mode, Scope};
use tollgate_api::json::or_default;

use crate::{Input, Reason, fields};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Constraint {
    #[serde(rename = "match", default, deserialize_with = "or_default")]
    pub matching: Match,
    #[serde(default)]
    pub parameters: Value,
    enforcement_action: Option<Action>,
    scoped_enforcement_actions: Option<Vec<ScopedAction>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Match {
    pub kinds: Option<Vec<KindMatch>>,
    pub scope: Option<Scope>,
    pub name: Option<String>,
    pub namespaces: Option<Vec<String>>,
    pub excluded_namespaces: Option<Vec<String>>,
    pub label_selector: Option<Value>,
    pub namespace_selector: Option<Value>,
    pub source: Option<Origin>,
}

/// Whether an object was sent as it is, or made by expanding a workload.
#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Origin {
    All,
    Generated,
    Original,
}

/// An empty list matches anything.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindMatch {
    #[serde(default, deserialize_with = "or_default")]
    pub api_groups: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub kinds: Vec<String>,
}

/// Ordered from weakest to strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Scoped,
    Dryrun,
    Warn,
    Deny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ScopedAction {
    action: Action,
    enforcement_points: Vec<EnforcementPoint>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EnforcementPoint {
    name: Point,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Point {
    #[serde(rename = "audit.gatekeeper.sh")]
    Audit,
    #[serde(rename = "gator.gatekeeper.sh")]
    Gator,
    #[serde(rename = "validation.gatekeeper.sh", alias = "vap.k8s.io")]
    Admission,
    #[serde(rename = "*")]
    Any,
}

impl Match {
    /// Whether it matches objects of this origin, which is not `All`.
    pub fn takes(&self, origin: Origin) -> bool {
        self.source.is_none_or(|source| source == Origin::All || source == origin)
    }

    pub fn has_kind(&self, kind: &GroupVersionKind) -> bool {
        let has = |list: &[String], item| list == ["*"] || list.contains(item);
        self.kinds().iter().any(|it| has(&it.api_groups, &kind.group) && has(&it.kinds, &kind.kind))
    }

    /// At least one entry, in which a list that matches anything is `["*"]`.
    pub fn kinds(&self) -> Vec<KindMatch> {
        let mut entries =
            self.kinds.clone().filter(|it| !it.is_empty()).unwrap_or(vec![KindMatch::default()]);
        for list in entries.iter_mut().flat_map(|it| [&mut it.api_groups, &mut it.kinds]) {
            if list.is_empty() || list.iter().any(|entry| entry == "*") {
                *list = vec!["*".into()];
            }
        }
        entries
    }
}

impl Constraint {
    pub fn of(input: &Input) -> Result<Self, Reason> {
        let constraint: Self = fields::spec(input)?;
        let has_actions = constraint.scoped_enforcement_actions.iter().flatten().next().is_some();
        if constraint.enforcement_action == Some(Action::Scoped) && !has_actions {
            let why = "spec.enforcementAction: scoped needs scopedEnforcementActions";
            return Err(Reason::Invalid(why.into()));
        }
        Ok(constraint)
    }

    /// The Policy's mode. None stands for the default, `enforce`. An ExpansionTemplate's action
    /// replaces the Constraint's, if Gatekeeper runs the Constraint at admission at all.
    pub fn mode(&self, replacement: Option<Action>) -> Option<Mode> {
        match self.action_at(Point::Admission).map(|own| replacement.unwrap_or(own)) {
            Some(Action::Deny) => None,
            Some(Action::Warn) => Some(Mode::Warn),
            Some(Action::Dryrun | Action::Scoped) | None => Some(Mode::Audit),
        }
    }

    /// The strongest action there. None if the Constraint is scoped to other points.
    pub fn action_at(&self, point: Point) -> Option<Action> {
        let is_there = |it: &EnforcementPoint| it.name == point || it.name == Point::Any;
        let scoped = self.scoped_enforcement_actions.iter().flatten();
        let there = scoped.filter(|each| each.enforcement_points.iter().any(is_there));
        match self.enforcement_action.unwrap_or(Action::Deny) {
            Action::Scoped => there.map(|each| each.action).max(),
            action => Some(action),
        }
    }
}
