//! The top of the status page says whether all is well, what is not, and which replicas differ.

use std::collections::BTreeSet;

use tollgate_engine::serving::Catalog;
use tollgate_plan::{Announcement, Stage};

use super::html::{cell, element, fact, second, table};
use crate::problems;
use crate::state::Server;

const DIFFERENCES_NAMED: usize = 5;

pub fn render(server: &Server, catalog: &Catalog) -> String {
    let readiness = server.health.readiness();
    let unready = readiness.checks.into_iter().filter_map(|(_, failure)| failure);
    let problems: Vec<_> =
        problems::by_part(server).into_values().flatten().chain(unready).collect();
    let (class, state) = match () {
        () if !readiness.ready => ("state bad", "Not ready"),
        () if !catalog.plan.paused.is_empty() => ("state bad", "Paused"),
        () if !problems.is_empty() => ("state warn", "Degraded"),
        () => ("state good", "Ready"),
    };
    let (certificate_class, certificate) = match server.tls.identity() {
        Some(identity) if identity.is_expired() => {
            ("bad", format!("Expired {}", second(identity.not_after)))
        }
        Some(identity) => ("", format!("Expires {}", second(identity.not_after))),
        None => ("bad", "None yet".to_owned()),
    };
    let leader = server.options.leader.as_ref().map(|leader| leader.borrow().clone());
    let facts = [
        fact("State", class, state),
        fact(
            "Leader",
            "",
            leader
                .clone()
                .map_or("No election".into(), |it| it.unwrap_or("None at present".into())),
        ),
        fact("Certificate", certificate_class, certificate),
        fact("Version", "", env!("CARGO_PKG_VERSION")),
    ];
    let problems: String = problems.iter().map(|problem| element("p", "error", problem)).collect();
    let replicas =
        leader.map(|leader| replicas(server, &catalog.plan.announcement, leader.as_deref()));
    format!("<dl>{}</dl>{problems}{}", facts.concat(), replicas.unwrap_or_default())
}

fn replicas(server: &Server, own: &Announcement, leader: Option<&str>) -> String {
    let pod = &server.options.pod;
    let neighbours = server.options.neighbours.borrow().clone();
    let all = [(pod, own)].into_iter().chain(neighbours.peers.seen().into_iter().flatten());
    let rows = all.map(|(name, replica)| {
        let role = if leader == Some(name) { "leader" } else { "" };
        let names: BTreeSet<_> = own.policies.keys().chain(replica.policies.keys()).collect();
        let differing =
            names.into_iter().filter(|it| own.policies.get(*it) != replica.policies.get(*it));
        let differing: Vec<_> = differing.map(String::as_str).collect();
        [
            cell("name", name).with_detail(role),
            cell(if replica.stage == Stage::Serving { "" } else { "warn" }, replica.stage),
            match differing.len() {
                _ if name == pod => cell("none", "This replica"),
                0 => cell("good", "The same"),
                count => cell("warn", format!("Differs in {count}"))
                    .with_detail(differing[..count.min(DIFFERENCES_NAMED)].join(", ")),
            },
        ]
    });
    element("h2", "", "Replicas")
        + &table([("Replica", ""), ("Stage", "short"), ("Policies", "")], rows)
}
