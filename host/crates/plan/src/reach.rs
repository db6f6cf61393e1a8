//! How far each policy has come on its way to being live.
//!
//! A version is live once every replica serves it and the API server calls it. Nothing reports
//! when an API server has read a configuration, so a version must stay in place for [`SETTLING`].

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use crate::coverage::Coverage;
use crate::entry::Entry;
use crate::layout::{Chain, Layout};
use crate::surroundings::{Moment, SETTLING, Surroundings};
use crate::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Its webhook configuration is paused, so nothing is sent to it.
    Paused,
    /// No webhook entry sends it all its requests yet.
    Unregistered,
    /// These replicas do not serve it yet.
    Missing(Vec<String>),
    /// It is in place, but some API server may not know.
    Settling,
    /// Webhooks are registered by hand, and its path has not been called.
    Uncalled,
    Live,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing(replicas) => write!(f, "waiting for {}", replicas.join(", ")),
            Self::Unregistered | Self::Settling => f.write_str("waiting for its webhook entry"),
            Self::Uncalled => f.write_str("waiting for its first call"),
            Self::Paused => f.write_str("paused"),
            Self::Live => f.write_str("live"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Reach {
    pub progress: BTreeMap<Arc<str>, Progress>,
    /// Since when each version has been in place, by its name, revision and entry path.
    in_place: HashMap<(Arc<str>, String, String), Moment>,
    /// When each path was first served. None for a policy's own path that was there at the start,
    /// which is taken to be registered.
    opened: HashMap<String, Option<Moment>>,
}

/// The registered entries, ready to be asked about many versions.
pub(crate) struct Registered<'a>(HashMap<&'a str, (&'a Entry, Coverage<'a>)>);

impl Reach {
    pub fn update(&mut self, layout: &Layout, around: &Surroundings, is_starting: bool) {
        let Surroundings { neighbours, now, .. } = *around;
        let (opened, in_place) =
            (std::mem::take(&mut self.opened), std::mem::take(&mut self.in_place));
        for (path, chain) in
            layout.chains.iter().flat_map(|chain| chain.paths().map(move |path| (path, chain)))
        {
            let first = (!is_starting || *path != chain.path).then_some(now);
            self.opened.insert(path.clone(), opened.get(path).copied().unwrap_or(first));
        }
        let registered = Registered::new(neighbours.entries().unwrap_or_default());
        let peers: Vec<_> =
            neighbours.peers().map(|(pod, peer)| (pod, peer, peer.entry_paths())).collect();
        self.progress.clear();
        for (version, chain) in layout.placed() {
            let lacking = peers.iter().filter(|(_, peer, paths)| {
                peer.policies.get(&*version.name) != Some(&version.revision)
                    || paths.get(&*version.name).is_some_and(|path| *path != chain.entry_path())
            });
            let lacking: Vec<_> = lacking.map(|(pod, ..)| (*pod).clone()).collect();
            let progress = if !lacking.is_empty() {
                Progress::Missing(lacking)
            } else if neighbours.paused.contains(&chain.phase) {
                Progress::Paused
            } else if neighbours.is_by_hand(chain.phase) {
                if self.is_called(chain, around) { Progress::Live } else { Progress::Uncalled }
            } else if registered.serve(version, chain) {
                let key =
                    (version.name.clone(), version.revision.clone(), chain.entry_path().to_owned());
                let since = in_place.get(&key).copied().unwrap_or(now);
                self.in_place.insert(key, since);
                if now >= since + SETTLING { Progress::Live } else { Progress::Settling }
            } else {
                Progress::Unregistered
            };
            self.progress.insert(version.name.clone(), progress);
        }
    }

    pub fn is_called(&self, chain: &Chain, around: &Surroundings) -> bool {
        let is_called = |path: &String| {
            self.opened[path].is_none_or(|opened| around.calls.get(path) >= Some(&opened))
        };
        chain.paths().any(is_called)
    }

    pub fn is_live(&self, name: &str) -> bool {
        self.progress.get(name) == Some(&Progress::Live)
    }
}

impl<'a> Registered<'a> {
    pub fn new(entries: &'a [Entry]) -> Self {
        Self(
            entries
                .iter()
                .map(|entry| (entry.path.as_str(), (entry, Coverage::of(&entry.rules))))
                .collect(),
        )
    }

    /// Whether an entry on one of the chain's paths sends the version all its requests.
    pub fn serve(&self, version: &Version, chain: &Chain) -> bool {
        // With its rules unknown, so is the shared entry that it belongs to.
        let paths = chain.paths().take(if version.rules.is_empty() { 1 } else { 2 });
        paths
            .filter_map(|path| self.0.get(path.as_str()))
            .any(|(entry, coverage)| entry.serves(coverage, version))
    }
}
