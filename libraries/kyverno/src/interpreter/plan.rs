//! The prepared form of a policy is a row of byte strings, each after its length.
//!
//! The first is the [`Header`]. Each later one is a rule, and is itself such a row: the kinds that
//! it can match, the [`Rule`](crate::document::Rule), its compiled CEL, and that of each exception.
//! A request decodes only the rules for its kind.

use serde::{Deserialize, Serialize};

use super::error::{Result, fault};
use crate::document::{Action, ApplyRules};

/// What holds for all the rules.
#[derive(Deserialize, Serialize)]
pub struct Header {
    /// If it is set, a rule runs only where it has this action.
    pub action: Option<Action>,
    pub apply_rules: ApplyRules,
    /// That of a namespaced policy.
    pub namespace: Option<String>,
    /// The kind of each resource that the rules read, after its [`resource_key`](crate::document::resource_key).
    pub kinds: Vec<(String, String)>,
    pub is_test: bool,
    pub mutates: bool,
    /// Whether a rule that errs gives only a warning.
    pub ignores_errors: bool,
}

pub fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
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
    /// Decodes the next part.
    pub fn decode<T: Deserialize<'a>>(&mut self) -> Result<T> {
        postcard::from_bytes(self.next().unwrap_or_default()).map_err(fault)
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
