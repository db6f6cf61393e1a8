//! `Watched` is the cluster's resources of `tollgate.dev` and of the engines that are followed, as a
//! store for each kind.

use std::cmp::Ordering;
use std::sync::Arc;

use futures_util::future::select_all;
use tollgate_objects::{LookupError, Object, Objects, Store};
use tollgate_plan::pair_up;

use super::followed::Followed;

#[derive(Clone)]
pub struct Watched {
    pub policies: Arc<Store>,
    pub team_policies: Arc<Store>,
    pub exceptions: Arc<Store>,
    pub overlays: Arc<Store>,
    pub followed: Followed,
}

/// The Policy and NamespacedPolicy resources at one moment, by their full names.
#[derive(Default)]
pub struct PolicyObjects([Objects; 2]);

impl Watched {
    pub fn stores(&self) -> [&Arc<Store>; 4] {
        [&self.policies, &self.team_policies, &self.exceptions, &self.overlays]
    }

    /// Waits for the first list of each kind, and fails if one of `tollgate.dev` does.
    pub async fn listed(&self) -> Result<(), LookupError> {
        for store in self.stores() {
            store.settled().await;
            store.read(|_| ())?;
        }
        self.followed.settled().await;
        Ok(())
    }

    /// As last seen, since losing the API server must not remove a policy.
    pub fn policy_objects(&self) -> PolicyObjects {
        PolicyObjects([self.policies.last_known(), self.team_policies.last_known()])
    }

    /// A function that returns when any store has changed since this call, or since it last did.
    pub fn changes(&self) -> impl AsyncFnMut() + use<> {
        let mut changes = self.stores().map(|store| store.changes());
        let mut lists = self.followed.lists.subscribe();
        async move || {
            tokio::select! {
                _ = select_all(changes.iter_mut().map(|each| Box::pin(each.changed()))) => {}
                _ = lists.changed() => {}
            }
        }
    }
}

impl PolicyObjects {
    pub fn get(&self, name: &str) -> Option<&Object> {
        match name.split_once('/') {
            None => self.0[0].get("", name),
            Some((namespace, name)) => self.0[1].get(namespace, name),
        }
    }

    /// The full name of each resource that has been written since `earlier`, with what it is now.
    /// One that has been deleted comes with None.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (String, Option<&'a Object>)> {
        let kinds =
            earlier.0.iter().zip(&self.0).filter(|(old, new)| old.version() != new.version());
        let order = |old: &&Object, new: &&Object| match old.is(new) {
            true => Ordering::Equal,
            false => old.cmp(new),
        };
        let pairs =
            kinds.flat_map(move |(old, new)| pair_up(old.iter(None), new.iter(None), order));
        pairs.filter_map(|pair| match pair {
            (Some(old), Some(new)) if old.is(new) => None,
            (old, new) => Some((full_name(new.or(old)?), new)),
        })
    }
}

fn full_name(object: &Object) -> String {
    match object.names() {
        ("", name) => name.to_owned(),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}

#[cfg(test)]
impl PolicyObjects {
    pub(super) fn of(objects: &[&Object]) -> Self {
        let mut kinds = <[Objects; 2]>::default();
        for object in objects {
            kinds[usize::from(!object.names().0.is_empty())].insert((*object).clone());
        }
        Self(kinds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changes_are_what_was_made_written_or_deleted() {
        let object = |namespace, name| Object::new(namespace, name, b"{}");
        let kept = object("", "kept");
        let before = PolicyObjects::of(&[&object("", "deleted"), &kept, &object("", "written")]);
        let after = PolicyObjects::of(&[&kept, &object("", "written"), &object("shop", "made")]);
        let changes = after.changes_since(&before).map(|(name, now)| (name, now.is_some()));
        let expected = [("deleted", false), ("written", true), ("shop/made", true)];
        assert_eq!(Vec::from_iter(changes), expected.map(|(name, is)| (name.to_owned(), is)));
    }
}
