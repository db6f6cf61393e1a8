//! This module finds the namespaces to which a rule's `match` confines it, so that the API server
//! need not send requests from any other.

use std::collections::BTreeSet;

use serde_json::Value;
use tollgate_api::config::is_dns_label;

use super::tree::{items, texts};

/// Globs of the only namespaces in which any of the rules applies. None if there is no such bound.
pub fn of_rules<'a>(rules: &[&'a Value]) -> Option<BTreeSet<&'a str>> {
    union(rules.iter().map(|rule| of_match(&rule["match"])))
}

/// As in the guest, `any` wins over `all`, and that over the block's own `resources`.
pub fn of_match(block: &Value) -> Option<BTreeSet<&str>> {
    match (items(&block["any"]), items(&block["all"])) {
        ([], []) => of_filter(block),
        ([], all) => all.iter().find_map(of_filter),
        (any, _) => union(any.iter().map(of_filter)),
    }
}

/// A lone `*` also fits an object in no namespace, and so is no bound.
fn of_filter(filter: &Value) -> Option<BTreeSet<&str>> {
    let globs: BTreeSet<_> = texts(&filter["resources"]["namespaces"]).collect();
    let is_bound =
        |glob: &&str| is_dns_label(&glob.replace(['*', '?'], "a")) && glob.contains(|c| c != '*');
    (!globs.is_empty() && globs.iter().all(is_bound)).then_some(globs)
}

fn union<'a>(bounds: impl Iterator<Item = Option<BTreeSet<&'a str>>>) -> Option<BTreeSet<&'a str>> {
    Some(bounds.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}
