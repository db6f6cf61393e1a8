//! Compares two sorted collections in one walk, so that what follows from them can be updated
//! where they differ instead of being made again.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Pairs the items that `order` finds equal. Any other item comes with None for its counterpart.
pub fn pair_up<A, B>(
    old: impl IntoIterator<Item = A>,
    new: impl IntoIterator<Item = B>,
    order: impl Fn(&A, &B) -> Ordering,
) -> impl Iterator<Item = (Option<A>, Option<B>)> {
    let mut old = old.into_iter().peekable();
    let mut new = new.into_iter().peekable();
    std::iter::from_fn(move || {
        let first = match (old.peek(), new.peek()) {
            (None, None) => return None,
            (Some(_), None) => Ordering::Less,
            (None, Some(_)) => Ordering::Greater,
            (Some(old), Some(new)) => order(old, new),
        };
        Some((old.next_if(|_| first.is_le()), new.next_if(|_| first.is_ge())))
    })
}

/// Each key of either map, with its old and its new value.
pub fn pair_by_key<'a, V>(
    old: &'a BTreeMap<Arc<str>, V>,
    new: &'a BTreeMap<Arc<str>, V>,
) -> impl Iterator<Item = (&'a Arc<str>, Option<&'a V>, Option<&'a V>)> {
    // Most keys are shared, and then their text need not be read.
    let pairs = pair_up(old, new, |(old, _), (new, _)| match Arc::ptr_eq(old, new) {
        true => Ordering::Equal,
        false => old.cmp(new),
    });
    pairs.filter_map(|(old, new)| {
        let (key, _) = new.or(old)?;
        Some((key, old.map(|(_, value)| value), new.map(|(_, value)| value)))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_key_comes_once_with_the_values_that_it_has() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut random_map = || -> BTreeMap<Arc<str>, u8> {
                (0..rng.u8(..8)).map(|_| (rng.u8(..10).to_string().into(), rng.u8(..))).collect()
            };
            let old = random_map();
            let new = random_map();
            let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let expected = keys.into_iter().map(|key| (key, old.get(key), new.get(key)));
            assert!(pair_by_key(&old, &new).eq(expected), "seed {seed}");
        }
    }
}
