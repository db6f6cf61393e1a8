//! This module makes a replica's view from its own memory and its peers' announcements.
//!
//! Anyone who can reach the pod can read the page. So it quotes no setting, and shows requests only
//! under `--expose-decisions`.

use std::collections::{BTreeSet, HashMap, HashSet};

use tollgate_cluster::controller::REPLICA_HEALTH_PART;
use tollgate_cluster::installation::{Installation, Replica};
use tollgate_cluster::summary::{State, Summary};
use tollgate_engine::activity;
use tollgate_engine::policy::Policy;
use tollgate_engine::serving::Catalog;
use tollgate_plan::Progress;

use super::html::second;
use super::view::{Health, PolicyLine, Scope, Standing, View};
use crate::problems;
use crate::state::Server;

pub fn view(server: &Server) -> View {
    let options = &server.options;
    let catalog = server.catalog.borrow().clone();
    let time = activity::now();
    let parts = problems::by_part(server);
    let is_cut_off = parts.get(REPLICA_HEALTH_PART).is_some_and(|errors| !errors.is_empty());
    let (installation, mut problems) = installation(server, &catalog, is_cut_off);
    let summary = Summary::of(&installation, time);
    let readiness = server.health.readiness();
    problems.extend(parts.into_values().flatten());
    problems.extend(readiness.checks.into_iter().filter_map(|(_, failure)| failure));
    problems.extend(summary.problems.iter().cloned());
    let policies = policies(&catalog, &summary, &problems);
    let (incidents, pushed_out) = options.incidents.all();
    let shadows = catalog.loaded.policies.iter().filter_map(|policy| {
        Some((policy.name.to_string(), options.shadows.report(policy, options.expose_decisions)?))
    });
    let pushed_out = (pushed_out > 0)
        .then(|| format!("{pushed_out} earlier ones have been pushed out of this replica's list."));
    let is_paused = !catalog.plan.paused.is_empty();
    View {
        time,
        scope: Scope::Replica(options.pod.clone()),
        health: match Health::of(&summary, readiness.ready, !problems.is_empty()) {
            Health::Degraded if is_paused => Health::Paused,
            health => health,
        },
        facts: facts(server, is_cut_off),
        problems: problems.into_iter().collect(),
        notices: summary.team_problems.into_iter().collect(),
        replicas: if options.leader.is_some() { summary.replicas } else { Vec::new() },
        policies,
        incidents,
        unlisted: pushed_out.into_iter().collect(),
        shows_requests: options.expose_decisions,
        shadows: shadows.collect(),
        ..View::default()
    }
}

/// The installation as `tollgate status` would find it, less all that may quote a setting. Also
/// returns what stands in for its peers' messages.
fn installation(
    server: &Server,
    catalog: &Catalog,
    is_cut_off: bool,
) -> (Installation, BTreeSet<String>) {
    let options = &server.options;
    let mut own = Replica::announcing(&options.pod, catalog);
    own.announcement.is_cut_off = is_cut_off;
    let neighbours = options.neighbours.borrow().clone();
    let peers = neighbours.peers.seen().into_iter().flatten();
    let peers = peers.map(|(pod, announcement)| Replica::read(pod.clone(), announcement.clone()));
    let mut replicas: Vec<_> = peers.collect();
    let failing = replicas.iter().filter(|peer| {
        peer.report.problems.iter().any(|problem| !own.report.problems.contains(problem))
    });
    let problems = failing
        .map(|peer| format!("replica {} cannot load something; see its /health", peer.pod))
        .collect();
    replicas.push(own);
    replicas.sort_by(|a, b| a.pod.cmp(&b.pod));
    replicas.iter_mut().for_each(|replica| replica.report.forget_messages());
    let leader = match &options.leader {
        Some(leader) => leader.borrow().clone(),
        None => Some(options.pod.clone()),
    };
    (Installation { leader, replicas, ..Installation::default() }, problems)
}

fn facts(server: &Server, is_cut_off: bool) -> Vec<(&'static str, &'static str, String)> {
    let leader = match &server.options.leader {
        None => "No election".into(),
        Some(_) if is_cut_off => "Not known".into(),
        Some(leader) => leader.borrow().clone().unwrap_or("None at present".into()),
    };
    let (class, certificate) = match server.tls.identity() {
        Some(it) if it.is_expired() => ("bad", format!("Expired {}", second(it.not_after))),
        Some(it) => ("", format!("Expires {}", second(it.not_after))),
        None => ("bad", "None yet".to_owned()),
    };
    vec![
        ("Leader", "", leader),
        ("Certificate", class, certificate),
        ("Version", "", env!("CARGO_PKG_VERSION").into()),
    ]
}

/// An announcement has no room for every policy, so this replica's own come from its catalog.
fn policies(catalog: &Catalog, all: &Summary, problems: &BTreeSet<String>) -> Vec<PolicyLine> {
    let key = |line: &PolicyLine| (line.name.clone(), line.revision.clone());
    let mut lines = PolicyLine::all_of(all);
    let listed: HashSet<_> = lines.iter().map(key).collect();
    let alone = Installation { replicas: vec![Replica::in_full(catalog)], ..Default::default() };
    let own = PolicyLine::all_of(&Summary::of(&alone, activity::now()));
    lines.extend(own.into_iter().filter(|line| !listed.contains(&key(line))));

    let errors = &catalog.plan.selection.errors;
    let mut sharing = HashMap::<&str, usize>::new();
    errors.values().for_each(|error| *sharing.entry(error).or_default() += 1);
    let loaded = catalog.loaded.policies.iter();
    let loaded: HashMap<_, _> = loaded.map(|it| ((&*it.name, &*it.revision), it)).collect();
    for line in &mut lines {
        if let Some(policy) = loaded.get(&(line.name.as_str(), line.revision.as_str())) {
            add_own_facts(line, policy, catalog);
        }
        // One mistake holds up a whole file, and is told once, among the problems.
        let is_told = |error: &&String| sharing[error.as_str()] > 1 && problems.contains(*error);
        let error = errors.get(line.name.as_str()).filter(|error| !is_told(error));
        if let Some(error) = error.filter(|_| line.standing != Standing::Retiring) {
            line.detail += &format!(": {error}");
        }
    }
    lines
}

fn add_own_facts(line: &mut PolicyLine, policy: &Policy, catalog: &Catalog) {
    line.activity = policy.tally().map(|tally| tally.total());
    line.mean_time = policy.tally().and_then(|tally| tally.mean_time());
    if let Some(module) = policy.module() {
        let version = module.metadata.version.as_deref().unwrap_or_default();
        line.module = format!("module {version} {}", module.digest.short());
    }
    let progress = &catalog.plan.progress[&policy.name];
    let is_live = line.standing == Standing::Served(State::Live);
    if let Err(error) = policy.check_lookups() {
        line.standing = line.standing.min(Standing::Served(State::Broken));
        line.detail = error.to_string();
    } else if is_live && !matches!(progress, Progress::Live | Progress::Uncalled) {
        line.standing = Standing::Served(State::Waiting);
        line.detail = progress.to_string();
    }
}
