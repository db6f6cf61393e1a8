//! Make before break: a version that leaves a path goes on judging there until what came before
//! its removal is live.
//!
//! Nothing says whether two edits belong together, as the halves of a rename do, so a retiree waits
//! for every earlier addition. The price is that an addition that is stuck also holds up removals.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::{Mode, Phase, team_of};

use crate::layout::{Chain, Layout};
use crate::reach::Reach;
use crate::selection::Selection;
use crate::surroundings::{Moment, Surroundings};
use crate::version::Version;

/// How long a path that nothing needs still answers, since someone may lag behind.
pub const FAREWELL: Duration = Duration::from_secs(60);

/// A version that judges on a path that is no longer its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Retiring {
    pub version: Arc<Version>,
    pub path: String,
    /// The policies that are not live yet. With none, it stays only while its path is called.
    pub awaited: Vec<Arc<str>>,
    /// Whether a webhook that was registered by hand still calls the path, which has been vacated.
    pub needs_registering: bool,
}

struct Retiree {
    /// Its mode is weakened for good once nothing that it waits for enforces.
    version: Arc<Version>,
    path: String,
    successors: BTreeSet<Arc<str>>,
    /// Whether it was renamed or moved, as opposed to deleted.
    has_moved: bool,
    retired_at: Moment,
    /// When it last had something to wait for.
    needed_at: Moment,
}

#[derive(Default)]
pub(crate) struct Handover {
    retirees: Vec<Retiree>,
}

/// All that a handover looks at in one step.
pub(crate) struct Scene<'a> {
    selection: &'a Selection,
    reach: &'a Reach,
    around: &'a Surroundings<'a>,
    /// The paths that are registered, or were of late.
    registered: &'a BTreeMap<String, Moment>,
    current: HashMap<&'a str, (&'a Arc<Version>, &'a Chain)>,
}

impl<'a> Scene<'a> {
    pub fn new(
        selection: &'a Selection,
        reach: &'a Reach,
        around: &'a Surroundings,
        registered: &'a BTreeMap<String, Moment>,
    ) -> Self {
        let current = selection.layout.placed().map(|placed| (&*placed.0.name, placed)).collect();
        Self { selection, reach, around, registered, current }
    }

    /// Whether what judged on `path` must wait for this policy. One call to a path meets one set of
    /// policies, so nothing waits for a policy on that same path.
    fn is_awaited(&self, name: &str, path: &str) -> bool {
        self.selection.arriving.contains(name)
            || self
                .current
                .get(name)
                .is_some_and(|(_, chain)| !chain.answers_on(path) && !self.reach.is_live(name))
    }

    fn additions(&self, retiree: &Version, path: &str) -> BTreeSet<Arc<str>> {
        let converts = |version: &Version| version.spec.phase == Phase::Convert;
        let current = self.current.values().map(|(version, _)| version);
        let alike =
            current.filter(|each| each.is_available() && converts(each) == converts(retiree));
        let names = alike.map(|version| &version.name).chain(&self.selection.arriving);
        let of_one_owner = names.filter(|name| team_of(name) == retiree.team());
        of_one_owner.filter(|name| self.is_awaited(name, path)).cloned().collect()
    }

    fn is_served(&self, version: &Arc<Version>, path: &str) -> bool {
        self.current
            .get(&*version.name)
            .is_some_and(|(now, chain)| *now == version && chain.answers_on(path))
    }

    /// Where the entry is not known, an edit takes effect at once, as its author expects.
    fn is_edited_in_place(&self, version: &Version, path: &str) -> bool {
        !self.registered.contains_key(path)
            && self.current.get(&*version.name).is_some_and(|(_, chain)| chain.answers_on(path))
    }

    fn has_moved(&self, version: &Version, successors: &BTreeSet<Arc<str>>) -> bool {
        successors.iter().filter_map(|name| self.current.get(&**name)).any(|(successor, chain)| {
            (successor.name == version.name || successor.spec.module == version.spec.module)
                && !self.reach.is_called(chain, self.around)
        })
    }

    /// The strictest mode among these policies. One that has yet to load may enforce.
    fn strictest<'n>(&self, names: impl Iterator<Item = &'n Arc<str>>) -> Option<Mode> {
        let mode = |name: &Arc<str>| match self.selection.arriving.contains(name) {
            true => Some(Mode::Enforce),
            false => self.current.get(&**name).map(|(version, _)| version.spec.mode),
        };
        names.filter_map(mode).min()
    }
}

