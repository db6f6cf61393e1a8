//! `Report` gathers the comparisons, and prints them as text or JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};
use tollgate_api::config::Phase;
use tollgate_api::json;
use tollgate_api::review::Operation;
use tollgate_engine::compare::{Cause, Comparison, Difference, Doubt, Effect};
use tollgate_engine::harness::Subject;
use tollgate_engine::routes::Routes;

use crate::style::{BAD, DIM, GOOD, NOTE, block, plain};

/// For each cause. Further reasons are counted with the first.
const MAX_REASONS: usize = 10;

/// Where an input came from, and what it is about.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    source: String,
    operation: Operation,
    kind: String,
    namespace: String,
    name: String,
}

pub struct Report {
    agreeing: usize,
    differing: Vec<Differing>,
    unproven: usize,
    doubts: BTreeMap<Cause, Vec<Reason>>,
    policies: BTreeMap<String, Tally>,
    has_called_the_peer: bool,
    keeps_reviews: bool,
    /// What could not be listed, and each of the peer's resources that does not load here.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
struct Differing {
    #[serde(flatten)]
    place: Place,
    differences: Vec<Difference>,
    review: Value,
}

/// Inputs that prove nothing, for the same reason.
#[derive(Serialize)]
struct Reason {
    cause: Cause,
    detail: String,
    count: usize,
    first: Place,
}

/// How many inputs had each effect on one policy.
#[derive(Default, Serialize)]
struct Tally {
    allowed: usize,
    denied: usize,
    changed: usize,
    warned: usize,
    audited: usize,
    differing: usize,
    unproven: usize,
}

impl Place {
    pub fn of(source: String, subject: &Subject) -> Self {
        let attributes = &subject.request.attributes;
        let namespace = if attributes.is_namespaced() { &*attributes.namespace } else { "" };
        Self {
            source,
            operation: attributes.operation,
            kind: attributes.kind.kind.clone(),
            namespace: namespace.to_owned(),
            name: subject.name.clone(),
        }
    }

    /// Such as `pods.yaml: line 1: CREATE Pod shop/web`.
    fn title(&self) -> String {
        let Self { source, operation, kind, namespace, name } = self;
        let slash = if namespace.is_empty() { "" } else { "/" };
        plain(&format!("{source}: {} {kind} {namespace}{slash}{name}", operation.as_str()))
    }
}

impl Tally {
    const HEADINGS: [&str; 7] =
        ["ALLOWED", "DENIED", "CHANGED", "WARNED", "AUDITED", "DIFFERING", "UNPROVEN"];

    fn counts(&self) -> [usize; 7] {
        let Self { allowed, denied, changed, warned, audited, differing, unproven } = *self;
        [allowed, denied, changed, warned, audited, differing, unproven]
    }

    fn is_reached(&self) -> bool {
        self.counts() != [0; 7]
    }

    fn add(&mut self, effect: Effect) {
        *match effect {
            Effect::Allowed => &mut self.allowed,
            Effect::Denied => &mut self.denied,
            Effect::Changed => &mut self.changed,
            Effect::Warned => &mut self.warned,
            Effect::Audited => &mut self.audited,
            Effect::Differs => &mut self.differing,
            Effect::Unproven => &mut self.unproven,
        } += 1;
    }
}

impl Report {
    pub fn new(routes: &Routes, keeps_reviews: bool) -> Self {
        let admitting = routes.policies().filter(|policy| policy.spec.phase != Phase::Convert);
        Self {
            agreeing: 0,
            differing: Vec::new(),
            unproven: 0,
            doubts: BTreeMap::new(),
            policies: admitting.map(|it| (it.name.to_string(), Tally::default())).collect(),
            has_called_the_peer: false,
            keeps_reviews,
            problems: routes.broken_resources.to_vec(),
        }
    }

    pub fn add(&mut self, place: Place, comparison: Comparison) {
        let Comparison { effects, differences, doubt, has_called_the_peer, review } = comparison;
        self.has_called_the_peer |= has_called_the_peer;
        // The peer may deny by a policy that did not match here, or that Tollgate does not have.
        let named = differences.iter().filter_map(|difference| difference.policy.as_deref());
        let mut by_policy: BTreeMap<_, _> = named.map(|name| (name, Effect::Differs)).collect();
        by_policy.extend(effects.iter().map(|(name, effect)| (&**name, *effect)));
        for (name, effect) in by_policy {
            self.policies.entry(name.to_owned()).or_default().add(effect);
        }
        if !differences.is_empty() {
            let review = review.filter(|_| self.keeps_reviews).and_then(|it| json::tree(&it).ok());
            self.differing.push(Differing {
                place,
                differences,
                review: review.unwrap_or_default(),
            });
        } else if let Some(doubt) = doubt {
            self.doubt(place, doubt);
        } else {
            self.agreeing += 1;
        }
    }

