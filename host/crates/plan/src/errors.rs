//! Why each policy that is out of date, unavailable or missing is so, in words that quote no
//! setting.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::selection::Versions;
use crate::unit::{Failure, Origin, Unit};

pub(crate) fn errors(
    units: &[&Unit],
    failures: &BTreeMap<Origin, Failure>,
    versions: &Versions,
) -> BTreeMap<Arc<str>, String> {
    if failures.is_empty() && units.iter().all(|unit| unit.from_copies.is_empty()) {
        return BTreeMap::new();
    }
    let message = |(origin, failure): (&Origin, &Failure)| format!("{origin}: {}", failure.outline);
    let mut errors = BTreeMap::new();
    for unit in units {
        let failure = failures.get_key_value(&unit.origin).map(message);
        errors.extend(
            unit.versions.iter().filter_map(|each| Some((each.name.clone(), failure.clone()?))),
        );
    }
    let units: BTreeMap<_, _> = units.iter().map(|unit| (&unit.origin, *unit)).collect();
    for (origin, version) in
        versions.iter().flat_map(|(origin, all)| all.iter().map(move |each| (origin, each)))
    {
        let unit = units.get(origin).filter(|unit| unit.versions.contains(version));
        let of_source = || failures.iter().find(|(other, _)| other.source() == origin.source());
        let failure =
            failures.get_key_value(origin).or_else(|| of_source().filter(|_| unit.is_none()));
        let from_copy = || {
            unit?
                .from_copies
                .iter()
                .find(|(name, _)| *name == version.name)
                .map(|(_, why)| why.clone())
        };
        match failure.map(message).or_else(from_copy) {
            Some(error) => errors.insert(version.name.clone(), error),
            None => errors.remove(&version.name),
        };
    }
    errors
}