impl Handover {
    /// Replaces the retirees with these versions, each of which waits for itself to be live. An
    /// earlier stand-in stays while its version does, as some API server may still call its entry.
    pub fn start_with(&mut self, mut stand_ins: Vec<(Arc<Version>, String)>, scene: &Scene) {
        let now = scene.around.now;
        for Retiree { version, path, .. } in std::mem::take(&mut self.retirees) {
            let is_current = scene.current.get(&*version.name).is_some_and(|it| *it.0 == version);
            let earlier = (version, path);
            if is_current && !stand_ins.contains(&earlier) {
                stand_ins.push(earlier);
            }
        }
        let retiree = |(version, path): (Arc<Version>, String)| Retiree {
            successors: [version.name.clone()].into(),
            version,
            path,
            has_moved: true,
            retired_at: now,
            needed_at: now,
        };
        self.retirees = stand_ins.into_iter().map(retiree).collect();
    }

    /// Takes note of all that `before` served and the scene's selection does not.
    pub fn follow(&mut self, before: &Selection, scene: &Scene) {
        let changed = changed_names(&before.layout, scene);
        for retiree in &mut self.retirees {
            // What replaces a successor is a successor too.
            if retiree
                .successors
                .iter()
                .any(|name| changed.contains(name) || before.arriving.contains(name))
            {
                retiree.successors.extend(scene.additions(&retiree.version, &retiree.path));
            }
        }
        let now = scene.around.now;
        for (version, chain) in
            before.layout.placed().filter(|(version, _)| changed.contains(&version.name))
        {
            for path in chain.paths().filter(|path| !scene.is_edited_in_place(version, path)) {
                let successors = scene.additions(version, path);
                if !successors.is_empty() {
                    self.retirees.push(Retiree {
                        has_moved: scene.has_moved(version, &successors),
                        version: version.clone(),
                        path: path.clone(),
                        successors,
                        retired_at: now,
                        needed_at: now,
                    });
                }
            }
        }
    }

    /// Lets go of the retirees that are no longer needed, and returns the rest.
    pub fn advance(&mut self, scene: &Scene) -> Vec<Retiring> {
        let occupied: BTreeSet<_> =
            scene.selection.layout.chains.iter().flat_map(Chain::paths).collect();
        let mut retiring = Vec::new();
        self.retirees.retain_mut(|retiree| {
            let still = retiree.advance(scene, !occupied.contains(&retiree.path));
            retiring.extend(still.clone());
            still.is_some()
        });
        retiring
    }
}

impl Retiree {
    fn advance(&mut self, scene: &Scene, is_vacated: bool) -> Option<Retiring> {
        let Surroundings { neighbours, calls, now, .. } = *scene.around;
        let (path, successors) = (&self.path, &self.successors);
        // With no entry at all, as in a pause, nothing is called that could lapse.
        let is_by_hand = neighbours.is_by_hand(self.version.spec.phase);
        if scene.is_served(&self.version, path)
            || (!is_by_hand && neighbours.entries().is_some_and(<[_]>::is_empty))
        {
            return None;
        }
        let awaited: Vec<_> =
            successors.iter().filter(|name| scene.is_awaited(name, path)).cloned().collect();
        if !awaited.is_empty() {
            self.needed_at = now;
        }
        // A call to a path that has lost its entry comes from an API server that is behind.
        let last_call = calls.get(path).copied();
        let has_lost_entry = scene.registered.contains_key(path) && !neighbours.is_registered(path);
        let lingers = is_vacated
            && if is_by_hand { self.has_moved } else { has_lost_entry }
            && now < self.needed_at.max(last_call.unwrap_or_default()) + FAREWELL;
        let mode = if lingers {
            scene.strictest(successors.iter())
        } else {
            scene.strictest(awaited.iter())
        }?;
        if mode > self.version.spec.mode {
            self.version = self.version.with_mode(mode);
        }
        let needs_registering = is_by_hand && is_vacated && last_call > Some(self.retired_at);
        Some(Retiring {
            version: self.version.clone(),
            path: path.clone(),
            awaited,
            needs_registering,
        })
    }
}

/// The policies that are gone, or whose version or entry is another now.
fn changed_names(before: &Layout, scene: &Scene) -> BTreeSet<Arc<str>> {
    let changed = before
        .placed()
        .filter(|(version, chain)| !chain.paths().all(|path| scene.is_served(version, path)));
    changed.map(|(version, _)| version.name.clone()).collect()
}