    fn doubt(&mut self, first: Place, Doubt { cause, detail }: Doubt) {
        self.unproven += 1;
        let reasons = self.doubts.entry(cause).or_default();
        let same = reasons.iter().position(|reason| reason.detail == detail);
        match same.or((reasons.len() == MAX_REASONS).then_some(0)) {
            Some(index) => reasons[index].count += 1,
            None => reasons.push(Reason { cause, detail, count: 1, first }),
        }
    }

    pub fn inputs(&self) -> usize {
        self.agreeing + self.differing.len() + self.unproven
    }

    pub fn has_differences(&self) -> bool {
        !self.differing.is_empty()
    }

    /// A peer that does not answer is sent no more.
    pub fn is_stopped(&self) -> bool {
        self.doubts.contains_key(&Cause::Unreachable)
    }

    /// Why the run shows neither that all inputs agree nor which of them differ.
    pub fn shortfall(&self) -> Option<String> {
        if let Some(reason) = self.doubts.get(&Cause::Unreachable).and_then(|all| all.first()) {
            Some(format!("the comparison has stopped at the peer's {}", reason.detail))
        } else if !self.problems.is_empty() {
            Some(format!("the comparison is incomplete:\n{}", self.problems.join("\n")))
        } else if self.has_differences() {
            None
        } else if self.unproven > 0 {
            Some(format!("{} of {} inputs prove no agreement", self.unproven, self.inputs()))
        } else if !self.policies.values().any(Tally::is_reached) {
            Some("no policy matches any input, so the comparison shows nothing".into())
        } else if !self.has_called_the_peer {
            Some("none of the peer's webhooks selects any input, so it was never called".into())
        } else {
            None
        }
    }

    fn names(&self, is_wanted: impl Fn(&Tally) -> bool) -> Vec<&str> {
        self.policies
            .iter()
            .filter(|(_, tally)| is_wanted(tally))
            .map(|(name, _)| &**name)
            .collect()
    }

    fn unreached(&self) -> Vec<&str> {
        self.names(|tally| !tally.is_reached())
    }

    pub fn to_json(&self) -> Value {
        let reached = self.policies.iter().filter(|(_, tally)| tally.is_reached());
        json!({
            "agrees": !self.has_differences() && self.shortfall().is_none(),
            "inputs": {
                "agreeing": self.agreeing,
                "differing": self.differing.len(),
                "unproven": self.unproven,
            },
            "policies": BTreeMap::from_iter(reached),
            "unreached": self.unreached(),
            "differing": self.differing,
            "unproven": Vec::from_iter(self.doubts.values().flatten()),
            "problems": self.problems,
        })
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        for Differing { place, differences, .. } in &self.differing {
            writeln!(out, "{BAD}differs{BAD:#}  {}", place.title())?;
            for Difference { kind, policy, detail } in differences {
                let policy = policy.as_ref().map(|name| plain(name) + ": ").unwrap_or_default();
                writeln!(out, "  {policy}{}: {}", kind.words(), block(detail, "  "))?;
            }
        }
        for Reason { detail, count, first, .. } in self.doubts.values().flatten() {
            let others =
                if *count > 1 { format!(", and {} more", count - 1) } else { String::new() };
            writeln!(out, "{NOTE}unproven{NOTE:#} {}{others}", first.title())?;
            writeln!(out, "  {}", block(detail, "  "))?;
        }
        if self.agreeing < self.inputs() {
            writeln!(out)?;
        }
        self.write_policies(out)?;
        let colour = if self.agreeing == self.inputs() { GOOD } else { BAD };
        writeln!(
            out,
            "{colour}{} of {} inputs agree{colour:#}, {} differing, {} unproven",
            self.agreeing,
            self.inputs(),
            self.differing.len(),
            self.unproven
        )
    }

    fn write_policies(&self, out: &mut dyn Write) -> io::Result<()> {
        let reached = self.policies.iter().filter(|(_, tally)| tally.is_reached());
        let rows: Vec<_> = reached.map(|(name, tally)| (plain(name), tally.counts())).collect();
        if let Some(longest) = rows.iter().map(|(name, _)| name.chars().count()).max() {
            let width = longest.max("POLICY".len());
            writeln!(out, "{DIM}{:width$}  {}{DIM:#}", "POLICY", Tally::HEADINGS.join("  "))?;
            for (name, counts) in rows {
                write!(out, "{name:width$}")?;
                for (heading, count) in Tally::HEADINGS.iter().zip(counts) {
                    write!(out, "  {count:>0$}", heading.len())?;
                }
                writeln!(out)?;
            }
            writeln!(out)?;
        }
        let audited = self.names(|tally| tally.audited > 0);
        for (words, names) in [
            ("No input reached", self.unreached()),
            ("No answer shows an audit, so these objections were not compared", audited),
        ] {
            if !names.is_empty() {
                writeln!(out, "{NOTE}{words}:{NOTE:#} {}", plain(&names.join(", ")))?;
            }
        }
        Ok(())
    }
}
