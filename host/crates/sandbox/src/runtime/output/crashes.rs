//! `Crashes` lets a server log each of a policy's stacks once, however many requests end in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Mutex, PoisonError};

/// Each stack takes milliseconds to look up, so a guest must not be able to bring ever new ones.
const MAX_CRASHES: usize = 32;

/// A digest of each crash that has been logged for one version of a policy.
#[derive(Default)]
pub struct Crashes(Mutex<Vec<u64>>);

impl Crashes {
    /// Whether this crash is to be logged, which is true only the first time.
    pub(super) fn is_new(&self, crash: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        crash.hash(&mut hasher);
        let digest = hasher.finish();
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_new = known.len() < MAX_CRASHES && !known.contains(&digest);
        if is_new {
            known.push(digest);
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_new_once_up_to_a_bound() {
        let crashes = Crashes::default();
        let twice = (0..1000).flat_map(|crash| [crash, crash]);
        let logged: Vec<_> = twice.filter(|crash| crashes.is_new(crash)).collect();
        assert_eq!(logged, Vec::from_iter(0..MAX_CRASHES));
    }
}
