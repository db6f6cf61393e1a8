//! Counts how many of a rule's signers made some statements, and names signers for a denial.

use tollgate_kubernetes::wildcard::matches_stars;
use tollgate_sdk::registry::{Identity, Statement};

use crate::settings::{Keyless, Rule};

/// Whoever can push to the registry can add signers, and must not make a denial unreadable.
const MAX_NAMED: usize = 8;
/// Enough of the end of a key's base64 to find it in the settings.
const KEY_TAIL: usize = 16;

/// A signer counts once, however many statements it made or entries it fits.
pub fn count(rule: &Rule, statements: &[&Statement]) -> usize {
    let has_signed = |key: &usize| statements.iter().any(|it| it.key == Some(*key));
    // A statement with both a listed key and a certificate for that key has one signer.
    let keyless = statements.iter().filter(|it| it.key.is_none());
    let identities: Vec<_> = keyless.filter_map(|it| it.identity.as_ref()).collect();
    let mut seats = Seats { entries: &rule.keyless, identities: &identities, taken: Vec::new() };
    let seated =
        (0..rule.keyless.len()).filter(|entry| seats.seat(*entry, &mut Vec::new())).count();
    (0..rule.keys.len()).filter(has_signed).count() + seated
}

/// An issuer and a subject.
type Holder<'a> = (&'a str, &'a str);

/// Pairs each entry of `keyless` with a holder of its own.
struct Seats<'a> {
    entries: &'a [Keyless],
    identities: &'a [&'a Identity],
    taken: Vec<(Holder<'a>, usize)>,
}

impl<'a> Seats<'a> {
    /// Moves earlier entries to other holders where that frees one, so their order does not matter.
    fn seat(&mut self, entry: usize, tried: &mut Vec<Holder<'a>>) -> bool {
        for identity in self.identities {
            let holder = (&*identity.issuer, &*identity.subject);
            if tried.contains(&holder) || !fits(&self.entries[entry], identity) {
                continue;
            }
            tried.push(holder);
            let Some(at) = self.taken.iter().position(|(taken, _)| *taken == holder) else {
                self.taken.push((holder, entry));
                return true;
            };
            if self.seat(self.taken[at].1, tried) {
                self.taken[at].1 = entry;
                return true;
            }
        }
        false
    }
}

fn fits(wanted: &Keyless, found: &Identity) -> bool {
    matches_stars(&wanted.issuer, &found.issuer)
        && matches_stars(&wanted.subject, &found.subject)
        && (wanted.extensions.iter()).all(|(name, pattern)| {
            found.extensions.get(name).is_some_and(|it| matches_stars(pattern, it))
        })
}

/// Such as `2 of [key ...AbC=, key ...dEf=]`.
pub fn wanted(rule: &Rule, threshold: usize) -> String {
    let keyless = rule.keyless.iter().map(|Keyless { issuer, subject, extensions }| {
        let with: String =
            extensions.iter().map(|(name, it)| format!(" with {name} {it:?}")).collect();
        format!("{subject:?} from {issuer:?}{with}")
    });
    let all: Vec<_> = rule.keys.iter().map(|pem| key_name(pem)).chain(keyless).collect();
    format!("{threshold} of [{}]", all.join(", "))
}

pub fn name(rule: &Rule, statement: &Statement) -> String {
    match (statement.key.and_then(|key| rule.keys.get(key)), &statement.identity) {
        (Some(pem), _) => key_name(pem),
        (None, Some(Identity { issuer, subject, .. })) => format!("{subject:?} from {issuer:?}"),
        (None, None) => "an unknown signer".into(),
    }
}

/// Lists the findings once each, or says that there are none.
pub fn listed(mut found: Vec<String>) -> String {
    found.sort();
    found.dedup();
    let more = found.len().saturating_sub(MAX_NAMED);
    found.truncate(MAX_NAMED);
    found.extend((more > 0).then(|| format!("{more} more")));
    if found.is_empty() { "none".into() } else { format!("[{}]", found.join(", ")) }
}

fn key_name(pem: &str) -> String {
    let body = pem.lines().nth(1).unwrap_or_default();
    format!("key ...{}", body.get(body.len().saturating_sub(KEY_TAIL)..).unwrap_or_default())
}
