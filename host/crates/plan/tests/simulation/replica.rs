//! One pod and the server in it: what it has seen so far, and the planner that it steps.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::Phase;
use tollgate_plan::{
    Announcement, Calls, Cause, Endpoint, Entry, Neighbours, Plan, Planner, Registration, Roster,
    Selection, Setup, Stage, Surroundings, Version, View, Webhooks,
};

use crate::loader::{Loader, Resources};
use crate::policy::{Policy, label};
use crate::stage;
use crate::traffic::Answers;
use crate::wanted::Files;

/// A state of something that is watched. Of two, the one with the higher revision is the later.
#[derive(Default)]
pub struct Seen<T> {
    pub revision: u64,
    pub value: Rc<T>,
}

/// What outlives a restart of the container.
pub struct Pod {
    pub name: String,
    pub release: u32,
    pub stage: Option<stage::Stage>,
    pub files: Seen<Files>,
    pub modules: BTreeSet<String>,
    pub server: Option<Server>,
    /// Whether the server exits at the start, for a broken file.
    pub is_crash_looping: bool,
}

pub struct Server {
    planner: Planner,
    pub started_at: Duration,
    pub resources: Seen<Resources>,
    pub leases: Seen<Roster>,
    /// The validating configuration, then the mutating one.
    pub entries: [Seen<Vec<Entry>>; 2],
    pub paused: Seen<Option<Phase>>,
    /// When it was last cut off from the API server.
    pub cut_off: Range<Duration>,
    pub calls: Calls,
    pub selection: Arc<Selection>,
    /// The last good version of each followed resource.
    pub remembered: BTreeMap<String, Policy>,
    pub plan: Plan,
    pub answers: Answers,
    pub ready_since: Option<Duration>,
    pub is_draining: bool,
    /// Each set of versions that it has served, with when it began to.
    pub history: Vec<(Duration, Vec<Arc<Version>>)>,
    /// The one tick that is still meant to happen.
    pub next_tick: Duration,
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self { revision: self.revision, value: self.value.clone() }
    }
}

impl<T> Seen<T> {
    pub fn write(&mut self, value: T) {
        *self = Self { revision: self.revision + 1, value: value.into() };
    }

    /// False if it has been overtaken by a later state.
    pub fn catch_up(&mut self, news: Self) -> bool {
        let is_later = news.revision > self.revision;
        if is_later {
            *self = news;
        }
        is_later
    }
}

pub fn registration() -> Registration {
    Registration {
        name: "tollgate".into(),
        endpoint: Endpoint::Service("tollgate/tollgate".parse().unwrap()),
        ca_bundle: None,
        include_kube_system: false,
    }
}

impl Pod {
    pub fn start(&mut self, resources: Seen<Resources>, is_by_hand: bool, now: Duration) {
        let identity = Setup {
            basis: format!("release {}", self.release),
            registration: (!is_by_hand).then(registration),
        };
        self.server = Some(Server {
            planner: Planner::new(identity),
            started_at: now,
            resources,
            leases: Seen::default(),
            entries: Default::default(),
            paused: Seen::default(),
            cut_off: Range::default(),
            calls: Calls::new(),
            selection: Arc::default(),
            remembered: BTreeMap::new(),
            plan: Plan::default(),
            answers: Answers::default(),
            ready_since: None,
            is_draining: false,
            history: Vec::new(),
            next_tick: now,
        });
    }

    /// Returns the modules that it has asked the registry for.
    pub fn load(&mut self, is_registry_up: bool) -> BTreeSet<String> {
        let Some(server) = &mut self.server else { return BTreeSet::new() };
        let is_first = server.history.is_empty();
        let mut loader = Loader {
            modules: &mut self.modules,
            is_registry_up,
            waits: is_first,
            requested: BTreeSet::new(),
            stage: self.stage,
            remembered: &mut server.remembered,
        };
        let is_starting = server.ready_since.is_none();
        let resources = &server.resources.value;
        let selection = loader.select(&self.files.value, resources, &server.selection, is_starting);
        let requested = loader.requested;
        let mut failures = selection.failures.iter();
        self.is_crash_looping = is_first
            && failures.any(|(origin, why)| !origin.is_resource() && why.cause == Cause::Invalid);
        server.selection = selection.into();
        if self.is_crash_looping {
            self.server = None;
        }
        requested
    }

    /// Returns whether the plan has changed.
    pub fn step(&mut self, is_by_hand: bool, now: Duration) -> bool {
        let Some(server) = &mut self.server else { return false };
        let around = Surroundings {
            neighbours: &server.neighbours(&self.name, is_by_hand),
            calls: &server.calls,
            without_lookups: &BTreeMap::new(),
            now: now - server.started_at,
        };
        let plan = server.planner.step(&server.selection, &around);
        if plan == server.plan {
            return false;
        }
        if plan.routes != server.plan.routes {
            server.answers = Answers::of(&plan.routes);
        }
        if !Arc::ptr_eq(&plan.selection, &server.plan.selection) {
            let mut served: Vec<_> = plan.selection.versions.values().flatten().cloned().collect();
            served.sort_by_key(|version| version.name.clone());
            server.history.push((now, served));
        }
        if plan.obstacle.is_none() {
            server.ready_since.get_or_insert(now);
        }
        server.plan = plan;
        true
    }
}

impl Server {
    pub fn announcement(&self) -> Announcement {
        let mut announcement = self.plan.announcement.clone();
        if self.is_draining && announcement.counts() {
            announcement.stage = Stage::Draining;
        }
        announcement
    }

    /// None until the Leases have been listed.
    pub fn peers(&self, own_name: &str) -> Option<Roster> {
        let others = self.leases.value.iter().filter(|(name, _)| *name != own_name);
        let others = others.map(|(name, peer)| (name.clone(), peer.clone()));
        (self.leases.revision > 0).then(|| others.collect())
    }

    pub fn served(&self) -> &[Arc<Version>] {
        self.history.last().map_or(&[], |(_, versions)| versions)
    }

    pub fn describe(&self) -> String {
        let Plan { progress, retiring, obstacle, .. } = &self.plan;
        let current = self.plan.selection.layout.placed().map(|(each, chain)| {
            format!("{} on {} {:?}", label(each), chain.entry_path(), progress[&each.name])
        });
        let retiring = retiring.iter().map(|each| {
            format!("retiring {} on {} for {:?}", label(&each.version), each.path, each.awaited)
        });
        obstacle.iter().cloned().chain(current).chain(retiring).collect::<Vec<_>>().join("; ")
    }

    fn neighbours(&self, own_name: &str, is_by_hand: bool) -> Neighbours {
        let webhooks = if is_by_hand {
            Webhooks::ByHand
        } else if self.entries.iter().any(|seen| seen.revision == 0) {
            Webhooks::Registered(View::Awaited)
        } else {
            let entries = self.entries.iter().flat_map(|seen| seen.value.iter().cloned());
            Webhooks::Registered(View::Seen(entries.collect()))
        };
        Neighbours {
            peers: self.peers(own_name).map_or(View::Awaited, View::Seen),
            webhooks,
            paused: self.paused.value.iter().copied().collect(),
        }
    }
}
