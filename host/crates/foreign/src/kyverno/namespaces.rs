//! This module finds the namespaces to which a rule's `match` confines it, so that the API server
//! need not send requests from any other.

use std::collections::BTreeSet;

use tollgate_api::config::is_dns_label;
use tollgate_kyverno::document::Match;

/// Globs of the only namespaces in which any of the blocks fits. None if there is no such bound.
pub fn of_any<'a>(blocks: impl Iterator<Item = &'a Match>) -> Option<BTreeSet<&'a str>> {
    let bounds: Option<Vec<_>> = blocks.map(of_match).collect();
    Some(bounds?.into_iter().flatten().collect())
}

pub fn of_match(block: &Match) -> Option<BTreeSet<&str>> {
    if block.any.is_empty() {
        block.filters().iter().find_map(of_filter)
    } else {
        of_any(block.any.iter())
    }
}

/// A lone `*` also fits an object in no namespace, and so is no bound.
fn of_filter(filter: &Match) -> Option<BTreeSet<&str>> {
    let globs: BTreeSet<_> = filter.resources.namespaces.iter().map(String::as_str).collect();
    let is_bound =
        |glob: &&str| is_dns_label(&glob.replace(['*', '?'], "a")) && glob.contains(|c| c != '*');
    (!globs.is_empty() && globs.iter().all(is_bound)).then_some(globs)
}
