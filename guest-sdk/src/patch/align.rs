//! Which item of a list became which item of its edited version.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// Members by which Kubernetes tells the items of a list apart.
const IDENTITIES: [&str; 9] =
    ["name", "mountPath", "devicePath", "containerPort", "port", "key", "type", "ip", "uid"];

/// Comparing every leftover item with every other is quadratic.
const MAX_COMPARISONS: usize = 10_000;

pub struct Alignment {
    /// For each item after the edit, its index before. `None` for a new item.
    pub sources: Vec<Option<usize>>,
    /// For each item before the edit, whether it is still there.
    pub kept: Vec<bool>,
    /// The lists also fit a different story of what became what.
    pub guessed: bool,
}

pub fn align(before: &[Value], after: &[Value]) -> Alignment {
    let mut pairs = Alignment {
        sources: vec![None; after.len()],
        kept: vec![false; before.len()],
        guessed: false,
    };
    let in_place = before.len() == after.len();
    let identity =
        IDENTITIES.into_iter().find(|key| identifies(key, before) && identifies(key, after));
    if let Some(key) = identity {
        pairs.pair_equal(before, after, |item| &item[key]);
        pairs.pair_similar(before, after, identity);
        return pairs;
    }

    if in_place {
        (0..after.len()).filter(|&i| before[i] == after[i]).for_each(|i| pairs.pair(i, i));
    }
    pairs.pair_equal(before, after, |item| item);
    pairs.pair_similar(before, after, None);
    let moved =
        pairs.sources.iter().enumerate().any(|(to, from)| from.is_some_and(|from| from != to));
    let (gone, new) = pairs.leftovers();
    gone.iter().zip(&new).for_each(|(&from, &to)| pairs.pair(from, to));

    let survivors: HashSet<_> = pairs.sources.iter().flatten().map(|&from| &before[from]).collect();
    let lost_a_twin = gone.iter().skip(new.len()).any(|&from| survivors.contains(&before[from]));
    pairs.guessed = lost_a_twin || (!gone.is_empty() && !new.is_empty() && (moved || !in_place));
    pairs
}

fn identifies(key: &str, items: &[Value]) -> bool {
    let mut seen = HashSet::new();
    items.iter().all(|item| !item[key].is_null() && seen.insert(&item[key]))
}

impl Alignment {
    fn pair(&mut self, from: usize, to: usize) {
        self.sources[to] = Some(from);
        self.kept[from] = true;
    }

    /// The indices not yet paired, before and after.
    fn leftovers(&self) -> (Vec<usize>, Vec<usize>) {
        (
            (0..self.kept.len()).filter(|&from| !self.kept[from]).collect(),
            (0..self.sources.len()).filter(|&to| self.sources[to].is_none()).collect(),
        )
    }

    fn pair_equal(&mut self, before: &[Value], after: &[Value], part: impl Fn(&Value) -> &Value) {
        let (gone, new) = self.leftovers();
        let mut waiting = HashMap::<_, Vec<_>>::new();
        for from in gone.into_iter().rev() {
            waiting.entry(part(&before[from])).or_default().push(from);
        }
        for to in new {
            if let Some(from) = waiting.get_mut(part(&after[to])).and_then(Vec::pop) {
                self.pair(from, to);
            }
        }
    }

    /// Pairs items that were edited or renamed: the most alike first, and of those the nearest.
    fn pair_similar(&mut self, before: &[Value], after: &[Value], identity: Option<&str>) {
        let (gone, new) = self.leftovers();
        let in_place = before.len() == after.len();
        let candidates: Vec<_> = if gone.len().saturating_mul(new.len()) <= MAX_COMPARISONS {
            gone.iter().flat_map(|&from| new.iter().map(move |&to| (from, to))).collect()
        } else {
            gone.into_iter().zip(new).collect()
        };
        let mut ranked = Vec::new();
        for (from, to) in candidates {
            let Some((equal, unequal)) = likeness(&before[from], &after[to], identity) else {
                continue;
            };
            // With nothing but the name to go by, only staying in place makes it a rename.
            if equal >= unequal && (equal > 0 || (in_place && from == to)) {
                ranked.push((unequal, from.abs_diff(to), from, to));
            }
        }
        ranked.sort_unstable();
        for (_, _, from, to) in ranked {
            if !self.kept[from] && self.sources[to].is_none() {
                self.pair(from, to);
            }
        }
    }
}

/// How many of an object's members an edit kept, and how many it changed, apart from its identity.
fn likeness(before: &Value, after: &Value, identity: Option<&str>) -> Option<(usize, usize)> {
    let before = before.as_object()?;
    let after = after.as_object()?;
    let members =
        before.iter().filter(|(key, value)| Some(key.as_str()) != identity && !value.is_null());
    let equal = members.clone().filter(|(key, value)| after.get(*key) == Some(value)).count();
    Some((equal, members.count() - equal))
}
