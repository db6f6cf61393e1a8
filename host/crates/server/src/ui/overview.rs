//! The top of the status page says what it shows, whether all is well, and what is not.

use super::html::{cell, element, fact, paragraphs, second, table};
use super::view::{Health, Scope, View};

/// More would push the rest of the page out of sight.
const MAX_NOTICES: usize = 10;

pub fn render(view: &View) -> String {
    let time = second(view.time);
    let scope = match &view.scope {
        Scope::Cluster => format!("All replicas and all namespaces, as of {time}."),
        Scope::Namespace(name) => format!("All replicas, in the namespace {name}, as of {time}."),
        Scope::Replica(name) if name.is_empty() => {
            format!("This page shows one replica, since it started, as of {time}.")
        }
        Scope::Replica(name) => format!(
            "This page shows one replica, {name}, since it started, as of {time}. Run tollgate ui \
             to see them all."
        ),
    };
    let (class, state) = match view.health {
        Health::Ready => ("state good", "Ready"),
        Health::Degraded => ("state warn", "Degraded"),
        Health::Paused => ("state bad", "Paused"),
        Health::NotReady => ("state bad", "Not ready"),
        Health::Unknown => ("state none", "Not known"),
    };
    let facts = view.facts.iter().map(|(name, class, value)| fact(name, class, value));
    let (notices, more) = view.notices.split_at(view.notices.len().min(MAX_NOTICES));
    let more = (!more.is_empty()).then(|| format!("{} more are in tollgate status.", more.len()));
    format!(
        "{}<dl>{}{}</dl>{}{}{}",
        element("p", "scope", scope),
        fact("State", class, state),
        facts.collect::<String>(),
        paragraphs("error", &view.problems),
        paragraphs("notice", notices),
        paragraphs("notice", more.as_slice()),
    )
}

pub fn replicas(view: &View) -> String {
    const NAMED: usize = 5;
    if view.replicas.is_empty() {
        return String::new();
    }
    let rows = view.replicas.iter().map(|replica| {
        let differing = &replica.differs_in;
        let is_serving = replica.stage == tollgate_plan::Stage::Serving;
        [
            cell("name", &replica.name).with_detail(if replica.leads { "leader" } else { "" }),
            match replica.is_cut_off {
                true => cell("bad", "cut off"),
                false => cell(if is_serving { "" } else { "warn" }, replica.stage),
            },
            match differing.len() {
                0 => cell("good", "The same"),
                count => cell("warn", format!("Differs in {count}"))
                    .with_detail(differing[..count.min(NAMED)].join(", ")),
            },
        ]
    });
    element("h2", "", "Replicas")
        + &table(&[("Replica", ""), ("Stage", "short"), ("Policies", "")], rows)
}
