//! An immutable set of policies by path. A reload makes a new one; requests keep theirs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::chain::{Chain, Conflict};
use crate::policy::Policy;

/// How long a removed path still answers, since webhook configurations lag behind.
const RETIREMENT: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Routes {
    chains: BTreeMap<String, Arc<Chain>>,
    retired: BTreeMap<String, (Arc<Chain>, Instant)>,
}

impl Routes {
    pub fn new(policies: impl IntoIterator<Item = Arc<Policy>>) -> Result<Self, Conflict> {
        let mut names = HashSet::new();
        let mut by_path: BTreeMap<String, Vec<Arc<Policy>>> = BTreeMap::new();
        for policy in policies {
            if !names.insert(policy.name.clone()) {
                return Err(Conflict::duplicate_name(&policy.name));
            }
            by_path.entry(policy.path.clone()).or_default().push(policy);
        }
        let mut routes = Self::default();
        for (path, members) in by_path {
            routes.chains.insert(path, Arc::new(Chain::new(members[0].spec.phase, members)?));
        }
        Ok(routes)
    }

    /// Keeps answering for a while on the paths that `previous` has and this lacks.
    pub fn succeeding(mut self, previous: &Self, now: Instant) -> Self {
        let removed = previous.chains.iter().map(|(path, chain)| {
            (path.clone(), (Arc::new(Chain::empty(chain.phase)), now + RETIREMENT))
        });
        self.retired = (previous.retired.clone().into_iter().chain(removed))
            .filter(|(path, (_, until))| *until > now && !self.chains.contains_key(path))
            .collect();
        self
    }

    pub fn only(&self, keep: impl Fn(&str, &Chain) -> bool) -> Self {
        let kept = self.chains.iter().filter(|(path, chain)| keep(path, chain));
        Self {
            chains: kept.map(|(path, chain)| (path.clone(), chain.clone())).collect(),
            ..Self::default()
        }
    }

    pub fn find(&self, path: &str, now: Instant) -> Option<&Arc<Chain>> {
        let retired = || self.retired.get(path).filter(|(_, until)| now < *until);
        self.chains.get(path).or_else(|| retired().map(|(chain, _)| chain))
    }

    /// In lexical order of their paths.
    pub fn chains(&self) -> impl Iterator<Item = (&str, &Arc<Chain>)> {
        self.chains.iter().map(|(path, chain)| (path.as_str(), chain))
    }

    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.chains.values().flat_map(|chain| &chain.members)
    }
}

#[cfg(test)]
mod tests {
    use tollgate_api::config::{PolicyDocument, PolicySpec};

    use super::*;

    #[test]
    fn a_removed_path_answers_for_a_minute_across_further_reloads() {
        let document = PolicyDocument { name: "a".into(), spec: PolicySpec::default() };
        let first = Routes::new([Arc::new(Policy::unavailable(document))]).unwrap();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let third =
            Routes::default().succeeding(&Routes::default().succeeding(&first, start), at(30));
        assert!(third.find("/validate/a", at(59)).unwrap().members.is_empty());
        assert!(third.find("/validate/a", at(61)).is_none());
    }
}
