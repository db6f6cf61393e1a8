//! What a replica can see beyond its own policies: the other replicas, the webhook entries, the
//! calls that it gets, and the time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tollgate_api::config::Phase;

use crate::announcement::Roster;
use crate::entry::Entry;

/// Time since the process started.
pub type Moment = Duration;

/// Says when a path was last called. A step asks about few of the paths.
pub trait CallTimes {
    fn last_call(&self, path: &str) -> Option<Moment>;
}

/// When each path was last called, as a table.
pub type Calls = BTreeMap<String, Moment>;

impl CallTimes for Calls {
    fn last_call(&self, path: &str) -> Option<Moment> {
        self.get(path).copied()
    }
}

/// How long every API server and replica is given to learn of a write.
pub const SETTLING: Duration = Duration::from_secs(1);

/// What a replica has learnt from the API server.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    /// The other replicas.
    pub peers: View<Roster>,
    pub webhooks: Webhooks,
    /// The phases whose configuration someone has paused.
    pub paused: Vec<Phase>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum View<T> {
    /// The first answer has not come.
    Awaited,
    /// It has never been seen, for this reason.
    Hidden(String),
    /// As last seen.
    Seen(T),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Webhooks {
    /// Someone else registers them, so only calls show where the API server goes.
    ByHand,
    Registered(View<Vec<Entry>>),
}

pub struct Surroundings<'a> {
    pub neighbours: &'a Neighbours,
    pub calls: &'a dyn CallTimes,
    /// The policies whose look-ups cannot answer now, each with why.
    pub without_lookups: &'a BTreeMap<Arc<str>, String>,
    pub now: Moment,
}

impl<T> View<T> {
    pub fn seen(&self) -> Option<&T> {
        match self {
            Self::Seen(seen) => Some(seen),
            Self::Awaited | Self::Hidden(_) => None,
        }
    }
}

impl Neighbours {
    /// Those of a server outside any cluster.
    pub fn none() -> Self {
        Self { peers: View::Seen(Roster::new()), webhooks: Webhooks::ByHand, paused: Vec::new() }
    }

    /// None if they are registered by hand or have not been seen.
    pub(crate) fn entries(&self) -> Option<&[Entry]> {
        match &self.webhooks {
            Webhooks::Registered(View::Seen(entries)) => Some(entries),
            _ => None,
        }
    }

    /// A converter's entry is in its CRD, which the server does not follow.
    pub(crate) fn is_by_hand(&self, phase: Phase) -> bool {
        self.webhooks == Webhooks::ByHand || phase == Phase::Convert
    }
}
