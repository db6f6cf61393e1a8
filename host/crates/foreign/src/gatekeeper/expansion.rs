//! This module reads Gatekeeper's ExpansionTemplates, and finds which of them lead to a kind.
//!
//! A Constraint gets a Policy of its own for each template that generates a kind which it matches.
//! That Policy is sent the workloads, and can have the template's enforcement action as its mode.

use serde::Deserialize;
use tollgate_api::config::{ApplyTo, ExpansionTemplate, GroupVersionKind};

use super::constraint::Action;
use crate::{Input, Reason, fields};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Spec {
    apply_to: Vec<ApplyTo>,
    template_source: String,
    #[serde(rename = "generatedGVK")]
    generated: GroupVersionKind,
    enforcement_action: Option<Override>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected deny, warn or dryrun")]
enum Override {
    Action(Action),
    None(Empty),
}

#[derive(Deserialize)]
enum Empty {
    #[serde(rename = "")]
    Text,
}

pub struct Expander {
    /// With no mutators yet.
    pub template: ExpansionTemplate,
    /// It replaces a Constraint's own for what this generates.
    pub action: Option<Action>,
}

/// The templates that Gatekeeper would use, in order of name.
pub struct Expanders {
    usable: Vec<Expander>,
    /// The names of those that lead back to themselves.
    in_a_cycle: Vec<String>,
}

pub fn is_one(input: &Input) -> bool {
    input.group() == "expansion.gatekeeper.sh" && input.kind() == "ExpansionTemplate"
}

impl Expander {
    fn of(input: &Input) -> Result<Self, Reason> {
        let Spec { apply_to, template_source, generated, enforcement_action } =
            fields::spec(input)?;
        let action = match enforcement_action {
            Some(Override::Action(action)) => Some(action),
            Some(Override::None(Empty::Text)) | None => None,
        };
        let name = input.name().to_owned();
        let is_empty =
            |it: &ApplyTo| [&it.groups, &it.versions, &it.kinds].iter().any(|it| it.is_empty());
        let faults = [
            (!(1..64).contains(&name.len()), "metadata.name must have from 1 to 63 characters"),
            (template_source.is_empty(), "spec.templateSource must name a field"),
            (generated.kind.is_empty(), "spec.generatedGVK must name a kind"),
            (apply_to.iter().all(is_empty), "spec.applyTo must name groups, versions and kinds"),
            (action == Some(Action::Scoped), "spec.enforcementAction is deny, warn or dryrun"),
        ];
        if let Some((_, why)) = faults.into_iter().find(|(is_there, _)| *is_there) {
            return Err(Reason::Invalid(why.into()));
        }
        let mutators = Vec::new();
        let template = ExpansionTemplate { name, apply_to, template_source, generated, mutators };
        Ok(Self { template, action })
    }

    fn feeds(&self, other: &Self) -> bool {
        other.template.applies_to(&self.template.generated)
    }
}

impl Expanders {
    /// A document that is refused is left out, and reported in its turn.
    pub fn of(inputs: &[Input]) -> Self {
        let read = inputs.iter().filter(|it| is_one(it)).filter_map(|it| Expander::of(it).ok());
        let mut all: Vec<_> = read.collect();
        all.sort_by(|a, b| a.template.name.cmp(&b.template.name));
        all.dedup_by(|a, b| a.template == b.template && a.action == b.action);
        let is_in_a_cycle =
            |one: &&Expander| leading_to(one, &all).iter().any(|earlier| one.feeds(earlier));
        let in_a_cycle: Vec<_> =
            all.iter().filter(is_in_a_cycle).map(|it| it.template.name.clone()).collect();
        all.retain(|it| !in_a_cycle.contains(&it.template.name));
        Self { usable: all, in_a_cycle }
    }

    pub fn check(&self, input: &Input) -> Result<(), Reason> {
        let name = Expander::of(input)?.template.name;
        if self.in_a_cycle.contains(&name) {
            return Err(Reason::Invalid("what it generates leads back to it".into()));
        } else if self.usable.iter().filter(|it| it.template.name == name).count() > 1 {
            return Err(Reason::Invalid("another ExpansionTemplate has its name".into()));
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Expander> {
        self.usable.iter()
    }

    /// The templates that lead to `last`, each before those that it feeds, and then `last`.
    pub fn path_to<'a>(&'a self, last: &'a Expander) -> Vec<&'a Expander> {
        let mut path = leading_to(last, &self.usable);
        // With no cycle, a template has more that lead to it than any one that feeds it.
        path.sort_by_cached_key(|it| leading_to(it, &self.usable).len());
        path
    }
}

/// `last` and all that feed it, at any remove.
fn leading_to<'a>(last: &'a Expander, all: &'a [Expander]) -> Vec<&'a Expander> {
    let mut found = vec![last];
    let mut visited = 0;
    while let Some(&later) = found.get(visited) {
        visited += 1;
        for earlier in all.iter().filter(|it| it.feeds(later)) {
            if !found.iter().any(|it| std::ptr::eq(*it, earlier)) {
                found.push(earlier);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn template(name: &str, from: &[&str], to: &str) -> Input {
        let document = json!({
            "apiVersion": "expansion.gatekeeper.sh/v1beta1",
            "kind": "ExpansionTemplate",
            "metadata": {"name": name},
            "spec": {
                "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": from}],
                "templateSource": "spec.template",
                "generatedGVK": {"version": "v1", "kind": to},
            },
        });
        Input::new(1, document)
    }

    #[test]
    fn a_path_has_each_template_before_those_that_it_feeds_and_none_of_a_cycle() {
        let inputs = [
            template("a", &["Job", "Cron"], "Pod"),
            template("b", &["Cron"], "Job"),
            template("c", &["Fleet"], "Cron"),
            template("unrelated", &["Job"], "Other"),
            template("own", &["Loop"], "Loop"),
            template("there", &["Here"], "Fleet2"),
            template("back", &["Fleet2"], "Here"),
        ];
        let expanders = Expanders::of(&inputs);
        let path = expanders.path_to(expanders.iter().next().unwrap());
        assert_eq!(Vec::from_iter(path.iter().map(|it| &it.template.name)), ["c", "b", "a"]);
        let refused = inputs.iter().filter(|it| expanders.check(it).is_err()).map(Input::name);
        assert_eq!(Vec::from_iter(refused), ["own", "there", "back"]);
    }
}
