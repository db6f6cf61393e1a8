//! Where each policy is served: on its own path, and on the path of the entry that it shares.
//!
//! A call from the API server costs far more than a policy, so policies share an entry wherever
//! that changes no verdict. A shared path is named after what its members have in common and not
//! after them, so a rename moves nothing.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use tollgate_api::config::{Phase, SHARED_PATHS, TEAM_PATHS};

use crate::api_versions;
use crate::entry::Entry;
use crate::version::{Version, sharing_key};

/// With more entries than this a configuration nears etcd's limit on an object, so even chains
/// with a `path` of their own then share.
const MAX_OWN_ENTRIES: usize = 200;

#[derive(Debug, Default)]
pub struct Layout {
    /// In lexical order of their paths, which is the order in which mutators run.
    pub chains: Vec<Chain>,
    shared_entries: OnceLock<Vec<Entry>>,
}

/// The policies that have one path as their own.
#[derive(Debug)]
pub struct Chain {
    pub path: String,
    pub phase: Phase,
    /// In the order in which they run.
    pub members: Vec<Arc<Version>>,
    pub shared_path: Option<String>,
}

/// How webhook entries are given out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// One for each chain, except that Gatekeeper's mutators share.
    Separate,
    Shared,
}

/// Two policies that cannot be served together.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Conflict {
    pub between: [Arc<str>; 2],
    reason: String,
}

impl Layout {
    pub fn new(versions: impl IntoIterator<Item = Arc<Version>>) -> Result<Self, Conflict> {
        let mut versions = Vec::from_iter(versions);
        let mut names = HashSet::with_capacity(versions.len());
        if let Some(twin) = versions.iter().find(|version| !names.insert(&*version.name)) {
            let name = &twin.name;
            let reason = format!("two policies are named {name}; rename one");
            return Err(Conflict { between: [name.clone(), name.clone()], reason });
        }
        versions.sort_by(|a, b| a.path.cmp(&b.path));
        let chains = versions.chunk_by(|a, b| a.path == b.path).map(|all| Chain::new(all.to_vec()));
        let mut layout = Self { chains: chains.collect::<Result<_, _>>()?, ..Self::default() };
        layout.share(Phase::Validate);
        layout.share(Phase::Mutate);
        Ok(layout)
    }

    /// The chain whose own path this is.
    pub fn chain(&self, path: &str) -> Option<&Chain> {
        let position = self.chains.binary_search_by_key(&path, |chain| &chain.path);
        position.ok().map(|position| &self.chains[position])
    }

    /// Each version with its chain.
    pub fn placed(&self) -> impl Iterator<Item = (&Arc<Version>, &Chain)> {
        self.chains.iter().flat_map(|chain| chain.members.iter().map(move |member| (member, chain)))
    }

    /// The webhook entries, with those of mutators in the order in which they must be called.
    pub fn entries(&self, style: Style) -> Vec<Entry> {
        self.entries_for(style, |_| true)
    }

    /// The same in [`Style::Shared`], which each replica and each pass of the leader ask for.
    pub(crate) fn shared_entries(&self) -> &[Entry] {
        self.shared_entries.get_or_init(|| self.entries(Style::Shared))
    }

    /// The entries that would serve only the chains that are `included`.
    pub fn entries_for(&self, style: Style, included: impl Fn(&Chain) -> bool) -> Vec<Entry> {
        let is_registered = |chain: &Chain| chain.phase != Phase::Convert && included(chain);
        // Gatekeeper's mutators run together only on a shared path.
        let converges = |version: &Version| version.spec.runs_to_a_fixed_point();
        let converging = self.placed().filter(|(version, _)| converges(version)).count();
        let mut paths = Vec::new();
        let mut members = HashMap::<_, Vec<_>>::new();
        for (version, chain) in self.placed().filter(|(_, chain)| is_registered(chain)) {
            let shares = style == Style::Shared || (converges(version) && converging > 1);
            let path = if shares { chain.entry_path() } else { &chain.path };
            let first = || {
                paths.push(path);
                Vec::new()
            };
            members.entry(path).or_insert_with(first).push(&**version);
        }
        // Teams' mutators run first, so that they cannot undo the cluster's.
        paths.sort_by_key(|path| members[path][0].team().is_none());
        paths.into_iter().map(|path| Entry::of(path, &members[path])).collect()
    }

