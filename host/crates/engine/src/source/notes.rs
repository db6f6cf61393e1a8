//! This module writes the warnings about documents in a source that have no effect.

use std::collections::BTreeMap;

use super::Contents;

pub(super) fn of_source(name: &str, units: &[Contents]) -> Vec<String> {
    let mut notes = Vec::new();
    for unit in units {
        let unbound =
            |title| format!("{}: no binding names {title}, so it does nothing", unit.origin);
        notes.extend(unit.unbound.iter().map(|title| unbound(title.escape_debug())));
    }
    notes.extend(
        passed_over(units.iter().flat_map(|unit| &unit.passed_over))
            .map(|it| format!("{name}: {it}")),
    );
    notes
}

/// Counts documents by their kinds. One that is no Kubernetes object has an empty kind.
pub fn passed_over<'a>(kinds: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for kind in kinds {
        *counts.entry(if kind.is_empty() { "with no kind" } else { kind }).or_default() += 1;
    }
    let each = counts.iter().map(|(kind, count)| format!("{count} {}", kind.escape_debug()));
    let each = each.collect::<Vec<_>>().join(", ");
    let total: usize = counts.values().sum();
    let noun = if total == 1 { "document" } else { "documents" };
    (total > 0).then(|| format!("passed over {total} {noun}: {each}"))
}
