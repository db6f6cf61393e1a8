//! Policies, and a replica whose surroundings a test sets by hand.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, from_value, json};
use tollgate_api::config::{Phase, PolicyDocument, team_of};
use tollgate_api::digest::Digest;
use tollgate_plan::{
    Announcement, Calls, Cause, Choice, Endpoint, Entry, Failure, Fallback, Layout, Neighbours,
    Origin, Plan, Planner, Registration, Role, Roster, Selection, Setup, Style, Surroundings,
    TestResults, Unit, Version, View, Webhooks, choose,
};

pub type Versions<'a> = &'a [&'a Arc<Version>];

pub const NOTHING: [&str; 0] = [];

pub fn rule(group: &str, resource: &str) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "operations": ["CREATE"]})
}

/// A validator of pods, but for the fields of `spec` that are given.
pub fn policy(name: &str, fields: Value) -> Arc<Version> {
    let mut spec = json!({"module": "std:check", "rules": [rule("", "pods")]});
    if let Some(team) = team_of(name) {
        spec["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": team}});
    }
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let document = PolicyDocument { name: name.into(), spec: from_value(spec).unwrap() };
    Version::new(document, &[], [Some(Digest::of("")), None])
}

pub fn plain(name: &str) -> Arc<Version> {
    policy(name, json!({}))
}

/// A validator with a path of its own.
pub fn at(name: &str, path: &str) -> Arc<Version> {
    policy(name, json!({"path": path}))
}

pub fn mutator_at(name: &str, path: &str) -> Arc<Version> {
    policy(name, json!({"phase": "mutate", "path": path}))
}

/// Another revision of the same policy.
pub fn edited(version: &Version, number: usize) -> Arc<Version> {
    let mut document = version.document();
    document.spec.settings = number.into();
    Version::new(document, &[], version.modules)
}

pub fn unavailable(version: &Version) -> Arc<Version> {
    Version::unavailable(version.document(), &version.rules)
}

pub fn layout(versions: Versions) -> Layout {
    Layout::new(versions.iter().copied().cloned()).unwrap()
}

pub fn entries(versions: Versions) -> Vec<Entry> {
    layout(versions).entries(Style::Shared)
}

pub fn registration() -> Registration {
    Registration {
        name: "tollgate".into(),
        endpoint: Endpoint::Service("tollgate/tollgate".parse().unwrap()),
        ca_bundle: None,
        include_kube_system: false,
    }
}

pub fn file(name: &str, versions: Versions) -> Unit {
    Unit {
        origin: Origin::Source { source: 0, name: name.into() },
        versions: versions.iter().copied().cloned().collect(),
        gated_off: Vec::new(),
        tests: Vec::new(),
        failure: None,
        from_copies: Vec::new(),
        fallback: Fallback::Running,
    }
}

pub fn resource(version: &Arc<Version>) -> Unit {
    Unit {
        origin: Origin::Resource { name: version.name.clone(), uid: "".into() },
        fallback: Fallback::LastGood { version: None, is_current: false, mode: None },
        ..file("", &[version])
    }
}

pub fn failing(unit: Unit, cause: Cause) -> Unit {
    Unit { failure: Some(Failure::new(format!("it is {cause:?}"), cause)), ..unit }
}

/// A test fails on any version whose settings are `"bad"`.
pub fn select(serving: &Selection, units: &[Unit], is_starting: bool) -> Selection {
    let mut results = TestResults::default();
    for _ in 0..20 {
        let runs = match choose(serving, units, &results, is_starting) {
            Choice::Made(selection) => return *selection,
            Choice::NeedsTests(runs) => runs,
        };
        for run in runs {
            let fails = run.versions.iter().any(|version| version.spec.settings == "bad");
            results.record(&run, fails.then(|| Failure::invalid(format!("{} fails", run.test))));
        }
    }
    panic!("it asks for tests without end");
}

/// What a serving replica with these policies announces.
pub fn peer(versions: Versions) -> Announcement {
    Replica::serving(versions).plan.announcement
}

pub struct Replica {
    planner: Planner,
    selection: Arc<Selection>,
    pub neighbours: Neighbours,
    pub calls: Calls,
    pub without_lookups: BTreeMap<Arc<str>, String>,
    pub now: Duration,
    pub plan: Plan,
}