    fn share(&mut self, phase: Phase) {
        let own = self.chains.iter().filter(|chain| chain.phase == phase && chain.names_its_path());
        let all_share = own.count() > MAX_OWN_ENTRIES;
        let prefix = format!("{SHARED_PATHS}{phase}/");
        // A run is a stretch of mutators that are alike. This counts the runs of each kind.
        let mut runs = HashMap::<String, usize>::new();
        let mut previous = None;
        for chain in self.chains.iter_mut().filter(|chain| chain.phase == phase) {
            chain.shared_path = if chain.members[0].team().is_some() {
                Some(format!("{TEAM_PATHS}{phase}/{}", chain.key()))
            } else if chain.names_its_path() && !all_share {
                previous = None;
                None
            } else if phase == Phase::Validate {
                Some([prefix.as_str(), &chain.key()].concat())
            } else {
                // Mutators run in order of path, so one entry can hold only those that follow
                // one another.
                let key = chain.key().into_owned();
                let run = runs.entry(key.clone()).or_default();
                *run += usize::from(previous.as_ref() != Some(&key));
                let path = format!("{prefix}{key}/{run}");
                previous = Some(key);
                Some(path)
            };
        }
    }
}

impl Chain {
    fn new(mut members: Vec<Arc<Version>>) -> Result<Self, Conflict> {
        members.sort_by(|a, b| (a.spec.order, &a.name).cmp(&(b.spec.order, &b.name)));
        // Members mostly repeat a few sets of rules, and one of each is enough to compare with.
        let mut earlier: Vec<&Version> = Vec::new();
        for (position, member) in members.iter().enumerate() {
            for other in &earlier {
                check_pair(other, member)?;
            }
            let is_last = position + 1 == members.len();
            if !is_last && earlier.iter().all(|other| other.rules != member.rules) {
                earlier.push(member);
            }
        }
        let path = members[0].path.clone();
        Ok(Self { path, phase: members[0].spec.phase, members, shared_path: None })
    }

    /// Where a shared registration has the API server call it.
    pub fn entry_path(&self) -> &str {
        self.shared_path.as_ref().unwrap_or(&self.path)
    }

    /// Every path on which it answers.
    pub fn paths(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.path).chain(&self.shared_path)
    }

    fn names_its_path(&self) -> bool {
        self.members.iter().any(|member| member.spec.path.is_some())
    }

    fn key(&self) -> Cow<'_, str> {
        match &self.members[..] {
            [only] => Cow::Borrowed(&only.sharing_key),
            members => sharing_key(&Vec::from_iter(members.iter().map(Arc::as_ref))).into(),
        }
    }
}

fn check_pair(first: &Version, second: &Version) -> Result<(), Conflict> {
    let difference = if first.spec.phase != second.spec.phase {
        "not a phase".to_owned()
    } else if first.team() != second.team() {
        "not an owner".to_owned()
    } else if first.spec.namespace_selector != second.spec.namespace_selector {
        "not a namespaceSelector".to_owned()
    } else if first.spec.reinvocation_policy != second.spec.reinvocation_policy {
        "not a reinvocationPolicy".to_owned()
    } else if let Some(resource) = api_versions::clash(&first.rules, &second.rules) {
        format!("name different versions of {resource}")
    } else {
        return Ok(());
    };
    let reason = format!(
        "policies {} and {} share the path {} but {difference}; give one a path of its own",
        first.name, second.name, first.path
    );
    Err(Conflict { between: [first.name.clone(), second.name.clone()], reason })
}
