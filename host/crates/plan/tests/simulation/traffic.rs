//! What becomes of the probes: which entries an API server calls, and what each replica answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use tollgate_api::config::{Phase, Rule};
use tollgate_plan::{Entry, Role, Route, Routes, Version};

use crate::policy::{SELECTORS, denials_of, family_of};
use crate::probes::{self, ALL, NAMESPACES, Probes};
use crate::replica::Seen;

#[derive(Default)]
pub struct ApiServer {
    /// The two configurations as it last read them.
    pub entries: [Seen<Vec<Entry>>; 2],
    pub hooks: Vec<Hook>,
}

/// An entry, with the probes that it sends.
pub struct Hook {
    pub path: String,
    pub sends: Probes,
    pub fails_closed: bool,
}

/// What one replica answers, by path.
#[derive(Default)]
pub struct Answers(BTreeMap<String, Answer>);

#[derive(Default)]
pub struct Answer {
    /// With those that are denied for a fault.
    pub denies: Probes,
    /// The probes on which some policy faults.
    pub faults: Probes,
    pub patches: Probes,
    pub patches_twice: Probes,
    pub judges: Vec<Arc<Version>>,
}

impl ApiServer {
    pub fn read(&mut self, phase: usize, news: Seen<Vec<Entry>>) {
        self.entries[phase].catch_up(news);
        let entries = self.entries.iter().flat_map(|seen| seen.value.iter());
        self.hooks = entries.map(Hook::of).collect();
    }
}

impl Hook {
    fn of(entry: &Entry) -> Self {
        let selected = SELECTORS.iter().position(|each| *each == entry.namespace_selector);
        let sends = matching(&entry.rules, &entry.excluded)
            & selected.map_or(ALL, |at| probes::in_namespace(NAMESPACES[at]));
        Self { path: entry.path.clone(), sends, fails_closed: entry.fails_closed }
    }

    /// An unknown path gets a 404, which leaves the verdict to the failure policy.
    pub fn denied_by(&self, answer: Option<&Answer>) -> Probes {
        self.sends & answer.map_or(if self.fails_closed { ALL } else { 0 }, |each| each.denies)
    }
}

impl Answers {
    pub fn of(routes: &Routes) -> Self {
        Self(routes.iter().map(|(path, route)| (path.to_string(), Answer::of(route))).collect())
    }

    pub fn on(&self, path: &str) -> Option<&Answer> {
        self.0.get(path)
    }
}

impl Answer {
    fn of(route: &Route) -> Self {
        let mut answer = Self::default();
        for member in route.chains.values().flatten() {
            let version = &member.version;
            // A replica matches rules and names again, but cannot see a namespace's labels.
            let matched = matching(&version.rules, &version.spec.exclude_namespaces)
                & version.team().map_or(ALL, probes::in_namespace);
            if !version.is_available() {
                answer.faults |= matched;
                answer.denies |= if version.fails_closed() { matched } else { 0 };
            } else if version.enforces() {
                answer.denies |= matched & denials_of(version);
                if route.phase == Phase::Mutate && member.role != Role::Superseded {
                    let patches = matched & probes::marked_by(family_of(version));
                    answer.patches_twice |= answer.patches & patches;
                    answer.patches |= patches;
                }
            }
            answer.judges.push(version.clone());
        }
        answer
    }
}

fn matching<'a>(rules: &[Rule], excluded: impl IntoIterator<Item = &'a String>) -> Probes {
    let resources = rules.iter().flat_map(|rule| &rule.resources);
    let covered = probes::union(resources.map(|name| probes::for_resource(name)));
    let excluded = probes::union(excluded.into_iter().map(|name| probes::in_namespace(name)));
    (if rules.is_empty() { ALL } else { covered }) & !excluded
}
