//! The token in each registered path, by which a replica tells the API server from any other caller.
//!
//! Planning never sees it. The leader puts it before each path as it writes an entry, and a replica
//! takes it off before it looks for the route.
//!
//! Tokens change make before break. A replica accepts the token in the Secret and those in the
//! stored entries, and announces a digest of each. The leader registers a token only once every
//! replica has announced it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use tollgate_api::digest::Digest;

use crate::announcement::{Announcement, Roster};
use crate::surroundings::Moment;

const PREFIX: &str = "/token/";
/// A Service's path is made of DNS labels, which hold up to 63 characters.
const LENGTHS: std::ops::RangeInclusive<usize> = 32..=63;
/// How long a token that is no longer in use is still accepted, since some API server may lag.
const GRACE_PERIOD: Duration = Duration::from_secs(10);

/// It has no `Display`, and its `Debug` shows nothing, so that it cannot slip into a log.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(String);

/// What a caller must put before a policy's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Token(Token),
    /// Nothing.
    Open,
}

/// The ways in that one replica accepts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accepted {
    needed: BTreeSet<Access>,
    /// Those that were needed until lately, each with the end of its grace period.
    lingering: BTreeMap<Access, Moment>,
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl Token {
    pub fn from_random(bytes: [u8; 16]) -> Self {
        Self(format!("{:032x}", u128::from_be_bytes(bytes)))
    }

    /// None unless the text is 32 to 63 lower-case letters and digits.
    pub fn parse(text: &str) -> Option<Self> {
        is_token(text).then(|| Self(text.to_owned()))
    }

    /// For the Secret alone.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Takes the same time wherever the two differ, so that a caller cannot guess it piece by piece.
    fn is(&self, offered: &str) -> bool {
        let pairs = self.0.bytes().zip(offered.bytes());
        let difference = pairs.fold(0, |all, (own, other)| std::hint::black_box(all | own ^ other));
        difference == 0 && self.0.len() == offered.len()
    }
}

fn is_token(text: &str) -> bool {
    LENGTHS.contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

/// The token at the start of a path, if there is one, and the policy's path.
pub fn split_token(path: &str) -> (Option<&str>, &str) {
    let parts = path.strip_prefix(PREFIX).and_then(|rest| Some(rest.split_at(rest.find('/')?)));
    match parts {
        Some((token, rest)) if is_token(token) => (Some(token), rest),
        _ => (None, path),
    }
}

/// The text with the token left out of each path in it. An API server's error may quote an entry.
pub fn hide_tokens(text: &str) -> String {
    let mut pieces = text.split(PREFIX);
    let mut hidden = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        hidden += PREFIX;
        hidden += "...";
        hidden += piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
    }
    hidden
}

impl Access {
    /// That of a registered path.
    pub fn of(path: &str) -> Self {
        split_token(path).0.map_or(Self::Open, |token| Self::Token(Token(token.to_owned())))
    }

    /// The path to register for a policy's path.
    pub fn path_to(&self, path: &str) -> String {
        match self {
            Self::Token(Token(token)) => format!("{PREFIX}{token}{path}"),
            Self::Open => path.to_owned(),
        }
    }

    /// What stands for it in an announcement. Replicas of different releases compare it.
    fn fingerprint(&self) -> String {
        match self {
            Self::Token(Token(token)) => Digest::of(token).short(),
            Self::Open => "open".into(),
        }
    }

    fn is_accepted_by(&self, replica: &Announcement) -> bool {
        match &replica.accepts {
            Some(fingerprints) => fingerprints.contains(&self.fingerprint()),
            None => *self == Self::Open,
        }
    }

    /// What the leader writes into the entries. `kept` is the token in the Secret, and `registered`
    /// is what the stored entries have. None means that the first entries must wait.
    pub fn to_register(
        kept: Option<&Token>,
        registered: &BTreeSet<Self>,
        own: &Announcement,
        peers: &Roster,
    ) -> Option<Self> {
        let wanted = match has_tokenless_peer(peers) {
            true => Some(Self::Open),
            false => kept.cloned().map(Self::Token),
        };
        let replicas = || peers.values().filter(|peer| peer.counts()).chain([own]);
        let mut candidates = wanted.iter().chain(registered);
        let safe = candidates.find(|access| replicas().all(|each| access.is_accepted_by(each)));
        safe.or(registered.first()).cloned()
    }
}

/// Whether some replica knows of no token, as in an upgrade or a rollback. One that is still waiting
/// counts too, since it waits for entries that it can serve.
fn has_tokenless_peer(peers: &Roster) -> bool {
    peers.values().any(|peer| peer.accepts.is_none())
}

impl Accepted {
    /// `in_use` is the token in the Secret, and what the stored entries have.
    pub fn update(&mut self, mut in_use: BTreeSet<Access>, peers: &Roster, now: Moment) {
        if has_tokenless_peer(peers) {
            in_use.insert(Access::Open);
        }
        let before = std::mem::replace(&mut self.needed, in_use);
        self.lingering.extend(before.into_iter().map(|access| (access, now + GRACE_PERIOD)));
        self.lingering.retain(|access, end| now < *end && !self.needed.contains(access));
    }

    /// When [`Self::update`] must be called although nothing has changed.
    pub fn next_expiry(&self) -> Option<Moment> {
        self.lingering.values().min().copied()
    }

    /// Whether a caller with this token, or with none, may call validators and mutators.
    pub fn admits(&self, offered: Option<&str>) -> bool {
        self.needed.iter().chain(self.lingering.keys()).any(|access| match access {
            Access::Token(token) => offered.is_some_and(|offered| token.is(offered)),
            Access::Open => true,
        })
    }

    /// What the replica announces. One in its grace period is left out, since it could end before
    /// the leader's write lands.
    pub fn fingerprints(&self) -> BTreeSet<String> {
        self.needed.iter().map(Access::fingerprint).collect()
    }
}
