//! The prepared form of a policy is a row of byte strings, each after its length.
//!
//! The first three are the [`Header`], the [`Tables`] and what is [skipped](super::skip). Each later
//! one is a rule, and is itself such a row: the kinds that it can match, its [code](super::code), its
//! [`Details`], its compiled CEL, and that of each exception. A request reads only the rules for its
//! kind.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::{Result, fault};
use crate::document::{
    Action, ActionOverride, ApplyRules, Exception, ImageExtractor, Json, Match, PodSecurity,
    Verification, resource_key,
};

/// What holds for all the rules.
#[derive(Deserialize, Serialize)]
pub struct Header {
    /// If it is set, a rule runs only where it has this action.
    pub action: Option<Action>,
    pub apply_rules: ApplyRules,
    /// That of a namespaced policy.
    pub namespace: Option<String>,
    /// The kind of each resource that the rules read, after its [`resource_key`].
    pub kinds: Vec<(String, String)>,
    /// The spec of each GlobalContextEntry that the rules name.
    pub globals: Vec<(String, Json)>,
    pub is_test: bool,
    pub mutates: bool,
    /// Whether a rule that errs gives only a warning.
    pub ignores_errors: bool,
}

/// The parts of a rule that are not code. Most rules have none, and so decode nothing.
#[derive(Deserialize, Serialize)]
pub struct Details {
    /// None if the rule goes by kinds and operations alone.
    pub matching: Option<Box<Matching>>,
    pub overrides: Vec<ActionOverride>,
    pub exceptions: Vec<Exception>,
    /// By kind.
    pub image_extractors: BTreeMap<String, Vec<ImageExtractor>>,
    pub verifications: Vec<Verification>,
    pub pod_security: Option<PodSecurity>,
    pub image_validation: Option<Json>,
    /// Whether it is run on each pod template within the object.
    pub is_for_templates: bool,
}

impl Details {
    /// What an empty part stands for.
    pub const NONE: &Self = &Self {
        matching: None,
        overrides: Vec::new(),
        exceptions: Vec::new(),
        image_extractors: BTreeMap::new(),
        verifications: Vec::new(),
        pod_security: None,
        image_validation: None,
        is_for_templates: false,
    };

    pub fn encode(&self) -> Result<Vec<u8>> {
        let bytes = encode(self)?;
        Ok(if bytes == encode(Self::NONE)? { Vec::new() } else { bytes })
    }

    pub fn decode(part: &[u8]) -> Result<Option<Box<Self>>> {
        (!part.is_empty()).then(|| postcard::from_bytes(part).map_err(fault)).transpose()
    }
}

#[derive(Deserialize, Serialize)]
pub struct Matching {
    pub r#match: Match,
    pub exclude: Match,
}

/// The regular expressions that the rules write out, and the tables of each, by turns.
#[derive(Clone, Copy)]
pub struct Tables<'a>(pub Row<'a>);

impl<'a> Tables<'a> {
    pub fn of(mut self, pattern: &str) -> Option<&'a [u8]> {
        loop {
            let source = self.0.next()?;
            let tables = self.0.next()?;
            if source == pattern.as_bytes() {
                return Some(tables);
            }
        }
    }
}

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// The plural of a kind, if it is among these. Each is after its [`resource_key`].
pub fn plural_among<'k>(
    mut kinds: impl Iterator<Item = (&'k String, &'k String)>,
    api_version: &str,
    kind: &str,
) -> Option<&'k str> {
    kinds.find_map(|(key, own)| {
        let plural = key.split('.').next()?;
        (own == kind && *key == resource_key(group_of(api_version), plural)).then_some(plural)
    })
}

pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_allocvec(value).map_err(fault)
}

pub fn join<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut row = Vec::new();
    for part in parts {
        row.extend((part.as_ref().len() as u32).to_le_bytes());
        row.extend(part.as_ref());
    }
    row
}

#[derive(Clone, Copy)]
pub struct Row<'a>(pub &'a [u8]);

impl<'a> Row<'a> {
    /// The next part, which is empty if there is none.
    #[inline]
    pub fn take_one(&mut self) -> &'a [u8] {
        self.next().unwrap_or_default()
    }

    /// Decodes the next part.
    pub fn decode<T: Deserialize<'a>>(&mut self) -> Result<T> {
        postcard::from_bytes(self.take_one()).map_err(fault)
    }
}

impl<'a> Iterator for Row<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        let (part, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        self.0 = rest;
        Some(part)
    }
}