impl Replica {
    /// It sees no peer and no entry, and has not planned yet.
    pub fn new() -> Self {
        let webhooks = Webhooks::Registered(View::Seen(Vec::new()));
        Self {
            planner: Planner::new(Setup {
                basis: "basis".into(),
                registration: Some(registration()),
            }),
            selection: Arc::default(),
            neighbours: Neighbours { webhooks, ..Neighbours::none() },
            calls: Calls::new(),
            without_lookups: BTreeMap::new(),
            now: Duration::from_secs(1000),
            plan: Plan::default(),
        }
    }

    /// A lone replica on which these policies are live.
    pub fn serving(versions: Versions) -> Self {
        let mut replica = Self::new();
        replica.load(versions);
        replica.store(entries(versions));
        replica.wait(10.0);
        replica
    }

    pub fn load(&mut self, versions: Versions) {
        self.load_units(&[file("policies", versions)]);
    }

    pub fn load_units(&mut self, units: &[Unit]) {
        let is_starting = self.plan.routes.is_empty() || self.plan.obstacle.is_some();
        self.selection = select(&self.selection, units, is_starting).into();
        self.wait(0.0);
    }

    /// Sets the stored entries, for the next step to see.
    pub fn set_entries(&mut self, entries: Vec<Entry>) {
        self.neighbours.webhooks = Webhooks::Registered(View::Seen(entries));
    }

    pub fn set_peers(&mut self, peers: &[Announcement]) {
        self.neighbours.peers = View::Seen(roster(peers));
    }

    pub fn store(&mut self, entries: Vec<Entry>) {
        self.set_entries(entries);
        self.wait(0.0);
    }

    pub fn see(&mut self, peers: &[Announcement]) {
        self.set_peers(peers);
        self.wait(0.0);
    }

    pub fn call(&mut self, path: &str) {
        self.calls.insert(path.into(), self.now);
        self.wait(0.0);
    }

    /// Lets this many seconds pass, and then plans.
    pub fn wait(&mut self, seconds: f64) {
        self.now += Duration::from_secs_f64(seconds);
        let around = Surroundings {
            neighbours: &self.neighbours,
            calls: &self.calls,
            without_lookups: &self.without_lookups,
            now: self.now,
        };
        self.plan = self.planner.step(&self.selection, &around);
    }

    /// Does what the leader would, in both phases.
    pub fn lead(&mut self) {
        let Webhooks::Registered(View::Seen(stored)) = &self.neighbours.webhooks else { panic!() };
        let written = [Phase::Validate, Phase::Mutate].map(|phase| {
            let stored: Vec<_> = stored.iter().filter(|it| it.phase == phase).cloned().collect();
            let peers = self.neighbours.peers.seen().unwrap();
            tollgate_plan::register(&self.plan, peers, phase, &stored, &BTreeMap::new())
        });
        self.store(written.concat());
    }

    pub fn stored_paths(&self) -> Vec<String> {
        let Webhooks::Registered(View::Seen(stored)) = &self.neighbours.webhooks else { panic!() };
        stored.iter().map(|entry| entry.path.clone()).collect()
    }

    /// The names that judge on a path, each with `?` if it may not patch, `~` if it is otherwise old,
    /// and its mode if it does not enforce.
    pub fn on(&self, path: &str) -> Vec<String> {
        let members = self.plan.routes[path].chains.values().flatten();
        let names = members.map(|member| {
            let mark = match member.role {
                Role::Current => "",
                Role::Retiring => "~",
                Role::Superseded => "?",
            };
            let mode = Some(member.version.spec.mode).filter(|_| !member.version.enforces());
            let mode = mode.map(|mode| format!(" {mode}")).unwrap_or_default();
            format!("{}{mark}{mode}", member.version.name)
        });
        names.collect()
    }

    pub fn state(&self, name: &str) -> String {
        self.plan.progress[name].to_string()
    }

    pub fn obstacle(&self) -> &str {
        self.plan.obstacle.as_deref().unwrap_or("none")
    }
}

/// They are named `pod-0` and so on.
pub fn roster(peers: &[Announcement]) -> Roster {
    peers.iter().enumerate().map(|(at, peer)| (format!("pod-{at}"), peer.clone())).collect()
}
