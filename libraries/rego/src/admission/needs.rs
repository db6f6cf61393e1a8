//! Turns the places that a program reads into what the host must send and grant.

use std::collections::BTreeSet;

use tollgate_kubernetes::pointer;

use crate::compile::Reads;

/// The places that the program reads at and below `prefix`, without that prefix. Each comes with
/// whether all that is below it is needed.
fn below<'r>(reads: &'r Reads, prefix: &[&str]) -> Vec<(&'r [Option<String>], bool)> {
    let mut found = Vec::new();
    for (place, is_whole) in &reads.places {
        let mut keys = place.iter().zip(prefix);
        if keys.all(|(key, wanted)| key.as_ref().is_none_or(|key| key == wanted)) {
            match place.get(prefix.len()..) {
                Some(rest) => found.push((rest, *is_whole)),
                None if *is_whole => found.push((&[][..], true)),
                None => {}
            }
        }
    }
    found
}

/// JSON Pointers to all that is read of the object at `prefix`, or None if that may be all of it.
///
/// A pointer has no list indices. One that ends in `/~` says that what is there is looped over, so
/// that a map there is needed whole.
pub fn pointers(reads: &Reads, prefix: &[&str]) -> Option<Vec<String>> {
    let places = below(reads, prefix);
    let mut pointers = BTreeSet::new();
    for (keys, is_whole) in &places {
        // A value whose presence is tested is kept by any longer pointer through it.
        let is_passed =
            places.iter().any(|(other, _)| other.len() > keys.len() && other.starts_with(keys));
        if !is_whole && (is_passed || keys.is_empty()) {
            continue;
        }
        let mut pointer = String::new();
        for (index, key) in keys.iter().enumerate() {
            match key {
                Some(key) => pointer.extend(["/", &pointer::escape(key)]),
                // The members of a list's members are kept whole, and so are those of the object.
                None if index == 0 || keys.get(index + 1).is_none_or(Option::is_none) => break,
                None => _ = pointers.insert(format!("{pointer}/~")),
            }
        }
        pointers.insert(pointer);
    }
    let is_covered = |pointer: &String| {
        pointer.match_indices('/').any(|(end, _)| pointers.contains(&pointer[..end]))
    };
    (!pointers.contains(""))
        .then(|| pointers.iter().filter(|it| !is_covered(it)).cloned().collect())
}

/// An apiVersion and a kind. None is any.
pub type KindPattern<'r> = (Option<&'r str>, Option<&'r str>);

/// The kinds that the program reads in `data.inventory`.
pub fn inventory_kinds(reads: &Reads) -> BTreeSet<KindPattern<'_>> {
    let mut kinds = BTreeSet::new();
    for (scope, skipped) in [("cluster", 0), ("namespace", 1)] {
        let places = below(reads, &["data", "inventory", scope]);
        for (keys, is_whole) in &places {
            let is_passed =
                places.iter().any(|(other, _)| other.len() > keys.len() && other.starts_with(keys));
            let key = |index: usize| keys.get(skipped + index)?.as_deref();
            if *is_whole || !is_passed {
                kinds.insert((key(0), key(1)));
            }
        }
    }
    kinds
}
